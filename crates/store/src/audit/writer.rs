//! Runs the one task that appends to the log. Rows that arrive together are committed together.

use std::time::Duration;

use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
    task::{spawn_blocking, yield_now},
    time::{Instant, sleep_until, timeout_at},
};

use super::{chain::Chain, commit::Committer, entry::AuditEntry};
use crate::{
    database::Database,
    error::{StoreError, StoreResult},
};

/// SQLite's commit is quick, and with small groups the calls of one go on while the next is written.
const MAX_SQLITE_GROUP_ROWS: usize = 8;
const MAX_POSTGRES_GROUP_ROWS: usize = 32;
/// For SQLite, a larger group is hashed and written on a blocking thread.
const MAX_INLINE_ROWS: usize = 4;
const MAX_QUEUED_JOBS: usize = 1024;
/// A row that nobody waits for is held for this long, so that it can share the commit of the next.
const MAX_LINGER: Duration = Duration::from_millis(5);
/// A row that comes this soon after a commit is likely to have others close behind it.
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// The main database's copy of the head is updated this long after a commit.
const HEAD_COPY_DELAY: Duration = Duration::from_secs(1);

/// Sends jobs to the task.
pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    commits: watch::Sender<()>,
    failed_at: watch::Receiver<Option<Instant>>,
}

/// Takes the id of a row once that is committed.
type IdSender = oneshot::Sender<StoreResult<i64>>;

enum Job {
    Append(Box<AuditEntry>, Option<IdSender>),
    /// The task drops the sender when it has ended.
    Stop(oneshot::Sender<()>),
}

impl Writer {
    pub(super) async fn start(database: Database, main_database: Database, chain: Chain) -> StoreResult<Self> {
        let max_group_rows = if database.is_postgres() { MAX_POSTGRES_GROUP_ROWS } else { MAX_SQLITE_GROUP_ROWS };
        let committer = Committer::new(database, main_database, chain).await?;
        let (jobs, queue) = mpsc::channel(MAX_QUEUED_JOBS);
        let commits = watch::Sender::new(());
        let (failures, failed_at) = watch::channel(None);
        let task = WriterTask {
            committer,
            max_group_rows,
            queue,
            group: Vec::new(),
            last_commit: Instant::now(),
            head_copy_due: None,
            stop_senders: Vec::new(),
            commits: commits.clone(),
            failures,
        };
        guichet_core::spawn(task.run());
        Ok(Self { jobs, commits, failed_at })
    }

    /// Returns the row's id once it is committed.
    pub(super) async fn write(&self, entry: AuditEntry) -> StoreResult<i64> {
        let closed = || StoreError::Sql("the audit log is closed".to_owned());
        let (reply, id) = oneshot::channel();
        self.jobs.send(Job::Append(Box::new(entry), Some(reply))).await.map_err(|_| closed())?;
        id.await.map_err(|_| closed())?
    }

    /// Returns once the entry has its place in line.
    pub(super) async fn submit(&self, entry: AuditEntry) {
        if self.jobs.send(Job::Append(Box::new(entry), None)).await.is_err() {
            tracing::debug!("An audit row was dropped, since the log is closed.");
        }
    }

    /// Returns once the task has committed what was in line, and has ended.
    pub(super) async fn stop(&self) {
        let (sender, stopped) = oneshot::channel();
        if self.jobs.send(Job::Stop(sender)).await.is_ok() {
            // The task answers by dropping the sender, so an error is what is expected here.
            let _ = stopped.await;
        }
    }

    pub(super) fn subscribe_to_commits(&self) -> watch::Receiver<()> {
        self.commits.subscribe()
    }

    /// Whether the task takes no more jobs, because it was stopped or has panicked.
    pub(super) fn is_closed(&self) -> bool {
        self.jobs.is_closed()
    }

    /// Returns when the last commit failed, if it did.
    pub(super) fn failed_at(&self) -> Option<Instant> {
        *self.failed_at.borrow()
    }
}

struct WriterTask {
    committer: Committer,
    max_group_rows: usize,
    queue: mpsc::Receiver<Job>,
    /// These jobs have been taken from the queue, and go into the next commit.
    group: Vec<Job>,
    last_commit: Instant,
    head_copy_due: Option<Instant>,
    stop_senders: Vec<oneshot::Sender<()>>,
    commits: watch::Sender<()>,
    failures: watch::Sender<Option<Instant>>,
}

impl WriterTask {
    async fn run(mut self) {
        while self.receive().await {
            self.linger().await;
            if self.last_commit.elapsed() < BUSY_INTERVAL {
                self.gather().await;
            }
            if self.can_commit_inline() {
                self.commit_group().await;
                continue;
            }
            match spawn_blocking(move || Handle::current().block_on(self.commit_while_busy())).await {
                Ok(task) => self = task,
                Err(error) => return tracing::error!("The audit log's writer has ended. Restart Guichet: {error}"),
            }
        }
        if self.head_copy_due.is_some() {
            self.committer.save_head_copy().await;
        }
        drop(self.stop_senders);
    }

    /// Waits for jobs, or saves the head's copy if that is due first. Returns false once the queue is closed and empty.
    async fn receive(&mut self) -> bool {
        tokio::select! {
            received = self.queue.recv_many(&mut self.group, self.max_group_rows) => received > 0,
            () = sleep_until(self.head_copy_due.unwrap_or_else(Instant::now)), if self.head_copy_due.is_some() => {
                self.head_copy_due = self.save_or_postpone_head_copy().await;
                true
            }
        }
    }

    /// Waits a little for more jobs, as long as nobody is waiting for the group.
    async fn linger(&mut self) {
        let deadline = Instant::now() + MAX_LINGER;
        while (1..self.max_group_rows).contains(&self.group.len())
            && self.group.iter().all(|job| matches!(job, Job::Append(_, None)))
            && let Ok(Some(job)) = timeout_at(deadline, self.queue.recv()).await
        {
            self.group.push(job);
        }
    }

    /// Lets the calls that are ready to run add their rows first. A commit costs as much as many rows do.
    async fn gather(&mut self) {
        if self.group.len() < self.max_group_rows {
            yield_now().await;
        }
        self.fill_group();
    }

    fn fill_group(&mut self) {
        let room = self.max_group_rows.saturating_sub(self.group.len());
        self.group.extend(std::iter::from_fn(|| self.queue.try_recv().ok()).take(room));
    }

    /// If several calls wait, others are likely to be ready to run, so the runtime's thread is left to those.
    fn can_commit_inline(&self) -> bool {
        let waiting_calls = self.group.iter().filter(|job| matches!(job, Job::Append(_, Some(_)))).count();
        self.committer.is_postgres() || self.group.len() <= MAX_INLINE_ROWS && waiting_calls <= 1
    }

    /// Commits one group after another until the queue is short, or the head's copy is due. That saves two wake-ups for
    /// each group.
    async fn commit_while_busy(mut self) -> Self {
        loop {
            self.commit_group().await;
            let is_head_copy_due = self.head_copy_due.is_some_and(|due| due <= self.last_commit);
            if self.queue.len() <= MAX_INLINE_ROWS || is_head_copy_due {
                return self;
            }
            self.fill_group();
        }
    }

    async fn commit_group(&mut self) {
        let mut entries = Vec::with_capacity(self.group.len());
        let mut replies = Vec::with_capacity(self.group.len());
        for job in self.group.drain(..) {
            match job {
                Job::Append(entry, reply) => {
                    entries.push(*entry);
                    replies.push(reply);
                }
                Job::Stop(sender) => {
                    self.queue.close();
                    self.stop_senders.push(sender);
                }
            }
        }
        if !entries.is_empty() {
            self.commit_and_reply(&entries, replies).await;
            self.last_commit = Instant::now();
            self.head_copy_due.get_or_insert(self.last_commit + HEAD_COPY_DELAY);
        }
    }

    async fn commit_and_reply(&mut self, entries: &[AuditEntry], replies: Vec<Option<IdSender>>) {
        let first_id = self.committer.commit(entries).await;
        if let Err(error) = &first_id {
            self.failures.send_replace(Some(Instant::now()));
            tracing::error!("The audit log cannot be written: {error}");
        } else {
            self.failures.send_replace(None);
        }
        for (offset, reply) in (0..).zip(replies) {
            let Some(reply) = reply else { continue };
            let id = match &first_id {
                Ok(first_id) => Ok(first_id + offset),
                Err(error) => Err(StoreError::AuditCommit(error.to_string())),
            };
            // A caller that has left needs no answer.
            let _ = reply.send(id);
        }
        self.commits.send_replace(());
    }

    /// Returns when to try again, if the copy has to wait.
    async fn save_or_postpone_head_copy(&self) -> Option<Instant> {
        // Calls must not wait for a long write to the main database, such as an import.
        if self.committer.is_main_database_busy() {
            return Some(Instant::now() + HEAD_COPY_DELAY);
        }
        self.committer.save_head_copy().await;
        None
    }
}
