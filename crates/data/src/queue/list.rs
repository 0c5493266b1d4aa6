//! Defines `queue_peek`, `queue_count`, `queue_list`, `queue_dead_letters` and `queue_names`.

use futures::TryStreamExt;
use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::{Store, queues::ItemState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Item, NextItem, QueueArgument};
use crate::{
    paging::{Page, Paging},
    policy::READS,
    replies::Names,
};

/// Gives the next item without taking it, or null.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueuePeek {
    #[serde(flatten)]
    queue: QueueArgument,
}

impl Builtin<Store> for QueuePeek {
    const NAME: &str = "queue_peek";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("queue.peek(queue)").gives("item")]);
    type Reply = NextItem;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<NextItem> {
        let mut ready = self.queue.open(store, call).list(ItemState::Ready, 0, 1).await?;
        NextItem::from_stored(ready.try_next().await?)
    }
}

/// Counts a queue's ready items, and apart from them the leased and the dead.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueCount {
    #[serde(flatten)]
    queue: QueueArgument,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ItemCounts {
    count: i64,
    leased: i64,
    dead: i64,
}

impl Reply for ItemCounts {}

impl Builtin<Store> for QueueCount {
    const NAME: &str = "queue_count";
    const POLICY: ToolPolicy = READS
        .trusted()
        .bound(&[Binding::direct("queue.count(queue)").gives("count"), Binding::direct("queue.counts(queue)")]);
    type Reply = ItemCounts;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<ItemCounts> {
        let [count, leased, dead] = self.queue.open(store, call).counts().await?;
        Ok(ItemCounts { count, leased, dead })
    }
}

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    #[serde(flatten)]
    queue: QueueArgument,
    #[serde(flatten)]
    paging: Paging,
}

impl ListArguments {
    async fn fetch_page<T>(
        &self,
        store: &Store,
        call: &Call,
        state: ItemState,
        wrap: fn(Item) -> T,
    ) -> ToolResult<Page<T>> {
        let queue = self.queue.open(store, call);
        let rows = queue.list(state, self.paging.offset(), self.paging.fetch_limit(call)).await?;
        self.paging.collect_page(call, rows, |item| item.data.len(), |item| Item::from_stored(item).map(wrap)).await
    }
}

/// Lists a queue's ready items, in the order in which they would be taken.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueList {
    #[serde(flatten)]
    arguments: ListArguments,
}

impl Builtin<Store> for QueueList {
    const NAME: &str = "queue_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("queue.list(queue)").gives("items")]);
    type Reply = Page<Item>;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Page<Item>> {
        self.arguments.fetch_page(store, call, ItemState::Ready, |item| item).await
    }
}

/// Lists the items that have failed too often, each with its last error.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueDeadLetters {
    #[serde(flatten)]
    arguments: ListArguments,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct DeadLetter {
    /// The same as id.
    dead_letter_id: i64,
    #[serde(flatten)]
    item: Item,
}

impl Builtin<Store> for QueueDeadLetters {
    const NAME: &str = "queue_dead_letters";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("queue.deadLetter(queue)").gives("items")]);
    type Reply = Page<DeadLetter>;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Page<DeadLetter>> {
        self.arguments
            .fetch_page(store, call, ItemState::Dead, |item| DeadLetter { dead_letter_id: item.id, item })
            .await
    }
}

/// Lists the queues, each with its number of ready items.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueNames {}

impl Builtin<Store> for QueueNames {
    const NAME: &str = "queue_names";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("queue.queues()").gives("names")]);
    type Reply = Names;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Names> {
        Ok(Names::from_iter(store.queues.names(call.project_name()).await?))
    }
}
