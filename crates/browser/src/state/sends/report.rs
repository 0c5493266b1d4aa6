//! What the agent is told of a send.

use std::fmt;

use guichet_core::tool::approval_waits::AwaitedApproval;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) const HELD_ADVICE: &str = "A request of the page's is held for the operator's approval, and has not left. \
    It goes as soon as they allow it, so do not repeat the action or leave the page. To wait for the answer, \
    call wait_for with only timeout_ms.";

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct SendReport {
    /// Its method and address.
    pub(super) request: String,
    pub(super) outcome: Outcome,
    pub(super) reason: Option<String>,
    /// For one that is held, where the operator answers.
    pub(crate) approval: Option<AwaitedApproval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome {
    Held,
    Sent,
    Denied,
    Dropped,
}

impl SendReport {
    pub(crate) fn advice(&self) -> Option<&'static str> {
        match self.outcome {
            Outcome::Held => Some(HELD_ADVICE),
            Outcome::Denied => Some("A request of the page's was denied, and never left. Do not send it another way."),
            Outcome::Sent | Outcome::Dropped => None,
        }
    }
}

impl fmt::Display for SendReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::Held => "Held for the operator",
            Outcome::Sent => "Allowed and sent",
            Outcome::Denied => "Denied and not sent",
            Outcome::Dropped => "Dropped and not sent",
        };
        write!(f, "{outcome}: {}", self.request)?;
        if let Some(reason) = &self.reason {
            write!(f, " ({reason})")?;
        }
        Ok(())
    }
}
