//! Counts the processes of all local servers, and ends an idle one to make room for a new one.

use std::{fs, path::PathBuf, sync::Arc, time::Instant};

use guichet_core::{
    error::{ToolError, ToolResult},
    names::AgentKey,
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const MAX_PROCESSES: usize = 128;
const MAX_PROCESSES_PER_AGENT: usize = 32;

#[derive(Default)]
pub(crate) struct ProcessTable {
    entries: Mutex<Vec<Arc<TableEntry>>>,
}

pub(crate) struct TableEntry {
    agent: AgentKey,
    home: PathBuf,
    pub(crate) activity: Mutex<Activity>,
    /// Cancelling this asks the process to end.
    pub(crate) stop: CancellationToken,
    pub(crate) ended: CancellationToken,
}

#[derive(Clone, Copy)]
pub(crate) struct Activity {
    /// Counts the requests that the server has yet to answer.
    pub(crate) open_requests: usize,
    pub(crate) last_use: Instant,
}

/// Holds a process's place in the table until it is dropped.
pub(crate) struct ProcessSlot {
    table: Arc<ProcessTable>,
    pub(crate) entry: Arc<TableEntry>,
}

impl ProcessTable {
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        agent: AgentKey,
        home: PathBuf,
        stop: CancellationToken,
    ) -> ToolResult<ProcessSlot> {
        let activity = Mutex::new(Activity { open_requests: 0, last_use: Instant::now() });
        let entry = Arc::new(TableEntry { agent, home, activity, stop, ended: CancellationToken::new() });
        while let Some(in_the_way) = self.try_insert(&entry)? {
            in_the_way.stop.cancel();
            in_the_way.ended.cancelled().await;
        }
        Ok(ProcessSlot { table: self.clone(), entry })
    }

    /// Returns the process that must end first, if there is one. One that is ending may still be writing to its home.
    fn try_insert(&self, new: &Arc<TableEntry>) -> ToolResult<Option<Arc<TableEntry>>> {
        let mut entries = self.entries.lock();
        if let Some(ending) = entries.iter().find(|entry| entry.home == new.home && entry.stop.is_cancelled()) {
            return Ok(Some(ending.clone()));
        }
        let of_agent = Vec::from_iter(entries.iter().filter(|entry| entry.agent == new.agent).cloned());
        if of_agent.len() >= MAX_PROCESSES_PER_AGENT {
            return longest_idle(&of_agent).map(Some);
        }
        if entries.len() >= MAX_PROCESSES {
            return longest_idle(&entries).map(Some);
        }
        entries.push(new.clone());
        Ok(None)
    }
}

fn longest_idle(entries: &[Arc<TableEntry>]) -> ToolResult<Arc<TableEntry>> {
    let idle = entries.iter().filter(|entry| entry.activity.lock().open_requests == 0);
    idle.min_by_key(|entry| entry.activity.lock().last_use).cloned().ok_or_else(|| {
        ToolError::failed(format!("{} local servers are at work, which is the limit. Try again later.", entries.len()))
    })
}

impl Drop for ProcessSlot {
    fn drop(&mut self) {
        let mut entries = self.table.entries.lock();
        entries.retain(|entry| !Arc::ptr_eq(entry, &self.entry));
        if entries.iter().all(|entry| entry.home != self.entry.home) {
            // This fails for a home that holds anything, which is to last.
            let _ = fs::remove_dir(&self.entry.home);
        }
        self.entry.ended.cancel();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn try_reserve(table: &Arc<ProcessTable>, agent: &str) -> Option<ToolResult<ProcessSlot>> {
        let agent = ("shop".parse().unwrap(), agent.parse().unwrap());
        let home = format!("missing/{}", table.entries.lock().len());
        table.reserve(agent, home.into(), CancellationToken::new()).now_or_never()
    }

    #[test]
    fn an_agent_at_its_limit_loses_an_idle_process_and_never_a_busy_one() {
        let table = Arc::default();
        let slots = Vec::from_iter((0..MAX_PROCESSES_PER_AGENT).map(|_| try_reserve(&table, "a").unwrap().unwrap()));
        for slot in &slots {
            slot.entry.activity.lock().open_requests = 1;
        }
        assert!(try_reserve(&table, "a").unwrap().is_err());
        assert!(try_reserve(&table, "b").unwrap().is_ok());

        slots[5].entry.activity.lock().open_requests = 0;
        assert!(try_reserve(&table, "a").is_none());
        assert_eq!(slots.iter().position(|slot| slot.entry.stop.is_cancelled()), Some(5));
    }
}
