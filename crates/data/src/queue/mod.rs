//! Defines the `queue_*` tools, which keep work that waits and lease each item to one holder at a time.

mod dequeue;
mod enqueue;
mod list;

use guichet_core::{
    error::ToolResult,
    tool::{builtin::ServerDefinition, call::Call, output::Reply},
};
use guichet_store::{Store, queues};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::dequeue::{QUEUE_ABORT, QUEUE_COMMIT, QUEUE_DEQUEUE};
use self::{
    dequeue::{QueueAbort, QueueClear, QueueCommit, QueueDequeue, QueueWait},
    enqueue::{QueueEnqueue, QueueEnqueueMany, QueueRetry},
    list::{QueueCount, QueueDeadLetters, QueueList, QueueNames, QueuePeek},
};
use crate::values::{Name, format_time, from_json};

pub(crate) fn add_all(server: &mut ServerDefinition<Store>) {
    server.add::<QueueEnqueue>().add::<QueueEnqueueMany>().add::<QueueDequeue>().add::<QueueWait>();
    server.add::<QueueCommit>().add::<QueueAbort>().add::<QueuePeek>().add::<QueueCount>().add::<QueueList>();
    server.add::<QueueNames>().add::<QueueClear>().add::<QueueDeadLetters>().add::<QueueRetry>();
}

#[derive(Deserialize, JsonSchema)]
struct QueueArgument {
    /// Its name.
    queue: Name,
}

impl QueueArgument {
    fn open<'a>(&'a self, store: &'a Store, call: &'a Call) -> queues::Queue<'a> {
        store.queues.queue(call.project_name(), &self.queue)
    }
}

#[derive(Serialize, JsonSchema)]
struct Item {
    id: i64,
    data: Value,
    priority: i64,
    group_key: Option<String>,
    /// How many times it has been taken.
    attempts: i64,
    max_retries: i64,
    enqueued_at: String,
    last_attempt_at: Option<String>,
    last_error: Option<String>,
}

impl Item {
    fn from_stored(item: queues::QueueItem) -> ToolResult<Self> {
        let queues::QueueItem { id, priority, group_key, attempts, max_retries, last_error, .. } = item;
        let enqueued_at = format_time(item.enqueued_at);
        let last_attempt_at = item.last_attempt_at.map(format_time);
        let data = from_json(&item.data)?;
        Ok(Self { id, data, priority, group_key, attempts, max_retries, enqueued_at, last_attempt_at, last_error })
    }
}

#[derive(Serialize, JsonSchema)]
struct NextItem {
    /// Null if none is ready.
    item: Option<Item>,
}

impl NextItem {
    fn from_stored(item: Option<queues::QueueItem>) -> ToolResult<Self> {
        Ok(Self { item: item.map(Item::from_stored).transpose()? })
    }
}

impl Reply for NextItem {}
