//! Speaks MCP to an upstream: finds out its era, keeps a session for each conversation, and sees requests through.

mod capabilities;
mod exchange;
mod handshake;
mod inbox;
mod listener;
mod mcp_client;
mod pipe;
mod process_request;
mod registry;
mod relay;
mod request;
mod running_requests;
mod session;
mod session_table;

pub(crate) use self::{
    capabilities::Capabilities,
    mcp_client::McpClient,
    registry::ClientRegistry,
    request::{Downstream, UpstreamRequest},
    session::{Era, Session},
};
