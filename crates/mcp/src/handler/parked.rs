//! Calls that wait for a stateless client's answer. The client's retry finds the call that it began, so a call that
//! asks questions is approved, audited and sent upstream once.

use std::time::{Duration, Instant};

use guichet_core::conversation::ConversationKey;
use guichet_gate::Target;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use crate::handler::calls::Running;

/// Each holds one of its agent's slots, so past this the oldest is cancelled.
const MAX_PARKED_PER_AGENT: usize = 32;
const PARKED_CALL_TTL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Parking(Mutex<Vec<(String, Instant, Parked)>>);

pub(crate) struct Parked {
    pub(crate) owner: ConversationKey,
    pub(crate) target: Target,
    pub(crate) running: Running,
    pub(crate) reply: oneshot::Sender<Map<String, Value>>,
}

impl Parking {
    /// Returns the state that the retry must bring.
    pub(crate) fn park(&self, parked: Parked) -> String {
        let state = guichet_store::random::name::<32>();
        let mut all = self.0.lock();
        all.retain(|(_, since, _)| since.elapsed() < PARKED_CALL_TTL);
        let is_sibling =
            |other: &ConversationKey| other.agent == parked.owner.agent && other.project == parked.owner.project;
        let siblings = Vec::from_iter((0..all.len()).filter(|&place| is_sibling(&all[place].2.owner)));
        if siblings.len() >= MAX_PARKED_PER_AGENT {
            all.remove(siblings[0]);
        }
        all.push((state.clone(), Instant::now(), parked));
        state
    }

    pub(crate) fn take(&self, state: &str, owner: &ConversationKey, target: &Target) -> Option<Parked> {
        let mut all = self.0.lock();
        let place = all.iter().position(|(id, _, it)| id == state && it.owner == *owner && it.target == *target)?;
        Some(all.remove(place).2)
    }
}
