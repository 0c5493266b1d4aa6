//! Finds out which limit a run has met, and puts it into words.

use guichet_core::path::MAX_PATH_DEPTH;
use guichet_sandbox::Limits;
use guichet_store::workspace::{MAX_ENTRIES, Usage};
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
                "It met the workspace's disk quota of {} MiB, or used up the room that the project's storage_mb and \
                 the disk leave.",
                limits.disk_bytes >> 20
            ),
            Self::Files => {
                format!("It met the workspace's limit of {MAX_ENTRIES} files and folders, {MAX_PATH_DEPTH} names deep.")
            }
        }
    }

    /// Explains a limit that only the program's errors point to.
    pub(crate) fn explain_suspicion(self, limits: Limits) -> String {
        self.explain(limits, 0).replacen("It met", "Its errors suggest that it met", 1)
    }

    pub(crate) fn exceeded_by(usage: Usage, max_usage: Usage) -> Option<Self> {
        if usage.bytes > max_usage.bytes {
            Some(Self::Disk)
        } else if usage.entries > max_usage.entries || usage.is_too_deep {
            Some(Self::Files)
        } else {
            None
        }
    }

    /// The kernel refuses a program without telling anyone else, so the program's errors are all there is to go by.
    pub(crate) fn suggested_by(errors: &str) -> Option<Self> {
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| errors.contains(phrase));
        if mentions(MEMORY_PHRASES) {
            Some(Self::Memory)
        } else if mentions(PROCESS_PHRASES) {
            Some(Self::Processes)
        } else if mentions(DISK_PHRASES) {
            Some(Self::Disk)
        } else {
            None
        }
    }
}

/// Some phrases lack their first letter, so that they match in either case. A full `/tmp` counts as memory.
const MEMORY_PHRASES: &[&str] = &[
    "MemoryError",
    "OutOfMemory",
    "annot allocate",
    "ut of memory",
    "memory exhausted",
    "Insufficient memory",
    "No space left on device",
];
const PROCESS_PHRASES: &[&str] = &["Resource temporarily unavailable", "can't start new thread", "Cannot fork"];
const DISK_PHRASES: &[&str] = &["File too large", "File size limit exceeded"];

#[cfg(test)]
pub(crate) const TEST_LIMITS: Limits =
    Limits { processes: 64, memory_bytes: 512 << 20, disk_bytes: 100 << 20, output_bytes: 8 << 10 };

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspected_limit_is_worded_as_a_guess() {
        assert_eq!(
            Limit::Memory.explain_suspicion(TEST_LIMITS),
            "Its errors suggest that it met the memory limit of 512 MiB, /tmp included."
        );
    }

    #[test]
    fn errors_point_to_the_limit_that_causes_them() {
        assert_eq!(Limit::suggested_by("bash: fork: Cannot allocate memory"), Some(Limit::Memory));
        assert_eq!(Limit::suggested_by("RuntimeError: can't start new thread"), Some(Limit::Processes));
        assert_eq!(Limit::suggested_by("dd: File too large"), Some(Limit::Disk));
        assert_eq!(Limit::suggested_by("No such file or directory"), None);
    }

    #[test]
    fn usage_may_reach_its_limit_but_not_exceed_it() {
        let max_usage = Usage { bytes: 10, entries: 2, is_too_deep: false };
        assert_eq!(Limit::exceeded_by(max_usage, max_usage), None);
        assert_eq!(Limit::exceeded_by(Usage { bytes: 11, ..max_usage }, max_usage), Some(Limit::Disk));
        assert_eq!(Limit::exceeded_by(Usage { entries: 3, ..max_usage }, max_usage), Some(Limit::Files));
        assert_eq!(Limit::exceeded_by(Usage { is_too_deep: true, ..max_usage }, max_usage), Some(Limit::Files));
    }
}
