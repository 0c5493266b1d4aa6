//! A child whose output is captured, and whose descendants end with it.

use std::{
    io,
    process::{Command, Stdio},
    time::Duration,
};

use tokio::time::timeout;

use super::{
    group::{EXIT_TIMEOUT, ProcessGroup, exit_code},
    inherited::InheritedHandles,
    output::OutputPipe,
    tree::ProcessId,
};

/// A sandbox whose program has ended takes a moment to end the rest, which hold its output open.
const OUTPUT_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
const MIN_READ_BYTES: usize = 1 << 12;
const MAX_READ_BYTES: usize = 1 << 16;

pub struct SupervisedChild {
    group: ProcessGroup,
    pub id: ProcessId,
    stdout: CapturedStream,
    stderr: CapturedStream,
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
    pipe: OutputPipe,
    kept: Vec<u8>,
    max_bytes: usize,
}

impl CapturedStream {
    fn open(max_bytes: usize) -> io::Result<(Self, Stdio)> {
        let (pipe, childs_end) = OutputPipe::open()?;
        Ok((Self { pipe, kept: Vec::new(), max_bytes }, childs_end))
    }

    /// Returns once every writer has closed the pipe.
    async fn read_to_end(&mut self) {
        let mut chunk = vec![0; MIN_READ_BYTES];
        while let Ok(length @ 1..) = self.pipe.read(&mut chunk).await {
            self.kept.extend(&chunk[..length]);
            self.kept.truncate(self.max_bytes + 1);
            chunk.resize(self.kept.len().clamp(MIN_READ_BYTES, MAX_READ_BYTES), 0);
        }
    }

    fn take(&mut self) -> Vec<u8> {
        let mut chunk = [0; MIN_READ_BYTES];
        while self.kept.len() <= self.max_bytes
            && let Ok(length @ 1..) = self.pipe.read_now(&mut chunk)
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
        command.stdin(Stdio::null()).stdout(childs_stdout).stderr(childs_stderr);
        let group = ProcessGroup::spawn(command)?;
        Ok(Self { id: group.id, group, stdout, stderr })
    }

    /// Waits for the child to end, and returns its exit code as a shell would give it.
    pub async fn wait(&mut self) -> i32 {
        let status = tokio::select! {
            status = self.group.leader.wait() => status,
            _ = async { tokio::join!(self.stdout.read_to_end(), self.stderr.read_to_end()) } => self.group.leader.wait().await,
        };
        exit_code(status)
    }

    /// Returns what the child has printed since the last call.
    pub fn take_output(&mut self) -> CapturedOutput {
        CapturedOutput::within_limit(self.stdout.take(), self.stderr.take(), self.stdout.max_bytes)
    }

    /// Kills the child and all that it has started, and returns once they are gone.
    pub async fn kill(&mut self) {
        if !matches!(timeout(EXIT_TIMEOUT, self.group.kill()).await, Ok(Ok(()))) {
            tracing::warn!(process = %self.id, "A killed process has not ended.");
        }
        let closed = async { tokio::join!(self.stdout.read_to_end(), self.stderr.read_to_end()) };
        // What has been read by then is all the output that is reported.
        let _ = timeout(OUTPUT_CLOSE_TIMEOUT, closed).await;
    }

    /// Kills the child alone. What it has started goes on, and may print.
    pub fn abandon(self) {
        self.group.abandon();
        for mut stream in [self.stdout, self.stderr] {
            tokio::spawn(async move { stream.read_to_end().await });
        }
    }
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
