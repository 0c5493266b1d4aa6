//! What passes between an upstream and the caller's client while a call runs.

use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::tool::call::Step;

/// The way back to a client that takes more than a result.
#[derive(Clone)]
pub struct Relay {
    /// What it has declared, by the names of the abilities.
    pub abilities: Map<String, Value>,
    pub wants_progress: bool,
    /// The least level of the log messages that it wants.
    pub log_level: Option<String>,
    pub sender: mpsc::Sender<Relayed>,
    /// How many questions the client has yet to answer.
    pub open_questions: watch::Sender<usize>,
    pub link_delivery: LinkDelivery,
}

/// How a client can be made to show its user a link.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkDelivery {
    Unsupported,
    /// It has a session, and is asked while the call waits.
    DuringCall,
    /// It has none. The call ends as pending, and the client makes it again once its user has reacted.
    InResult,
}

/// Sends the client's user to the page on which the operator answers a request.
pub struct ApprovalPrompt {
    pub id: String,
    pub tool: String,
    pub link: String,
    pub wait_ended: CancellationToken,
}

pub enum Relayed {
    Step(Step),
    Log(Value),
    /// Requests by key. The answers come by the same keys, and any may be missing.
    Questions(Map<String, Value>, oneshot::Sender<Map<String, Value>>),
    Approval(ApprovalPrompt),
    /// The resource that the call subscribed to has changed. It comes after the call has ended.
    Updated,
}
