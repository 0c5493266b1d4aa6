//! The operator's terminal, and waiting on standard input.

use std::{
    io::{self, IsTerminal, Read},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::getpgrp,
    termios::{QueueSelector, tcflush, tcgetpgrp, tcgetwinsize},
};
use tokio::sync::mpsc;

const BACKGROUND_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The lines of one paste arrive within this time of each other.
const PASTE_TIMEOUT: Duration = Duration::from_millis(50);
/// A narrower terminal is treated as having no width.
const MIN_COLUMNS: usize = 40;

/// Gives the lines that the operator types, if there is a terminal to type them on.
pub fn typed_lines() -> Option<mpsc::Receiver<String>> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return None;
    }
    let (sender, lines) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut line = [0; 4096];
        loop {
            // A job in the background that reads the terminal is stopped, and the server with it.
            if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], None).is_err() || !is_in_foreground() {
                std::thread::sleep(BACKGROUND_POLL_INTERVAL);
                continue;
            }
            let Ok(length @ 1..) = io::stdin().read(&mut line) else { return };
            if sender.blocking_send(String::from_utf8_lossy(&line[..length]).into_owned()).is_err() {
                return;
            }
        }
    });
    Some(lines)
}

/// Asks for a line without showing what is typed.
pub fn read_password(prompt: &str) -> io::Result<String> {
    rpassword::prompt_password(prompt)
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

/// Drops what came in behind the line that was read, and returns whether another line did.
pub fn discard_pasted() -> bool {
    let has_more = wait_for_input(PASTE_TIMEOUT);
    discard_typed();
    has_more
}

/// Gives the width of standard output, if that is a terminal.
pub fn columns() -> Option<usize> {
    let columns = usize::from(tcgetwinsize(io::stdout()).ok()?.ws_col);
    if columns >= MIN_COLUMNS { Some(columns) } else { None }
}

fn is_in_foreground() -> bool {
    tcgetpgrp(io::stdin()).map_or(true, |group| group == getpgrp())
}
