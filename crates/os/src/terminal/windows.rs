//! Neither a pipe nor a line of the console can be waited for with a time-out, so standard input is polled.

use std::{
    io::{self, IsTerminal},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::win32::{console, pipes::available_bytes};

const MIN_POLL_INTERVAL: Duration = Duration::from_micros(500);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A read takes each key as it is typed, so none begins before there is a key. Until then they can be discarded.
pub(super) fn wait_until_readable() {
    while !console::has_typed_character() {
        sleep(MAX_POLL_INTERVAL);
    }
}

/// Returns whether standard input has something to read within `timeout`.
pub fn wait_for_input(timeout: Duration) -> bool {
    let start = Instant::now();
    while !has_input() {
        let waited = start.elapsed();
        if waited >= timeout {
            return false;
        }
        sleep((waited / 8).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL).min(timeout - waited));
    }
    true
}

/// Drops what was typed before a question was shown, since it cannot be an answer to it.
pub fn discard_typed() {
    console::discard_input();
}

/// The end of a pipe counts, as does a file, since neither makes a reader wait.
fn has_input() -> bool {
    match available_bytes(&io::stdin()) {
        Ok(bytes) => bytes > 0,
        Err(_) => !io::stdin().is_terminal() || console::has_typed_character(),
    }
}
