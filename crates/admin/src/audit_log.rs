//! Reads and verifies the audit log, and adds the rows that say who came to the console.

use std::ops::Range;

use anyhow::Context;
use futures::Stream;
use guichet_store::StoreResult;
pub use guichet_store::audit::{
    AuditEntry, AuditRow, CallCounts, CallFilter, CallPage, Decision, EntryKind, Nesting, OPERATOR_SERVER, Verification,
};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::handles::{HomeAdmin, RuntimeAdmin};

pub async fn call(admin: &HomeAdmin, id: i64) -> StoreResult<Option<AuditRow>> {
    admin.store().audit.call(id).await
}

/// Streams one row for each call that passes the filter, newest first.
pub fn calls(admin: &HomeAdmin, filter: CallFilter) -> impl Stream<Item = StoreResult<AuditRow>> {
    admin.store().audit.calls(filter)
}

/// Streams every row of every project, oldest first.
pub fn rows(admin: &HomeAdmin) -> impl Stream<Item = StoreResult<AuditRow>> {
    admin.store().audit.rows()
}

/// `from` is the [`CallPage::next`] of the page before.
pub async fn page(admin: &HomeAdmin, filter: &CallFilter, from: Option<i64>, size: usize) -> StoreResult<CallPage> {
    admin.store().audit.page(filter, from, size).await
}

/// Returns the range of ids within which the filter's calls lie.
pub async fn id_range(admin: &HomeAdmin, filter: &CallFilter) -> StoreResult<Range<i64>> {
    admin.store().audit.id_range(filter).await
}

pub async fn count_calls(admin: &HomeAdmin, ids: Range<i64>) -> StoreResult<Vec<CallCounts>> {
    admin.store().audit.count_calls(ids).await
}

pub async fn verify(admin: &HomeAdmin) -> StoreResult<Verification> {
    admin.store().audit.verify().await
}

/// The receiver wakes when this process adds a row.
pub fn subscribe(admin: &HomeAdmin) -> watch::Receiver<()> {
    admin.store().audit.changes()
}

/// Decrypts what was masked in a row. A row that has nothing sealed gives null.
pub fn unmask(admin: &HomeAdmin, row: &AuditRow) -> anyhow::Result<Value> {
    let details: Value = serde_json::from_str(row.entry.details.as_deref().unwrap_or("null"))?;
    let Some(sealed) = details["sealed"].as_str() else { return Ok(Value::Null) };
    let text =
        admin.store().audit.unseal(sealed).context("The row cannot be decrypted. Run `guichet audit verify`.")?;
    Ok(serde_json::from_str(&text)?)
}

/// Calls `begin_session` once the log says that somebody signs in to the console.
pub async fn record_console_sign_in<T>(admin: &HomeAdmin, begin_session: impl FnOnce() -> T) -> anyhow::Result<T> {
    admin.audit().record_infallible("console_sign_in", json!({}), begin_session).await
}

/// Records a request that the console refused.
pub async fn record_turned_away(admin: &RuntimeAdmin, decision: Decision, reason: &str) {
    admin.gate().record_rejected_request(decision, reason).await;
}
