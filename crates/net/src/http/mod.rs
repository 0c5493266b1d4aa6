//! The `http` server, and the custom tools that have an endpoint.

mod charset;
mod client;
mod endpoint;
mod exchange;
mod pool;
mod request;

use std::sync::LazyLock;

use guichet_core::tool::builtin::ServerDefinition;

pub use self::{
    client::Client,
    endpoint::endpoint_tools,
    pool::{Passage, Pool, SendError},
};

pub static HTTP_SERVER: LazyLock<ServerDefinition<Client>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("http");
    server.add::<request::HttpRequest>();
    server
});
