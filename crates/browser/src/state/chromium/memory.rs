//! Ends a page's process when it takes too much memory. Chromium's own limit covers the JavaScript heap alone, and
//! not buffers, the DOM or workers, so this measures the whole process.

use std::{sync::LazyLock, time::Duration};

use guichet_os::{process::tree::ProcessId, system::total_memory_bytes};

use super::router::Router;

pub(crate) const MAX_PAGE_MIB: u64 = 1024;
/// Limits each site's IndexedDB, caches and files.
pub(crate) const MAX_STORAGE_MIB: u64 = 512;
/// When all pages together have more than half of the machine's memory, the largest goes if it has this much.
const LARGE_PAGE_MIB: u64 = 256;
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Listing a process's children costs a read for each of its threads, and Chromium's main process has dozens. So the
/// checks in between look only below the zygotes, from which Chromium on Linux starts every page's process.
const CHECKS_PER_FULL_SCAN: u64 = 10;

static MACHINE_MIB: LazyLock<u64> = LazyLock::new(|| total_memory_bytes() >> 20);

#[derive(Clone, Copy, Debug, PartialEq)]
struct PageProcess<Id = ProcessId> {
    pid: Id,
    mib: u64,
}

#[derive(Default)]
struct Scan {
    pages: Vec<PageProcess>,
    zygotes: Vec<ProcessId>,
}

/// Watches the processes below `root`, and never returns.
pub(super) async fn limit_pages(root: ProcessId, router: &Router) {
    let mut zygotes = Vec::new();
    for check in 0_u64.. {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let is_full = zygotes.is_empty() || check % CHECKS_PER_FULL_SCAN == 0;
        let parents = if is_full { vec![root] } else { zygotes.clone() };
        // The task fails only while the runtime shuts down.
        let scan = tokio::task::spawn_blocking(move || scan_below(&parents)).await.unwrap_or_default();
        if is_full {
            zygotes = scan.zygotes;
        }
        for PageProcess { pid, mib } in choose_processes_to_kill(scan.pages, *MACHINE_MIB) {
            tracing::warn!("A page had taken {mib} MiB of memory, so its process was ended.");
            router.note_memory_kill();
            pid.kill();
        }
    }
}

fn choose_processes_to_kill<Id>(mut processes: Vec<PageProcess<Id>>, machine_mib: u64) -> Vec<PageProcess<Id>> {
    let mut total: u64 = processes.iter().map(|process| process.mib).sum();
    processes.sort_by_key(|process| std::cmp::Reverse(process.mib));
    processes.retain(|process| {
        let is_over = process.mib > MAX_PAGE_MIB || process.mib > LARGE_PAGE_MIB && total > machine_mib / 2;
        if is_over {
            total -= process.mib;
        }
        is_over
    });
    processes
}

/// Finds the processes that run pages and workers, and the one that draws for them, which Chromium starts again.
fn scan_below(parents: &[ProcessId]) -> Scan {
    let mut scan = Scan::default();
    let mut to_visit = Vec::from_iter(parents.iter().flat_map(|parent| parent.children()));
    while let Some(pid) = to_visit.pop() {
        let arguments = pid.arguments();
        match arguments.iter().find_map(|word| word.strip_prefix("--type=")) {
            Some("renderer" | "gpu-process") => scan.pages.push(PageProcess { pid, mib: memory_mib(pid) }),
            Some("utility") => {}
            Some("zygote") => {
                scan.zygotes.push(pid);
                scan.pages.extend(scan_below(&[pid]).pages);
            }
            _ => to_visit.extend(pid.children()),
        }
    }
    scan
}

/// The main process is the one without a type. The scripts that started it have none either, but are tiny.
pub(super) fn main_process_mib(root: ProcessId) -> u64 {
    let is_main = |pid: &ProcessId| !pid.arguments().iter().any(|word| word.starts_with("--type="));
    root.children().into_iter().filter(is_main).map(|pid| memory_mib(pid) + main_process_mib(pid)).sum()
}

fn memory_mib(process: ProcessId) -> u64 {
    process.usage().memory_bytes >> 20
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(sizes: &[u64], machine_mib: u64) -> Vec<u64> {
        let processes = sizes.iter().map(|mib| PageProcess { pid: (), mib: *mib }).collect();
        choose_processes_to_kill(processes, machine_mib).iter().map(|process| process.mib).collect()
    }

    #[test]
    fn a_page_past_the_limit_goes_and_no_other() {
        assert_eq!(ended(&[1024, 1025, 30], 16_000), [1025]);
    }

    #[test]
    fn on_a_full_machine_large_pages_go_until_there_is_room_and_small_ones_never() {
        assert_eq!(ended(&[700, 900, 800, 30], 2000), [900, 800]);
        assert_eq!(ended(&[200; 20], 2000), [0; 0]);
    }
}
