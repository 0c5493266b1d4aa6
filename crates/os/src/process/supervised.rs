//! A child whose output is captured, and whose descendants end with it.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use rustix::fs::{Mode, fchmod};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::{self, Receiver},
    process::Child,
    time::timeout,
};

use super::{inherited::InheritedHandles, tree::ProcessId};

/// A process that waits for a disk ends only after that.
pub(super) const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// A sandbox whose program has ended takes a moment to end the rest, which hold its output open.
const OUTPUT_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
const MIN_READ_BYTES: usize = 1 << 12;
const MAX_READ_BYTES: usize = 1 << 16;

pub struct SupervisedChild {
    /// This is dropped first, while the id is still the child's.
    group: GroupGuard,
    child: Child,
    pub id: ProcessId,
    stdout: CapturedStream,
    stderr: CapturedStream,
}

/// Kills a process group as it is dropped. Half-way through its start, bubblewrap's child would outlive its parent.
pub(super) struct GroupGuard(pub(super) Option<ProcessId>);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            leader.kill_group();
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct CapturedOutput {
    pub stdout: String,
    pub stderr: String,
    pub is_cut: bool,
}

impl CapturedOutput {
    /// Where both streams are long, each gets half of `max_bytes`.
    fn within_limit(mut stdout: Vec<u8>, mut stderr: Vec<u8>, max_bytes: usize) -> Self {
        let is_cut = stdout.len() + stderr.len() > max_bytes;
        stderr.truncate(max_bytes.saturating_sub(stdout.len()).max(max_bytes / 2));
        stdout.truncate(max_bytes - stderr.len());
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        Self { stdout, stderr, is_cut }
    }
}

/// Keeps one byte more than `max_bytes`, and reads on so that the writer is not held up.
struct CapturedStream {
    pipe: Receiver,
    kept: Vec<u8>,
    max_bytes: usize,
}

impl CapturedStream {
    fn open(max_bytes: usize) -> io::Result<(Self, Stdio)> {
        let (sender, pipe) = pipe::pipe()?;
        let childs_end = sender.into_blocking_fd()?;
        // A program of another user opens the pipe again when it writes to /dev/stdout.
        fchmod(&childs_end, Mode::from_raw_mode(0o622))?;
        Ok((Self { pipe, kept: Vec::new(), max_bytes }, childs_end.into()))
    }

    /// Returns once every writer has closed the pipe.
    async fn read_to_end(&mut self) {
        loop {
            self.kept.reserve(self.kept.len().clamp(MIN_READ_BYTES, MAX_READ_BYTES));
            let is_open = self.pipe.read_buf(&mut self.kept).await.is_ok_and(|length| length > 0);
            self.kept.truncate(self.max_bytes + 1);
            if !is_open {
                return;
            }
        }
    }

    fn take(&mut self) -> Vec<u8> {
        let mut chunk = [0; MIN_READ_BYTES];
        while self.kept.len() <= self.max_bytes
            && let Ok(length @ 1..) = rustix::io::read(&self.pipe, &mut chunk)
        {
            self.kept.extend(&chunk[..length]);
        }
        std::mem::take(&mut self.kept)
    }
}

impl SupervisedChild {
    /// This must not be called on a thread that ends, since the program would end with it.
    pub fn spawn(mut command: Command, handles: InheritedHandles, max_output_bytes: usize) -> io::Result<Self> {
        let (stdout, childs_stdout) = CapturedStream::open(max_output_bytes)?;
        let (stderr, childs_stderr) = CapturedStream::open(max_output_bytes)?;
        handles.pass_to(&mut command)?;
        command.stdin(Stdio::null()).stdout(childs_stdout).stderr(childs_stderr).process_group(0);
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let id = ProcessId::of(&child)?;
        Ok(Self { group: GroupGuard(Some(id)), child, id, stdout, stderr })
    }

    /// Waits for the child to end, and returns its exit code as a shell would give it.
    pub async fn wait(&mut self) -> i32 {
        let status = tokio::select! {
            status = self.child.wait() => status,
            _ = async { tokio::join!(self.stdout.read_to_end(), self.stderr.read_to_end()) } => self.child.wait().await,
        };
        exit_code(status)
    }

    /// Returns what the child has printed since the last call.
    pub fn take_output(&mut self) -> CapturedOutput {
        CapturedOutput::within_limit(self.stdout.take(), self.stderr.take(), self.stdout.max_bytes)
    }

    /// Kills the child and all that it has started, and returns once they are gone.
    pub async fn kill(&mut self) {
        if !matches!(timeout(EXIT_TIMEOUT, self.kill_tree()).await, Ok(Ok(()))) {
            tracing::warn!(process = %self.id, "A killed process has not ended.");
        }
        let closed = async { tokio::join!(self.stdout.read_to_end(), self.stderr.read_to_end()) };
        // What has been read by then is all the output that is reported.
        let _ = timeout(OUTPUT_CLOSE_TIMEOUT, closed).await;
    }

    async fn kill_tree(&mut self) -> io::Result<()> {
        if self.child.id().is_some() {
            self.id.kill_descendants().await;
        }
        self.group = GroupGuard(None);
        self.child.wait().await.map(drop)
    }

    /// Kills the child alone. What it has started goes on, and may print.
    pub fn abandon(mut self) {
        self.group.0 = None;
        for mut stream in [self.stdout, self.stderr] {
            tokio::spawn(async move { stream.read_to_end().await });
        }
    }
}

/// Gives the code as a shell would.
pub(super) fn exit_code(status: io::Result<ExitStatus>) -> i32 {
    status.ok().and_then(|status| status.code().or_else(|| Some(128 + status.signal()?))).unwrap_or(-1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within_six_bytes(stdout: &str, stderr: &str) -> (String, String, bool) {
        let output = CapturedOutput::within_limit(stdout.into(), stderr.into(), 6);
        (output.stdout, output.stderr, output.is_cut)
    }

    #[test]
    fn output_at_the_limit_is_whole() {
        assert_eq!(within_six_bytes("a", "vwxyz"), ("a".into(), "vwxyz".into(), false));
    }

    #[test]
    fn two_long_streams_share_the_limit() {
        assert_eq!(within_six_bytes("abcdefg", "tuvwxyz"), ("abc".into(), "tuv".into(), true));
    }

    #[test]
    fn a_long_stream_gets_what_a_short_one_leaves() {
        assert_eq!(within_six_bytes("abcdefg", "z"), ("abcde".into(), "z".into(), true));
    }
}
