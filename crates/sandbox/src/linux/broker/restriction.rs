//! Takes from a server the right to change files by itself. This runs inside the sandbox, before the server starts.

use std::{fs, io, path::PathBuf};

use guichet_os::seccomp::Listener;
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};

use super::request::{OLDER_CALLS, OPEN_CALLS, OTHER_CALLS};
use crate::linux::seccomp::notifying_program;

const PTRACE_SCOPE_FILE: &str = "/proc/sys/kernel/yama/ptrace_scope";
/// At this scope, no process may read the memory of another.
const NO_PTRACE_SCOPE: &str = "3";

/// Returns the listener that Guichet must serve. On a kernel that cannot do this, it changes nothing and returns `None`.
///
/// The server may still open what exists in `scratch_folders`, since the broker opens no device and no pipe.
pub(in crate::linux) fn restrict_this_process(scratch_folders: &[PathBuf]) -> io::Result<Option<Listener>> {
    if fs::read_to_string(PTRACE_SCOPE_FILE).is_ok_and(|scope| scope.trim() == NO_PTRACE_SCOPE) {
        return Ok(None);
    }
    let Ok(ruleset) = forbid_changes(scratch_folders) else { return Ok(None) };
    let mut filter = notifying_program(OPEN_CALLS, &[OTHER_CALLS, OLDER_CALLS].concat()).map_err(io::Error::other)?;
    let Ok(listener) = Listener::install(&mut filter) else { return Ok(None) };
    ruleset.restrict_self().map_err(io::Error::other)?;
    Ok(Some(listener))
}

fn forbid_changes(scratch_folders: &[PathBuf]) -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        // Landlock knows of truncation from Linux 6.2 on.
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::Truncate)?
        .create()?
        .add_rules(path_beneath_rules(scratch_folders, AccessFs::WriteFile | AccessFs::Truncate))
}
