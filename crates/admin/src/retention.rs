//! Removes what is older than the operator wants kept.

use std::{fmt, time::Duration};

use guichet_core::text::count;
use guichet_store::{StoreResult, audit::CallFilter};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::sleep;

use crate::handles::HomeAdmin;

const FIRST_PRUNE_DELAY: Duration = Duration::from_secs(120);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Default, PartialEq)]
pub struct PruneCounts {
    results: u64,
    workspaces: u64,
    audit_rows: u64,
}

impl fmt::Display for PruneCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let results = count(self.results, "stored result");
        let workspaces = count(self.workspaces, "workspace");
        write!(f, "Removed {results}, {workspaces} and {}.", count(self.audit_rows, "audit row"))
    }
}

pub async fn prune(admin: &HomeAdmin) -> anyhow::Result<PruneCounts> {
    let retention = admin.home().read_config()?.retention;
    let store = admin.store();
    let mut counts = PruneCounts::default();
    store.check_blobs().await?;
    if let Some(time) = cutoff(retention.results_days) {
        counts.results = store.prune_results(time).await?;
    }
    if let Some(time) = cutoff(retention.workspaces_days) {
        counts.workspaces = store.workspaces.prune(time).await?;
    }
    if let Some(time) = cutoff(retention.audit_days)
        && has_calls_before(admin, time).await?
    {
        let arguments = json!({"before": time});
        counts.audit_rows = admin.audit().record("audit_prune", arguments, store.audit.prune(time)).await?;
    }
    Ok(counts)
}

/// Runs for as long as the server does.
pub async fn prune_periodically(admin: HomeAdmin) {
    sleep(FIRST_PRUNE_DELAY).await;
    loop {
        if let Err(error) = admin.store().nodes.clean_up_after_absent_nodes().await {
            tracing::debug!(%error, "The nodes that have left were not forgotten.");
        }
        match prune(&admin).await {
            Ok(counts) if counts == PruneCounts::default() => {}
            Ok(counts) => tracing::info!("{counts}"),
            Err(error) => tracing::warn!("What is old could not be removed: {error:#}"),
        }
        sleep(PRUNE_INTERVAL).await;
    }
}

/// Returns the time before which things go. There is none for 0 days, which keeps them for ever.
fn cutoff(days: u16) -> Option<Timestamp> {
    if days == 0 { None } else { Some(Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days))) }
}

async fn has_calls_before(admin: &HomeAdmin, time: Timestamp) -> StoreResult<bool> {
    let page = admin.store().audit.page(&CallFilter { until: Some(time), ..CallFilter::default() }, None, 1).await?;
    Ok(!page.calls.is_empty())
}
