//! The agents' door: MCP over HTTP and over a byte stream.
//!
//! The two transports, `http` and `stream`, say who sent a message and check its envelope. rmcp then hands it to
//! `handler`, which turns it into a call through the gate.

mod envelope;
mod handler;
mod http;
pub mod powershell;
mod request_info;
mod rpc_error;
mod stream;

pub use crate::{
    envelope::MAX_MESSAGE_BYTES,
    http::{AllowedHosts, serve_http},
    stream::{StreamSession, serve_stream},
};
