//! MCP over HTTP: the agents' port, and the pieces of it that the port of `guichet powershell` shares.

mod admission;
mod body;
mod files;
pub(crate) mod headers;
mod response;
mod server;
mod sessions;

pub use self::{admission::AllowedHosts, server::serve_http};
pub(crate) use self::{
    body::read_body,
    response::{Rejection, json_response},
};
