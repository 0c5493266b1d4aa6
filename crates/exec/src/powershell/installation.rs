//! Finds where PowerShell is installed.

use std::path::{Path, PathBuf};

use guichet_core::{
    error::{ErrorCause, ToolError, ToolResult},
    settings::powershell::Mode,
};
use guichet_os::fs::real_path;

/// The real `pwsh` lies beside this file, and a wrapper does not.
const ENGINE_FILE: &str = "System.Management.Automation.dll";

pub(super) struct Installation {
    pub(super) program: PathBuf,
    /// A sandbox must see these folders to run the program.
    pub(super) folders: Vec<PathBuf>,
}

impl Installation {
    /// Looks at `configured`, which is `GUICHET_PWSH`, or else on `PATH`.
    pub(super) fn find(configured: Option<&Path>, mode: Mode) -> ToolResult<Self> {
        let program = find_program(configured)?;
        if mode == Mode::Host {
            return Ok(Self { program, folders: Vec::new() });
        }
        let Some(home) = find_home(&program) else {
            let program = program.display();
            return Err(setup_error(format!(
                "{program} only starts PowerShell. Set GUICHET_PWSH to the pwsh in $PSHOME."
            )));
        };
        let mut folders = vec![home.clone()];
        if home.with_file_name("conda-meta").exists() {
            folders.push(home.with_file_name("lib"));
        }
        Ok(Self { program: home.join("pwsh"), folders })
    }
}

fn find_program(configured: Option<&Path>) -> ToolResult<PathBuf> {
    if let Ok(program) = which::which(configured.unwrap_or(Path::new("pwsh")))
        && let Ok(real) = real_path(&program)
    {
        return Ok(real);
    }
    Err(match configured {
        Some(path) => setup_error(format!("GUICHET_PWSH names {}, which is not a program.", path.display())),
        None => setup_error("pwsh is not on PATH. Install PowerShell 7, or set GUICHET_PWSH."),
    })
}

/// Finds `$PSHOME`. conda-forge has a script in `bin/`, the program in `powershell/`, and its libraries in `lib/`.
fn find_home(program: &Path) -> Option<PathBuf> {
    let parent = program.parent()?;
    let mut candidates = [".", "../powershell"].into_iter().filter_map(|path| real_path(&parent.join(path)).ok());
    candidates.find(|folder| folder.join(ENGINE_FILE).exists())
}

fn setup_error(cause: impl Into<String>) -> ToolError {
    let error = ToolError::failed("PowerShell cannot start on this machine. Tell the user.");
    error.with_detail(cause).caused_by(ErrorCause::Setup)
}

/// Reports that an installed PowerShell did not start, which counts towards the server's breaker.
pub(super) fn start_error(cause: impl ToString) -> ToolError {
    setup_error(cause.to_string().trim()).caused_by(ErrorCause::Server)
}
