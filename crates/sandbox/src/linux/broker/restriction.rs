//! Takes from a server the right to change files by itself. This runs inside the sandbox, before the server starts.

use std::{fmt::Display, fs, io, path::PathBuf};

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

/// Returns the listener that Guichet must serve. It fails on a kernel that cannot do this.
///
/// The server may still open what exists in `scratch_folders`, since the broker opens no device and no pipe.
pub(in crate::linux) fn restrict_this_process(scratch_folders: &[PathBuf]) -> io::Result<Listener> {
    if fs::read_to_string(PTRACE_SCOPE_FILE).is_ok_and(|scope| scope.trim() == NO_PTRACE_SCOPE) {
        return Err(unsupported(format!("{PTRACE_SCOPE_FILE} must be below {NO_PTRACE_SCOPE}")));
    }
    let ruleset = forbid_changes(scratch_folders).map_err(|_| unsupported("it takes Linux 5.19 with Landlock"))?;
    let mut filter = notifying_program(OPEN_CALLS, &[OTHER_CALLS, OLDER_CALLS].concat()).map_err(io::Error::other)?;
    let listener = Listener::install(&mut filter)
        .map_err(|error| unsupported(format!("no other program may intercept system calls, as LXD does ({error})")))?;
    ruleset.restrict_self().map_err(io::Error::other)?;
    Ok(listener)
}

fn unsupported(requirement: impl Display) -> io::Error {
    io::Error::other(format!(
        "This system cannot protect the configurations in a writable folder: {requirement}. Give the folder with --read, \
         give single files with --write, or run the server with --unconfined."
    ))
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
