//! Calls that wait for a stateless client's answer. The client's retry finds the call that it began, so a call that
//! asks questions is approved, audited and sent upstream once.

use std::time::{Duration, Instant};

use guichet_core::conversation::ConversationKey;
use guichet_gate::CallTarget;
use guichet_store::random;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::running_call::RunningCall;

/// Each parked call holds one of its agent's slots, so past this the oldest is cancelled.
const MAX_PARKED_CALLS_PER_AGENT: usize = 32;
const PARKED_CALL_TTL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct ParkedCalls(Mutex<Vec<ParkedEntry>>);

pub(super) struct ParkedCall {
    pub(super) owner: ConversationKey,
    pub(super) call: RunningCall,
    pub(super) answers_sender: oneshot::Sender<Map<String, Value>>,
}

struct ParkedEntry {
    request_state: String,
    parked_at: Instant,
    parked: ParkedCall,
}

impl ParkedCalls {
    /// Returns the `requestState` that the retry must bring.
    pub(super) fn park(&self, parked: ParkedCall) -> String {
        let request_state = random::name::<32>();
        let mut entries = self.0.lock();
        entries.retain(|entry| entry.parked_at.elapsed() < PARKED_CALL_TTL);
        let is_same_agent =
            |other: &ConversationKey| other.agent == parked.owner.agent && other.project == parked.owner.project;
        let siblings = Vec::from_iter((0..entries.len()).filter(|&index| is_same_agent(&entries[index].parked.owner)));
        if siblings.len() >= MAX_PARKED_CALLS_PER_AGENT {
            entries.remove(siblings[0]);
        }
        entries.push(ParkedEntry { request_state: request_state.clone(), parked_at: Instant::now(), parked });
        request_state
    }

    /// Only the identical call of the same conversation gets a parked call back.
    pub(super) fn take(&self, request_state: &str, owner: &ConversationKey, target: &CallTarget) -> Option<ParkedCall> {
        let mut entries = self.0.lock();
        let index = entries.iter().position(|entry| {
            entry.request_state == request_state
                && entry.parked.owner == *owner
                && entry.parked.call.parkable_target.as_ref() == Some(target)
        })?;
        Some(entries.remove(index).parked)
    }
}
