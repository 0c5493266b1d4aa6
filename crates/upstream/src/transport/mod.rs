//! Carries JSON-RPC messages to and from an upstream over HTTP, with the upstream's credentials.

pub(crate) mod headers;
mod http_transport;
pub(crate) mod jsonrpc;
mod sse;

pub(crate) use self::http_transport::{ConnectionUse, HttpTransport, is_event_stream, resolve_on_same_origin};

pub(crate) type EventStream = sse::EventStream<crate::http::ResponseBody>;
