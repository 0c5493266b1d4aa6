//! One `pwsh` process, which runs scripts one after another. `worker.ps1` is its other half.

use std::{
    ffi::OsString,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::FutureExt;
use guichet_core::{
    error::ToolResult,
    settings::{
        powershell::{Mode, SERVER, Streams},
        project::Project,
    },
    text::cut,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe::{self, Receiver, Sender},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::folders::{self, not_started};
use crate::{
    limits::{Limit, Limits},
    linux::{Plan, Printed, Process, Sandbox, entry},
    supervision::{Lent, no_sandbox},
};

const FILES: [(&str, &str); 2] = [("worker.ps1", include_str!("worker.ps1")), ("guard.ps1", include_str!("guard.ps1"))];
const VARIABLES: [(&str, &str); 5] = [
    // Profiling would slow the first few hundred scripts.
    ("DOTNET_TieredPGO", "0"),
    ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
    ("POWERSHELL_UPDATECHECK", "Off"),
    // These two would let other processes of its user into it.
    ("POWERSHELL_DIAGNOSTICS_OPTOUT", "1"),
    ("DOTNET_EnableDiagnostics", "0"),
];
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(3);
/// For the worker to format and send what a script that timed out had written.
const GRACE: Duration = Duration::from_secs(2);

/// A worker serves only calls that would have started one like it.
#[derive(Clone, PartialEq)]
pub(super) struct Setup {
    pub(super) mode: Mode,
    pub(super) limits: Limits,
    /// The inode of the workspace that it has mounted.
    pub(super) workspace: Option<u64>,
    program: PathBuf,
    folders: Vec<PathBuf>,
}

impl Setup {
    pub(super) fn of(project: &Project, pwsh: Option<&Path>) -> ToolResult<Self> {
        let mode = project.settings.server(SERVER).mode;
        let (program, mut folders) = folders::installation(pwsh, mode)?;
        folders.extend(folders::allowed(project).into_iter().flatten().filter(|_| mode == Mode::Sandbox));
        Ok(Self { mode, limits: Limits::of(&project.settings), workspace: None, program, folders })
    }
}

#[derive(Serialize)]
pub(super) struct Order {
    pub(super) script: String,
    pub(super) parameters: Map<String, Value>,
    pub(super) folder: Option<PathBuf>,
    pub(super) milliseconds: u64,
    pub(super) most_chars: usize,
    pub(super) validates: bool,
    pub(super) blocks_dangerous: bool,
    pub(super) restricted: Vec<String>,
}

/// A script can write what it likes here, so it is taken for the script's word.
#[derive(Deserialize)]
struct Answer {
    #[serde(flatten)]
    streams: Streams,
    timed_out: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Done,
    Met(Limit),
    Died,
    Cancelled,
}

pub(super) struct Worker {
    pub(super) process: Process,
    pub(super) setup: Setup,
    orders: Sender,
    answers: BufReader<Receiver>,
    is_ready: bool,
    /// Until it has first been ready.
    pub(super) is_starting: bool,
    /// On the host, it holds the worker's files.
    _folder: Option<TempDir>,
}

impl Worker {
    pub(super) fn start(setup: Setup, sandbox: &Sandbox, lent: Option<&Lent>) -> ToolResult<Self> {
        let (orders, answers, pipes) = channel().map_err(not_started)?;
        let (process, _folder) = match lent {
            Some(lent) => (in_sandbox(&setup, sandbox, lent, pipes).map_err(no_sandbox)?, None),
            None => on_the_host(&setup, pipes).map_err(not_started)?,
        };
        Ok(Self { process, setup, orders, answers, is_ready: false, is_starting: true, _folder })
    }

    /// Whether [`Self::ready`] would return at once.
    pub(super) fn has_spoken(&mut self) -> bool {
        self.is_ready || self.answers.fill_buf().now_or_never().is_some()
    }

    /// Waits for a fresh runspace. A worker that a script has changed for good ends instead.
    pub(super) async fn ready(&mut self) -> ToolResult<()> {
        if !self.is_ready {
            self.is_ready = tokio::select! {
                line = read_line(&mut self.answers, 100) => line == b"ready\n",
                _ = self.process.ended() => false,
                () = sleep(if self.is_starting { START_TIMEOUT } else { CLEANUP_TIMEOUT }) => false,
            };
        }
        if self.is_ready {
            self.is_starting = false;
            self.process.printed();
            return Ok(());
        }
        self.process.kill().await;
        Err(match self.process.printed() {
            printed if Sandbox::did_not_start(&printed) && self.setup.mode == Mode::Sandbox => {
                no_sandbox(printed.stderr)
            }
            printed => not_started(format!("pwsh did not become ready. {}", cut(&printed.stderr, 1000))),
        })
    }

    pub(super) async fn run(
        &mut self,
        order: &Order,
        lent: Option<&Lent>,
        cancel: &CancellationToken,
    ) -> (Streams, Ending) {
        self.is_ready = false;
        let Self { process, orders, answers, .. } = &mut *self;
        let line = json!(order).to_string() + "\n";
        let tree = process.tree;
        let mut answer = std::pin::pin!(async {
            // Three streams, each character of which may be an escape.
            serde_json::from_slice::<Answer>(&read_line(answers, 20 * order.most_chars as u64 + (1 << 16)).await).ok()
        });
        let exchange = async {
            orders.write_all(line.as_bytes()).await.ok()?;
            answer.as_mut().await
        };
        let watch = async {
            match lent {
                Some(lent) => lent.watch(tree).await,
                None => std::future::pending().await,
            }
        };
        let (streams, ending) = tokio::select! {
            biased;
            answer = exchange => match answer {
                Some(Answer { streams, timed_out: true }) => (Some(streams), Ending::Met(Limit::Time)),
                Some(Answer { streams, .. }) => (Some(streams), Ending::Done),
                None => (None, Ending::Died),
            },
            _ = process.ended() => (None, Ending::Died),
            limit = watch => (None, Ending::Met(limit)),
            () = sleep(Duration::from_millis(order.milliseconds) + GRACE) => (None, Ending::Met(Limit::Time)),
            () = cancel.cancelled() => (None, Ending::Cancelled),
        };
        let mut streams = streams.unwrap_or_default();
        if matches!(ending, Ending::Met(limit) if limit != Limit::Time) {
            let so_far = async { orders.write_all(b"\n").await.ok().and(answer.await) };
            streams = timeout(GRACE / 2, so_far).await.ok().flatten().map(|it| it.streams).unwrap_or_default();
        }
        if matches!(ending, Ending::Died) {
            streams.exit_code = timeout(GRACE, process.ended()).await.ok();
            (streams.errors, streams.error_count) = (vec!["PowerShell ended during the script.".to_owned()], 1);
        }
        add_printed(&mut streams, process.printed(), order.most_chars);
        (streams, ending)
    }
}

/// Our two ends, and the worker's.
fn channel() -> io::Result<(Sender, BufReader<Receiver>, Vec<OwnedFd>)> {
    let (orders, to_read) = pipe::pipe()?;
    let (to_write, answers) = pipe::pipe()?;
    let ends = vec![to_read.into_blocking_fd()?, to_write.into_blocking_fd()?];
    // The worker opens them again, as whichever user it is.
    ends.iter().try_for_each(|end| rustix::fs::fchmod(end, rustix::fs::Mode::from_raw_mode(0o666)))?;
    Ok((orders, BufReader::new(answers), ends))
}

async fn read_line(answers: &mut BufReader<Receiver>, most: u64) -> Vec<u8> {
    let mut line = Vec::new();
    let _ = answers.take(most).read_until(b'\n', &mut line).await;
    line
}

/// `[Console]` and `Start-Process` write past PowerShell's streams.
fn add_printed(streams: &mut Streams, Printed { stdout, stderr, is_cut }: Printed, most_chars: usize) {
    let parts = [streams.output.trim_matches(['\r', '\n']), stdout.trim_end()];
    let whole = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
    streams.output = cut(&whole, most_chars).to_owned();
    streams.cut |= is_cut || streams.output.len() < whole.len();
    if !stderr.trim().is_empty() {
        streams.errors.push(cut(stderr.trim_end(), most_chars).to_owned());
        streams.error_count = streams.error_count.saturating_add(1);
    }
}

fn arguments(files: &Path, scratch: &Path) -> Vec<OsString> {
    let flags = ["-NoLogo", "-NoProfile", "-NonInteractive", "-File"].map(OsString::from);
    flags.into_iter().chain([files.join(FILES[0].0).into(), scratch.into()]).collect()
}

fn in_sandbox(setup: &Setup, sandbox: &Sandbox, lent: &Lent, pipes: Vec<OwnedFd>) -> io::Result<Process> {
    let paths = FILES.map(|(name, _)| format!("/run/{name}"));
    let mut variables = Vec::from_iter(VARIABLES.map(|(name, value)| (name, value.to_owned())));
    variables.extend([
        ("DOTNET_GCHeapHardLimit", format!("{:x}", setup.limits.memory_bytes / 4 * 3)),
        // It would need a file in memory that is larger than the quota allows any file to be.
        ("DOTNET_EnableWriteXorExecute", "0".to_owned()),
    ]);
    let plan = Plan {
        words: [vec![setup.program.clone().into()], arguments(Path::new("/run"), Path::new("/dev/shm"))].concat(),
        files: paths.iter().zip(FILES).map(|(path, (_, text))| (path.as_str(), text)).collect(),
        variables,
        folders: setup.folders.clone(),
        pipes,
        limits_its_own_memory: true,
        ..Plan::default()
    };
    sandbox.start(&lent.loan, lent.limits, plan)
}

fn on_the_host(setup: &Setup, pipes: Vec<OwnedFd>) -> io::Result<(Process, Option<TempDir>)> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("guichet-pwsh-").permissions(private).tempdir()?;
    FILES.iter().try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
    let mut command = entry::on_the_host(&setup.program);
    command.args(arguments(folder.path(), folder.path())).envs(VARIABLES);
    for name in guichet_core::secret::private_variables(std::env::vars_os()) {
        command.env_remove(name);
    }
    Ok((Process::start(command, pipes, setup.limits.output_bytes)?, Some(folder)))
}
