//! Decides in which folders a script may start.

use std::path::{Component, Path, PathBuf, Prefix};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    settings::powershell::Mode,
};
use guichet_os::fs::real_path;
use guichet_sandbox::WORKSPACE_FOLDER;

/// Gives the real paths of those of `paths` that are folders.
pub(super) fn real_folders(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| real_folder(path)).collect()
}

fn real_folder(path: &Path) -> Option<PathBuf> {
    let real = real_path(path).ok()?;
    if real.is_dir() { Some(real) } else { None }
}

/// Gives the start of a path of Windows that is on a share or a device, and not on a drive.
fn share_of(path: &Path) -> Option<Prefix<'_>> {
    match path.components().next()? {
        Component::Prefix(prefix) if !matches!(prefix.kind(), Prefix::Disk(_)) => Some(prefix.kind()),
        _ => None,
    }
}

/// Checks the folder that a call asks for against the operator's `AllowedPaths`. If the operator has set none, any
/// folder is allowed on the host, and only the workspace in a sandbox.
pub(super) fn resolve(requested: &Path, mode: Mode, allowed_paths: Option<&[PathBuf]>) -> ToolResult<PathBuf> {
    if mode == Mode::Sandbox && (requested.is_relative() || requested.starts_with(WORKSPACE_FOLDER)) {
        // The worker finds out whether the folder exists.
        return Ok(Path::new(WORKSPACE_FOLDER).join(requested));
    }
    if mode == Mode::Host && allowed_paths.is_none() {
        let message = "The script did not run: its working directory does not exist.";
        return real_folder(requested).ok_or_else(|| ToolError::failed(message));
    }
    let allowed_paths = allowed_paths.unwrap_or_default();
    let allowed_folders = real_folders(allowed_paths);
    // A look at another machine's share would sign in there as the user.
    let may_look =
        share_of(requested).is_none_or(|share| allowed_paths.iter().any(|path| share_of(path) == Some(share)));
    let folder = if may_look { real_folder(requested) } else { None };
    match folder {
        Some(folder) if allowed_folders.iter().any(|allowed| folder.starts_with(allowed)) => Ok(folder),
        _ => Err(ToolError::refused(
            Refusal::Blocked,
            "The script did not run: its working directory does not exist, or is not within AllowedPaths.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_folder_is_in_the_workspace_of_a_sandbox() {
        assert_eq!(resolve(Path::new("work"), Mode::Sandbox, None), Ok(PathBuf::from("/workspace/work")));
    }

    #[test]
    fn without_allowed_paths_only_the_host_has_other_folders() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(resolve(folder.path(), Mode::Host, None), Ok(folder.path().canonicalize().unwrap()));
        assert_eq!(resolve(folder.path(), Mode::Sandbox, None).unwrap_err().refusal, Some(Refusal::Blocked));
    }

    #[test]
    fn dots_do_not_lead_out_of_an_allowed_path() {
        let folder = tempfile::tempdir().unwrap();
        let allowed = [folder.path().canonicalize().unwrap()];
        assert_eq!(resolve(&allowed[0].join("."), Mode::Host, Some(&allowed)), Ok(allowed[0].clone()));
        let error = resolve(&allowed[0].join(".."), Mode::Host, Some(&allowed)).unwrap_err();
        assert_eq!(error.refusal, Some(Refusal::Blocked));
    }
}
