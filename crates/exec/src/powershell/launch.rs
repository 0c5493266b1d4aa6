//! Starts the `pwsh` process of a worker, in a sandbox or on the host.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use guichet_core::{
    error::ToolResult,
    settings::{
        powershell::{Mode, SERVER},
        project::Project,
    },
};
use guichet_os::{
    fs::{private, stamp::FileId},
    process::{inherited::InheritedHandles, supervised::SupervisedChild, tracked_command},
};
use guichet_sandbox::{Limits, MEMORY_FOLDER, Plan, RUN_FOLDER, Sandbox};
use tempfile::TempDir;

use super::{installation::Installation, working_directory::real_folders};
use crate::run::loan::LoanedWorkspace;

const WORKER_FILE: &str = "worker.ps1";
/// A worker is given these files, each with its name and its text.
const FILES: [(&str, &str); 2] = [(WORKER_FILE, include_str!("worker.ps1")), ("guard.ps1", include_str!("guard.ps1"))];
const VARIABLES: [(&str, &str); 5] = [
    // Profiling would slow the first few hundred scripts.
    ("DOTNET_TieredPGO", "0"),
    ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
    ("POWERSHELL_UPDATECHECK", "Off"),
    // Diagnostics would let other processes of the same user into the worker.
    ("POWERSHELL_DIAGNOSTICS_OPTOUT", "1"),
    ("DOTNET_EnableDiagnostics", "0"),
];

/// A worker serves only the calls that would have started one with the same configuration.
#[derive(Clone, PartialEq)]
pub(super) struct WorkerConfig {
    pub(super) mode: Mode,
    pub(super) limits: Limits,
    /// Identifies the workspace that a sandboxed worker has mounted.
    pub(super) workspace_root: Option<FileId>,
    program: PathBuf,
    /// A sandboxed worker sees these folders of the host.
    folders: Vec<PathBuf>,
}

impl WorkerConfig {
    pub(super) fn new(project: &Project, pwsh: Option<&Path>) -> ToolResult<Self> {
        let mode = project.settings.server(SERVER).mode;
        let Installation { program, mut folders } = Installation::find(pwsh, mode)?;
        if mode == Mode::Sandbox
            && let Some(allowed_paths) = &project.powershell.allowed_paths
        {
            folders.extend(real_folders(allowed_paths));
        }
        Ok(Self { mode, limits: Limits::of(&project.settings), workspace_root: None, program, folders })
    }
}

/// The worker's ends of its two pipes, and the paths by which it opens them.
pub(super) struct WorkerPipes {
    pub(super) handles: InheritedHandles,
    pub(super) requests_path: String,
    pub(super) responses_path: String,
}

pub(super) fn launch_in_sandbox(
    config: &WorkerConfig,
    sandbox: &Sandbox,
    workspace: &LoanedWorkspace,
    pipes: WorkerPipes,
) -> io::Result<SupervisedChild> {
    let mut command = vec![config.program.clone().into()];
    command.extend(build_arguments(Path::new(RUN_FOLDER), Path::new(MEMORY_FOLDER), &pipes));
    let mut variables = Vec::from_iter(VARIABLES.map(|(name, value)| (name, value.to_owned())));
    variables.push(("DOTNET_GCHeapHardLimit", format!("{:x}", config.limits.memory_bytes / 4 * 3)));
    // This protection needs a file in memory that is larger than the quota allows any file to be.
    variables.push(("DOTNET_EnableWriteXorExecute", "0".to_owned()));
    let files = FILES.map(|(name, text)| (format!("{RUN_FOLDER}/{name}"), text));
    let plan = Plan {
        command,
        files: files.iter().map(|(path, text)| (path.as_str(), *text)).collect(),
        variables,
        folders: config.folders.clone(),
        handles: pipes.handles,
        limits_its_own_memory: true,
        ..Plan::default()
    };
    sandbox.start(workspace.mount(), workspace.limits, plan)
}

/// Gives the process, and the folder of its files, which must outlast it.
pub(super) fn launch_on_host(config: &WorkerConfig, pipes: WorkerPipes) -> io::Result<(SupervisedChild, TempDir)> {
    let folder = private::temp_folder("guichet-pwsh-")?;
    for (name, text) in FILES {
        std::fs::write(folder.path().join(name), text)?;
    }
    let mut command = tracked_command(&config.program);
    command.args(build_arguments(folder.path(), folder.path(), &pipes)).envs(VARIABLES);
    let process = SupervisedChild::spawn(command, pipes.handles, config.limits.output_bytes)?;
    Ok((process, folder))
}

fn build_arguments(files_folder: &Path, scratch_folder: &Path, pipes: &WorkerPipes) -> Vec<OsString> {
    let mut arguments = Vec::from(["-NoLogo", "-NoProfile", "-NonInteractive", "-File"].map(OsString::from));
    arguments.push(files_folder.join(WORKER_FILE).into());
    arguments.push(scratch_folder.into());
    arguments.push(pipes.requests_path.clone().into());
    arguments.push(pipes.responses_path.clone().into());
    arguments
}
