//! Reads from `/proc` which processes descend from one, and what they use.

use std::{collections::HashSet, fs, os::unix::fs::MetadataExt, path::Path};

use rustix::process::Pid;

/// About what the kernel keeps for each file in memory.
const INODE_BYTES: u64 = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Tree {
    pub(super) root: Pid,
}

#[derive(Default)]
pub(crate) struct Load {
    pub(crate) threads: u32,
    pub(crate) memory_bytes: u64,
    /// Of files on disk that are open and have no name.
    pub(crate) unlinked_bytes: u64,
}

fn read(pid: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

fn within(pid: Pid, folder: &str) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(format!("/proc/{pid}/{folder}")).into_iter().flatten().flatten()
}

/// The sum of the numbers on the lines that begin with one of `names`.
fn sum(text: &str, names: &[&str]) -> u64 {
    let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}

impl Tree {
    /// Without it, no tree could be watched or ended.
    pub(super) fn is_readable() -> bool {
        Path::new("/proc/thread-self/children").exists()
    }

    /// Parents come first.
    pub(crate) fn descendants(self) -> Vec<Pid> {
        let mut found = vec![self.root];
        let mut known = HashSet::new();
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            for thread in within(parent, "task") {
                let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                let children = children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
                found.extend(children.filter(|child| known.insert(*child)));
            }
            next += 1;
        }
        found.split_off(1)
    }

    /// Whether its root is. One whose first thread alone has ended has the state of a dead one.
    pub(crate) fn is_alive(self) -> bool {
        let status = read(self.root, "status");
        sum(&status, &["Threads"]) > u64::from(status.contains("\nState:\tZ"))
    }

    pub(super) fn living(self) -> Vec<Pid> {
        self.descendants().into_iter().filter(|&root| Self { root }.is_alive()).collect()
    }

    /// Of a sandbox, whose workspace is at `root`.
    pub(crate) fn load(self, root: &Path, memory_limit: u64) -> Load {
        // The first is bubblewrap's own.
        let processes = Vec::from_iter(self.descendants().into_iter().skip(1));
        let mut load = Load::default();
        let disk = root.metadata().map(|it| it.dev()).ok();
        let mut seen = HashSet::new();
        let mut in_files = 0;
        let mut resident = Vec::new();
        for &pid in &processes {
            let status = read(pid, "status");
            load.threads += sum(&status, &["Threads"]) as u32;
            resident.push(sum(&status, &["RssAnon", "RssShmem", "VmSwap", "VmPTE"]) << 10);
            let open = within(pid, "fd").filter_map(|descriptor| fs::metadata(descriptor.path()).ok());
            for file in open.filter(|it| it.is_file() && it.nlink() == 0 && seen.insert((it.dev(), it.ino()))) {
                *(if Some(file.dev()) == disk { &mut load.unlinked_bytes } else { &mut in_files }) +=
                    file.blocks() * 512;
            }
        }
        for folder in ["tmp", "dev/shm"] {
            let found = processes.iter().find_map(|pid| rustix::fs::statvfs(format!("/proc/{pid}/root/{folder}")).ok());
            in_files += found
                .map_or(0, |it| (it.f_blocks - it.f_bfree) * it.f_frsize + (it.f_files - it.f_ffree) * INODE_BYTES);
        }
        load.memory_bytes = in_files + resident.iter().sum::<u64>();
        if load.memory_bytes > memory_limit {
            // That counted shared pages once for each process, and this is slower.
            let share = |(&pid, whole): (&Pid, u64)| {
                let share = sum(&read(pid, "smaps_rollup"), &["Pss_Anon", "Pss_Shmem", "SwapPss"]) << 10;
                if share == 0 { whole } else { share }
            };
            load.memory_bytes = in_files + processes.iter().zip(resident).map(share).sum::<u64>();
        }
        load
    }
}
