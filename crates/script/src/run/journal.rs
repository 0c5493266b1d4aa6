//! What a script has printed, and how far it says that it has come.

use std::{collections::VecDeque, time::Duration};

use guichet_core::{
    error::ToolError,
    tool::call::{Call, Listener, Progress, Step},
};
use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_LINES: usize = 1000;
const MAX_LOG_BYTES: usize = 1 << 20;
/// A script may report every row, and a client should not hear of each.
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Journal {
    listener: Option<Listener>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    lines: VecDeque<String>,
    bytes: usize,
    dropped: usize,
    step: Option<Step>,
    last_told: Option<Instant>,
}

impl Journal {
    pub(crate) fn of(call: &Call) -> Self {
        Self { listener: call.listener(), kept: Mutex::default() }
    }

    pub(super) async fn note(&self, progress: Progress) {
        let is_news = self.kept.lock().add(&progress);
        if let Some(listener) = self.listener.as_ref().filter(|_| is_news) {
            listener.tell(progress).await;
        }
    }

    pub(crate) fn step(&self) -> Option<Step> {
        self.kept.lock().step.clone()
    }

    /// The last lines.
    pub(crate) fn lines(&self) -> Vec<String> {
        let kept = self.kept.lock();
        let dropped = (kept.dropped > 0).then(|| format!("({} earlier lines are left out.)", kept.dropped));
        dropped.into_iter().chain(kept.lines.iter().cloned()).collect()
    }

    pub(crate) fn added_to(&self, error: ToolError) -> ToolError {
        let log = Some(self.lines())
            .filter(|lines| !lines.is_empty())
            .map(|lines| format!("{LOG_HEADING}{}", lines.join("\n")));
        let detail = error.detail.into_iter().chain(log).reduce(|first, second| format!("{first}\n{second}"));
        ToolError { detail, ..error }
    }
}

/// What comes before the log, in the text of a result or an error.
pub const LOG_HEADING: &str = "Console:\n";

impl Kept {
    /// Returns whether a listener should hear of it.
    fn add(&mut self, progress: &Progress) -> bool {
        match progress {
            Progress::Log(line) => {
                self.bytes += line.len();
                self.lines.push_back(line.clone());
                while self.lines.len() > MAX_LINES || self.bytes > MAX_LOG_BYTES {
                    self.bytes -= self.lines.pop_front().map_or(0, |oldest| oldest.len());
                    self.dropped += 1;
                }
            }
            Progress::Step(step) => {
                let is_last =
                    step.total == Some(step.done) && self.step.as_ref().is_none_or(|before| before.done != step.done);
                self.step = Some(step.clone());
                if !is_last && self.last_told.is_some_and(|told| told.elapsed() < MIN_PROGRESS_INTERVAL) {
                    return false;
                }
                self.last_told = Some(Instant::now());
            }
            Progress::Waiting(_) | Progress::Joined => {}
        }
        true
    }
}
