//! The `data` and `secrets` servers: what a project's agents store and share.

mod exchange;
mod listing;
mod queue;
mod search;
mod secrets;
mod store;
mod values;

use std::sync::LazyLock;

use guichet_core::{
    spec::ToolPolicy,
    tool::{builtin::ServerDefinition, call::Call},
};
use guichet_store::{Store, quota::Quota};

use crate::exchange::{export::StoreExport, import::StoreImport};

pub const QUEUE_DEQUEUE: &str = "queue_dequeue";
pub const QUEUE_COMMIT: &str = "queue_commit";
pub const QUEUE_ABORT: &str = "queue_abort";

/// What is stored may be written back, so a word in it is not masked for having been typed as a password.
const READS: ToolPolicy = ToolPolicy::READS.verbatim().reads_project_data();
const WRITES: ToolPolicy = ToolPolicy::MOVES.verbatim();
/// Deleting entries one by one empties a collection as surely as clearing it does.
const DELETES: ToolPolicy = ToolPolicy::ACTS.covered_by_script().verbatim();

fn quota_of(call: &Call) -> Quota {
    Quota::of(&call.conversation.project())
}

pub static DATA_SERVER: LazyLock<ServerDefinition<Store>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("data");
    store::add_all(&mut server);
    server.add::<StoreExport>().add::<StoreImport>();
    queue::add_all(&mut server);
    search::add_all(&mut server);
    server
});

pub static SECRETS_SERVER: LazyLock<ServerDefinition<Store>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("secrets");
    secrets::add_all(&mut server);
    server
});
