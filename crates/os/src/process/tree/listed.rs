//! Reads the processes from a list of all of them, which is the only way that Windows and macOS have.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{ProcessId, ProcessUsage};

/// One walk through a tree asks for the children of many processes, and they share a list.
const MAX_LIST_AGE: Duration = Duration::from_millis(50);

static PROCESSES: LazyLock<Mutex<ProcessList>> = LazyLock::new(|| {
    let system = System::new().expect("Windows and macOS list their processes");
    Mutex::new(ProcessList { system, listed_at: None })
});

struct ProcessList {
    system: System,
    listed_at: Option<Instant>,
}

impl ProcessId {
    pub fn children(self) -> Vec<Self> {
        let mut list = PROCESSES.lock();
        if list.listed_at.is_none_or(|time| time.elapsed() > MAX_LIST_AGE) {
            list.system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
            list.listed_at = Some(Instant::now());
        }
        let Some(parent) = list.system.process(Pid::from_u32(self.0)) else { return Vec::new() };
        // On Windows an orphan keeps its parent's id, which may since have gone to this process.
        let is_child =
            |child: &&Process| child.parent() == Some(parent.pid()) && child.start_time() >= parent.start_time();
        list.system.processes().values().filter(is_child).map(|child| Self(child.pid().as_u32())).collect()
    }

    pub fn is_alive(self) -> bool {
        self.inspect(ProcessRefreshKind::nothing(), |process| process.status() != ProcessStatus::Zombie)
    }

    /// Gives the words of the command line.
    pub fn arguments(self) -> Vec<String> {
        let words = |process: &Process| process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect();
        self.inspect(ProcessRefreshKind::nothing().with_cmd(UpdateKind::OnlyIfNotSet), words)
    }

    /// Gives only the memory. On macOS that is what the process has resident.
    pub fn usage(self) -> ProcessUsage {
        // On Windows, what the library calls virtual memory is the process's private memory.
        let memory = |process: &Process| if cfg!(windows) { process.virtual_memory() } else { process.memory() };
        let memory_bytes = self.inspect(ProcessRefreshKind::nothing().with_memory(), memory);
        ProcessUsage { memory_bytes, ..ProcessUsage::default() }
    }

    /// Returns whether there was still such a process to kill.
    #[cfg(windows)]
    pub fn kill(self) -> bool {
        crate::win32::processes::kill(self.0).is_ok()
    }

    pub(in crate::process) fn resident_bytes(self) -> u64 {
        self.inspect(ProcessRefreshKind::nothing().with_memory(), Process::memory)
    }

    fn inspect<T: Default>(self, wanted: ProcessRefreshKind, read: impl FnOnce(&Process) -> T) -> T {
        let pid = Pid::from_u32(self.0);
        let mut list = PROCESSES.lock();
        list.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        list.system.process(pid).map(read).unwrap_or_default()
    }
}
