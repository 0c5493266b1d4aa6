//! The limit on open files that programs are given, whatever the server has raised its own to.

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

static INHERITED: LazyLock<Option<u64>> = LazyLock::new(|| getrlimit(Resource::Nofile).current);

/// Call it before raising the limit.
pub fn remember_open_files_limit() {
    LazyLock::force(&INHERITED);
}

/// The option of `prlimit` that sets the soft limit back.
pub(super) fn prlimit_option() -> Option<String> {
    INHERITED.map(|limit| format!("--nofile={limit}:"))
}
