//! Defines the `[approvals]` table of `guichet.toml`.

use serde::Deserialize;

use super::webhook::Webhook;

/// The official clients give up after 60 s, even on a call that reports progress.
const DEFAULT_WAIT_SECONDS: u32 = 50;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalSettings {
    /// A call waits this long for the operator, and is then answered as pending.
    pub wait_seconds: u32,
    /// Whether a client that offers URL elicitation is sent to the console.
    pub elicit: bool,
    pub webhook: Option<Webhook>,
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        Self { wait_seconds: DEFAULT_WAIT_SECONDS, elicit: true, webhook: None }
    }
}
