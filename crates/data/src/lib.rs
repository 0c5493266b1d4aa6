//! Provides the `data` and `secrets` servers, whose tools keep what a project's agents store and share.

mod exchange;
mod paging;
mod policy;
mod queue;
mod replies;
mod search;
mod secrets;
mod store;
mod values;

use std::sync::LazyLock;

use guichet_core::tool::builtin::ServerDefinition;
use guichet_store::Store;

pub use crate::queue::{QUEUE_ABORT, QUEUE_COMMIT, QUEUE_DEQUEUE};

pub static DATA_SERVER: LazyLock<ServerDefinition<Store>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("data");
    store::add_all(&mut server);
    exchange::add_all(&mut server);
    queue::add_all(&mut server);
    search::add_all(&mut server);
    server
});

pub static SECRETS_SERVER: LazyLock<ServerDefinition<Store>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("secrets");
    secrets::add_all(&mut server);
    server
});
