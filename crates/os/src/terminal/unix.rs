//! Waits on standard input with `poll`, and leaves the terminal alone while another job has it.

use std::{io, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::getpgrp,
    termios::{QueueSelector, tcflush, tcgetpgrp},
};

const BACKGROUND_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A job in the background that reads the terminal is stopped, and the server with it.
pub(super) fn wait_until_readable() {
    while poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], None).is_err() || !is_in_foreground() {
        std::thread::sleep(BACKGROUND_POLL_INTERVAL);
    }
}

/// Returns whether standard input has something to read within `timeout`.
pub fn wait_for_input(timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).ok();
    poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}

/// Drops what was typed before a question was shown, since it cannot be an answer to it.
pub fn discard_typed() {
    if is_in_foreground() {
        // This fails only if the input is no terminal, and then nothing was typed.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    }
}

fn is_in_foreground() -> bool {
    tcgetpgrp(io::stdin()).map_or(true, |group| group == getpgrp())
}
