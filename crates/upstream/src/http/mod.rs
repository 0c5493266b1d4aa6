//! Holds what any request on an upstream's behalf needs, whether it carries MCP or OAuth.

mod body;
mod context;
mod server;

pub(crate) use self::{
    body::{MAX_MESSAGE_BYTES, ResponseBody, read_body},
    context::{RequestContext, header_value},
    server::{Endpoint, Server},
};
