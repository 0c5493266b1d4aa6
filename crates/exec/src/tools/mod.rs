//! Declares the tools of the servers `workspace` and `powershell`, each in a file of its own name.

mod delete_file;
mod edit_file;
mod file_info;
mod list_files;
mod read_file;
mod run_command;
mod run_powershell;
mod run_python;
mod search_files;
mod write_file;

use std::sync::{Arc, LazyLock};

use guichet_core::{
    error::ToolResult,
    path::WorkspacePath,
    spec::{Audience, ToolPolicy, ToolSpec},
    tool::{Server, builtin::ServerDefinition},
};
use guichet_store::workspace::Workspaces;

use crate::{command::CommandRunner, powershell::PowerShellRunner, runner::ProgramRunner};

const READS: ToolPolicy = ToolPolicy::READS.audience(Audience::Identified).verbatim();
const WRITES: ToolPolicy = ToolPolicy::MOVES.audience(Audience::Identified).writes_path();
const RUNS: ToolPolicy = ToolPolicy::ACTS.audience(Audience::Identified).off_until_granted().runs_code().own_time();

static FILE_TOOLS: LazyLock<ServerDefinition<Workspaces>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("workspace");
    server.add::<list_files::ListFiles>();
    server.add::<file_info::FileInfo>();
    server.add::<read_file::ReadFile>();
    server.add::<search_files::SearchFiles>();
    server.add::<write_file::WriteFile>();
    server.add::<edit_file::EditFile>();
    server.add::<delete_file::DeleteFile>();
    server
});

static COMMAND_TOOLS: LazyLock<ServerDefinition<Arc<CommandRunner>>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("workspace");
    server.add::<run_python::RunPython>();
    server.add::<run_command::RunCommand>();
    server
});

static POWERSHELL_TOOLS: LazyLock<ServerDefinition<Arc<PowerShellRunner>>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(guichet_core::settings::powershell::SERVER);
    server.add::<run_powershell::RunPowerShell>();
    server
});

/// Describes the tools of both servers.
pub fn specs() -> Vec<ToolSpec> {
    [FILE_TOOLS.specs(), COMMAND_TOOLS.specs(), POWERSHELL_TOOLS.specs()].concat()
}

pub fn workspace_server(runner: &Arc<ProgramRunner>) -> Server {
    let mut server = FILE_TOOLS.bind(&Arc::new(runner.workspaces.clone()));
    server.tools.extend(COMMAND_TOOLS.bind(&Arc::new(runner.commands.clone())).tools);
    server
}

pub fn powershell_server(runner: &Arc<ProgramRunner>) -> Server {
    POWERSHELL_TOOLS.bind(&Arc::new(runner.powershell.clone()))
}

/// Parses an optional `path` argument. `None` stands for the whole workspace.
fn parse_folder(path: Option<&str>) -> ToolResult<Option<WorkspacePath>> {
    match path {
        None | Some("" | "." | "./" | "/") => Ok(None),
        Some(path) => path.parse().map(Some),
    }
}
