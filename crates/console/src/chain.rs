//! Whether the audit log is intact. A check reads all of it, so it runs in the background and is remembered.

use std::sync::Arc;

use guichet_store::{Store, audit::Verification};
use jiff::Timestamp;
use parking_lot::Mutex;

/// A check is good for this many times as long as it took.
const REST: i32 = 200;

#[derive(Default)]
pub(crate) struct Chain {
    latest: Mutex<Option<Check>>,
    checking: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone)]
pub(crate) struct Check {
    pub(crate) time: Timestamp,
    due: Timestamp,
    pub(crate) rows: u64,
    pub(crate) faults: Vec<String>,
}

impl Chain {
    /// The latest check. If that is old, another begins.
    pub(crate) fn state(self: &Arc<Self>, store: &Arc<Store>) -> Option<Check> {
        let latest = self.latest.lock().clone();
        if latest.as_ref().is_none_or(|check| check.due < Timestamp::now())
            && let Ok(turn) = self.checking.clone().try_lock_owned()
        {
            let chain = self.clone();
            let store = store.clone();
            tokio::spawn(async move {
                chain.check(&store).await;
                drop(turn);
            });
        }
        latest
    }

    pub(crate) async fn check(&self, store: &Store) -> Check {
        let time = Timestamp::now();
        let (rows, faults) = match store.audit.verify().await {
            Ok(Verification { rows, faults }) => (rows, faults.iter().map(ToString::to_string).collect()),
            Err(error) => (0, vec![format!("It cannot be checked, because {error}.")]),
        };
        let due = time + time.duration_until(Timestamp::now()) * REST;
        self.latest.lock().insert(Check { time, due, rows, faults }).clone()
    }
}
