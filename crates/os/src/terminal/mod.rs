//! The operator's terminal, and waiting on standard input.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::{
    io::{self, IsTerminal, Read},
    time::Duration,
};

use tokio::sync::mpsc;

#[cfg(unix)]
use self::unix::wait_until_readable;
#[cfg(unix)]
pub use self::unix::{discard_typed, wait_for_input};
#[cfg(windows)]
use self::windows::wait_until_readable;
#[cfg(windows)]
pub use self::windows::{discard_typed, wait_for_input};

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
            wait_until_readable();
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

/// Drops what came in behind the line that was read, and returns whether another line did.
pub fn discard_pasted() -> bool {
    let has_more = wait_for_input(PASTE_TIMEOUT);
    discard_typed();
    has_more
}

/// Gives the width of standard output, if that is a terminal.
pub fn columns() -> Option<usize> {
    let (width, _) = terminal_size::terminal_size_of(io::stdout())?;
    let columns = usize::from(width.0);
    if columns >= MIN_COLUMNS { Some(columns) } else { None }
}
