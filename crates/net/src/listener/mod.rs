//! Handles a connection for every listener: learns whose it is, counts it, and ends it when it is idle or stalls.

mod accept;
mod http;
pub(crate) mod limit;
pub(crate) mod timeouts;

pub(crate) use self::http::hold_until_sent;
pub use self::{
    accept::Acceptor,
    http::{is_from_owner, serve_http},
    timeouts::REQUEST_HEAD_TIMEOUT,
};
