//! Decides what an agent may do. Each decision is a pure function of the settings and the conversation so far.

pub mod flow;
pub mod grant;
pub mod network;
pub mod rule;
