//! Tells whether a server has run of late. One that has not cannot have made a file that has just appeared.

use guichet_os::process::tree::{ProcessId, RunTimes};

pub(crate) struct RecentActivity {
    sandbox: ProcessId,
    /// The system adds to a running thread's time only now and then, so the newer sample may be too young to compare.
    older: Option<RunTimes>,
    newer: Option<RunTimes>,
}

impl RecentActivity {
    pub(crate) fn new(sandbox: ProcessId) -> Self {
        Self { sandbox, older: None, newer: None }
    }

    /// The protected paths must have been checked since the last call.
    pub(crate) fn take_sample(&mut self) {
        self.older = std::mem::replace(&mut self.newer, self.sandbox.run_times_of_tree());
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.older.is_none() || self.older != self.sandbox.run_times_of_tree()
    }
}
