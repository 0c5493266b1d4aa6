//! Feeds and watches a local server's process, ends it when it must end, and clears up after it.

use std::{
    fs,
    future::pending,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use guichet_os::process::{
    stdio::{ChildInput, StdioChild},
    tree::ProcessId,
};
use guichet_sandbox::{Limits, SandboxUsage};
use tokio::{
    io::AsyncWriteExt,
    process::ChildStderr,
    sync::mpsc,
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    LocalProcess,
    ending::{Ending, MAX_HOME_BYTES, MAX_HOME_ENTRIES},
};
use crate::{
    lines::{Line, LineReader},
    log::MAX_READ_LINE_BYTES,
    process_table::ProcessSlot,
};

/// A server has this long to save its work once its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);
const PROTECTION_POLL_INTERVAL: Duration = Duration::from_millis(25);
const USAGE_POLL_INTERVAL: Duration = Duration::from_millis(250);
const HOME_POLL_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Supervisor {
    pub(super) process: Arc<LocalProcess>,
    pub(super) child: StdioChild,
    pub(super) home: PathBuf,
    /// A server outside the sandbox has none.
    pub(super) limits: Option<Limits>,
    pub(super) proxy: Option<AbortOnDropHandle<()>>,
    pub(super) slot: ProcessSlot,
}

impl Supervisor {
    pub(super) async fn run(self, input: ChildInput, lines: mpsc::Receiver<Vec<u8>>, errors: ChildStderr) {
        let Self { process, mut child, home, limits, proxy, slot } = self;
        let logging = AbortOnDropHandle::new(guichet_core::spawn(log_errors(process.clone(), errors)));
        let stop = slot.entry.stop.clone();
        let feeding = async {
            stop.run_until_cancelled(write_lines(input, lines)).await;
            sleep(EXIT_TIMEOUT).await;
        };
        let id = child.id;
        let mut ending = process.ending.subscribe();
        let reason = tokio::select! {
            code = child.wait() => if slot.entry.stop.is_cancelled() { Ending::Stopped } else { Ending::Exited(code) },
            () = feeding => Ending::Stopped,
            reason = until_past_limit(id, &home, limits) => reason,
            () = watch_protection(&process) => Ending::Stopped,
            _ = ending.wait_for(Option::is_some) => Ending::Stopped,
        };
        process.kill(reason);
        drop(proxy);
        child.kill().await;
        // A process that has left the tree may hold the pipe open.
        let _ = timeout(LAST_OUTPUT_TIMEOUT, logging).await;

        let reason = process.ending.borrow().clone().unwrap_or(Ending::Stopped);
        process.protection.remove_placeholders();
        let path = reason.path().map(|path| format!(": {}", path.display())).unwrap_or_default();
        process.log.add_note(&format!("It {reason}{path}."));
        drop(slot);
    }
}

/// Returns when the server no longer takes any.
async fn write_lines(mut input: ChildInput, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(mut line) = lines.recv().await {
        line.push(b'\n');
        if input.write_all(&line).await.is_err() {
            return;
        }
    }
}

async fn log_errors(process: Arc<LocalProcess>, errors: ChildStderr) {
    let mut lines = LineReader::new(errors, MAX_READ_LINE_BYTES);
    while let Some(Line::Whole(line) | Line::TooLong(line)) = lines.next().await {
        process.log.add_output(&line);
    }
}

async fn watch_protection(process: &LocalProcess) {
    if !process.protection.has_writable_folders() {
        return pending().await;
    }
    while process.check_protection() {
        sleep(PROTECTION_POLL_INTERVAL).await;
    }
}

/// The kernel holds each process to the limits, but not all of them together.
async fn until_past_limit(sandbox: ProcessId, home: &Path, limits: Option<Limits>) -> Ending {
    let Some(limits) = limits else { return pending().await };
    let mut home_check_due = Instant::now() + HOME_POLL_INTERVAL;
    loop {
        sleep(USAGE_POLL_INTERVAL).await;
        let checks_home = Instant::now() >= home_check_due;
        let home = home.to_owned();
        let checking = spawn_blocking(move || check_limits(sandbox, home, limits, checks_home));
        // A sandbox that cannot be measured is ended, so that the guard fails closed.
        if let Some(reason) = checking.await.unwrap_or(Some(Ending::Stopped)) {
            return reason;
        }
        if checks_home {
            home_check_due = Instant::now() + HOME_POLL_INTERVAL;
        }
    }
}

fn check_limits(sandbox: ProcessId, home: PathBuf, limits: Limits, checks_home: bool) -> Option<Ending> {
    let usage = SandboxUsage::measure(sandbox, &home, limits.memory_bytes);
    if usage.threads > limits.processes {
        Some(Ending::TooManyThreads { max: limits.processes })
    } else if usage.memory_bytes > limits.memory_bytes {
        Some(Ending::OutOfMemory { megabytes: limits.memory_bytes >> 20 })
    } else if checks_home && is_full(&home, usage.unlinked_bytes) {
        Some(Ending::HomeFull(home))
    } else {
        None
    }
}

fn is_full(home: &Path, mut bytes: u64) -> bool {
    let mut entry_count = 0;
    let mut folders = vec![home.to_owned()];
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            // A folder that the server has closed to us could hold anything.
            Err(_) => return true,
        };
        for entry in entries.flatten() {
            entry_count += 1;
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => folders.push(entry.path()),
                Ok(metadata) => bytes += metadata.len(),
                // The file has gone meanwhile.
                Err(_) => {}
            }
            if bytes > MAX_HOME_BYTES || entry_count > MAX_HOME_ENTRIES {
                return true;
            }
        }
    }
    false
}
