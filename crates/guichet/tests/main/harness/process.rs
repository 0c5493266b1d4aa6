//! The processes that a test starts or looks for.

use std::{
    fs,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};

#[derive(Debug)]
pub(crate) struct CommandOutput {
    pub(crate) is_success: bool,
    /// What the command wrote to its standard output.
    pub(crate) output: String,
    /// What the command wrote to its standard error.
    pub(crate) errors: String,
}

/// Runs `command` to its end. Dropping the future kills the process.
pub(crate) async fn run_to_end(command: Command) -> CommandOutput {
    let ended = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    CommandOutput {
        is_success: ended.status.success(),
        output: String::from_utf8(ended.stdout).unwrap(),
        errors: String::from_utf8(ended.stderr).unwrap(),
    }
}

/// Tells whether any process has `word` in its command line.
pub(crate) fn is_running(word: &str) -> bool {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut command_lines = processes.filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    command_lines.any(|line| String::from_utf8_lossy(&line).contains(word))
}

/// A process that is asked to stop when the test ends.
pub(crate) struct ChildGuard(pub(crate) Child);

impl ChildGuard {
    /// Sends `signal` and waits for the end, unless the process has ended already.
    pub(crate) fn stop(&mut self, signal: Signal) {
        if self.0.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.0), signal).unwrap();
            self.0.wait().unwrap();
        }
    }

    pub(crate) fn children(&self) -> Vec<Pid> {
        let mut children = Vec::new();
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap().flatten() {
            // A thread may end while the others are read.
            let ids = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            children.extend(ids.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()));
        }
        children
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        self.stop(Signal::INT);
    }
}
