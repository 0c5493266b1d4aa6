//! Finds the processes that descend from one, and what each uses. A process may end at any moment, and then reads as empty.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod listed;
#[cfg(unix)]
mod signals;

use std::{collections::HashSet, fmt, io};

use tokio::process::Child;

#[cfg(target_os = "linux")]
pub use self::linux::is_supported;
#[cfg(target_os = "linux")]
pub(crate) use self::linux::{read_lossy, sum_fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId(u32);

/// What one process uses.
#[derive(Default)]
pub struct ProcessUsage {
    pub threads: u32,
    /// This is what the process has written, in memory or swapped out. A page that it shares counts in full.
    pub memory_bytes: u64,
    pub page_table_bytes: u64,
}

impl ProcessId {
    pub(super) fn of(child: &Child) -> io::Result<Self> {
        child.id().map(Self).ok_or(io::ErrorKind::NotFound.into())
    }

    pub(super) fn current() -> Self {
        Self(std::process::id())
    }

    /// Lists each parent before its children.
    pub fn descendants(self) -> Vec<Self> {
        let mut found = vec![self];
        let mut known = HashSet::new();
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(parent.children().into_iter().filter(|child| known.insert(*child)));
            next += 1;
        }
        found.split_off(1)
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
