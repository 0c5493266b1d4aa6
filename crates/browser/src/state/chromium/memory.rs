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

static MACHINE_MIB: LazyLock<u64> = LazyLock::new(|| total_memory_bytes() >> 20);

#[derive(Clone, Copy, Debug, PartialEq)]
struct PageProcess<Id = ProcessId> {
    pid: Id,
    mib: u64,
}

/// Watches the processes below `root`, and never returns.
pub(super) async fn limit_pages(root: ProcessId, router: &Router) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        // The task fails only while the runtime shuts down.
        let processes = tokio::task::spawn_blocking(move || page_processes(root)).await.unwrap_or_default();
        for PageProcess { pid, mib } in choose_processes_to_kill(processes, *MACHINE_MIB) {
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

/// Lists the processes that run pages and workers, and the one that draws for them, which Chromium starts again.
fn page_processes(root: ProcessId) -> Vec<PageProcess> {
    let mut processes = Vec::new();
    let mut to_visit = root.children();
    while let Some(pid) = to_visit.pop() {
        if pid.arguments().iter().any(|word| matches!(word.as_str(), "--type=renderer" | "--type=gpu-process")) {
            processes.push(PageProcess { pid, mib: memory_mib(pid) });
        } else {
            to_visit.extend(pid.children());
        }
    }
    processes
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
