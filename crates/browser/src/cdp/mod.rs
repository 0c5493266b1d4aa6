//! The Chrome DevTools Protocol. This layer knows the messages and the pipe that carries them, and nothing of tabs or
//! policy.
//!
//! Each domain of the protocol has a file, which declares only the commands, events and fields that Guichet uses. A
//! field is an `Option` only if the protocol, in a version that we support, may leave it out. Any other that is missing
//! is an error. An enum that Chromium may extend has a variant for the values that we do not know.

pub(crate) mod browser;
mod command;
pub(crate) mod dom;
pub(crate) mod emulation;
mod event;
pub(crate) mod fetch;
pub(crate) mod input;
mod json;
pub(crate) mod log;
pub(crate) mod network;
pub(crate) mod page;
pub(crate) mod runtime;
pub(crate) mod service_worker;
mod session;
pub(crate) mod storage;
pub(crate) mod target;
pub(crate) mod transport;

pub(crate) use self::{
    command::{AnyCommand, Command},
    event::{Event, NetworkEvent},
    json::JsonText,
    session::{CdpError, CdpResult, Session},
};
