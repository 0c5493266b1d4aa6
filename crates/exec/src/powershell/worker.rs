//! One `pwsh` process, which runs scripts one after another. `worker.ps1` is its other half.

use std::{
    ffi::OsString,
    io,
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
use guichet_os::{
    fs::{private, stamp::FileId},
    process::{
        inherited::{InheritedHandles, PipeReader, PipeWriter},
        subreaper,
        supervised::{CapturedOutput, SupervisedChild},
    },
};
use guichet_sandbox::{Limits, MEMORY_FOLDER, Plan, RUN_FOLDER, Sandbox};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::folders::{self, not_started};
use crate::{
    limits::Limit,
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
    /// The folder of the workspace that it has mounted.
    pub(super) workspace: Option<FileId>,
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
    pub(super) process: SupervisedChild,
    pub(super) setup: Setup,
    orders: PipeWriter,
    answers: BufReader<PipeReader>,
    is_ready: bool,
    /// Until it has first been ready.
    pub(super) is_starting: bool,
    /// On the host, it holds the worker's files.
    _folder: Option<TempDir>,
}

impl Worker {
    pub(super) fn start(setup: Setup, sandbox: &Sandbox, lent: Option<&Lent>) -> ToolResult<Self> {
        let (orders, answers, pipes) = open_pipes().map_err(not_started)?;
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
                _ = self.process.wait() => false,
                () = sleep(if self.is_starting { START_TIMEOUT } else { CLEANUP_TIMEOUT }) => false,
            };
        }
        if self.is_ready {
            self.is_starting = false;
            self.process.take_output();
            return Ok(());
        }
        self.process.kill().await;
        Err(match self.process.take_output() {
            printed if Sandbox::failed_to_start(&printed) && self.setup.mode == Mode::Sandbox => {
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
        let tree = process.id;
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
            _ = process.wait() => (None, Ending::Died),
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
            streams.exit_code = timeout(GRACE, process.wait()).await.ok();
            (streams.errors, streams.error_count) = (vec!["PowerShell ended during the script.".to_owned()], 1);
        }
        add_printed(&mut streams, process.take_output(), order.most_chars);
        (streams, ending)
    }
}

/// The worker's ends of its two pipes, and the paths by which it opens them.
struct WorkerPipes {
    handles: InheritedHandles,
    paths: [String; 2],
}

fn open_pipes() -> io::Result<(PipeWriter, BufReader<PipeReader>, WorkerPipes)> {
    let mut handles = InheritedHandles::default();
    let (orders, orders_path) = handles.add_pipe_to_child()?;
    let (answers, answers_path) = handles.add_pipe_from_child()?;
    Ok((orders, BufReader::new(answers), WorkerPipes { handles, paths: [orders_path, answers_path] }))
}

async fn read_line(answers: &mut BufReader<PipeReader>, most: u64) -> Vec<u8> {
    let mut line = Vec::new();
    let _ = answers.take(most).read_until(b'\n', &mut line).await;
    line
}

/// `[Console]` and `Start-Process` write past PowerShell's streams.
fn add_printed(streams: &mut Streams, CapturedOutput { stdout, stderr, is_cut }: CapturedOutput, most_chars: usize) {
    let parts = [streams.output.trim_matches(['\r', '\n']), stdout.trim_end()];
    let whole = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
    streams.output = cut(&whole, most_chars).to_owned();
    streams.cut |= is_cut || streams.output.len() < whole.len();
    if !stderr.trim().is_empty() {
        streams.errors.push(cut(stderr.trim_end(), most_chars).to_owned());
        streams.error_count = streams.error_count.saturating_add(1);
    }
}

fn arguments(files: &Path, scratch: &Path, pipes: &WorkerPipes) -> Vec<OsString> {
    let flags = ["-NoLogo", "-NoProfile", "-NonInteractive", "-File"].map(OsString::from);
    flags
        .into_iter()
        .chain([files.join(FILES[0].0).into(), scratch.into()])
        .chain(pipes.paths.iter().map(OsString::from))
        .collect()
}

fn in_sandbox(setup: &Setup, sandbox: &Sandbox, lent: &Lent, pipes: WorkerPipes) -> io::Result<SupervisedChild> {
    let paths = FILES.map(|(name, _)| format!("{RUN_FOLDER}/{name}"));
    let mut variables = Vec::from_iter(VARIABLES.map(|(name, value)| (name, value.to_owned())));
    variables.extend([
        ("DOTNET_GCHeapHardLimit", format!("{:x}", setup.limits.memory_bytes / 4 * 3)),
        // It would need a file in memory that is larger than the quota allows any file to be.
        ("DOTNET_EnableWriteXorExecute", "0".to_owned()),
    ]);
    let plan = Plan {
        command: [
            vec![setup.program.clone().into()],
            arguments(Path::new(RUN_FOLDER), Path::new(MEMORY_FOLDER), &pipes),
        ]
        .concat(),
        files: paths.iter().zip(FILES).map(|(path, (_, text))| (path.as_str(), text)).collect(),
        variables,
        folders: setup.folders.clone(),
        handles: pipes.handles,
        limits_its_own_memory: true,
        ..Plan::default()
    };
    sandbox.start(lent.mount(), lent.limits, plan)
}

fn on_the_host(setup: &Setup, pipes: WorkerPipes) -> io::Result<(SupervisedChild, Option<TempDir>)> {
    let folder = private::temp_folder("guichet-pwsh-")?;
    FILES.iter().try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
    let mut command = subreaper::command(&setup.program);
    command.args(arguments(folder.path(), folder.path(), &pipes)).envs(VARIABLES);
    Ok((SupervisedChild::spawn(command, pipes.handles, setup.limits.output_bytes)?, Some(folder)))
}
