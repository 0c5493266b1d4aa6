//! Puts into words a limit that a run has met.

use guichet_core::path::MAX_PATH_DEPTH;
use guichet_sandbox::Limits;
use guichet_store::workspace::{Loan, MAX_ENTRIES, Returned, Usage};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Limit {
    Time,
    Processes,
    Memory,
    Disk,
    Files,
}

impl Limit {
    pub(crate) fn explain(self, limits: Limits, seconds: u32) -> String {
        match self {
            Self::Time => format!("It timed out: it was stopped at the time limit of {seconds} s."),
            Self::Processes => format!("It met the limit of {} processes and threads.", limits.processes),
            Self::Memory => format!("It met the memory limit of {} MiB, /tmp included.", limits.memory_bytes >> 20),
            Self::Disk => format!(
                "It met the workspace's disk quota of {} MiB, or used up the room that the project's storage_mb and the \
                 disk leave.",
                limits.disk_bytes >> 20
            ),
            Self::Files => {
                format!("It met the workspace's limit of {MAX_ENTRIES} files and folders, {MAX_PATH_DEPTH} names deep.")
            }
        }
    }

    /// For one that only its errors point to.
    pub(crate) fn suspect(self, limits: Limits) -> String {
        self.explain(limits, 0).replacen("It met", "Its errors suggest that it met", 1)
    }

    pub(crate) fn passed_by(usage: Usage, loan: &Loan) -> Option<Self> {
        let has_too_many = usage.entries > loan.most.entries || usage.is_too_deep;
        (usage.bytes > loan.most.bytes).then_some(Self::Disk).or(has_too_many.then_some(Self::Files))
    }

    /// The kernel refuses a program without telling anyone else, so its complaint is all there is to go by.
    pub(crate) fn complained_of(errors: &str) -> Option<Self> {
        let signs = [
            (Self::Memory, &["MemoryError", "OutOfMemory", "annot allocate", "ut of memory", "memory exhausted"][..]),
            (Self::Memory, &["Insufficient memory", "No space left on device"]),
            (Self::Processes, &["Resource temporarily unavailable", "can't start new thread", "Cannot fork"]),
            (Self::Disk, &["File too large", "File size limit exceeded"]),
        ];
        signs.into_iter().find(|(_, signs)| signs.iter().any(|sign| errors.contains(sign))).map(|(limit, _)| limit)
    }
}

/// What the agent should know of its files, in our own words.
pub(crate) fn advice_on_files(returned: &Returned, errors: &str) -> Option<String> {
    match returned.removed {
        0 if errors.contains("Read-only file system") => {
            Some("Only work/, outputs/ and /tmp can be written.".to_owned())
        }
        0 => None,
        removed => Some(format!("To fit the workspace, {removed} of its changes were undone. The rest is saved.")),
    }
}

/// For the end of a result's text.
pub(crate) fn saved_line(saved: &[String]) -> Option<String> {
    const SHOWN: usize = 20;
    let more = saved.len().checked_sub(SHOWN).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    (!saved.is_empty())
        .then(|| format!("[saved] {}{}", saved[..saved.len().min(SHOWN)].join(", "), more.unwrap_or_default()))
}
