//! The `data` and `secrets` servers: what a project's agents store and share.

mod exchange;
mod listing;
mod queue;
mod search;
mod secrets;
mod store;
mod values;

use std::sync::Arc;

use guichet_core::{
    spec::ToolPolicy,
    tool::{Server, builtin::ServerBuilder, call::Call},
};
use guichet_store::{Store, quota::Quota};

use crate::exchange::{export::StoreExport, import::StoreImport};

/// What is stored may be written back, so a word in it is not masked for having been typed as a password.
const READS: ToolPolicy = ToolPolicy::READS.verbatim().reads_project_data();
const WRITES: ToolPolicy = ToolPolicy::MOVES.verbatim();
/// Deleting entries one by one empties a collection as surely as clearing it does.
const DELETES: ToolPolicy = ToolPolicy::ACTS.covered_by_script().verbatim();

fn quota_of(call: &Call) -> Quota {
    Quota::of(&call.conversation.project())
}

pub fn servers(store: Option<Arc<Store>>) -> [Server; 2] {
    let mut data = ServerBuilder::new("data", store.clone());
    store::add_all(&mut data);
    data.add::<StoreExport>().add::<StoreImport>();
    queue::add_all(&mut data);
    search::add_all(&mut data);
    let mut secrets = ServerBuilder::new("secrets", store);
    secrets::add_all(&mut secrets);
    [data.build(), secrets.build()]
}
