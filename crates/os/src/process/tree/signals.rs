//! Ends processes with signals.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::time::sleep;

use super::ProcessId;

const KILL_POLL_INTERVAL: Duration = Duration::from_millis(1);

impl ProcessId {
    /// Returns whether there was still such a process to kill.
    pub fn kill(self) -> bool {
        self.signal(Signal::KILL)
    }

    /// Leaves the process itself suspended. It is to be killed last, so that the orphans of the others come to it.
    pub(in crate::process) async fn kill_descendants(self) {
        if self.signal(Signal::STOP) {
            self.kill_descendants_in_turn().await;
        }
    }

    /// Returns once none is alive. The process itself must start no more.
    pub(in crate::process) async fn kill_descendants_in_turn(self) {
        while self.descendants().into_iter().filter(|id| id.is_alive() && id.kill()).count() > 0 {
            sleep(KILL_POLL_INTERVAL).await;
        }
    }

    pub(in crate::process) fn kill_group(self) {
        if let Some(leader) = self.as_pid() {
            // This fails if the whole group has ended already.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }

    fn signal(self, signal: Signal) -> bool {
        self.as_pid().is_some_and(|pid| kill_process(pid, signal).is_ok())
    }

    fn as_pid(self) -> Option<Pid> {
        Pid::from_raw(self.0.try_into().ok()?)
    }
}
