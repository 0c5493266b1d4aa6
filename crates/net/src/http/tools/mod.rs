//! Provides `http_request`, and the custom tools that have an endpoint.

mod charset;
mod endpoint;
mod fetch;
mod http_request;
mod request;
mod response;

use std::sync::LazyLock;

use guichet_core::tool::builtin::ServerDefinition;

pub use self::{endpoint::endpoint_tools, fetch::HttpTools};

pub static HTTP_SERVER: LazyLock<ServerDefinition<HttpTools>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("http");
    server.add::<http_request::HttpRequest>();
    server
});
