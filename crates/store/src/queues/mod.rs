//! Stores queues, whose items are leased to one holder at a time.

mod item;
mod lease;

use std::time::Duration;

use futures::{TryStreamExt, stream::BoxStream};
use guichet_core::{conversation::ConversationKey, names::ProjectName};
use tokio::{sync::watch, time::timeout};

use self::{
    item::ITEM_COLUMNS,
    lease::{holder_id, lease_micros},
};
pub use self::{
    item::{ItemState, NewItem, QueueItem},
    lease::ItemLease,
};
use crate::{
    clock::now_micros,
    database::{Database, MAX_BATCH_ROWS, SqlValue, Statement, sql},
    error::StoreResult,
    quota::{self, Growth, Quota, ROW_OVERHEAD_BYTES},
};

/// A waiter must also poll, since nothing announces that a lease has run out or that another process has added an item.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Selects each item's id and size, as [`Database::change_in_batches`] takes them.
const SELECT_SIZES: &str = "SELECT id, CAST(octet_length(data) AS BIGINT) FROM items";
/// This condition selects the items of the project in `$1` and the queue in `$2`.
const IN_QUEUE: &str = "brief(project) = brief($1) AND brief(queue) = brief($2)";
const RESET_ATTEMPTS: &str = "UPDATE items SET state = 'ready', attempts = 0, holder = NULL";

pub struct Queues {
    database: Database,
    /// Wakes the waiters when an item may have become ready.
    ready_signal: watch::Sender<()>,
}

#[derive(Clone, Copy)]
pub struct Queue<'a> {
    queues: &'a Queues,
    project: &'a str,
    name: &'a str,
}

impl Queues {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, ready_signal: watch::Sender::default() }
    }

    pub fn queue<'a>(&'a self, project: &'a ProjectName, name: &'a str) -> Queue<'a> {
        Queue { queues: self, project: project.as_str(), name }
    }

    /// Lists the queues that have an unfinished item, each with the number of its ready items.
    pub async fn names(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        self.expire_leases().await?;
        let query = sql("SELECT queue, COUNT(*) FILTER (WHERE state = 'ready') FROM items \
                         WHERE brief(project) = brief($1) AND state <> 'done' GROUP BY queue ORDER BY queue");
        query.bind(project.as_str()).fetch_all(&self.database).await
    }

    /// Lists the queues that have dead letters, each with the number of those.
    pub async fn dead_letters(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        let query = sql("SELECT queue, COUNT(*) FROM items \
                         WHERE brief(project) = brief($1) AND state = 'dead' GROUP BY queue ORDER BY queue");
        query.bind(project.as_str()).fetch_all(&self.database).await
    }

    /// Finishes an item, and returns whether the holder still had it. Only its dedupe key is kept, if it has one.
    pub async fn commit(&self, claim: &ItemLease<'_>) -> StoreResult<bool> {
        let delete = claim.statement("DELETE FROM items", "AND dedupe_key IS NULL");
        if self.database.write(delete).await? > 0 {
            return Ok(true);
        }
        let mark_done = "UPDATE items SET state = 'done', data = 'null', holder = NULL, lease_until = NULL";
        Ok(self.database.write(claim.statement(mark_done, "")).await? > 0)
    }

    /// Makes the lease end `lease` from now, if the holder still has the item.
    pub async fn renew(&self, claim: &ItemLease<'_>, lease: Duration) -> StoreResult<()> {
        let update = claim.statement("UPDATE items SET lease_until = $5", "AND state = 'leased'");
        self.database.write(update.bind(now_micros() + lease_micros(lease))).await?;
        Ok(())
    }

    /// Gives up an item, and returns whether it is now a dead letter. Returns `None` if the holder no longer had it.
    pub async fn abort(&self, claim: &ItemLease<'_>, error: Option<&str>) -> StoreResult<Option<bool>> {
        let update = claim.statement(
            "UPDATE items SET state = CASE WHEN attempts > max_retries THEN 'dead' ELSE 'ready' END, \
             holder = NULL, lease_until = NULL, last_error = $5",
            "RETURNING state = 'dead'",
        );
        let is_dead = update.bind(error).fetch_optional(&mut self.database.writer().await?).await?;
        self.wake_waiters();
        Ok(is_dead)
    }

    /// Makes a dead letter ready again, and returns whether there was one with that id.
    pub async fn retry(&self, project: &ProjectName, id: i64) -> StoreResult<bool> {
        self.expire_leases().await?;
        let update = sql(format!("{RESET_ATTEMPTS} WHERE id = $1 AND project = $2 AND state = 'dead'"));
        let changed = self.database.write(update.bind(id).bind(project.as_str())).await?;
        self.wake_waiters();
        Ok(changed > 0)
    }

    /// Ends the leases that have run out. Each counts as a failed attempt.
    async fn expire_leases(&self) -> StoreResult<()> {
        let any_expired = sql("SELECT EXISTS (SELECT 1 FROM items WHERE lease_until <= $1)").bind(now_micros()).quick();
        if !any_expired.fetch_one::<bool>(&self.database).await? {
            return Ok(());
        }
        let now = now_micros();
        let select = sql(format!("{SELECT_SIZES} WHERE lease_until <= $1")).bind(now);
        let expire_batch = |ids: String| {
            let update = sql(format!(
                "UPDATE items SET state = CASE WHEN attempts > max_retries THEN 'dead' ELSE 'ready' END, \
                 lease_until = NULL, last_error = 'The lease ran out.' \
                 WHERE id IN (SELECT id FROM items WHERE id IN ({ids}) AND lease_until + 0 <= $1 {})",
                self.skip_locked()
            ));
            self.database.write(update.cached_if(false).bind(now))
        };
        self.database.change_in_batches(select, expire_batch).await?;
        Ok(())
    }

    /// Returns the clause that passes over the rows which another node is changing.
    fn skip_locked(&self) -> &'static str {
        self.database.by_dialect("", "FOR UPDATE SKIP LOCKED")
    }

    fn wake_waiters(&self) {
        self.ready_signal.send_replace(());
    }
}

impl<'a> Queue<'a> {
    /// Adds all of the items or none, and returns the ids of those whose dedupe key was new.
    pub async fn add(self, items: &[NewItem], quota: Quota) -> StoreResult<Vec<i64>> {
        let database = self.database();
        let now = now_micros();
        let mut transaction = database.begin(&["items", self.project, self.name]).await?;
        let bytes = items.iter().map(|item| ROW_OVERHEAD_BYTES + self.name.len() + item.bytes()).sum();
        let growth = Growth { project: self.project, quota, bytes };
        quota::check_growth(database, (&mut transaction).into(), growth).await?;
        let mut ids = Vec::new();
        for batch in items.chunks(MAX_BATCH_ROWS) {
            // The statement's text depends on the number of rows, and only these two numbers come up often.
            let is_common_size = matches!(batch.len(), 1 | MAX_BATCH_ROWS);
            let insert = self.insert_statement(batch, now).cached_if(is_common_size).quick_if(items.len() == 1);
            ids.extend(insert.fetch_all::<i64>(&mut transaction).await?);
        }
        transaction.commit().await?;
        self.queues.wake_waiters();
        Ok(ids)
    }

    fn insert_statement(self, items: &[NewItem], enqueued_at: i64) -> Statement {
        let values = |item: &NewItem| -> [SqlValue; 9] {
            [
                self.project.into(),
                self.name.into(),
                ItemState::Ready.as_str().into(),
                (&item.data).into(),
                i64::from(item.priority).into(),
                i64::from(item.max_retries).into(),
                enqueued_at.into(),
                (&item.group_key).into(),
                (&item.dedupe_key).into(),
            ]
        };
        self.database().multi_row_insert(
            sql("INSERT INTO items \
             (project, queue, state, data, priority, max_retries, enqueued_at, group_key, dedupe_key)"),
            items.iter().map(values),
            "ON CONFLICT DO NOTHING RETURNING id",
        )
    }

    /// Leases the next ready item to `holder`.
    pub async fn take(self, holder: &ConversationKey, lease: Duration) -> StoreResult<Option<QueueItem>> {
        self.queues.expire_leases().await?;
        let update = self.statement(format!(
            "UPDATE items SET state = 'leased', attempts = attempts + 1, holder = $3, last_attempt_at = $4, \
             lease_until = $4 + $5 \
             WHERE id = (SELECT id FROM items WHERE {IN_QUEUE} AND state = 'ready' \
                         ORDER BY priority DESC, id LIMIT 1 {}) RETURNING {ITEM_COLUMNS}",
            self.queues.skip_locked()
        ));
        let mut connection = self.database().writer().await?;
        let update = update.bind(holder_id(holder)).bind(now_micros()).bind(lease_micros(lease));
        update.quick().fetch_optional(&mut connection).await
    }

    /// Puts back all that `holder` has, or only the item `id`, as though it had not been taken.
    pub async fn release(self, holder: &ConversationKey, id: Option<i64>) -> StoreResult<()> {
        let update = self.statement(format!(
            "UPDATE items SET state = 'ready', attempts = attempts - 1, holder = NULL, lease_until = NULL \
             WHERE {IN_QUEUE} AND state = 'leased' AND holder = $3 AND ($4 IS NULL OR id = $4)"
        ));
        self.database().write(update.bind(holder_id(holder)).bind(id)).await?;
        self.queues.wake_waiters();
        Ok(())
    }

    /// Returns once an item is ready. Another holder may yet take it first.
    pub async fn wait_until_ready(self) -> StoreResult<()> {
        let mut ready_signal = self.queues.ready_signal.subscribe();
        while self.list(ItemState::Ready, 0, 1).await?.try_next().await?.is_none() {
            // The signal and the time-out both mean that it is time to look again.
            let _ = timeout(POLL_INTERVAL, ready_signal.changed()).await;
        }
        Ok(())
    }

    /// Lists items in the order in which they would be taken.
    pub async fn list(
        self,
        state: ItemState,
        offset: i64,
        limit: i64,
    ) -> StoreResult<BoxStream<'a, StoreResult<QueueItem>>> {
        self.queues.expire_leases().await?;
        let query = self.statement(format!(
            "SELECT {ITEM_COLUMNS} FROM items WHERE {IN_QUEUE} AND state = $3 \
             ORDER BY priority DESC, id LIMIT $4 OFFSET $5"
        ));
        Ok(query.bind(state.as_str()).bind(limit).bind(offset).stream(self.database()))
    }

    /// Counts the ready, the leased and the dead items, all at one moment.
    pub async fn counts(self) -> StoreResult<[i64; 3]> {
        self.queues.expire_leases().await?;
        let query = self.statement(format!(
            "SELECT state, COUNT(*) FROM items WHERE {IN_QUEUE} AND state IN ('ready', 'leased', 'dead') GROUP BY state"
        ));
        let rows: Vec<(String, i64)> = query.fetch_all(self.database()).await?;
        let count =
            |state: ItemState| rows.iter().find(|(name, _)| name == state.as_str()).map_or(0, |(_, count)| *count);
        Ok([ItemState::Ready, ItemState::Leased, ItemState::Dead].map(count))
    }

    /// Makes all of the queue's dead letters ready, and returns how many there were.
    pub async fn retry_all(self) -> StoreResult<u64> {
        let changed = self.change_all(RESET_ATTEMPTS, "AND state = 'dead'").await?;
        self.queues.wake_waiters();
        Ok(changed)
    }

    /// Deletes the items and their dedupe keys a batch at a time, so a call that is interrupted leaves the rest.
    pub async fn clear(self) -> StoreResult<i64> {
        let count = self.counts().await?.iter().sum();
        self.change_all("DELETE FROM items", "").await?;
        Ok(count)
    }

    /// Applies `change` to the items that meet `condition`, a batch at a time.
    async fn change_all(self, change: &str, condition: &str) -> StoreResult<u64> {
        let select = self.statement(format!("{SELECT_SIZES} WHERE {IN_QUEUE} {condition}"));
        let change_batch = |ids: String| {
            // Joining the name to nothing keeps SQLite to the ids, and away from the queue's indexes.
            let text = format!("{change} WHERE id IN ({ids}) AND project || '' = $1 {condition}");
            self.database().write(sql(text).cached_if(false).bind(self.project))
        };
        self.database().change_in_batches(select, change_batch).await
    }

    /// Binds the two values that [`IN_QUEUE`] takes.
    fn statement(self, text: String) -> Statement {
        sql(text).bind(self.project).bind(self.name)
    }

    fn database(self) -> &'a Database {
        &self.queues.database
    }
}
