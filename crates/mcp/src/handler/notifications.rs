//! Tells a client of a call's progress, and passes on an upstream's log messages.
#![expect(deprecated, reason = "logging is on its way out of MCP, and still in use")]

use std::fmt::Display;

use guichet_core::tool::call::{Progress, ProgressStep};
use parking_lot::Mutex;
use rmcp::model::{LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam, ProgressToken};
use serde_json::{Value, json};

use super::context::{Context, is_stateless};
use crate::request_info::RequestInfo;

/// The least level of the log messages that a session wants.
#[derive(Default)]
pub(super) struct LogFilter(Mutex<Option<LoggingLevel>>);

impl LogFilter {
    pub(super) fn set_level(&self, level: LoggingLevel) {
        *self.0.lock() = Some(level);
    }

    pub(super) fn set_default_level(&self) {
        self.0.lock().get_or_insert(LoggingLevel::Info);
    }

    /// Returns the level as the protocol spells it.
    pub(super) fn level_name(&self, context: &Context) -> Option<String> {
        json!(self.level(context)?).as_str().map(str::to_owned)
    }

    /// A stateless client gives its level in each request.
    fn level(&self, context: &Context) -> Option<LoggingLevel> {
        if is_stateless(context) { context.meta.log_level() } else { *self.0.lock() }
    }
}

/// Sends the notifications of one request. The number of its progress must grow from each to the next.
pub(super) struct CallNotifier<'a> {
    context: &'a Context,
    log_filter: &'a LogFilter,
    progress_token: Option<ProgressToken>,
    /// An upstream's own numbers begin here, after the reports of the wait for approval.
    upstream_offset: f64,
    last_sent: Option<f64>,
}

impl<'a> CallNotifier<'a> {
    pub(super) fn new(context: &'a Context, info: &RequestInfo, log_filter: &'a LogFilter) -> Self {
        let progress_token = if info.takes_events { context.meta.get_progress_token() } else { None };
        Self { context, log_filter, progress_token, upstream_offset: 0.0, last_sent: None }
    }

    /// Sends what the gate or a script reports. Those reports are simply counted.
    pub(super) async fn send_progress(&mut self, progress: Progress) {
        let message = match progress {
            Progress::Waiting(reason) => reason,
            Progress::Joined => "The call is still running.".to_owned(),
            Progress::Step(step) => step.to_string(),
            Progress::Log(_) => return,
        };
        let done = self.last_sent.unwrap_or_default() + 1.0;
        self.upstream_offset = done + 1.0;
        self.send_step(ProgressStep { done, total: None, message: Some(message) }).await;
    }

    pub(super) async fn send_upstream_step(&mut self, ProgressStep { done, total, message }: ProgressStep) {
        let offset = self.upstream_offset;
        self.send_step(ProgressStep { done: done + offset, total: total.map(|total| total + offset), message }).await;
    }

    pub(super) async fn send_upstream_log(&self, log: Value) {
        let Ok(log) = serde_json::from_value::<LoggingMessageNotificationParam>(log) else {
            tracing::debug!("An upstream's log message is malformed, and is not passed on.");
            return;
        };
        if self.log_filter.level(self.context).is_some_and(|least| least as u8 <= log.level as u8) {
            log_if_unsent(self.context.peer.notify_logging_message(log).await);
        }
    }

    async fn send_step(&mut self, ProgressStep { done, total, message }: ProgressStep) {
        if let Some(token) = &self.progress_token
            && self.last_sent < Some(done)
        {
            let mut notification = ProgressNotificationParam::new(token.clone(), done);
            notification.total = total;
            notification.message = message;
            self.last_sent = Some(done);
            log_if_unsent(self.context.peer.notify_progress(notification).await);
        }
    }
}

/// A notification fails if its client has gone or did not ask for it, and nothing waits on it.
pub(super) fn log_if_unsent(sent: Result<(), impl Display>) {
    if let Err(error) = sent {
        tracing::debug!(%error, "A notification was not sent to a client.");
    }
}
