//! Removes what is older than the operator wants kept.

use std::{fmt, sync::Arc, time::Duration};

use guichet_core::text::count;
use guichet_store::{StoreResult, audit::Filter};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Home, OperatorAudit, Running, Via,
    files::{
        Source,
        config::{self, Retention},
    },
};

const FIRST_PRUNE_DELAY: Duration = Duration::from_secs(120);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Default, PartialEq)]
pub struct Pruned {
    results: u64,
    workspaces: u64,
    rows: u64,
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let results = count(self.results, "stored result");
        let workspaces = count(self.workspaces, "workspace");
        write!(f, "Removed {results}, {workspaces} and {}.", count(self.rows, "audit row"))
    }
}

pub async fn prune(home: &Home, operator_audit: &OperatorAudit) -> anyhow::Result<Pruned> {
    let Retention { results_days, workspaces_days, audit_days } =
        config::parse(&Source::read(&home.config_file())?)?.retention;
    let ago = |days: u16| (days > 0).then(|| Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days)));
    let store = &operator_audit.store;
    let mut pruned = Pruned::default();
    store.check_blobs().await?;
    if let Some(time) = ago(results_days) {
        pruned.results = store.prune_results(time).await?;
    }
    if let Some(time) = ago(workspaces_days) {
        pruned.workspaces = store.workspaces.prune(time).await?;
    }
    if let Some(time) = ago(audit_days)
        && has_calls_before(operator_audit, time).await?
    {
        pruned.rows = operator_audit.record("audit_prune", json!({"before": time}), store.audit.prune(time)).await?;
    }
    Ok(pruned)
}

async fn has_calls_before(operator_audit: &OperatorAudit, time: Timestamp) -> StoreResult<bool> {
    let page = operator_audit.store.audit.page(&Filter { until: Some(time), ..Filter::default() }, None, 1).await?;
    Ok(!page.calls.is_empty())
}

impl Running {
    /// Runs for as long as the server does.
    pub async fn keep_pruning(self: Arc<Self>) {
        let operator_audit = OperatorAudit { store: self.parts.store.clone(), project: None, via: Via::Schedule };
        sleep(FIRST_PRUNE_DELAY).await;
        loop {
            let _ = operator_audit.store.nodes.forget_the_absent().await;
            match prune(&self.home, &operator_audit).await {
                Ok(pruned) if pruned == Pruned::default() => {}
                Ok(pruned) => tracing::info!("{pruned}"),
                Err(error) => tracing::warn!("What is old could not be removed: {error:#}"),
            }
            sleep(PRUNE_INTERVAL).await;
        }
    }
}
