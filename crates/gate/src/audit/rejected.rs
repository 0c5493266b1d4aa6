//! Audits a request that a door refused before it named a tool.

use guichet_store::audit::{AuditEntry, AuditLog, Decision};

pub(crate) async fn record_rejected_request(log: &AuditLog, decision: Decision, reason: &str) {
    let entry = AuditEntry { error: Some(reason.to_owned()), ..AuditEntry::refusal("(request)", decision) };
    if let Err(error) = log.append(entry).await {
        tracing::error!("A refused request is missing from the audit log: {error}");
    }
}
