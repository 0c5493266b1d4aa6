//! Provides `http_request`, the custom tools that have an endpoint, and the requests of `fetch_page`.

mod charset;
mod endpoint;
mod fetch;
mod host_throttle;
mod http_request;
mod page;
mod request;
mod response;

use std::sync::LazyLock;

use guichet_core::tool::builtin::ServerDefinition;

pub use self::{
    endpoint::endpoint_tools,
    fetch::HttpTools,
    page::{FetchedPage, PageFetcher},
};

pub static HTTP_SERVER: LazyLock<ServerDefinition<HttpTools>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("http");
    server.add::<http_request::HttpRequest>();
    server
});
