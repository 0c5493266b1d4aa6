//! Limits how much work each agent, or each project, has running at once.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::names::AgentKey;

/// Keeps a semaphore for each owner. A tool takes one of its slots with `Call::acquire`.
pub struct ConcurrencyLimiter<Owner = AgentKey> {
    slots: Mutex<HashMap<(Owner, usize), Arc<Semaphore>>>,
}

impl<Owner> Default for ConcurrencyLimiter<Owner> {
    fn default() -> Self {
        Self { slots: Mutex::default() }
    }
}

impl<Owner: Eq + Hash> ConcurrencyLimiter<Owner> {
    /// Gives the owner's `max_concurrent` slots. Work that began under another limit does not count towards this one.
    pub fn slots(&self, owner: Owner, max_concurrent: usize) -> Arc<Semaphore> {
        let mut slots = self.slots.lock();
        slots.entry((owner, max_concurrent)).or_insert_with(|| Arc::new(Semaphore::new(max_concurrent))).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_that_has_used_its_slots_holds_up_only_itself() {
        let limiter = ConcurrencyLimiter::default();
        let _held = limiter.slots("busy", 1).try_acquire_owned().unwrap();
        assert_eq!(limiter.slots("busy", 1).available_permits(), 0);
        assert_eq!(limiter.slots("idle", 1).available_permits(), 1);
    }
}
