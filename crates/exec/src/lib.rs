//! The servers `workspace` and `powershell`: a conversation's files, and the programs that run on them.

mod limits;
mod picture;
mod powershell;
mod read_file;
mod reading;
mod ready;
mod running;
mod sources;
mod supervision;
mod writing;

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use guichet_core::{
    error::{ToolError, ToolResult},
    names::ProjectName,
    spec::{Audience, ToolPolicy, ToolSpec},
    tool::{Server, builtin::ServerDefinition, call::Call, limiter::ConcurrencyLimiter},
};
use guichet_sandbox::Sandbox;
use guichet_store::workspace::Workspaces;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{powershell::Pool, ready::Spares};

const READS: ToolPolicy = ToolPolicy::READS.audience(Audience::Identified).verbatim();
const WRITES: ToolPolicy = ToolPolicy::MOVES.audience(Audience::Identified).writes_path();
const RUNS: ToolPolicy = ToolPolicy::ACTS.audience(Audience::Identified).off_until_granted().runs_code().own_time();

/// Runs programs, and sees that none outlives its call.
pub struct Runner {
    workspaces: Workspaces,
    sandbox: Sandbox,
    /// `GUICHET_PWSH`.
    pwsh: Option<PathBuf>,
    workers: Pool,
    spares: Spares,
    /// Limits how many commands each agent runs at once.
    commands: ConcurrencyLimiter,
    /// Limits how many PowerShell scripts each project runs at once.
    powershell_scripts: ConcurrencyLimiter<ProjectName>,
    tasks: TaskTracker,
}

impl Runner {
    /// No sandbox sees `hidden`, even where that lies in a folder that it does see.
    pub fn new(workspaces: Workspaces, hidden: Vec<PathBuf>, pwsh: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            workspaces,
            sandbox: Sandbox::of_this_system(hidden),
            pwsh,
            workers: Pool::default(),
            spares: Spares::default(),
            commands: ConcurrencyLimiter::default(),
            powershell_scripts: ConcurrencyLimiter::default(),
            tasks: TaskTracker::new(),
        })
    }

    /// Returns once the runs that were cancelled have been saved, and the workers are gone.
    pub async fn close(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        self.spares.close();
        self.workers.close().await;
    }

    /// A call that is cancelled is dropped. `work` is told of that instead, so that it can end its processes and save.
    async fn see_through<T: Send + 'static, Work: Future<Output = ToolResult<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> Work,
    ) -> ToolResult<T> {
        let cancel = CancellationToken::new();
        let _leaving = cancel.clone().drop_guard();
        let outcome = self.tasks.spawn(work(cancel)).await;
        outcome.unwrap_or_else(|_| Err(ToolError::failed("The run failed through a fault in Guichet.")))
    }
}

/// A trial, such as that of `doctor`, has no call and takes no slot.
async fn acquire_slot(call: Option<&Call>, slots: Arc<Semaphore>) -> ToolResult<Option<OwnedSemaphorePermit>> {
    let Some(call) = call else { return Ok(None) };
    call.acquire(slots).await.map(Some)
}

static FILE_TOOLS: LazyLock<ServerDefinition<Workspaces>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("workspace");
    server.add::<reading::ListFiles>().add::<reading::FileInfo>();
    server.add::<read_file::ReadFile>().add::<reading::SearchFiles>();
    server.add::<writing::WriteFile>().add::<writing::EditFile>().add::<writing::DeleteFile>();
    server
});

static RUN_TOOLS: LazyLock<ServerDefinition<Arc<Runner>>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("workspace");
    server.add::<running::RunPython>().add::<running::RunCommand>();
    server
});

static POWERSHELL_TOOLS: LazyLock<ServerDefinition<Arc<Runner>>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(guichet_core::settings::powershell::SERVER);
    server.add::<powershell::RunPowerShell>();
    server
});

/// Describes the tools of both servers.
pub fn specs() -> Vec<ToolSpec> {
    [FILE_TOOLS.specs(), RUN_TOOLS.specs(), POWERSHELL_TOOLS.specs()].concat()
}

pub fn workspace_server(runner: &Arc<Runner>) -> Server {
    let mut server = FILE_TOOLS.bind(&Arc::new(runner.workspaces.clone()));
    server.tools.extend(RUN_TOOLS.bind(&Arc::new(runner.clone())).tools);
    server
}

pub fn powershell_server(runner: &Arc<Runner>) -> Server {
    POWERSHELL_TOOLS.bind(&Arc::new(runner.clone()))
}
