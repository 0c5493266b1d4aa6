//! Defines `queue_enqueue`, `queue_enqueue_many` and `queue_retry`.

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::{Store, queues::NewItem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::QueueArgument;
use crate::{
    policy::{WRITES, project_quota},
    values::{optional_name, to_json},
};

const DEFAULT_MAX_RETRIES: u16 = 3;
/// The items of a call are added in one transaction, for which other writers wait.
const MAX_ITEMS_PER_CALL: usize = 25_000;

#[derive(Deserialize, JsonSchema)]
struct ItemArguments {
    /// Any JSON.
    data: Value,
    /// The higher comes first, then the older. Default: 0.
    priority: Option<i32>,
    /// How often it is tried again before it is a dead letter. Default: 3.
    max_retries: Option<u16>,
    /// Nothing is added if the queue has had this key since it was last cleared.
    dedupe_key: Option<String>,
    /// A label, given back as group_key.
    group: Option<String>,
}

impl ItemArguments {
    fn to_new_item(&self) -> ToolResult<NewItem> {
        Ok(NewItem {
            data: to_json(&self.data)?,
            priority: self.priority.unwrap_or(0),
            max_retries: self.max_retries.unwrap_or(DEFAULT_MAX_RETRIES),
            group_key: optional_name(&self.group)?,
            dedupe_key: optional_name(&self.dedupe_key)?,
        })
    }
}

/// Adds an item to a queue. Queues last, and the project's agents share them.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueEnqueue {
    #[serde(flatten)]
    queue: QueueArgument,
    #[serde(flatten)]
    item: ItemArguments,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Enqueued {
    /// Null for a duplicate.
    id: Option<i64>,
    duplicate: bool,
}

impl Reply for Enqueued {}

impl Builtin<Store> for QueueEnqueue {
    const NAME: &str = "queue_enqueue";
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("queue.enqueue(queue, data)").gives("id")]);
    type Reply = Enqueued;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Enqueued> {
        let item = self.item.to_new_item()?;
        let id = self.queue.open(store, call).add(&[item], project_quota(call)).await?.pop();
        Ok(Enqueued { id, duplicate: id.is_none() })
    }
}

/// Adds several items, all or none.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueEnqueueMany {
    #[serde(flatten)]
    queue: QueueArgument,
    /// Each as queue_enqueue takes it.
    items: Vec<ItemArguments>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct EnqueuedMany {
    added: usize,
    duplicates: usize,
}

impl Reply for EnqueuedMany {}

impl Builtin<Store> for QueueEnqueueMany {
    const NAME: &str = "queue_enqueue_many";
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("queue.enqueueMany(queue, items)")]);
    type Reply = EnqueuedMany;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<EnqueuedMany> {
        if self.items.len() > MAX_ITEMS_PER_CALL {
            return Err(ToolError::invalid(format!(
                "One call adds at most {MAX_ITEMS_PER_CALL} items. Add them in parts."
            )));
        }
        let items = self.items.iter().map(ItemArguments::to_new_item).collect::<ToolResult<Vec<_>>>()?;
        let added = self.queue.open(store, call).add(&items, project_quota(call)).await?.len();
        Ok(EnqueuedMany { added, duplicates: items.len() - added })
    }
}

/// Puts a dead letter back in its queue, with all its retries.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueRetry {
    /// From queue_dead_letters.
    id: i64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Retried {
    retried: bool,
}

impl Reply for Retried {}

impl Builtin<Store> for QueueRetry {
    const NAME: &str = "queue_retry";
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("queue.retry(id)").gives("retried")]);
    type Reply = Retried;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Retried> {
        if store.queues.retry(call.project_name(), self.id).await? {
            Ok(Retried { retried: true })
        } else {
            Err(ToolError::failed(format!("There is no dead letter {}. Call queue_dead_letters.", self.id)))
        }
    }
}
