//! Queues whose items are leased to one holder at a time.

use std::time::Duration;

use futures::{TryStreamExt, stream::BoxStream};
use guichet_core::{conversation::ConversationKey, names::ProjectName};
use tokio::{sync::watch, time::timeout};

use crate::{
    clock::now_micros,
    database::{Database, FromRow, SqlRow, SqlValue, sql},
    error::StoreResult,
    quota,
    quota::{Growth, Quota, ROW_BYTES},
    records::BATCH,
};

/// A lease runs out without a sign, and another process may add an item.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// An item's id and size, as `Database::in_batches` takes them.
const SIZES: &str = "SELECT id, CAST(octet_length(data) AS BIGINT) FROM items";

pub struct Queues {
    database: Database,
    /// Wakes when an item may have become ready.
    readied: watch::Sender<()>,
}

#[derive(Clone, Copy)]
pub struct Queue<'a> {
    queues: &'a Queues,
    project: &'a str,
    name: &'a str,
}

pub struct NewItem {
    /// JSON.
    pub data: String,
    pub priority: i32,
    pub max_retries: u16,
    pub group_key: Option<String>,
    pub dedupe_key: Option<String>,
}

pub struct Item {
    pub id: i64,
    /// JSON.
    pub data: String,
    pub priority: i64,
    pub group_key: Option<String>,
    pub attempts: i64,
    pub max_retries: i64,
    pub enqueued_at: i64,
    pub last_attempt_at: Option<i64>,
    pub last_error: Option<String>,
}

#[derive(Clone, Copy)]
pub enum State {
    Ready,
    Leased,
    Dead,
}

/// A holder's word that it has an item.
pub struct Claim<'a> {
    pub holder: &'a ConversationKey,
    pub id: i64,
    /// The item's `attempts` when it was taken, which tells two leases of one holder apart.
    pub attempt: Option<i64>,
}

impl NewItem {
    fn bytes(&self) -> usize {
        self.data.len() + self.group_key.iter().chain(&self.dedupe_key).map(String::len).sum::<usize>()
    }
}

impl State {
    fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Leased => "leased",
            Self::Dead => "dead",
        }
    }
}

const ITEM: &str = "id, data, priority, group_key, attempts, max_retries, enqueued_at, last_attempt_at, last_error";

impl FromRow for Item {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self {
            id: row.take()?,
            data: row.take()?,
            priority: row.take()?,
            group_key: row.take()?,
            attempts: row.take()?,
            max_retries: row.take()?,
            enqueued_at: row.take()?,
            last_attempt_at: row.take()?,
            last_error: row.take()?,
        })
    }
}

fn holder_of(key: &ConversationKey) -> String {
    let user = key.user.as_ref().map(|user| format!("\n{user}")).unwrap_or_default();
    format!("{} {}{user}", key.agent, key.id)
}

/// A statement about a claimed item. A lease that has run out still counts, until another takes the item.
macro_rules! claimed {
    ($claim:expr, $before:literal, $after:literal) => {
        sql(concat!(
            $before,
            " WHERE id = $1 AND project = $2 AND holder = $3 AND ($4 IS NULL OR attempts = $4) ",
            $after
        ))
        .bind($claim.id)
        .bind($claim.holder.project.as_str())
        .bind(holder_of($claim.holder))
        .bind($claim.attempt)
        .quick()
    };
}

impl Queues {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, readied: watch::Sender::default() }
    }

    pub fn queue<'a>(&'a self, project: &'a ProjectName, name: &'a str) -> Queue<'a> {
        Queue { queues: self, project: project.as_str(), name }
    }

    /// Those that have an item that is not done, each with the number of its ready ones.
    pub async fn names(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        self.end_old_leases().await?;
        let query = sql("SELECT queue, COUNT(*) FILTER (WHERE state = 'ready') FROM items \
             WHERE brief(project) = brief($1) AND state <> 'done' GROUP BY queue ORDER BY queue");
        query.bind(project.as_str()).fetch_all(&self.database).await
    }

    /// The queues that have any, each with their number.
    pub async fn dead_letters(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        let text = "SELECT queue, COUNT(*) FROM items WHERE brief(project) = brief($1) AND state = 'dead' GROUP BY queue ORDER BY queue";
        sql(text).bind(project.as_str()).fetch_all(&self.database).await
    }

    /// Returns whether the claim held.
    pub async fn commit(&self, claim: &Claim<'_>) -> StoreResult<bool> {
        let forget = claimed!(claim, "DELETE FROM items", "AND dedupe_key IS NULL");
        let keep =
            claimed!(claim, "UPDATE items SET state = 'done', data = 'null', holder = NULL, lease_until = NULL", "");
        Ok(self.database.write(forget).await? > 0 || self.database.write(keep).await? > 0)
    }

    /// Makes the lease end `lease` from now, if the claim holds.
    pub async fn renew(&self, claim: &Claim<'_>, lease: Duration) -> StoreResult<()> {
        let query = claimed!(claim, "UPDATE items SET lease_until = $5", "AND state = 'leased'");
        self.database.write(query.bind(now_micros() + lease.as_secs() as i64 * 1_000_000)).await.map(drop)
    }

    /// Returns whether the item is now a dead letter, if the claim held.
    pub async fn abort(&self, claim: &Claim<'_>, error: Option<&str>) -> StoreResult<Option<bool>> {
        let query = claimed!(
            claim,
            "UPDATE items SET state = CASE WHEN attempts > max_retries THEN 'dead' ELSE 'ready' END, \
             holder = NULL, lease_until = NULL, last_error = $5",
            "RETURNING state = 'dead'"
        );
        let is_dead = query.bind(error).fetch_optional(&mut self.database.writer().await?).await?;
        self.readied.send_replace(());
        Ok(is_dead)
    }

    /// Returns whether there was such a dead letter.
    pub async fn retry(&self, project: &ProjectName, id: i64) -> StoreResult<bool> {
        self.end_old_leases().await?;
        let text = "UPDATE items SET state = 'ready', attempts = 0, holder = NULL WHERE id = $1 AND project = $2 AND state = 'dead'";
        let changed = self.database.write(sql(text).bind(id).bind(project.as_str())).await?;
        self.readied.send_replace(());
        Ok(changed > 0)
    }

    /// A lease that runs out counts as a failed attempt.
    async fn end_old_leases(&self) -> StoreResult<()> {
        let any = sql("SELECT EXISTS (SELECT 1 FROM items WHERE lease_until <= $1)").bind(now_micros()).quick();
        if !any.fetch_one::<bool>(&self.database).await? {
            return Ok(());
        }
        let moment = now_micros();
        let end = |ids: String| {
            let query = sql(format!(
                "UPDATE items SET state = CASE WHEN attempts > max_retries THEN 'dead' ELSE 'ready' END, \
                 lease_until = NULL, last_error = 'The lease ran out.' \
                 WHERE id IN (SELECT id FROM items WHERE id IN ({ids}) AND lease_until + 0 <= $1 {})",
                self.unless_held()
            ));
            self.database.write(query.cached_if(false).bind(moment))
        };
        self.database
            .change_in_batches(sql(format!("{SIZES} WHERE lease_until <= $1")).bind(moment), end)
            .await
            .map(drop)
    }

    /// Passes over the rows that another node is changing.
    fn unless_held(&self) -> &'static str {
        self.database.by_dialect("", "FOR UPDATE SKIP LOCKED")
    }
}

impl<'a> Queue<'a> {
    /// Adds all or none, and returns the ids of those whose dedupe key was new.
    pub async fn add(self, items: &[NewItem], quota: Quota) -> StoreResult<Vec<i64>> {
        let database = &self.queues.database;
        let moment = now_micros();
        let cells = |NewItem { data, priority, max_retries, group_key, dedupe_key }: &NewItem| {
            let numbers = [(*priority).into(), (*max_retries).into(), moment].map(SqlValue::from);
            let texts = [self.project, self.name, "ready", data].map(SqlValue::from);
            texts.into_iter().chain(numbers).chain([group_key, dedupe_key].map(SqlValue::from))
        };
        let mut transaction = database.begin(&["items", self.project, self.name]).await?;
        let mut ids = Vec::new();
        let bytes = items.iter().map(|item| ROW_BYTES + self.name.len() + item.bytes()).sum();
        quota::check_growth(database, (&mut transaction).into(), Growth { project: self.project, quota, bytes })
            .await?;
        for batch in items.chunks(BATCH) {
            let insert = database.multi_row_insert(
                "INSERT INTO items (project, queue, state, data, priority, max_retries, enqueued_at, group_key, dedupe_key)",
                batch.iter().map(cells),
                "ON CONFLICT DO NOTHING RETURNING id",
            );
            let insert = insert.cached_if(matches!(batch.len(), 1 | BATCH)).quick_if(items.len() == 1);
            ids.extend(insert.fetch_all::<i64>(&mut transaction).await?);
        }
        transaction.commit().await?;
        self.queues.readied.send_replace(());
        Ok(ids)
    }

    pub async fn take(self, holder: &ConversationKey, lease: Duration) -> StoreResult<Option<Item>> {
        self.queues.end_old_leases().await?;
        let query = sql(format!(
            "UPDATE items SET state = 'leased', attempts = attempts + 1, holder = $3, last_attempt_at = $4, lease_until = $4 + $5 \
             WHERE id = (SELECT id FROM items WHERE brief(project) = brief($1) AND brief(queue) = brief($2) AND state = 'ready' \
                         ORDER BY priority DESC, id LIMIT 1 {}) RETURNING {ITEM}",
            self.queues.unless_held()
        ));
        let mut connection = self.queues.database.writer().await?;
        let query = query.bind(self.project).bind(self.name).bind(holder_of(holder)).bind(now_micros());
        query.bind(lease.as_secs() as i64 * 1_000_000).quick().fetch_optional(&mut connection).await
    }

    /// Puts back what `holder` has, or the one item, as though it had not been taken.
    pub async fn release(self, holder: &ConversationKey, id: Option<i64>) -> StoreResult<()> {
        let query = sql(
            "UPDATE items SET state = 'ready', attempts = attempts - 1, holder = NULL, lease_until = NULL \
             WHERE brief(project) = brief($1) AND brief(queue) = brief($2) AND state = 'leased' AND holder = $3 AND ($4 IS NULL OR id = $4)",
        );
        self.queues.database.write(query.bind(self.project).bind(self.name).bind(holder_of(holder)).bind(id)).await?;
        self.queues.readied.send_replace(());
        Ok(())
    }

    /// Returns once an item is ready, which another may yet take first.
    pub async fn until_ready(self) -> StoreResult<()> {
        let mut readied = self.queues.readied.subscribe();
        while self.list(State::Ready, 0, 1).await?.try_next().await?.is_none() {
            let _ = timeout(POLL_INTERVAL, readied.changed()).await;
        }
        Ok(())
    }

    /// In the order in which they would be taken.
    pub async fn list(self, state: State, offset: i64, limit: i64) -> StoreResult<BoxStream<'a, StoreResult<Item>>> {
        self.queues.end_old_leases().await?;
        let query = sql(format!(
            "SELECT {ITEM} FROM items WHERE brief(project) = brief($1) AND brief(queue) = brief($2) AND state = $3 ORDER BY priority DESC, id LIMIT $4 OFFSET $5",
        ));
        let query = query.bind(self.project).bind(self.name).bind(state.as_str()).bind(limit).bind(offset);
        Ok(query.stream(&self.queues.database))
    }

    /// How many items are ready, leased and dead, at one moment.
    pub async fn counts(self) -> StoreResult<[i64; 3]> {
        self.queues.end_old_leases().await?;
        let query = sql(
            "SELECT state, COUNT(*) FROM items WHERE brief(project) = brief($1) AND brief(queue) = brief($2) AND state IN ('ready', 'leased', 'dead') GROUP BY state",
        );
        let rows: Vec<(String, i64)> =
            query.bind(self.project).bind(self.name).fetch_all(&self.queues.database).await?;
        let count = |state: State| rows.iter().find(|(name, _)| name == state.as_str()).map_or(0, |(_, count)| *count);
        Ok([State::Ready, State::Leased, State::Dead].map(count))
    }

    /// Makes all its dead letters ready, and returns how many there were.
    pub async fn retry_all(self) -> StoreResult<u64> {
        let retry = "UPDATE items SET state = 'ready', attempts = 0, holder = NULL";
        let changed = self.change_all(retry, "AND state = 'dead'").await?;
        self.queues.readied.send_replace(());
        Ok(changed)
    }

    /// Also forgets its dedupe keys. It deletes a batch at a time, so one that is interrupted leaves the rest.
    pub async fn clear(self) -> StoreResult<i64> {
        let count = self.counts().await?.iter().sum();
        self.change_all("DELETE FROM items", "").await.map(|_| count)
    }

    /// Applies `change` to the items that meet `condition`, a batch at a time.
    async fn change_all(self, change: &str, condition: &str) -> StoreResult<u64> {
        let database = &self.queues.database;
        let select = sql(format!("{SIZES} WHERE brief(project) = brief($1) AND brief(queue) = brief($2) {condition}"));
        let change = |ids: String| {
            // Joining the name to nothing keeps SQLite to the ids, and away from the queue's indexes.
            let text = format!("{change} WHERE id IN ({ids}) AND project || '' = $1 {condition}");
            database.write(sql(text).cached_if(false).bind(self.project))
        };
        database.change_in_batches(select.bind(self.project).bind(self.name), change).await
    }
}
