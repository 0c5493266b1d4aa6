//! The agents' door: MCP over HTTP and over a byte stream.

mod envelope;
mod handler;
mod http;
pub mod powershell;
mod stream;

pub use crate::{
    http::{guard::Hosts, server::serve_http},
    stream::serve_stream,
};
