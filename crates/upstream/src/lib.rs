//! Offers other people's MCP servers as tools behind the gate.
//!
//! This crate speaks JSON-RPC itself and keeps each message as JSON. Real servers are untidy, and one odd tool or block
//! must not fail a whole list or result.
//!
//! Each of these modules uses only those before it: `error`, `http`, `oauth`, `transport`, `client`, `discovery`,
//! `tools` and `upstreams`.
//!
//! The rare steps of a request are boxed. That keeps the future of an ordinary call small, and its type shallow enough
//! for the compiler.

mod client;
mod discovery;
mod error;
mod http;
mod oauth;
mod tools;
mod transport;
mod upstreams;

pub use crate::{
    discovery::{Change, Changes, Discovery, DiscoveryReport, LeftOut},
    oauth::OAuthLogin,
    upstreams::Upstreams,
};
