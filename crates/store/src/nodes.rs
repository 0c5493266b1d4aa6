//! Coordinates the servers that share a PostgreSQL database, through presence, announced changes, locks and claims.
//! With SQLite there is one node, which gets every lock and every claim at once.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use sqlx::{PgPool, postgres::PgListener};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    clock::now_micros,
    database::{CONNECT_TIMEOUT, Database, FromRow, Postgres, SqlRow, advisory_lock_id, sql},
    error::{StoreError, StoreResult},
    random,
};

/// A database that has been silent for this long is pinged, and has as long again to answer.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// After an outage every node is absent until it has connected again, so its claims are left to it for this long.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);
/// A node must have been connected for this long before it removes what absent nodes have left.
const MIN_PRESENCE_BEFORE_CLEANUP: Duration = Duration::from_secs(60);
const ABSENT_CLAIM_RETENTION_MICROS: i64 = 7 * 86_400_000_000;
const MAX_LOCK_CONNECTIONS: u32 = 8;
const LOCK_CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);

/// Names something that another process may have changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    /// A secret, a token or the stop of an agent has changed.
    Access,
    Discoveries,
    SignIns,
    WorkerPools,
    ApprovalRequests,
}

/// The database's triggers announce the topics by these names. They are in the order of [`Topic`].
const TOPIC_NAMES: [&str; 5] = ["access", "discoveries", "sign-ins", "rosters", "requests"];

pub struct Nodes {
    database: Database,
    /// Locks have a pool of their own, since whoever holds a lock needs other connections meanwhile.
    lock_pool: Option<PgPool>,
    /// This number identifies this process among the nodes.
    pub(crate) node_id: i64,
    name: Mutex<String>,
    present_since: watch::Sender<Option<Instant>>,
    changes: [watch::Sender<()>; TOPIC_NAMES.len()],
}

/// No other node has the lock until this is dropped.
#[must_use]
pub struct ClusterLock {
    _transaction: Option<sqlx::Transaction<'static, sqlx::Postgres>>,
}

/// Says which node has what was claimed.
#[derive(Debug, PartialEq, Eq)]
pub enum ClaimOutcome {
    Ours,
    /// This node has it now, and took it from the named node.
    TakenFrom(String),
    /// The named node has it.
    Elsewhere(String),
}

/// Says when a claim is taken from another node.
#[derive(Clone, Copy, PartialEq)]
pub enum ClaimMode {
    IfAbsent,
    Always,
}

struct ClaimHolder {
    node_id: i64,
    name: String,
    is_present: bool,
}

impl FromRow for ClaimHolder {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self { node_id: row.take()?, name: row.take()?, is_present: row.take()? })
    }
}

impl Nodes {
    pub(crate) fn new(database: Database) -> Arc<Self> {
        let lock_pool = match &database {
            Database::Sqlite { .. } => None,
            Database::Postgres(postgres) => Some(postgres.separate_pool(MAX_LOCK_CONNECTIONS, LOCK_CONNECTION_TIMEOUT)),
        };
        Arc::new(Self {
            database,
            lock_pool,
            // The id is part of an advisory lock's key, so it must fit a positive INTEGER.
            node_id: i64::from(u32::from_le_bytes(random::bytes()) >> 1),
            name: Mutex::default(),
            present_since: watch::Sender::default(),
            changes: Default::default(),
        })
    }

    /// Whether the database is one that other nodes can share.
    pub fn is_cluster(&self) -> bool {
        self.database.is_postgres()
    }

    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    /// Makes this process a node until it ends, and returns once the others can see it. It fails if the first attempt
    /// does. After that, the node connects again whenever it must.
    pub async fn join(self: &Arc<Self>, name: String) -> StoreResult<()> {
        let Database::Postgres(postgres) = self.database.clone() else { return Ok(()) };
        *self.name.lock() = name;
        let mut presence = self.present_since.subscribe();
        let (failure_sender, failure) = oneshot::channel();
        guichet_core::spawn(self.clone().stay_connected(postgres, failure_sender));
        tokio::select! {
            Ok(error) = failure => Err(error),
            _ = presence.changed() => Ok(()),
        }
    }

    async fn stay_connected(self: Arc<Self>, postgres: Postgres, first_failure: oneshot::Sender<StoreError>) {
        let listen = || postgres.availability.clone().guard(self.listen(&postgres));
        let Err(mut error) = listen().await;
        if self.present_since.borrow().is_none() {
            // Nobody needs the error if the caller of `join` has left.
            let _ = first_failure.send(error);
            return;
        }
        loop {
            if self.present_since.send_replace(None).is_some() {
                tracing::warn!("This node hears nothing of the others until it has connected again: {error}");
            }
            sleep(RETRY_INTERVAL).await;
            let Err(next_error) = listen().await;
            error = next_error;
        }
    }

    /// Holds the lock that shows this node as present, and passes on announced changes until the connection fails.
    async fn listen(&self, postgres: &Postgres) -> sqlx::Result<Infallible> {
        let pool = postgres.separate_pool(1, CONNECT_TIMEOUT);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        listener.listen("guichet").await?;
        let show_presence = sqlx::query("SELECT pg_advisory_lock_shared(9315, $1::INTEGER)").bind(self.node_id);
        show_presence.execute(&mut listener).await?;
        self.present_since.send_replace(Some(Instant::now()));
        tracing::info!("This is the node {}, connected to the database.", self.name.lock());
        self.announce_all();
        let closed = || sqlx::Error::Io(std::io::ErrorKind::ConnectionAborted.into());
        loop {
            let Ok(received) = timeout(SILENCE_TIMEOUT, listener.try_recv()).await else {
                let ping = sqlx::query("SELECT").execute(&mut listener);
                timeout(SILENCE_TIMEOUT, ping).await.map_err(|_| closed())??;
                continue;
            };
            let notification = received?.ok_or_else(closed)?;
            if let Some(topic) = TOPIC_NAMES.iter().position(|name| *name == notification.payload()) {
                self.changes[topic].send_replace(());
            }
        }
    }

    /// Wakes the watchers of every topic. Call it when a change may have gone unheard.
    pub fn announce_all(&self) {
        for topic in &self.changes {
            topic.send_replace(());
        }
    }

    pub fn changes(&self, topic: Topic) -> watch::Receiver<()> {
        self.changes[topic as usize].subscribe()
    }

    /// Whether no other node is present.
    pub async fn is_alone(&self) -> StoreResult<bool> {
        if !self.is_cluster() {
            return Ok(true);
        }
        let text = "SELECT NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 9315 \
                    AND objsubid = 2 AND objid <> $1::oid)";
        sql(text).bind(self.node_id).fetch_one(&self.database).await
    }

    /// Waits until no other node has the lock of that name, and takes it.
    pub fn lock<'a>(&'a self, name: &'a [&'a str]) -> BoxFuture<'a, StoreResult<ClusterLock>> {
        Box::pin(async move {
            let (Some(pool), Database::Postgres(postgres)) = (&self.lock_pool, &self.database) else {
                return Ok(ClusterLock { _transaction: None });
            };
            let acquire = async {
                let mut transaction = pool.begin().await?;
                let query = sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(advisory_lock_id(name));
                query.execute(&mut *transaction).await?;
                Ok(ClusterLock { _transaction: Some(transaction) })
            };
            postgres.availability.clone().guard(acquire).await
        })
    }

    /// Claims something that only one node may have.
    pub async fn claim(&self, name: &[&str], takeover: ClaimMode) -> StoreResult<ClaimOutcome> {
        if !self.is_cluster() {
            return Ok(ClaimOutcome::Ours);
        }
        let claim_id = advisory_lock_id(name).to_string();
        loop {
            let holder = self.claim_holder(&claim_id).await?;
            match &holder {
                Some(holder) if holder.node_id == self.node_id => return Ok(ClaimOutcome::Ours),
                Some(_) if takeover == ClaimMode::Always => {}
                Some(holder) if holder.is_present => return Ok(ClaimOutcome::Elsewhere(holder.name.clone())),
                Some(_) if !self.has_been_present_for(RECONNECT_GRACE) => {
                    sleep(RETRY_INTERVAL).await;
                    continue;
                }
                Some(_) | None => {}
            }
            if self.take_claim(&claim_id, holder.as_ref()).await? {
                return Ok(holder.map_or(ClaimOutcome::Ours, |holder| ClaimOutcome::TakenFrom(holder.name)));
            }
        }
    }

    async fn claim_holder(&self, claim_id: &str) -> StoreResult<Option<ClaimHolder>> {
        let query = sql("SELECT node, node_name, node = $2 OR is_present(node) FROM claims WHERE name = $1");
        query.bind(claim_id).bind(self.node_id).fetch_optional(&self.database).await
    }

    /// Returns false if the claim has changed hands since `holder` was read.
    async fn take_claim(&self, claim_id: &str, holder: Option<&ClaimHolder>) -> StoreResult<bool> {
        let upsert = sql("INSERT INTO claims VALUES ($1, $2, $3, $4) ON CONFLICT (name) \
                          DO UPDATE SET node = $2, node_name = $3, time = $4 WHERE claims.node = $5");
        let expected_node = holder.map(|holder| holder.node_id);
        let upsert = upsert.bind(claim_id).bind(self.node_id).bind(self.name()).bind(now_micros()).bind(expected_node);
        Ok(self.database.write(upsert).await? > 0)
    }

    /// Gives up a claim, if this node has it.
    pub async fn release(&self, name: &[&str]) -> StoreResult<()> {
        if self.is_cluster() {
            let delete = sql("DELETE FROM claims WHERE name = $1 AND node = $2");
            self.database.write(delete.bind(advisory_lock_id(name).to_string()).bind(self.node_id)).await?;
        }
        Ok(())
    }

    /// Removes the approval requests of absent nodes, and their claims once those are old.
    pub async fn clean_up_after_absent_nodes(&self) -> StoreResult<()> {
        if self.has_been_present_for(MIN_PRESENCE_BEFORE_CLEANUP) {
            let delete_claims = sql("DELETE FROM claims WHERE time < $1 AND NOT is_present(node)");
            self.database.write(delete_claims.bind(now_micros() - ABSENT_CLAIM_RETENTION_MICROS)).await?;
            self.database.write(sql("DELETE FROM requests WHERE NOT is_present(node)")).await?;
        }
        Ok(())
    }

    fn has_been_present_for(&self, duration: Duration) -> bool {
        self.present_since.borrow().is_some_and(|since| since.elapsed() >= duration)
    }
}
