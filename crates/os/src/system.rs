//! Facts about the machine, and about the user who runs Guichet.

use std::{env, path::PathBuf};

/// Whether a path begins with a drive or a backslash, and not with a slash.
pub const HAS_DRIVES: bool = cfg!(windows);

/// A virtual environment of Python has its programs in this folder.
pub const PYTHON_PROGRAMS_FOLDER: &str = if cfg!(windows) { "Scripts" } else { "bin" };
/// npm puts this behind the name of a program that it installs.
pub const NPM_PROGRAM_SUFFIX: &str = if cfg!(windows) { ".cmd" } else { "" };

/// Whether Guichet runs as root, who can become any other user.
#[cfg(unix)]
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[cfg(windows)]
pub fn is_root() -> bool {
    false
}

#[cfg(unix)]
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(windows)]
pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}

#[cfg(target_os = "linux")]
pub fn total_memory_bytes() -> u64 {
    use crate::process::tree::{read_lossy, sum_fields};

    sum_fields(&read_lossy("/proc/meminfo"), &["MemTotal"]) << 10
}

#[cfg(not(target_os = "linux"))]
pub fn total_memory_bytes() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    system.total_memory()
}

/// Lists the folders of `PATH` that every such system has.
pub fn system_search_path() -> Vec<PathBuf> {
    if cfg!(windows) {
        return Vec::from_iter(env::var_os("SystemRoot").map(|root| PathBuf::from(root).join("System32")));
    }
    ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from).into()
}

/// Lists the variables in which programs look for the user's home, and for the places that lie in it.
pub fn home_variables() -> &'static [&'static str] {
    if cfg!(windows) { &["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"] } else { &["HOME"] }
}
