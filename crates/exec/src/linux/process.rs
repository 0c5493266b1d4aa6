//! A program that has been started: what it prints, its end, and the end of all that it starts.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Command, Stdio},
    time::Duration,
};

use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::{self, Receiver},
    process::Child,
    time::{sleep, timeout},
};

use super::Tree;

/// A process that waits for a disk ends only after that.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const CHUNK: usize = 1 << 16;

pub(crate) struct Process {
    /// It is dropped first, while the id is still the child's.
    group: Group,
    child: Child,
    pub(crate) tree: Tree,
    streams: [Stream; 2],
}

/// Ends a process group as it is dropped. Half-way through its start, bubblewrap's child would outlive its parent.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

#[derive(Default)]
pub(crate) struct Printed {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) is_cut: bool,
}

/// Keeps one byte more than `most`, and reads on so that the writer is not held up.
struct Stream {
    pipe: Receiver,
    kept: Vec<u8>,
    most: usize,
}

impl Stream {
    fn open(most: usize) -> io::Result<(Self, Stdio)> {
        let (sender, pipe) = pipe::pipe()?;
        let end = sender.into_blocking_fd()?;
        // A program of another user opens it again when it writes to /dev/stdout.
        rustix::fs::fchmod(&end, rustix::fs::Mode::from_raw_mode(0o622))?;
        Ok((Self { pipe, kept: Vec::new(), most }, end.into()))
    }

    /// Until every writer has closed it.
    async fn fill(&mut self) {
        loop {
            self.kept.reserve(4096.max(self.kept.len().min(CHUNK)));
            let is_open = self.pipe.read_buf(&mut self.kept).await.is_ok_and(|length| length > 0);
            self.kept.truncate(self.most + 1);
            if !is_open {
                return;
            }
        }
    }

    fn take(&mut self) -> Vec<u8> {
        let mut chunk = [0; 4096];
        while self.kept.len() <= self.most
            && let Ok(length @ 1..) = rustix::io::read(&self.pipe, &mut chunk)
        {
            self.kept.extend(&chunk[..length]);
        }
        std::mem::take(&mut self.kept)
    }
}

impl Process {
    /// `descriptors` are numbered from 3. It must not be called on a thread that ends, since the program then does.
    pub(crate) fn start(mut command: Command, descriptors: Vec<OwnedFd>, most_printed: usize) -> io::Result<Self> {
        let [(stdout, to_stdout), (stderr, to_stderr)] = [Stream::open(most_printed)?, Stream::open(most_printed)?];
        let numbered = (3..).zip(descriptors).map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
        command.fd_mappings(numbered.collect()).map_err(io::Error::other)?;
        command.stdin(Stdio::null()).stdout(to_stdout).stderr(to_stderr).process_group(0);
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let root = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { group: Group(Some(root)), child, tree: Tree { root }, streams: [stdout, stderr] })
    }

    /// Its exit code, as a shell would give it.
    pub(crate) async fn ended(&mut self) -> i32 {
        let [stdout, stderr] = &mut self.streams;
        let status = tokio::select! {
            status = self.child.wait() => status,
            _ = async { tokio::join!(stdout.fill(), stderr.fill()) } => self.child.wait().await,
        };
        status.ok().and_then(|status| status.code().or_else(|| Some(128 + status.signal()?))).unwrap_or(-1)
    }

    /// What it has printed since this was last asked. Where both streams are long, each gets half of the limit.
    pub(crate) fn printed(&mut self) -> Printed {
        let most = self.streams[0].most;
        let [mut stdout, mut stderr] = self.streams.each_mut().map(Stream::take);
        let is_cut = stdout.len() + stderr.len() > most;
        stderr.truncate(most.saturating_sub(stdout.len()).max(most / 2));
        stdout.truncate(most - stderr.len());
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Printed { stdout, stderr, is_cut }
    }

    /// Ends it and all that it has started, and returns once they are gone.
    pub(crate) async fn kill(&mut self) {
        let tree = self.tree;
        let is_running = self.child.id().is_some();
        let end = async {
            // It lives to the last, so that the orphans of the others still come to it.
            if is_running && kill_process(tree.root, Signal::STOP).is_ok() {
                while tree.living().iter().filter(|pid| kill_process(**pid, Signal::KILL).is_ok()).count() > 0 {
                    sleep(Duration::from_millis(1)).await;
                }
            }
            self.group = Group(None);
            let _ = self.child.wait().await;
        };
        let _ = timeout(EXIT_TIMEOUT, end).await;
        // A sandbox whose program has ended takes a moment to end the rest.
        let [stdout, stderr] = &mut self.streams;
        let _ = timeout(Duration::from_millis(500), async { tokio::join!(stdout.fill(), stderr.fill()) }).await;
    }

    /// Ends it alone. What it has started goes on, and may print.
    pub(crate) fn abandon(mut self) {
        self.group.0 = None;
        for mut stream in self.streams {
            tokio::spawn(async move { stream.fill().await });
        }
    }
}
