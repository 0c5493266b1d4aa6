//! Finds the processes that descend from one, and what each uses. A process may end at any moment, and then reads as empty.

use std::{collections::HashSet, fmt, fs, io, path::Path, time::Duration};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};
use tokio::{process::Child, time::sleep};

const KILL_POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId(Pid);

/// What one process uses.
pub struct ProcessUsage {
    pub threads: u32,
    /// This is what the process has written, in memory or swapped out. A page that it shares counts in full.
    pub memory_bytes: u64,
    pub page_table_bytes: u64,
}

/// Says how long each thread of some processes has run. Two are equal only if none of the threads ran in between.
#[derive(PartialEq)]
pub struct RunTimes(Vec<String>);

/// Whether the system lists each process's children. Without that, no tree can be watched or ended.
pub fn is_supported() -> bool {
    Path::new("/proc/thread-self/children").exists()
}

impl ProcessId {
    pub(super) fn of(child: &Child) -> io::Result<Self> {
        let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        id.map(Self).ok_or(io::ErrorKind::NotFound.into())
    }

    pub(super) fn current() -> Self {
        Self(getpid())
    }

    pub fn children(self) -> Vec<Self> {
        let mut children = Vec::new();
        for thread in fs::read_dir(format!("/proc/{self}/task")).into_iter().flatten().flatten() {
            let list = read_lossy(thread.path().join("children"));
            children.extend(list.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).map(Self));
        }
        children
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

    /// Covers the descendants. Gives `None` if the system does not count their time, or if they have ended.
    pub fn run_times_of_tree(self) -> Option<RunTimes> {
        let mut times = Vec::new();
        for process in self.descendants() {
            for thread in fs::read_dir(format!("/proc/{process}/task")).ok()? {
                times.push(fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?);
            }
        }
        if times.iter().all(|time| time.starts_with("0 ")) { None } else { Some(RunTimes(times)) }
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

    /// Returns whether there was still such a process to kill.
    pub fn kill(self) -> bool {
        kill_process(self.0, Signal::KILL).is_ok()
    }

    /// Leaves the process itself suspended. It is to be killed last, so that the orphans of the others come to it.
    pub(super) async fn kill_descendants(self) {
        if kill_process(self.0, Signal::STOP).is_ok() {
            self.kill_descendants_in_turn().await;
        }
    }

    /// Returns once none is alive. The process itself must start no more.
    pub(super) async fn kill_descendants_in_turn(self) {
        while self.descendants().into_iter().filter(|id| id.is_alive() && id.kill()).count() > 0 {
            sleep(KILL_POLL_INTERVAL).await;
        }
    }

    pub(super) fn kill_group(self) {
        // This fails if the whole group has ended already.
        let _ = kill_process_group(self.0, Signal::KILL);
    }

    fn read(self, file: &str) -> String {
        read_lossy(format!("/proc/{self}/{file}"))
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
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
