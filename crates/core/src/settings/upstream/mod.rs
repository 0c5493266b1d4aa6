//! Defines the values of an upstream's keys in `guichet.toml`: where it is, how to speak to it and how to sign in.

mod address;
mod auth;
mod transport;

use serde::Deserialize;

pub(super) use self::address::parse_web_url;
pub use self::{
    address::{HeaderText, UpstreamUrl},
    auth::{Auth, GrantType, LoopbackUrl, OAuth},
    transport::{NO_STDIO, Stdio, Transport},
};

/// Says which of an upstream's tools ask for approval, going by their own hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UpstreamApprovalMode {
    None,
    /// A tool asks unless it says that it only reads or that it destroys nothing. MCP reads absent hints that way.
    Destructive,
    /// A tool asks unless it says that it only reads.
    Writes,
    All,
}
