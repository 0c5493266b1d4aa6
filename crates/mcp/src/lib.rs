//! The agents' door: MCP over HTTP and over a byte stream.

mod approval_link;
mod calls;
mod content;
mod envelope;
mod files;
mod guard;
mod handler;
mod http;
mod listing;
mod parked;
pub mod powershell;
mod sessions;
mod stream;
mod watch;

pub use guard::Hosts;
pub use http::serve_http;
pub use stream::serve_stream;
