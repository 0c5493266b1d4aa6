//! The running Chromiums, their contexts and their tabs.
//!
//! A `Browser` has a `ConversationBrowser` for each conversation, which has a `Context` in some `Chromium`, which has
//! `Tab`s. Each Chromium's `Router` applies its events to them. This layer works with or without a call: it decides
//! each paused request in `requests`, holds `sends` for the operator, and fills the `logs`.

pub(crate) mod browser;
pub(crate) mod chromium;
pub(crate) mod context;
pub(crate) mod conversation;
pub(crate) mod errors;
pub(crate) mod logs;
pub(crate) mod requests;
mod ring;
pub(crate) mod sends;
pub(crate) mod tab;
mod watched;
