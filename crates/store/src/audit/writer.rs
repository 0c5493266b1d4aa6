//! The one task that appends to the log. Rows that arrive together are committed together.

use std::time::Duration;

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep_until, timeout, timeout_at},
};

use super::{
    chain::{Chain, HEAD_COPY_KEY, Head},
    entry::Entry,
    reserve::is_the_operators,
};
use crate::{
    database,
    database::{Database, SqlValue, Statement, sql},
    disk::Priority,
    error::{StoreError, StoreResult},
};

const MAX_GROUP_ROWS: usize = 32;
/// How long a row that nobody waits for is held, so that it shares the commit of the next.
const LINGER: Duration = Duration::from_millis(5);
/// How far the witness may lag behind the log.
const WITNESS_LAG: Duration = Duration::from_secs(1);
/// A database whose machine is lost or frozen says nothing, and every call waits behind this task.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    pub(super) grown: watch::Sender<()>,
    /// When the last commit failed, if it did.
    pub(super) failed_at: watch::Receiver<Option<Instant>>,
}

enum Job {
    Append(Box<Entry>, Option<oneshot::Sender<StoreResult<i64>>>),
    Stop(oneshot::Sender<()>),
}

impl Writer {
    pub(super) async fn start(database: Database, main_database: Database, chain: Chain) -> StoreResult<Self> {
        if let database::WriteConnection::Sqlite(lease) = database.writer().await? {
            lease.run_script(include_str!("appended.sql")).await?;
        }
        let latest =
            main_database.get_meta(HEAD_COPY_KEY).await?.and_then(|mark| chain.unseal(&mark)).unwrap_or_default();
        let (jobs, queue) = mpsc::channel(32 * MAX_GROUP_ROWS);
        let grown = watch::Sender::new(());
        let task = Task { database, main_database, chain, latest, mark: None, quiet_commits: u8::MAX };
        let (failures, failed_at) = watch::channel(None);
        tokio::spawn(task.run(queue, grown.clone(), failures));
        Ok(Self { jobs, grown, failed_at })
    }

    pub(super) async fn write(&self, entry: Entry) -> StoreResult<i64> {
        let (reply, written) = oneshot::channel();
        let _ = self.jobs.send(Job::Append(Box::new(entry), Some(reply))).await;
        written.await.unwrap_or_else(|_| Err(StoreError::Sql("the audit log is closed".to_owned())))
    }

    /// Returns once the entry has its place in line.
    pub(super) async fn submit(&self, entry: Entry) {
        let _ = self.jobs.send(Job::Append(Box::new(entry), None)).await;
    }

    pub(super) async fn stop(&self) {
        let (reply, stopped) = oneshot::channel();
        let _ = self.jobs.send(Job::Stop(reply)).await;
        let _ = stopped.await;
    }
}

async fn linger(queue: &mut mpsc::Receiver<Job>, jobs: &mut Vec<Job>) {
    let deadline = Instant::now() + LINGER;
    while (1..MAX_GROUP_ROWS).contains(&jobs.len())
        && jobs.iter().all(|job| matches!(job, Job::Append(_, None)))
        && let Ok(Some(job)) = timeout_at(deadline, queue.recv()).await
    {
        jobs.push(job);
    }
}

async fn patiently<T>(is_remote: bool, work: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    let time_limit = if is_remote { WRITE_TIMEOUT } else { Duration::MAX };
    timeout(time_limit, work).await.unwrap_or_else(|_| Err(StoreError::no_answer()))
}

struct Task {
    database: Database,
    main_database: Database,
    chain: Chain,
    /// The furthest that the log is known to have reached.
    latest: Head,
    /// The head as this task last wrote it.
    mark: Option<String>,
    /// How many in a row had one call's rows at most. Otherwise a commit goes to a thread, and more rows gather.
    quiet_commits: u8,
}

impl Task {
    async fn run(
        mut self,
        mut queue: mpsc::Receiver<Job>,
        grown: watch::Sender<()>,
        failures: watch::Sender<Option<Instant>>,
    ) {
        let mut jobs = Vec::new();
        let mut witness_due = None;
        let mut stoppers = Vec::new();
        loop {
            tokio::select! {
                received = queue.recv_many(&mut jobs, MAX_GROUP_ROWS) => if received == 0 { break },
                () = sleep_until(witness_due.unwrap_or_else(Instant::now)), if witness_due.is_some() => {
                    // Calls must not wait for a long write to the witness's database, such as an import.
                    witness_due = self.main_database.is_being_written().then(|| Instant::now() + WITNESS_LAG);
                    if witness_due.is_none() {
                        self.tell_witness().await;
                    }
                }
            }
            linger(&mut queue, &mut jobs).await;
            let mut entries = Vec::new();
            let mut replies = Vec::new();
            for job in jobs.drain(..) {
                match job {
                    Job::Append(entry, reply) => {
                        entries.push(*entry);
                        replies.push(reply);
                    }
                    Job::Stop(reply) => {
                        queue.close();
                        stoppers.push(reply);
                    }
                }
            }
            if !entries.is_empty() {
                let first = patiently(self.database.is_postgres(), self.commit_with_reserve(&entries)).await;
                failures.send_replace(first.is_err().then(Instant::now));
                if let Err(error) = &first {
                    tracing::error!("The audit log cannot be written: {error}");
                }
                for (place, reply) in (0..).zip(replies).filter_map(|(place, reply)| Some((place, reply?))) {
                    let id = first.as_ref().map(|first| first + place);
                    let _ = reply.send(id.map_err(|error| StoreError::AuditCommit(error.to_string())));
                }
                let _ = grown.send(());
                witness_due.get_or_insert_with(|| Instant::now() + WITNESS_LAG);
            }
        }
        if witness_due.is_some() {
            self.tell_witness().await;
        }
        drop(stoppers);
    }

    /// On a full disk, what the operator does or approves is still recorded once agents have used their share.
    async fn commit_with_reserve(&mut self, entries: &[Entry]) -> StoreResult<i64> {
        let mut attempt = 0;
        loop {
            let first = self.commit(entries).await;
            if !matches!(first, Err(StoreError::DiskFull)) {
                return first;
            }
            let priority = if entries.iter().any(is_the_operators) { Priority::Operator } else { Priority::Agent };
            if !self.database.make_room(priority, attempt).await {
                return first;
            }
            // A row takes several pages of the write-ahead log, so the agents' slices go to a checkpoint first. That
            // may need much room at once, and the operator's half is not risked on it.
            if matches!(priority, Priority::Agent) {
                let _ = self.database.checkpoint().await;
            }
            attempt += 1;
        }
    }

    /// Returns the id of the first row.
    async fn commit(&mut self, entries: &[Entry]) -> StoreResult<i64> {
        // Mostly an SQLite log ends where this task left it, and one statement does it all.
        if let Some(mark) = self.mark.take().filter(|_| !self.database.is_postgres()) {
            let (query, head, sealed) = self.insertion(&self.latest, Some(&mark), entries);
            self.quiet_commits = if entries.len() <= 2 { self.quiet_commits.saturating_add(1) } else { 0 };
            if self.database.write_without_reserve(query.quick_if(self.quiet_commits >= 8)).await.is_ok() {
                self.mark = Some(sealed);
                return Ok(std::mem::replace(&mut self.latest, head).id + 1);
            }
        }
        // Another process may append too, so the head is read under the write lock.
        let mut transaction = self.database.begin(&["audit"]).await?;
        let ends = sql("SELECT (SELECT mark FROM head), COALESCE(MAX(id), 0) FROM entries");
        let (mark, last_id): (Option<String>, i64) = ends.fetch_one(&mut transaction).await?;
        let before = self.place_after(mark.as_deref(), last_id);
        let (query, head, sealed) = self.insertion(&before, mark.as_deref(), entries);
        query.run(&mut transaction).await?;
        transaction.commit().await?;
        (self.latest, self.mark) = (head, Some(sealed));
        Ok(before.id + 1)
    }

    /// The statement that puts `entries` after `before` if the head's mark is `expected`, the head that they make,
    /// and its mark.
    fn insertion(&self, before: &Head, expected: Option<&str>, entries: &[Entry]) -> (Statement, Head, String) {
        let mut head = before.clone();
        let mut sealed = None;
        let cells = |entry: &Entry| -> [SqlValue; 21] {
            let next = Head { id: head.id + 1, hash: self.chain.hash(&head.hash, entry) };
            sealed = (next.id == before.id + entries.len() as i64).then(|| self.chain.seal(&next));
            let previous = std::mem::replace(&mut head, next).hash;
            [
                head.id.into(),
                entry.kind.as_str().into(),
                entry.intent_id.into(),
                entry.parent_id.into(),
                (&entry.time).into(),
                (&entry.project).into(),
                (&entry.agent).into(),
                (&entry.user).into(),
                (&entry.conversation).into(),
                (&entry.server).into(),
                (&entry.tool).into(),
                (&entry.arguments).into(),
                (&entry.result).into(),
                (&entry.error).into(),
                entry.decision.as_str().into(),
                entry.duration_ms.into(),
                previous.into(),
                (&head.hash).into(),
                (&entry.details).into(),
                sealed.as_ref().and(expected).into(),
                (&sealed).into(),
            ]
        };
        let query = self.database.multi_row_insert("INSERT INTO appended", entries.iter().map(cells), "");
        (query, head, sealed.unwrap_or_default())
    }

    /// Where to go on from. New rows must not heal a log that was cut short, so they leave the gap in place.
    fn place_after(&self, mark: Option<&str>, last_id: i64) -> Head {
        let head = match mark.and_then(|mark| self.chain.unseal(mark)) {
            Some(head) if head.id >= self.latest.id => head,
            Some(_) => self.latest.clone(),
            None if mark.is_none() && last_id == 0 => self.latest.clone(),
            // There is no telling how many rows went with the head, so the gap stands for them.
            None => Head { id: last_id.max(self.latest.id) + 1, hash: String::new() },
        };
        Head { id: head.id.max(last_id), ..head }
    }

    async fn tell_witness(&self) {
        let mark = self.chain.seal(&self.latest);
        if let Err(error) =
            patiently(self.main_database.is_postgres(), self.main_database.set_meta(HEAD_COPY_KEY, &mark)).await
        {
            tracing::warn!("The end of the audit log could not be noted apart: {error}");
        }
    }
}
