//! Measures what all the processes of a sandbox use together. An ordinary user has no cgroup that would count it.

use std::{collections::HashSet, fs, os::unix::fs::MetadataExt, path::Path};

use guichet_os::process::tree::{ProcessId, ProcessUsage};

use super::arguments::TMPFS_FOLDERS;
use crate::plan::SandboxUsage;

/// The kernel keeps about this much for each file in memory.
const INODE_BYTES: u64 = 1024;
const BLOCK_BYTES: u64 = 512;
/// Processes are read in turn. If one ends meanwhile, its share passes to the others, and that count has it twice.
const MAX_EXACT_COUNTS: usize = 2;

/// The sizes of the files that are open and have no name.
#[derive(Default)]
struct UnlinkedFiles {
    bytes_on_disk: u64,
    bytes_in_memory: u64,
}

impl SandboxUsage {
    /// The figure for memory is exact only where a quick estimate passes `memory_limit`.
    pub fn measure(sandbox: ProcessId, workspace: &Path, memory_limit: u64) -> Self {
        // The first descendant is bubblewrap's own.
        let processes = Vec::from_iter(sandbox.descendants().into_iter().skip(1));
        let usages = Vec::from_iter(processes.iter().map(|process| process.usage()));
        let unlinked = unlinked_files(&processes, workspace);
        let in_files = unlinked.bytes_in_memory + tmpfs_bytes(&processes);
        let mut memory_bytes = in_files + usages.iter().map(whole_bytes).sum::<u64>();
        // The estimate counted a shared page once for each process.
        for _ in 0..MAX_EXACT_COUNTS {
            if memory_bytes > memory_limit {
                memory_bytes = in_files + processes.iter().map(own_share_bytes).sum::<u64>();
            }
        }
        let threads = usages.iter().map(|usage| usage.threads).sum();
        Self { threads, memory_bytes, unlinked_bytes: unlinked.bytes_on_disk }
    }
}

fn whole_bytes(usage: &ProcessUsage) -> u64 {
    usage.memory_bytes + usage.page_table_bytes
}

/// A process that hides its share counts in full, and one that has ended counts for nothing.
fn own_share_bytes(process: &ProcessId) -> u64 {
    process.proportional_memory_bytes().unwrap_or_else(|| whole_bytes(&process.usage()))
}

fn unlinked_files(processes: &[ProcessId], workspace: &Path) -> UnlinkedFiles {
    let disk = workspace.metadata().map(|folder| folder.dev()).ok();
    let mut seen = HashSet::new();
    let mut unlinked = UnlinkedFiles::default();
    for process in processes {
        let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
        for file in descriptors.filter_map(|descriptor| fs::metadata(descriptor.path()).ok()) {
            if !file.is_file() || file.nlink() > 0 || !seen.insert((file.dev(), file.ino())) {
                continue;
            }
            if Some(file.dev()) == disk {
                unlinked.bytes_on_disk += file.blocks() * BLOCK_BYTES;
            } else {
                unlinked.bytes_in_memory += file.blocks() * BLOCK_BYTES;
            }
        }
    }
    unlinked
}

fn tmpfs_bytes(processes: &[ProcessId]) -> u64 {
    // Each process sees the same folders, so the first that is still alive will do.
    let find = |folder| processes.iter().find_map(|id| rustix::fs::statvfs(format!("/proc/{id}/root{folder}")).ok());
    let used = |found: rustix::fs::StatVfs| {
        (found.f_blocks - found.f_bfree) * found.f_frsize + (found.f_files - found.f_ffree) * INODE_BYTES
    };
    TMPFS_FOLDERS.into_iter().filter_map(find).map(used).sum()
}
