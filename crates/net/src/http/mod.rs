//! The `http` server, and the custom tools that have an endpoint.

mod charset;
mod client;
mod endpoint;
mod exchange;
mod pool;
mod request;

use std::sync::Arc;

use guichet_core::tool::{Server, builtin::ServerBuilder};

pub use self::{
    client::Client,
    endpoint::endpoint_tools,
    pool::{Passage, Pool, SendError},
};

pub fn server(client: Option<Arc<Client>>) -> Server {
    let mut server = ServerBuilder::new("http", client);
    server.add::<request::HttpRequest>();
    server.build()
}
