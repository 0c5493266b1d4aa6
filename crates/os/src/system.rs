//! Facts about the machine, and about the user who runs Guichet.

use crate::process::tree::{read_lossy, sum_fields};

/// Whether Guichet has the administrator's rights.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn total_memory_bytes() -> u64 {
    sum_fields(&read_lossy("/proc/meminfo"), &["MemTotal"]) << 10
}

/// These are the folders of `PATH` that every system has.
pub const SYSTEM_SEARCH_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
