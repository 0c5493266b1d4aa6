//! Keeps what a local server writes besides its messages, with its secrets masked, for `guichet server logs`.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    secret::{
        Secrets,
        redaction::{Redactions, mask_url_passwords},
    },
    text::cut,
};
use guichet_os::fs::private;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::folders::earlier_log;

/// This much of a line is masked before it is cut, so that the cut leaves no part of a secret.
pub(crate) const MAX_READ_LINE_BYTES: usize = 128 << 10;
const MAX_LINE_CHARS: usize = 2000;
/// A log that reaches this size takes the place of the one before it.
const MAX_LOG_BYTES: u64 = 1 << 20;
const MAX_LINES_PER_INTERVAL: u32 = 1000;
const RATE_INTERVAL: Duration = Duration::from_secs(10);
const RECENT_LINES: usize = 8;
const MAX_RECENT_LINE_CHARS: usize = 300;

/// One process's way to its server's log.
pub(crate) struct ServerLog {
    path: PathBuf,
    secrets: Arc<Secrets>,
    /// The log is masked line by line, so each line of a long key counts as a secret.
    secret_lines: Redactions,
    state: Mutex<State>,
}

struct State {
    recent: VecDeque<String>,
    interval_start: Instant,
    lines_in_interval: u32,
}

impl ServerLog {
    pub(crate) fn new(path: PathBuf, secrets: Arc<Secrets>) -> Self {
        let values = secrets.all().map(|secret| secret.expose()).filter(|value| value.contains('\n'));
        let secret_lines = values.flat_map(str::lines).map(str::trim).collect();
        let state = State { recent: VecDeque::new(), interval_start: Instant::now(), lines_in_interval: 0 };
        Self { path, secrets, secret_lines, state: Mutex::new(state) }
    }

    /// Logs a line of the server's, unless it has written too many lately.
    pub(crate) fn add_output(&self, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        let mut state = self.state.lock();
        if state.interval_start.elapsed() > RATE_INTERVAL {
            state.interval_start = Instant::now();
            state.lines_in_interval = 0;
        }
        state.lines_in_interval = state.lines_in_interval.saturating_add(1);
        if state.lines_in_interval > MAX_LINES_PER_INTERVAL {
            return;
        }
        let line = self.mask(&String::from_utf8_lossy(line.trim_ascii_end()));
        self.append(cut(&line, MAX_LINE_CHARS));
        // Node.js prints its stack after the error, and the frames would push that out.
        if !line.starts_with("    at ") {
            if state.recent.len() == RECENT_LINES {
                state.recent.pop_front();
            }
            state.recent.push_back(cut(&line, MAX_RECENT_LINE_CHARS).to_owned());
        }
        if state.lines_in_interval == MAX_LINES_PER_INTERVAL {
            self.add_note("It writes too much, so its next lines are left out.");
        }
    }

    pub(crate) fn is_flooded(&self) -> bool {
        self.state.lock().lines_in_interval >= MAX_LINES_PER_INTERVAL
    }

    /// Logs a line of Guichet's own.
    pub(crate) fn add_note(&self, note: &str) {
        self.append(&format!("[guichet] {}", self.mask(note)));
    }

    /// Returns the last lines that this process has written.
    pub(crate) fn recent_output(&self) -> String {
        self.state.lock().recent.make_contiguous().join("\n")
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        mask_url_passwords(&self.secret_lines.apply(&self.secrets.redactions.apply(text))).into_owned()
    }

    fn append(&self, line: &str) {
        if let Err(error) = self.try_append(line) {
            tracing::debug!(%error, "A local server's log cannot be written.");
        }
    }

    fn try_append(&self, line: &str) -> io::Result<()> {
        match fs::metadata(&self.path) {
            Ok(metadata) if metadata.len() >= MAX_LOG_BYTES => fs::rename(&self.path, earlier_log(&self.path))?,
            Ok(_) => {}
            Err(_) => private::create_folder(self.path.parent().ok_or(io::ErrorKind::NotFound)?)?,
        }
        let stamped = format!("{:.0} {line}\n", Timestamp::now());
        File::options().append(true).create(true).open(&self.path)?.write_all(stamped.as_bytes())
    }
}
