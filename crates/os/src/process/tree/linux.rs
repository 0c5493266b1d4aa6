//! Reads the processes from `/proc`.

use std::{fs, path::Path};

use super::{ProcessId, ProcessUsage};

/// Whether the system lists each process's children. Without that, no tree can be watched or ended.
pub fn is_supported() -> bool {
    Path::new("/proc/thread-self/children").exists()
}

impl ProcessId {
    pub fn children(self) -> Vec<Self> {
        let mut children = Vec::new();
        for thread in fs::read_dir(format!("/proc/{self}/task")).into_iter().flatten().flatten() {
            let list = read_lossy(thread.path().join("children"));
            children.extend(list.split_whitespace().filter_map(|id| id.parse().ok()).map(Self));
        }
        children
    }

    pub fn is_alive(self) -> bool {
        let status = self.read("status");
        // A process whose first thread alone has ended has the state of a dead one.
        sum_fields(&status, &["Threads"]) > u64::from(status.contains("\nState:\tZ"))
    }

    /// Gives the words of the command line. A process that has rewritten its own may separate them by spaces.
    pub fn arguments(self) -> Vec<String> {
        self.read("cmdline").split(['\0', ' ']).map(str::to_owned).collect()
    }

    pub fn usage(self) -> ProcessUsage {
        let status = self.read("status");
        ProcessUsage {
            threads: sum_fields(&status, &["Threads"]) as u32,
            memory_bytes: sum_fields(&status, &["RssAnon", "RssShmem", "VmSwap"]) << 10,
            page_table_bytes: sum_fields(&status, &["VmPTE"]) << 10,
        }
    }

    /// Measures memory with each shared page divided among its users. That is slower than [`Self::usage`].
    pub fn proportional_memory_bytes(self) -> Option<u64> {
        match sum_fields(&self.read("smaps_rollup"), &["Pss_Anon", "Pss_Shmem", "SwapPss"]) {
            0 => None,
            kib => Some(kib << 10),
        }
    }

    pub(in crate::process) fn resident_bytes(self) -> u64 {
        sum_fields(&self.read("status"), &["VmRSS"]) << 10
    }

    fn read(self, file: &str) -> String {
        read_lossy(format!("/proc/{self}/{file}"))
    }
}

pub(crate) fn read_lossy(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Adds up the numbers of the lines `name: number` whose name is one of `names`.
pub(crate) fn sum_fields(table: &str, names: &[&str]) -> u64 {
    let fields = table.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    fields.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_of_exactly_the_given_names_are_added() {
        let table = "Name:\tRssAnon: 9\nRssAnon:\t  20 kB\nRssAnonymous: 300 kB\nVmSwap:\t1 kB\n";
        assert_eq!(sum_fields(table, &["RssAnon", "VmSwap"]), 21);
    }
}
