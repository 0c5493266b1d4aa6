//! Checks whether the audit log is intact. A check reads all of it, so it runs in the background and is remembered.

use std::sync::Arc;

use guichet_admin::{
    HomeAdmin,
    audit_log::{self, Verification},
};
use jiff::Timestamp;
use parking_lot::Mutex;

/// A check is good for this many times as long as it took.
const VALIDITY_FACTOR: i32 = 200;

#[derive(Default)]
pub(crate) struct AuditChecker {
    latest: Mutex<Option<AuditCheck>>,
    /// The background check holds this, so that only one runs.
    running: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone)]
pub(crate) struct AuditCheck {
    pub(crate) time: Timestamp,
    expires: Timestamp,
    pub(crate) rows: u64,
    pub(crate) faults: Vec<String>,
}

impl AuditChecker {
    /// Returns the latest check. If that has expired, another begins in the background.
    pub(crate) fn latest(self: &Arc<Self>, admin: &HomeAdmin) -> Option<AuditCheck> {
        let latest = self.latest.lock().clone();
        if latest.as_ref().is_none_or(|check| check.expires < Timestamp::now())
            && let Ok(running) = self.running.clone().try_lock_owned()
        {
            let checker = self.clone();
            let admin = admin.clone();
            guichet_core::spawn(async move {
                checker.check_now(&admin).await;
                drop(running);
            });
        }
        latest
    }

    pub(crate) async fn check_now(&self, admin: &HomeAdmin) -> AuditCheck {
        let time = Timestamp::now();
        let (rows, faults) = match audit_log::verify(admin).await {
            Ok(Verification { rows, faults }) => (rows, faults.iter().map(ToString::to_string).collect()),
            Err(error) => (0, vec![format!("It cannot be checked, because {error}.")]),
        };
        let expires = time + time.duration_until(Timestamp::now()) * VALIDITY_FACTOR;
        let check = AuditCheck { time, expires, rows, faults };
        *self.latest.lock() = Some(check.clone());
        check
    }
}
