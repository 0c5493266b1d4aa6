//! Defines `queue_dequeue`, `queue_wait`, `queue_commit`, `queue_abort` and `queue_clear`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    text::cut,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::{Store, queues::ItemLease};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::{NextItem, QueueArgument};
use crate::{policy::WRITES, replies::Cleared};

// Workers call these three tools by name.
pub const QUEUE_DEQUEUE: &str = "queue_dequeue";
pub const QUEUE_COMMIT: &str = "queue_commit";
pub const QUEUE_ABORT: &str = "queue_abort";

const DEFAULT_LEASE_SECONDS: u32 = 300;
const DEFAULT_WAIT_TIMEOUT_MS: u32 = 30_000;
const MAX_ERROR_CHARS: usize = 2000;

/// Takes the next item, or gives null. It is yours alone until you commit or abort it, or its lease runs out.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueDequeue {
    #[serde(flatten)]
    queue: QueueArgument,
    /// Default: 300.
    #[schemars(range(min = 1, max = 604_800))]
    lease_seconds: Option<u32>,
}

impl QueueDequeue {
    async fn take(&self, store: &Store, call: &Call) -> ToolResult<NextItem> {
        let lease = Duration::from_secs(self.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS).into());
        NextItem::from_stored(self.queue.open(store, call).take(&call.conversation.key, lease).await?)
    }
}

impl Builtin<Store> for QueueDequeue {
    const NAME: &str = QUEUE_DEQUEUE;
    const POLICY: ToolPolicy =
        WRITES.reads_project_data().bound(&[Binding::direct("queue.dequeue(queue)").gives("item")]);
    type Reply = NextItem;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<NextItem> {
        self.take(store, call).await
    }
}

/// Waits for an item and takes it, as queue_dequeue does. It gives null if none comes.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueWait {
    #[serde(flatten)]
    dequeue: QueueDequeue,
    /// Default: 30,000.
    #[schemars(range(max = 86_400_000))]
    timeout_ms: Option<u32>,
}

impl Builtin<Store> for QueueWait {
    const NAME: &str = "queue_wait";
    const POLICY: ToolPolicy =
        WRITES
            .reads_project_data()
            .own_time()
            .bound(&[Binding::promise("queue.waitForItem(queue)").renamed("timeout_ms", "timeout").gives("item")]);
    type Reply = NextItem;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<NextItem> {
        let timeout = Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_WAIT_TIMEOUT_MS).into());
        let deadline = Instant::now() + timeout;
        loop {
            let next = self.dequeue.take(store, call).await?;
            if next.item.is_some() {
                return Ok(next);
            }
            match timeout_at(deadline, self.dequeue.queue.open(store, call).wait_until_ready()).await {
                Ok(ready) => ready?,
                Err(_) => return Ok(next),
            }
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct LeaseArguments {
    /// The item's id.
    id: i64,
    /// Its attempts when you took it. The call then fails if it has been taken again since.
    attempt: Option<i64>,
}

impl LeaseArguments {
    fn claim<'a>(&self, call: &'a Call) -> ItemLease<'a> {
        ItemLease { holder: &call.conversation.key, id: self.id, attempt: self.attempt }
    }

    fn not_held_error(&self) -> ToolError {
        ToolError::failed(format!(
            "This conversation does not hold item {}: it is finished, or its lease ran out and another took it.",
            self.id
        ))
    }
}

/// Finishes an item that you hold, and removes it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueCommit {
    #[serde(flatten)]
    lease: LeaseArguments,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Committed {
    committed: bool,
}

impl Reply for Committed {}

impl Builtin<Store> for QueueCommit {
    const NAME: &str = QUEUE_COMMIT;
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("queue.commit(id)").gives("committed")]);
    type Reply = Committed;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Committed> {
        let committed = store.queues.commit(&self.lease.claim(call)).await?;
        if committed { Ok(Committed { committed }) } else { Err(self.lease.not_held_error()) }
    }
}

/// Gives up an item that you hold. It is ready again at once, or a dead letter if it has no retry left.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueAbort {
    #[serde(flatten)]
    lease: LeaseArguments,
    /// What went wrong.
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Aborted {
    dead_lettered: bool,
}

impl Reply for Aborted {}

impl Builtin<Store> for QueueAbort {
    const NAME: &str = QUEUE_ABORT;
    const POLICY: ToolPolicy =
        WRITES.trusted().bound(&[Binding::direct("queue.abort(id, error)").gives("dead_lettered")]);
    type Reply = Aborted;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Aborted> {
        let error = self.error.as_ref().map(|error| cut(&call.redact(error), MAX_ERROR_CHARS).replace('\0', " "));
        let is_dead = store.queues.abort(&self.lease.claim(call), error.as_deref()).await?;
        Ok(Aborted { dead_lettered: is_dead.ok_or_else(|| self.lease.not_held_error())? })
    }
}

/// Deletes a queue's items, dead letters and dedupe keys.
#[derive(Deserialize, JsonSchema)]
pub(super) struct QueueClear {
    #[serde(flatten)]
    queue: QueueArgument,
}

impl Builtin<Store> for QueueClear {
    const NAME: &str = "queue_clear";
    const POLICY: ToolPolicy =
        ToolPolicy::ACTS.trusted().own_time().bound(&[Binding::direct("queue.clear(queue)").gives("cleared")]);
    type Reply = Cleared;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Cleared> {
        Ok(Cleared { cleared: self.queue.open(store, call).clear().await? })
    }
}
