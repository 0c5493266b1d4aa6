//! Writes the operator's changes to the audit log, each before it is made.

use std::{sync::Arc, time::Instant};

use anyhow::Context;
use futures::future::BoxFuture;
use guichet_core::{
    names::{AgentName, ProjectName},
    secret::redaction::mask_url_passwords,
    text::shorten::shorten,
};
use guichet_store::{
    Store,
    audit::{AuditEntry, Decision, EntryKind, MAX_ARGUMENT_CHARS, OPERATOR_SERVER},
};
use serde_json::Value;
use tokio::runtime::Handle;

/// Says how the operator asked for a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    Command,
    Console,
    /// The server makes the change by itself, as the operator has set it to.
    Schedule,
}

impl Via {
    /// The log has this where a call has the name of its conversation.
    fn label(self) -> &'static str {
        match self {
            Self::Command => "(command)",
            Self::Console => "(console)",
            Self::Schedule => "(schedule)",
        }
    }
}

#[derive(Clone)]
pub(crate) struct OperatorAudit {
    pub(crate) store: Arc<Store>,
    pub(crate) project: Option<ProjectName>,
    pub(crate) via: Via,
}

impl OperatorAudit {
    /// Runs `change` once its intent is in the log, and then logs its outcome. `arguments` must hold no secret.
    pub(crate) async fn record<T, Error: Into<anyhow::Error>>(
        &self,
        action: &str,
        arguments: Value,
        change: impl Future<Output = Result<T, Error>>,
    ) -> anyhow::Result<T> {
        let pending = self.write_intent(action, arguments).await?;
        let outcome = change.await.map_err(Into::into);
        pending.write_outcome(outcome.as_ref().err()).await;
        outcome
    }

    /// Does as [`Self::record`] for a change that is made at once and cannot fail.
    pub(crate) async fn record_infallible<T>(
        &self,
        action: &str,
        arguments: Value,
        change: impl FnOnce() -> T,
    ) -> anyhow::Result<T> {
        self.record(action, arguments, async { anyhow::Ok(change()) }).await
    }

    /// [`Self::record`] is compiled again for each change, so its steps are not generic.
    fn write_intent(&self, action: &str, arguments: Value) -> BoxFuture<'_, anyhow::Result<PendingOutcome>> {
        let intent = AuditEntry {
            kind: EntryKind::Intent,
            project: self.project.as_ref().map(ToString::to_string),
            agent: Some(AgentName::operator().to_string()),
            conversation: Some(self.via.label().to_owned()),
            server: Some(OPERATOR_SERVER.to_owned()),
            arguments: mask_url_passwords(&shorten(&arguments, MAX_ARGUMENT_CHARS).to_string()).into_owned(),
            ..AuditEntry::refusal(action, Decision::Operator)
        };
        Box::pin(async move {
            let intent_id = self.store.audit.append(intent.clone()).await;
            let intent_id = intent_id.context("Nothing was done, because the audit log cannot be written")?;
            let entry = AuditEntry { kind: EntryKind::Outcome, intent_id: Some(intent_id), ..intent };
            let pending = PendingOutcome { store: self.store.clone(), entry: Some(entry), began: Instant::now() };
            self.store.make_room_for_operator();
            Ok(pending)
        })
    }
}

/// Writes the outcome of a change that is dropped half way, as one is when the console's page is closed.
struct PendingOutcome {
    store: Arc<Store>,
    entry: Option<AuditEntry>,
    began: Instant,
}

impl PendingOutcome {
    fn write_outcome(mut self, error: Option<&anyhow::Error>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let Some(mut entry) = self.entry.take() else { return };
            entry.duration_ms = self.began.elapsed().as_millis().try_into().ok();
            match error {
                None => entry.result = Some("Done.".to_owned()),
                Some(error) => entry.error = Some(mask_url_passwords(&format!("{error:#}")).into_owned()),
            }
            let action = entry.tool.clone();
            // A command ends before the log would be synced by itself.
            if let Err(error) = self.store.audit.append_synced(entry).await {
                tracing::warn!(%error, action, "The outcome of a change is not in the audit log.");
            }
        })
    }
}

impl Drop for PendingOutcome {
    fn drop(&mut self) {
        let Some(mut entry) = self.entry.take() else { return };
        // Without a runtime the process is ending, and the next server completes the log.
        let Ok(runtime) = Handle::try_current() else { return };
        entry.error = Some("It was interrupted, and may have been done in part.".to_owned());
        let store = self.store.clone();
        runtime.spawn(async move { store.audit.append_soon(entry).await });
    }
}
