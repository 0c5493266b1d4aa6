//! Reports a call's progress to a caller that follows it.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{conversation::Conversation, secret::Secrets};

/// A message that a caller gets before its call ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Progress {
    /// The call has not started, for this reason.
    Waiting(String),
    /// The call waits for the result of an identical one.
    Joined,
    Step(ProgressStep),
    /// A script printed this text.
    Log(String),
}

/// How far a script says that it has come.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProgressStep {
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl fmt::Display for ProgressStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.done)?;
        if let Some(total) = self.total {
            write!(f, " of {total}")?;
        }
        if let Some(message) = &self.message {
            write!(f, ": {message}")?;
        }
        Ok(())
    }
}

/// Sends progress to the caller, with secrets and typed passwords masked.
pub struct ProgressReporter {
    pub(super) sender: mpsc::Sender<Progress>,
    pub(super) conversation: Arc<Conversation>,
    pub(super) secrets: Arc<Secrets>,
}

impl ProgressReporter {
    pub async fn report(&self, mut progress: Progress) {
        if let Progress::Log(text) | Progress::Step(ProgressStep { message: Some(text), .. }) = &mut progress {
            self.secrets.redactions.apply_to(text);
            self.conversation.passwords.lock().typed().apply_to(text);
        }
        // This fails only if the caller has stopped listening, which must not stop the call.
        let _ = self.sender.send(progress).await;
    }
}
