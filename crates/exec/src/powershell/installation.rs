//! Where PowerShell is installed, and where a script may start.

use std::path::{Path, PathBuf};

use guichet_core::{
    error::{Blame, Refusal, ToolError, ToolResult},
    settings::{
        powershell::{Mode, SERVER},
        project::Project,
    },
};
use guichet_sandbox::WORKSPACE_FOLDER;

const ENGINE: &str = "System.Management.Automation.dll";

fn unusable(cause: impl Into<String>) -> ToolError {
    ToolError::failed("PowerShell cannot start on this machine. Tell the user.")
        .with_detail(cause)
        .blaming(Blame::Setup)
}

pub(super) fn not_started(cause: impl ToString) -> ToolError {
    unusable(cause.to_string().trim()).blaming(Blame::Server)
}

/// The program, and the folders that a sandbox needs for it.
pub(super) fn installation(given: Option<&Path>, mode: Mode) -> ToolResult<(PathBuf, Vec<PathBuf>)> {
    let found = which::which(given.unwrap_or(Path::new("pwsh"))).ok().and_then(|found| found.canonicalize().ok());
    let found = found.ok_or_else(|| match given {
        Some(given) => unusable(format!("GUICHET_PWSH names {}, which is not a program.", given.display())),
        None => unusable("pwsh is not on PATH. Install PowerShell 7, or set GUICHET_PWSH."),
    })?;
    // conda-forge has a script in bin/, the program in powershell/, and its libraries in lib/.
    let beside = [".", "../powershell"].into_iter().filter_map(|way| found.parent()?.join(way).canonicalize().ok());
    match beside.into_iter().find(|folder| folder.join(ENGINE).exists()) {
        _ if mode == Mode::Host => Ok((found, Vec::new())),
        Some(folder) => {
            let libraries = folder.with_file_name("conda-meta").exists().then(|| folder.with_file_name("lib"));
            Ok((folder.join("pwsh"), [folder].into_iter().chain(libraries).collect()))
        }
        None => Err(unusable(format!(
            "{} only starts PowerShell. Set GUICHET_PWSH to the pwsh in $PSHOME.",
            found.display()
        ))),
    }
}

/// Those that exist, by their real paths.
pub(super) fn allowed(project: &Project) -> Option<Vec<PathBuf>> {
    let real = |path: &PathBuf| path.canonicalize().ok().filter(|real| real.is_dir());
    Some(project.powershell.allowed_paths.as_ref()?.iter().filter_map(real).collect())
}

pub(super) fn working_directory(project: &Project, given: Option<&str>) -> ToolResult<Option<PathBuf>> {
    let Some(given) = given.filter(|given| !given.is_empty()).map(Path::new) else { return Ok(None) };
    let allowed = match project.settings.server(SERVER).mode {
        // The worker finds out whether it exists.
        Mode::Sandbox if given.is_relative() || given.starts_with(WORKSPACE_FOLDER) => {
            return Ok(Some(Path::new(WORKSPACE_FOLDER).join(given)));
        }
        Mode::Sandbox => Some(allowed(project).unwrap_or_default()),
        Mode::Host => allowed(project),
    };
    match (given.canonicalize().ok().filter(|real| real.is_dir()), allowed) {
        (Some(real), None) => Ok(Some(real)),
        (Some(real), Some(allowed)) if allowed.iter().any(|folder| real.starts_with(folder)) => Ok(Some(real)),
        (None, None) => Err(ToolError::failed("The script did not run: its working directory does not exist.")),
        (_, Some(_)) => Err(ToolError::refused(
            Refusal::Blocked,
            "The script did not run: its working directory does not exist, or is not within AllowedPaths.",
        )),
    }
}
