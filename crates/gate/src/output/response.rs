//! What a client receives of a call, before a door spells it in its protocol.

use guichet_core::{
    ability::Ability,
    error::Refusal,
    tool::output::{Media, OutputPart},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize, Deserialize)]
pub struct CallResponse {
    pub status: CallStatus,
    pub text: String,
    /// The typed value is given only where nothing is fenced, since clients hand it to the model as it is.
    pub value: Option<Value>,
    pub media: Vec<Media>,
    /// An upstream's result in its own order. If there are any parts, they are the whole result.
    pub parts: Vec<OutputPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallStatus {
    Done,
    Failed,
    /// The call has not run, because the operator has not answered.
    Pending,
    /// The tool does not exist, or is not granted.
    Unknown,
    /// The call failed for want of something that the client has not declared.
    Needs(Ability),
}

impl CallResponse {
    pub(super) fn new(status: CallStatus, text: String) -> Self {
        Self { status, text, value: None, media: Vec::new(), parts: Vec::new() }
    }

    pub(crate) fn failure(text: &str) -> Self {
        Self::new(CallStatus::Failed, text.to_owned())
    }
}

impl CallStatus {
    pub(super) fn of_error(refusal: Option<Refusal>) -> Self {
        match refusal {
            Some(Refusal::NotGranted) => Self::Unknown,
            Some(Refusal::Pending) => Self::Pending,
            Some(Refusal::Incapable(ability)) => Self::Needs(ability),
            _ => Self::Failed,
        }
    }
}
