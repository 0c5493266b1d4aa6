//! Parses an upstream's `transport`, and refuses stdio with the reason.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::text::spelling::nearest;

pub const NO_STDIO: &str = "No program can be named here, since whoever may write here could then have it run. The \
    machine's owner declares one with `guichet server add NAME -- COMMAND`.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", rename_all = "lowercase")]
pub enum Transport {
    /// Speaks streamable HTTP, with or without sessions.
    Http,
    /// Speaks the HTTP and SSE transport of 2024-11-05.
    Sse,
    /// Speaks JSON-RPC with no handshake.
    Jsonrpc,
}

impl TryFrom<String> for Transport {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.as_str() {
            "http" => Ok(Self::Http),
            "sse" => Ok(Self::Sse),
            "jsonrpc" => Ok(Self::Jsonrpc),
            "stdio" => Err(NO_STDIO.to_owned()),
            _ => {
                let suggestion = nearest(&name, ["http", "sse", "jsonrpc"]).unwrap_or("http");
                Err(format!(
                    "{name:?} is not a transport. Did you mean {suggestion:?}? There are http, sse and jsonrpc."
                ))
            }
        }
    }
}

/// The type of the keys that other programs use for a server over stdio. Every value is refused with the reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stdio {}

impl<'de> Deserialize<'de> for Stdio {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(D::Error::custom(NO_STDIO))
    }
}
