//! How the operator's commands talk to the running server: lines of JSON over a socket in its home.
//!
//! The server's side is in `server/control.rs`.

pub(crate) mod client;
pub(crate) mod connection;
pub(crate) mod protocol;
pub(crate) mod upstreams;
