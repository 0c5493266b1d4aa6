//! The child is in a Job Object from before its first instruction.

use std::{
    io,
    os::windows::process::CommandExt,
    process::{Command, ExitStatus},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{process::Child, time::sleep};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED};

use crate::{
    process::tree::ProcessId,
    win32::{job::Job, processes::resume},
};

/// With these flags a child gets no Ctrl-C from our console, and opens no window of its own.
pub(crate) const OWN_HIDDEN_CONSOLE: u32 = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
const KILL_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// These jobs have lost their leaders. They stay open, so that what is left in them ends with Guichet.
static ABANDONED_JOBS: Mutex<Vec<Job>> = Mutex::new(Vec::new());

pub(crate) struct ProcessGroup {
    job: Job,
    pub(crate) leader: Child,
    pub(crate) id: ProcessId,
}

impl ProcessGroup {
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        let job = Job::new()?;
        let leader = spawn_in(&job, command)?;
        Ok(Self { job, id: ProcessId::of(&leader)?, leader })
    }

    /// Returns once all of the processes are gone.
    pub(crate) async fn kill(&mut self) -> io::Result<()> {
        self.job.kill()?;
        self.leader.wait().await?;
        while !self.job.is_empty()? {
            sleep(KILL_POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Kills the leader alone.
    pub(crate) fn abandon(self) {
        let mut jobs = ABANDONED_JOBS.lock();
        jobs.retain(|job| !job.is_empty().unwrap_or(true));
        jobs.push(self.job);
    }
}

/// The child is killed when its handle is dropped, also if it could not be put in the job. If Guichet is killed between
/// the start and that, the child stays suspended and never runs.
pub(crate) fn spawn_in(job: &Job, mut command: Command) -> io::Result<Child> {
    command.creation_flags(OWN_HIDDEN_CONSOLE | CREATE_SUSPENDED);
    let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
    let handle = child.raw_handle().ok_or(io::ErrorKind::NotFound)?;
    job.add(handle)?;
    resume(handle)?;
    Ok(child)
}

pub(crate) fn exit_code(status: io::Result<ExitStatus>) -> i32 {
    status.ok().and_then(|status| status.code()).unwrap_or(-1)
}
