//! Runs the one task that appends to the log. Rows that arrive together are committed together.

use std::time::Duration;

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::yield_now,
    time::{Instant, sleep_until, timeout_at},
};

use super::{chain::Chain, commit::Committer, entry::AuditEntry};
use crate::{
    database::Database,
    error::{StoreError, StoreResult},
};

/// SQLite's commit is quick, and with small groups the calls of one go on while the next is written.
const MAX_SQLITE_GROUP_ROWS: usize = 16;
const MAX_POSTGRES_GROUP_ROWS: usize = 32;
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
        tokio::spawn(WriterTask { committer, max_group_rows, queue, commits: commits.clone(), failures }.run());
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

    /// Returns when the last commit failed, if it did.
    pub(super) fn failed_at(&self) -> Option<Instant> {
        *self.failed_at.borrow()
    }
}

struct WriterTask {
    committer: Committer,
    max_group_rows: usize,
    queue: mpsc::Receiver<Job>,
    commits: watch::Sender<()>,
    failures: watch::Sender<Option<Instant>>,
}

impl WriterTask {
    async fn run(mut self) {
        let mut jobs = Vec::new();
        let mut head_copy_due = None;
        let mut stop_senders = Vec::new();
        let mut last_commit = Instant::now();
        loop {
            tokio::select! {
                received = self.queue.recv_many(&mut jobs, self.max_group_rows) => if received == 0 { break },
                () = sleep_until(head_copy_due.unwrap_or_else(Instant::now)), if head_copy_due.is_some() => {
                    head_copy_due = self.save_or_postpone_head_copy().await;
                }
            }
            self.linger(&mut jobs).await;
            if last_commit.elapsed() < BUSY_INTERVAL {
                self.gather(&mut jobs).await;
            }
            let mut entries = Vec::new();
            let mut replies = Vec::new();
            for job in jobs.drain(..) {
                match job {
                    Job::Append(entry, reply) => {
                        entries.push(*entry);
                        replies.push(reply);
                    }
                    Job::Stop(sender) => {
                        self.queue.close();
                        stop_senders.push(sender);
                    }
                }
            }
            if !entries.is_empty() {
                self.commit_and_reply(entries, replies).await;
                last_commit = Instant::now();
                head_copy_due.get_or_insert(last_commit + HEAD_COPY_DELAY);
            }
        }
        if head_copy_due.is_some() {
            self.committer.save_head_copy().await;
        }
        drop(stop_senders);
    }

    /// Waits a little for more jobs, as long as nobody is waiting for those in `jobs`.
    async fn linger(&mut self, jobs: &mut Vec<Job>) {
        let deadline = Instant::now() + MAX_LINGER;
        while (1..self.max_group_rows).contains(&jobs.len())
            && jobs.iter().all(|job| matches!(job, Job::Append(_, None)))
            && let Ok(Some(job)) = timeout_at(deadline, self.queue.recv()).await
        {
            jobs.push(job);
        }
    }

    /// Lets the calls that are ready to run add their rows first. A commit costs as much as many rows do.
    async fn gather(&mut self, jobs: &mut Vec<Job>) {
        if jobs.len() < self.max_group_rows {
            yield_now().await;
        }
        let room = self.max_group_rows.saturating_sub(jobs.len());
        jobs.extend(std::iter::from_fn(|| self.queue.try_recv().ok()).take(room));
    }

    async fn commit_and_reply(&mut self, entries: Vec<AuditEntry>, replies: Vec<Option<IdSender>>) {
        let waiting_calls = replies.iter().flatten().count();
        let first_id = self.committer.commit(entries, waiting_calls).await;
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
