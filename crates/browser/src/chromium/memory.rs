//! Ends a page's process when it takes too much memory. Chromium's own limit covers the JavaScript heap alone, and
//! not buffers, the DOM or workers, so this measures the whole process.

use std::{fs, sync::LazyLock, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

use super::router::Router;

pub(crate) const MAX_PAGE_MIB: u64 = 1024;
/// For each site's IndexedDB, caches and files.
pub(crate) const MAX_STORAGE_MIB: u64 = 512;
/// When all pages together have more than half of the machine's memory, the largest goes if it has this much.
const LARGE_PAGE_MIB: u64 = 256;
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(200);

static MACHINE_MIB: LazyLock<u64> = LazyLock::new(|| sum_in_mib(&read("/proc/meminfo"), &["MemTotal"]));

#[derive(Clone, Copy, Debug, PartialEq)]
struct PageProcess {
    pid: Pid,
    mib: u64,
}

/// Watches the processes below `root` for as long as it is polled.
pub(super) async fn limit_pages(root: Pid, router: &Router) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let processes = tokio::task::spawn_blocking(move || page_processes(root)).await.unwrap_or_default();
        for PageProcess { pid, mib } in over_the_limit(processes, *MACHINE_MIB) {
            tracing::warn!("A page had taken {mib} MiB of memory, so its process was ended.");
            router.note_memory_kill();
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

fn over_the_limit(mut processes: Vec<PageProcess>, machine_mib: u64) -> Vec<PageProcess> {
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

/// Those that run pages and workers, and the one that draws for them, which Chromium starts again by itself.
fn page_processes(root: Pid) -> Vec<PageProcess> {
    let mut found = Vec::new();
    let mut unseen = children(root);
    while let Some(pid) = unseen.pop() {
        let command = read(&format!("/proc/{pid}/cmdline"));
        if command.split(['\0', ' ']).any(|word| matches!(word, "--type=renderer" | "--type=gpu-process")) {
            found.push(PageProcess { pid, mib: memory_mib(pid) });
        } else {
            unseen.extend(children(pid));
        }
    }
    found
}

/// The main process is the one without a type. The scripts that started it have none either, and take next to nothing.
pub(super) fn main_process_mib(root: Pid) -> u64 {
    let is_main = |pid: &Pid| !read(&format!("/proc/{pid}/cmdline")).contains("--type=");
    children(root).into_iter().filter(is_main).map(|pid| memory_mib(pid) + main_process_mib(pid)).sum()
}

fn memory_mib(pid: Pid) -> u64 {
    sum_in_mib(&read(&format!("/proc/{pid}/status")), &["RssAnon", "RssShmem", "VmSwap"])
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists = String::from_iter(threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()));
    lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

/// A process may end at any moment, and then reads as empty.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn sum_in_mib(table: &str, names: &[&str]) -> u64 {
    let values = table.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    values.filter_map(|(_, kib)| kib.split_whitespace().next()?.parse::<u64>().ok()).sum::<u64>() / 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(sizes: &[u64], machine_mib: u64) -> Vec<u64> {
        let processes = sizes.iter().map(|mib| PageProcess { pid: Pid::INIT, mib: *mib }).collect();
        over_the_limit(processes, machine_mib).iter().map(|process| process.mib).collect()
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
