//! One running local server, from its start until nothing of it is left.

mod ending;
mod start;
mod supervisor;

use std::{sync::Arc, time::Instant};

use guichet_core::{blocking, names::SecretName, secret::Secrets};
use parking_lot::Mutex;
use tokio::{
    process::ChildStdout,
    sync::{mpsc, watch},
};
use tokio_util::sync::DropGuard;

pub use self::{ending::Ending, start::ProcessRequest};
use crate::{
    lines::LineReader,
    log::{MAX_READ_LINE_BYTES, ServerLog},
    process_table::TableEntry,
    protection::{Change, KnownProjects, Protection},
};

pub struct RunningServer {
    pub process: Arc<LocalProcess>,
    pub output: LineReader<ChildStdout>,
    /// Dropping this asks the process to end.
    pub stop_guard: DropGuard,
}

pub struct LocalProcess {
    input: mpsc::Sender<Vec<u8>>,
    log: Arc<ServerLog>,
    protection: Protection,
    /// Whether the next call must get a new process, from which more files are kept.
    needs_restart: Mutex<bool>,
    /// The process was started with these values.
    secrets: Arc<Secrets>,
    secret_names: Vec<SecretName>,
    projects: KnownProjects,
    entry: Arc<TableEntry>,
    /// The first reason to end the process is the one that is reported.
    ending: watch::Sender<Option<Ending>>,
}

/// Counts as an open request until it is dropped.
pub struct OpenRequest<'a>(&'a LocalProcess);

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let mut activity = self.0.entry.activity.lock();
        activity.open_requests -= 1;
        activity.last_use = Instant::now();
    }
}

impl LocalProcess {
    /// Sends one line. A process that has ended takes none, and whoever waits for its answer learns that from its output.
    pub async fn send(&self, line: Vec<u8>) {
        let _ = self.input.send(line).await;
    }

    /// Sends one line, unless the server has stopped reading.
    pub fn try_send(&self, line: Vec<u8>) {
        if self.input.try_send(line).is_err() {
            tracing::debug!("A local server does not read its input.");
        }
    }

    pub fn open_request(&self) -> OpenRequest<'_> {
        self.entry.activity.lock().open_requests += 1;
        OpenRequest(self)
    }

    /// Logs a line of the server's standard output that is no message.
    pub fn log_noise(&self, line: &[u8]) {
        self.log.add_output(&line[..line.len().min(MAX_READ_LINE_BYTES)]);
    }

    /// Returns the last lines that the server has logged.
    pub fn recent_output(&self) -> String {
        self.log.recent_output()
    }

    /// Whether a process that was started now would have the same secrets, and the same files kept from it.
    pub fn is_current(&self, secrets: &Secrets) -> bool {
        let value =
            |secrets: &'_ Secrets, name| secrets.operator_secret(name).ok().map(|secret| secret.expose().to_owned());
        let has_same_secrets = self.secret_names.iter().all(|name| value(secrets, name) == value(&self.secrets, name));
        let is_protected = self.check_protection() && !*self.needs_restart.lock();
        is_protected && has_same_secrets && self.projects.is_current() && !self.entry.stop.is_cancelled()
    }

    /// Kills the process if a protected path has changed. Returns whether the process may go on.
    fn check_protection(&self) -> bool {
        // The lock also keeps a second caller from going on before the first has acted on the changes that it took.
        let lock = &self.needs_restart;
        let mut needs_restart = blocking::run_if(lock.is_locked(), || lock.lock());
        for change in self.protection.take_changes() {
            match change {
                // A server may clone a repository, so its call goes on.
                Change::NewRepository => *needs_restart = true,
                Change::Unmounted(path) => self.kill(Ending::ProtectedFileChanged(path)),
                Change::Unwatchable(cause) => self.kill(Ending::Unwatchable { cause }),
            }
        }
        self.ending.borrow().is_none()
    }

    /// Closes the server's input, and kills it if it does not end by itself soon.
    pub fn stop(&self) {
        self.entry.stop.cancel();
    }

    pub fn kill(&self, reason: Ending) {
        self.ending.send_if_modified(|ending| {
            let is_first = ending.is_none();
            ending.get_or_insert(reason);
            is_first
        });
    }

    /// Returns once nothing of the process is left.
    pub async fn until_ended(&self) -> Ending {
        self.entry.ended.cancelled().await;
        self.ending.borrow().clone().unwrap_or(Ending::Stopped)
    }
}
