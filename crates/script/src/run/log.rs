//! Keeps what a script has printed, and how far it says that it has come.

use std::{collections::VecDeque, time::Duration};

use guichet_core::{
    error::ToolError,
    tool::call::{Call, Progress, ProgressReporter, ProgressStep},
};
use parking_lot::Mutex;
use tokio::time::Instant;

/// This comes before the log, in the text of a result or an error.
pub const LOG_HEADING: &str = "Console:\n";
const MAX_LOG_LINES: usize = 1000;
const MAX_LOG_BYTES: usize = 1 << 20;
/// A script may report every row, and a client should not hear of each.
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct ScriptLog {
    listener: Option<ProgressReporter>,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    lines: VecDeque<String>,
    bytes: usize,
    dropped_lines: usize,
    last_step: Option<ProgressStep>,
    step_forwarded_at: Option<Instant>,
}

impl ScriptLog {
    /// Makes a log that also forwards what it records to the caller of `call`.
    pub(crate) fn forwarding_to(call: &Call) -> Self {
        Self { listener: call.progress_reporter(), state: Mutex::default() }
    }

    pub(super) async fn record(&self, progress: Progress) {
        let should_forward = match &progress {
            Progress::Log(line) => {
                self.state.lock().push_line(line.clone());
                true
            }
            Progress::Step(step) => self.state.lock().set_step(step.clone(), Instant::now()),
            Progress::Waiting(_) | Progress::Joined => true,
        };
        if should_forward && let Some(listener) = &self.listener {
            listener.report(progress).await;
        }
    }

    pub(crate) fn last_step(&self) -> Option<ProgressStep> {
        self.state.lock().last_step.clone()
    }

    /// Gives the last lines, after one that counts those which were dropped.
    pub(crate) fn lines(&self) -> Vec<String> {
        let state = self.state.lock();
        let mut lines = Vec::new();
        if state.dropped_lines > 0 {
            lines.push(format!("({} earlier lines are left out.)", state.dropped_lines));
        }
        lines.extend(state.lines.iter().cloned());
        lines
    }

    /// Adds the log to the error's detail, which is fenced.
    pub(crate) fn attach_to(&self, error: ToolError) -> ToolError {
        let lines = self.lines();
        if lines.is_empty() {
            return error;
        }
        let log = format!("{LOG_HEADING}{}", lines.join("\n"));
        let detail = match &error.detail {
            Some(detail) => format!("{detail}\n{log}"),
            None => log,
        };
        error.with_detail(detail)
    }
}

impl LogState {
    fn push_line(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.lines.len() > MAX_LOG_LINES || self.bytes > MAX_LOG_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |oldest| oldest.len());
            self.dropped_lines += 1;
        }
    }

    /// Returns whether the step should be forwarded. The step that completes the work always is.
    fn set_step(&mut self, step: ProgressStep, now: Instant) -> bool {
        let has_advanced = self.last_step.as_ref().is_none_or(|last| last.done != step.done);
        let completes_work = has_advanced && step.total == Some(step.done);
        let is_too_soon = self.step_forwarded_at.is_some_and(|then| now - then < MIN_PROGRESS_INTERVAL);
        self.last_step = Some(step);
        if is_too_soon && !completes_work {
            return false;
        }
        self.step_forwarded_at = Some(now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(lines: impl IntoIterator<Item = String>) -> ScriptLog {
        let log = ScriptLog::default();
        for line in lines {
            log.state.lock().push_line(line);
        }
        log
    }

    fn step_of_ten(done: f64) -> ProgressStep {
        ProgressStep { done, total: Some(10.0), message: None }
    }

    #[test]
    fn the_oldest_lines_make_room_and_are_counted() {
        let lines = log_of((0..MAX_LOG_LINES + 2).map(|number| number.to_string())).lines();
        assert_eq!(lines[..2], ["(2 earlier lines are left out.)", "2"]);
    }

    #[test]
    fn the_log_is_limited_in_bytes_too() {
        let lines = log_of(["x".repeat(MAX_LOG_BYTES), "last".to_owned()]).lines();
        assert_eq!(lines, ["(1 earlier lines are left out.)", "last"]);
    }

    #[test]
    fn the_log_follows_the_detail_of_an_error() {
        let error = ToolError::failed("It threw.").with_detail("TypeError");
        assert_eq!(log_of([]).attach_to(error.clone()), error);
        assert_eq!(log_of(["hi".to_owned()]).attach_to(error).detail.unwrap(), "TypeError\nConsole:\nhi");
    }

    #[test]
    fn steps_are_forwarded_at_intervals() {
        let mut state = LogState::default();
        let now = Instant::now();
        assert!(state.set_step(step_of_ten(1.0), now));
        assert!(!state.set_step(step_of_ten(2.0), now));
        assert!(state.set_step(step_of_ten(3.0), now + MIN_PROGRESS_INTERVAL));
    }

    #[test]
    fn the_last_step_is_forwarded_at_once_but_only_once() {
        let mut state = LogState::default();
        let now = Instant::now();
        assert_eq!([9.0, 10.0, 10.0].map(|done| state.set_step(step_of_ten(done), now)), [true, true, false]);
    }
}
