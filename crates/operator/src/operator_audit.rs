//! Puts the operator's changes and decisions in the audit log.

use std::{sync::Arc, time::Instant};

use anyhow::{Context, anyhow};
use guichet_core::{
    conversation::Conversation,
    names::{AgentName, ProjectName},
    secret::redaction::mask_url_passwords,
    spec::Arguments,
    text::shorten::shorten,
};
use guichet_gate::{
    Gate,
    approvals::{Answer, AnswerError, Approval},
};
use guichet_store::{
    Store,
    audit::{ARGUMENT_CHARS, Decision, Entry, Kind, OPERATOR_SERVER},
};
use serde_json::{Value, json};
use tokio::runtime::Handle;

#[derive(Clone)]
pub struct OperatorAudit {
    pub store: Arc<Store>,
    pub project: Option<ProjectName>,
    pub via: Via,
}

#[derive(Clone, Copy)]
pub enum Via {
    Command,
    Console,
    /// The server, as the operator has set it to.
    Schedule,
}

/// Writes the outcome of a deed that is dropped half way, as one is when the console's page is closed.
struct PendingOutcome {
    store: Arc<Store>,
    entry: Option<Entry>,
}

impl Drop for PendingOutcome {
    fn drop(&mut self) {
        let Some((entry, runtime)) = self.entry.take().zip(Handle::try_current().ok()) else { return };
        let entry = Entry { error: Some("It was interrupted, and may have been done in part.".to_owned()), ..entry };
        let store = self.store.clone();
        runtime.spawn(async move { store.audit.append_soon(entry).await });
    }
}

impl OperatorAudit {
    /// Does `deed` once its intent is in the log. `arguments` must hold no secret.
    pub async fn record<T, Error: Into<anyhow::Error>>(
        &self,
        name: &str,
        arguments: Value,
        deed: impl Future<Output = Result<T, Error>>,
    ) -> anyhow::Result<T> {
        let via = match self.via {
            Via::Command => "(command)",
            Via::Console => "(console)",
            Via::Schedule => "(schedule)",
        };
        let intent = Entry {
            kind: Kind::Intent,
            project: self.project.as_ref().map(ToString::to_string),
            agent: Some(AgentName::operator().to_string()),
            conversation: Some(via.to_owned()),
            server: Some(OPERATOR_SERVER.to_owned()),
            arguments: mask_url_passwords(&shorten(&arguments, ARGUMENT_CHARS).to_string()).into_owned(),
            ..Entry::refusal(name, Decision::Operator)
        };
        let id = self.store.audit.append(intent.clone()).await;
        let id = id.context("Nothing was done, because the audit log cannot be written")?;
        let entry = Entry { kind: Kind::Outcome, intent_id: Some(id), ..intent };
        let mut pending = PendingOutcome { store: self.store.clone(), entry: Some(entry) };
        let began = Instant::now();
        self.store.make_room_for_operator();
        let outcome = deed.await.map_err(Into::into);
        if let Some(entry) = pending.entry.take() {
            let end = Entry {
                result: outcome.is_ok().then(|| "Done.".to_owned()),
                error: outcome.as_ref().err().map(|error| mask_url_passwords(&format!("{error:#}")).into_owned()),
                duration_ms: began.elapsed().as_millis().try_into().ok(),
                ..entry
            };
            // A command ends before the log would be synced by itself.
            let _ = self.store.audit.append_synced(end).await;
        }
        outcome
    }

    /// Returns the request as it stood. Its arguments are left to the call's own row, which masks them.
    pub async fn answer(&self, gate: &Gate, id: &str, answer: Answer) -> anyhow::Result<Approval> {
        let request = gate.approvals.list().into_iter().find(|request| request.id.eq_ignore_ascii_case(id));
        let request = request.ok_or(AnswerError::NoSuchRequest)?;
        let Approval { project, agent, conversation, tool, site, operation, widest, .. } = request.clone();
        let (name, more) = match &answer {
            Answer::Allow(scope) => ("approval_allow", ("scope", json!(widest.min(*scope)))),
            Answer::Deny { reason } => ("approval_deny", ("reason", json!(reason))),
        };
        let about = [
            ("agent", json!(agent)),
            ("conversation", json!(conversation)),
            ("tool", json!(tool)),
            ("site", json!(site)),
            ("operation", json!(operation)),
            more,
        ];
        let about =
            about.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.to_owned(), value));
        let arguments = Arguments::from_iter(about).into();
        self.of(project).record(name, arguments, gate.answer(request, answer)).await
    }

    /// Takes back that private data may go to `sink`, as the flow guard spells that.
    pub async fn withdraw_flow(&self, conversation: &Conversation, sink: &str) -> anyhow::Result<()> {
        let key = &conversation.key;
        let arguments = json!({"agent": key.agent, "conversation": key.id, "flow_to": sink});
        let withdraw = async {
            conversation.flow().withdraw_sink(sink);
            anyhow::Ok(())
        };
        self.of(key.project.clone()).record("approval_withdraw", arguments, withdraw).await
    }

    /// Takes back what was allowed for a session.
    pub async fn withdraw(&self, gate: &Gate, id: &str) -> anyhow::Result<()> {
        let allowance = gate.approvals.allowances().into_iter().find(|allowance| allowance.id == id);
        let allowance = allowance.ok_or_else(|| anyhow!("That was taken back already, or its session has ended."))?;
        let key = &allowance.conversation.key;
        let arguments =
            json!({"agent": key.agent, "conversation": key.id, "tool": allowance.tool, "site": allowance.site});
        let withdraw = async {
            gate.approvals.withdraw(id);
            anyhow::Ok(())
        };
        self.of(key.project.clone()).record("approval_withdraw", arguments, withdraw).await
    }

    #[must_use]
    pub fn of(&self, project: ProjectName) -> Self {
        Self { project: Some(project), ..self.clone() }
    }
}
