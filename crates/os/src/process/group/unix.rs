//! The child leads a process group. What has left that is found through the tree of processes.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
};

use tokio::process::Child;

use crate::process::tree::ProcessId;

pub(crate) struct ProcessGroup {
    /// This is dropped first, while the id is still the child's.
    guard: GroupGuard,
    pub(crate) leader: Child,
    pub(crate) id: ProcessId,
}

/// Kills a process group as it is dropped. Half-way through its start, bubblewrap's child would outlive its parent.
struct GroupGuard(Option<ProcessId>);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            leader.kill_group();
        }
    }
}

impl ProcessGroup {
    /// This must not be called on a thread that ends, since the program would end with it.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        command.process_group(0);
        let leader = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let id = ProcessId::of(&leader)?;
        Ok(Self { guard: GroupGuard(Some(id)), leader, id })
    }

    /// Returns once all of the processes are gone.
    pub(crate) async fn kill(&mut self) -> io::Result<()> {
        if self.leader.id().is_some() {
            self.id.kill_descendants().await;
        }
        self.guard = GroupGuard(None);
        self.leader.wait().await.map(drop)
    }

    /// Kills the leader alone.
    pub(crate) fn abandon(mut self) {
        self.guard.0 = None;
    }
}

/// Gives the code as a shell would.
pub(crate) fn exit_code(status: io::Result<ExitStatus>) -> i32 {
    status.ok().and_then(|status| status.code().or_else(|| Some(128 + status.signal()?))).unwrap_or(-1)
}
