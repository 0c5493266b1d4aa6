//! Sets sandboxes up before they are told what to run, since that is most of the time that a short command takes.

use std::{
    io::{self, PipeWriter, Write},
    sync::Arc,
    time::Duration,
};

use guichet_os::{
    fs::{access::make_readable_by_all, stamp::FileId},
    process::supervised::SupervisedChild,
};
use guichet_sandbox::{DeferredFile, Limits, Plan, Sandbox};
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::run::loan::LoanedWorkspace;

const MAX_PREPARED_SANDBOXES: usize = 32;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    Bash,
    Python,
}

impl Language {
    fn interpreter(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Python => "python3",
        }
    }

    /// Gives the path that the program has inside the sandbox.
    fn program_path(self) -> &'static str {
        match self {
            Self::Bash => "/run/command",
            Self::Python => "/run/main.py",
        }
    }
}

/// A prepared sandbox serves only a command that would have started one with the same key.
#[derive(PartialEq)]
struct SandboxKey {
    workspace_root: FileId,
    limits: Limits,
    language: Language,
}

impl SandboxKey {
    fn new(workspace: &LoanedWorkspace, language: Language) -> Self {
        Self { workspace_root: workspace.root_id(), limits: workspace.limits, language }
    }
}

/// A sandbox that waits for its program. It serves one run.
pub(super) struct PreparedSandbox {
    process: SupervisedChild,
    program_file: NamedTempFile,
    /// Closing this pipe starts the program.
    start_signal: PipeWriter,
    key: SandboxKey,
}

impl PreparedSandbox {
    pub(super) fn start(sandbox: &Sandbox, workspace: &LoanedWorkspace, language: Language) -> io::Result<Self> {
        let path_inside = language.program_path();
        let program_file = NamedTempFile::with_prefix_in(".program", workspace.mount().root)?;
        let (written, start_signal) = io::pipe()?;
        make_readable_by_all(program_file.as_file())?;
        let plan = Plan {
            command: vec![language.interpreter().into(), path_inside.into()],
            variables: vec![("PYTHONUNBUFFERED", "1".to_owned()), ("PYTHONDONTWRITEBYTECODE", "1".to_owned())],
            deferred_file: program_file.path().file_name().map(|name| DeferredFile { name, path_inside, written }),
            ..Plan::default()
        };
        let process = sandbox.start(workspace.mount(), workspace.limits, plan)?;
        Ok(Self { process, program_file, start_signal, key: SandboxKey::new(workspace, language) })
    }

    /// Starts the program. The caller must keep the file until the program has read it.
    pub(super) fn run(self, source: &str) -> io::Result<(SupervisedChild, NamedTempFile)> {
        let Self { process, mut program_file, start_signal, .. } = self;
        program_file.write_all(source.as_bytes())?;
        drop(start_signal);
        Ok((process, program_file))
    }
}

/// Keeps the next sandbox of each conversation that has lately run something. The oldest is first.
#[derive(Default)]
pub(super) struct SandboxPool(Arc<Mutex<Vec<PreparedSandbox>>>);

impl SandboxPool {
    pub(super) fn take(&self, workspace: &LoanedWorkspace, language: Language) -> Option<PreparedSandbox> {
        let key = SandboxKey::new(workspace, language);
        let mut sandboxes = self.0.lock();
        let index = sandboxes.iter().position(|prepared| prepared.key == key)?;
        let prepared = sandboxes.remove(index);
        if prepared.process.id.is_alive() { Some(prepared) } else { None }
    }

    pub(super) fn put(&self, prepared: PreparedSandbox) {
        let program_path = prepared.program_file.path().to_owned();
        let mut sandboxes = self.0.lock();
        sandboxes.retain(|other| other.key != prepared.key);
        if sandboxes.len() == MAX_PREPARED_SANDBOXES {
            sandboxes.remove(0);
        }
        sandboxes.push(prepared);
        let pool = Arc::downgrade(&self.0);
        guichet_core::spawn(async move {
            sleep(IDLE_TIMEOUT).await;
            if let Some(pool) = pool.upgrade() {
                pool.lock().retain(|prepared| prepared.program_file.path() != program_path);
            }
        });
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}
