//! Keeps a worker's item from going to another worker while its script waits for the operator.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use guichet_core::tool::approval_waits::ApprovalWaits;
use guichet_store::queues::{ItemLease, Queues};
use tokio::time::sleep;

/// One long lease outlasts a suspended machine, which renewals would not. Workers that stop, or that start again after
/// a crash, put their items back whatever the lease.
const LEASE_WHILE_WAITING: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct LeaseRenewer<'a> {
    pub(super) queues: &'a Queues,
    pub(super) claim: ItemLease<'a>,
    pub(super) duration: Duration,
}

impl LeaseRenewer<'_> {
    /// Runs `work`. The lease is extended during each of its waits for approval, and begins anew after each.
    pub(super) async fn hold_during<T>(&self, waits: &ApprovalWaits, work: impl Future<Output = T>) -> T {
        let is_extended = AtomicBool::new(false);
        let follow_waits = async {
            loop {
                waits.until_waiting().await;
                is_extended.store(true, Ordering::Relaxed);
                self.renew(LEASE_WHILE_WAITING).await;
                waits.until_answered().await;
                self.renew(self.duration).await;
                is_extended.store(false, Ordering::Relaxed);
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = follow_waits => never,
        };
        // The item is still leased if its commit was denied.
        if is_extended.load(Ordering::Relaxed) {
            self.renew(self.duration).await;
        }
        outcome
    }

    /// Retries until the store is back.
    async fn renew(&self, duration: Duration) {
        while self.queues.renew(&self.claim, duration).await.is_err() {
            sleep(RETRY_INTERVAL).await;
        }
    }
}
