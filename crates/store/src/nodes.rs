//! What servers that share a PostgreSQL database know of each other. With SQLite there is one node, which has it all.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{PgPool, postgres::PgListener};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    clock::now_micros,
    database::{CONNECT_TIMEOUT, Database, Postgres, advisory_lock_id, sql},
    error::StoreResult,
    random,
};

/// How long the database may say nothing before it is asked, and how long it then has to answer.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// When the database has been away, every node is absent until it has connected again.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);

/// What another process may have changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    /// Secrets, tokens and stops.
    Access,
    Discoveries,
    SignIns,
    Rosters,
    Requests,
}

/// In the same order, as the database's triggers announce them.
const TOPICS: [&str; 5] = ["access", "discoveries", "sign-ins", "rosters", "requests"];

pub struct Nodes {
    database: Database,
    /// The connections that hold locks are apart, since their holders need others meanwhile.
    locks: Option<PgPool>,
    /// This process's, among the nodes.
    pub(crate) number: i64,
    name: Mutex<String>,
    present_since: watch::Sender<Option<Instant>>,
    changes: [watch::Sender<()>; TOPICS.len()],
}

/// No other node has the lock until this is dropped.
#[must_use]
pub struct Lock {
    _held: Option<sqlx::Transaction<'static, sqlx::Postgres>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    Ours,
    /// It is ours now, and was that node's.
    TakenFrom(String),
    Elsewhere(String),
}

/// When a claim is taken from another node.
#[derive(Clone, Copy, PartialEq)]
pub enum Taking {
    IfAbsent,
    Always,
}

impl Nodes {
    pub(crate) fn new(database: Database) -> Arc<Self> {
        let locks = match &database {
            Database::Sqlite { .. } => None,
            Database::Postgres(postgres) => Some(postgres.separate_pool(8, Duration::from_secs(20))),
        };
        let number = i64::from(u32::from_le_bytes(random::bytes()) >> 1);
        let (name, present_since, changes) = Default::default();
        Arc::new(Self { database, locks, number, name, present_since, changes })
    }

    pub fn are_several(&self) -> bool {
        self.database.is_postgres()
    }

    /// Makes this process a node until it ends, and returns once the others can see it. It fails if the first attempt
    /// does. After that, the node connects again whenever it must.
    pub async fn join(self: &Arc<Self>, name: String) -> StoreResult<()> {
        let Database::Postgres(postgres) = self.database.clone() else { return Ok(()) };
        *self.name.lock() = name;
        let mut presence = self.present_since.subscribe();
        let (report_failure, failure) = oneshot::channel();
        let nodes = self.clone();
        tokio::spawn(async move {
            let listen = || postgres.availability.clone().guard(nodes.listen(&postgres));
            let Err(mut error) = listen().await;
            if nodes.present_since.borrow().is_none() {
                return drop(report_failure.send(error));
            }
            loop {
                if nodes.present_since.send_replace(None).is_some() {
                    tracing::warn!("This node hears nothing of the others until it has connected again: {error}");
                }
                sleep(RETRY_INTERVAL).await;
                let Err(next) = listen().await;
                error = next;
            }
        });
        tokio::select! {
            Ok(error) = failure => Err(error),
            _ = presence.changed() => Ok(()),
        }
    }

    async fn listen(&self, postgres: &Postgres) -> sqlx::Result<std::convert::Infallible> {
        let own = postgres.separate_pool(1, CONNECT_TIMEOUT);
        let mut listener = PgListener::connect_with(&own).await?;
        listener.eager_reconnect(false);
        listener.listen("guichet").await?;
        let show = sqlx::query("SELECT pg_advisory_lock_shared(9315, $1::INTEGER)").bind(self.number);
        show.execute(&mut listener).await?;
        self.present_since.send_replace(Some(Instant::now()));
        tracing::info!("This is the node {}, connected to the database.", self.name.lock());
        self.announce_all();
        let closed = || sqlx::Error::Io(std::io::ErrorKind::ConnectionAborted.into());
        loop {
            let Ok(heard) = timeout(SILENCE_TIMEOUT, listener.try_recv()).await else {
                timeout(SILENCE_TIMEOUT, sqlx::query("SELECT").execute(&mut listener))
                    .await
                    .map_err(|_| closed())??;
                continue;
            };
            let heard = heard?.ok_or_else(closed)?;
            let topic = TOPICS.iter().position(|topic| *topic == heard.payload());
            topic.inspect(|topic| self.changes[*topic].send_replace(()));
        }
    }

    /// For when anything may have changed unheard.
    pub fn announce_all(&self) {
        self.changes.iter().for_each(|topic| topic.send_replace(()));
    }

    /// Whether no other node is present.
    pub async fn is_alone(&self) -> StoreResult<bool> {
        if !self.are_several() {
            return Ok(true);
        }
        let text = "SELECT NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 9315 \
                    AND objsubid = 2 AND objid <> $1::oid)";
        sql(text).bind(self.number).fetch_one(&self.database).await
    }

    pub fn changes(&self, topic: Topic) -> watch::Receiver<()> {
        self.changes[topic as usize].subscribe()
    }

    pub async fn lock(&self, name: &[&str]) -> StoreResult<Lock> {
        let (Some(pool), Database::Postgres(postgres)) = (&self.locks, &self.database) else {
            return Ok(Lock { _held: None });
        };
        let take = async {
            let mut held = pool.begin().await?;
            sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(advisory_lock_id(name)).execute(&mut *held).await?;
            Ok(Lock { _held: Some(held) })
        };
        postgres.availability.clone().guard(Box::pin(take)).await
    }

    /// Claims what only one node may have.
    pub async fn claim(&self, name: &[&str], taking: Taking) -> StoreResult<Claim> {
        let name = advisory_lock_id(name).to_string();
        while self.are_several() {
            let look = sql("SELECT node, node_name, node = $2 OR is_present(node) FROM claims WHERE name = $1");
            let holder: Option<(i64, String, bool)> =
                look.bind(&name).bind(self.number).fetch_optional(&self.database).await?;
            let may_return = self.present_since.borrow().is_none_or(|since| since.elapsed() < RECONNECT_GRACE);
            match &holder {
                Some((node, ..)) if *node == self.number => break,
                Some(_) if taking == Taking::Always => {}
                Some((_, holder, true)) => return Ok(Claim::Elsewhere(holder.clone())),
                Some(_) if may_return => {
                    sleep(RETRY_INTERVAL).await;
                    continue;
                }
                Some(_) | None => {}
            }
            let take = sql("INSERT INTO claims VALUES ($1, $2, $3, $4) ON CONFLICT (name) \
                            DO UPDATE SET node = $2, node_name = $3, time = $4 WHERE claims.node = $5");
            let take = take.bind(&name).bind(self.number).bind(self.name()).bind(now_micros());
            if self.database.write(take.bind(holder.as_ref().map(|(node, ..)| *node))).await? > 0 {
                return Ok(holder.map_or(Claim::Ours, |(_, holder, _)| Claim::TakenFrom(holder)));
            }
        }
        Ok(Claim::Ours)
    }

    pub async fn release(&self, name: &[&str]) -> StoreResult<()> {
        if self.are_several() {
            let release = sql("DELETE FROM claims WHERE name = $1 AND node = $2");
            self.database.write(release.bind(advisory_lock_id(name).to_string()).bind(self.number)).await?;
        }
        Ok(())
    }

    /// Forgets what nodes that have been gone for long had claimed or asked.
    pub async fn forget_the_absent(&self) -> StoreResult<()> {
        if self.present_since.borrow().is_some_and(|since| since.elapsed() > 30 * RECONNECT_GRACE) {
            let week_ago = now_micros() - 7 * 86_400_000_000;
            self.database
                .write(sql("DELETE FROM claims WHERE time < $1 AND NOT is_present(node)").bind(week_ago))
                .await?;
            self.database.write(sql("DELETE FROM requests WHERE NOT is_present(node)")).await?;
        }
        Ok(())
    }

    pub fn name(&self) -> String {
        self.name.lock().clone()
    }
}
