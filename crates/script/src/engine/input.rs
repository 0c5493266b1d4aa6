//! Reads the server's lines in a script's process.

use std::{
    io::{self, BufRead, BufReader, Stdin},
    process::exit,
    time::{Duration, Instant},
};

use guichet_os::terminal::wait_for_input;

const BUFFER_BYTES: usize = 1 << 16;
/// The store answers in less time than a core takes to sleep and wake, so a wait first spins for this long.
const MAX_SPIN: Duration = Duration::from_micros(500);

pub(super) struct ServerInput(BufReader<Stdin>);

impl ServerInput {
    pub(super) fn from_stdin() -> Self {
        Self(BufReader::with_capacity(BUFFER_BYTES, io::stdin()))
    }

    /// Gives `None` if no line comes in time, and ends the process if the server has gone.
    pub(super) fn receive_line(&mut self, timeout_ms: Option<f64>) -> Option<String> {
        // A time that is too long to represent is no limit at all.
        let time_limit = timeout_ms.and_then(|ms| Duration::try_from_secs_f64(ms.max(0.0) / 1000.0).ok());
        let has_input = !self.0.buffer().is_empty() || spin_for_input(time_limit);
        if !has_input
            && let Some(time_limit) = time_limit
            && !wait_for_input(time_limit)
        {
            return None;
        }
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Ok(1..) => Some(line),
            Ok(0) | Err(_) => exit(1),
        }
    }
}

fn spin_for_input(time_limit: Option<Duration>) -> bool {
    let started = Instant::now();
    let spin = time_limit.unwrap_or(MAX_SPIN).min(MAX_SPIN);
    while started.elapsed() < spin {
        if wait_for_input(Duration::ZERO) {
            return true;
        }
        std::thread::yield_now();
    }
    false
}
