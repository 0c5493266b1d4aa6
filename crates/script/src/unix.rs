//! What a script's process needs of a Unix system.

use std::{io, time::Duration};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Whether standard input has something to read within `time limit`.
pub(crate) fn await_input(time_limit: Duration) -> bool {
    poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Timespec::try_from(time_limit).ok().as_ref())
        .is_ok_and(|ready| ready > 0)
}
