//! Defines what passes between an upstream and the caller's client while a call runs.

use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::tool::call::ProgressStep;

/// Leads back to a client that takes more than a result.
#[derive(Clone)]
pub struct Relay {
    /// The capabilities that the client has declared, by name.
    pub abilities: Map<String, Value>,
    pub wants_progress: bool,
    /// The lowest level of the log messages that the client wants.
    pub log_level: Option<String>,
    pub sender: mpsc::Sender<Relayed>,
    /// Counts the questions that the client has yet to answer.
    pub open_questions: watch::Sender<usize>,
    pub link_delivery: LinkDelivery,
}

/// Says how a client can be made to show its user a link.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkDelivery {
    Unsupported,
    /// The client has a session, and is asked while the call waits.
    DuringCall,
    /// The client has no session. The call ends as pending, and the client makes it again once its user has reacted.
    InResult,
}

/// Sends the client's user to the page on which the operator answers a request.
pub struct ApprovalPrompt {
    pub id: String,
    pub tool: String,
    pub link: String,
    pub wait_ended: CancellationToken,
}

/// A message for the client.
pub enum Relayed {
    Step(ProgressStep),
    Log(Value),
    /// Holds the upstream's requests by key. The answers come by the same keys, and any may be missing.
    Questions(Map<String, Value>, oneshot::Sender<Map<String, Value>>),
    Approval(ApprovalPrompt),
    /// The resource that the call subscribed to has changed. This message comes after the call has ended.
    Updated,
}
