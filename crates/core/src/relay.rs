//! What passes between an upstream and the caller's client while a call runs.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot, watch};

use crate::call::Step;

/// What a client may be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ability {
    Elicitation,
    Sampling,
    Roots,
}

impl Ability {
    pub const ALL: [Self; 3] = [Self::Elicitation, Self::Sampling, Self::Roots];

    pub fn name(self) -> &'static str {
        match self {
            Self::Elicitation => "elicitation",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        }
    }
}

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
}

pub enum Relayed {
    Step(Step),
    Log(Value),
    /// Requests by key. The answers come by the same keys, and any may be missing.
    Questions(Map<String, Value>, oneshot::Sender<Map<String, Value>>),
    /// The resource that the call subscribed to has changed. It comes after the call has ended.
    Updated,
}
