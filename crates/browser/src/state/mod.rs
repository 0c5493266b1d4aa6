//! The state of Chromium's processes, contexts and tabs.

pub(crate) mod browser;
pub(crate) mod chromium;
pub(crate) mod context;
pub(crate) mod conversation;
pub(crate) mod flow_guard;
pub(crate) mod logs;
pub(crate) mod sends;
pub(crate) mod tab;
