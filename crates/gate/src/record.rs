//! Writes one call's rows in the audit log, with what is sensitive masked.

use std::time::{Duration, Instant};

use guichet_core::{
    call::Call,
    error::{Blame, Refusal, ToolError, ToolResult},
    output::Output,
    redaction::MASK,
    text::cut,
    tool::{Arguments, ToolSpec},
};
use guichet_store::audit::{AuditLog, Entry, Kind, RESULT_CHARS};
use serde_json::Value;

use crate::approvals::Scope;

/// Why a call may run.
pub(crate) enum Permit {
    Unasked,
    Approved(Scope),
}

/// Proof that a call's intent is in the log. Nothing runs without one.
pub(crate) struct Audited(i64);

impl Audited {
    pub(crate) fn id(&self) -> i64 {
        self.0
    }
}

pub(crate) struct Record<'a> {
    log: &'a AuditLog,
    spec: Option<&'a ToolSpec>,
    entry: Entry,
    /// When the call arrived or, once it is let through, when it began to run.
    since: Instant,
}

impl<'a> Record<'a> {
    pub(crate) fn begin(log: &'a AuditLog, call: &Call, spec: Option<&'a ToolSpec>, named: &str) -> Self {
        let key = &call.conversation.key;
        let entry = Entry {
            parent_id: call.mandate.parent_id,
            project: Some(key.project.to_string()),
            agent: Some(key.agent.to_string()),
            user: key.user.as_ref().map(ToString::to_string),
            conversation: Some(key.id.to_string()),
            server: spec.map(|spec| spec.server.clone()),
            ..Entry::refusal(spec.map_or(named, |spec| &spec.name), "failed")
        };
        Self { log, spec, entry, since: Instant::now() }
    }

    pub(crate) async fn intent(&mut self, call: &Call, arguments: &Arguments, permit: Permit) -> ToolResult<Audited> {
        let decision = match permit {
            Permit::Unasked => "allowed",
            Permit::Approved(Scope::Once) => "allowed_once",
            Permit::Approved(Scope::Session | Scope::Site) => "allowed_for_session",
        };
        let arguments = self.shown(call, arguments);
        let intent = Entry { kind: Kind::Intent, arguments, decision: decision.to_owned(), ..self.entry.clone() };
        let written = match permit {
            Permit::Unasked => self.log.append(intent).await,
            Permit::Approved(_) => self.log.append_synced(intent).await,
        };
        let id = written.map_err(|error| {
            ToolError::failed(format!(
                "The call did not run, because the audit log cannot be written: {error}. Tell the user."
            ))
            .blaming(Blame::Store)
        })?;
        (self.entry.kind, self.entry.intent_id) = (Kind::Outcome, Some(id));
        (self.entry.decision, self.since) = (decision.to_owned(), Instant::now());
        Ok(Audited(id))
    }

    /// How long the call has run, if it was let through.
    pub(crate) fn time_run(&self) -> Option<Duration> {
        self.entry.intent_id.map(|_| self.since.elapsed())
    }

    pub(crate) async fn end(self, call: &Call, arguments: &Arguments, outcome: &ToolResult<Output>) {
        let is_secret = self.spec.is_some_and(|spec| spec.traits.has_secret_result);
        let masked = |text: &str| cut(&call.redact(text), RESULT_CHARS + 1).to_owned();
        let mut entry = Entry {
            arguments: self.shown(call, arguments),
            result: outcome.as_ref().ok().map(|output| masked(if is_secret { MASK } else { &output.text })),
            error: outcome.as_ref().err().map(|error| masked(&error.to_string())),
            duration_ms: self.since.elapsed().as_millis().try_into().ok(),
            ..self.entry
        };
        if let Ok(Output { has_failed: true, advice, .. }) = outcome {
            entry.error.clone_from(advice);
        }
        // Once a call has been let through, the row goes on saying on whose word, unless the network stopped it.
        if let Err(ToolError { refusal: Some(refusal), .. }) = outcome
            && (entry.kind == Kind::Refusal || *refusal == Refusal::Blocked)
        {
            entry.decision = refusal.name().to_owned();
        }
        entry.tool = call.secrets.operators_redactions.apply(&entry.tool).into_owned();
        // A script goes on meanwhile. Its own end, which is waited for, comes later in the log.
        match call.is_nested() {
            true => self.log.append_soon(entry).await,
            false => drop(self.log.append(entry).await),
        }
    }

    fn shown(&self, call: &Call, arguments: &Arguments) -> String {
        let is_sensitive = |name: &str| match self.spec {
            _ if call.is_harmless() => false,
            // A password under a mistyped name, or for a mistyped tool, is still a password.
            Some(spec) => {
                let sensitive = spec.traits.sensitive;
                sensitive.contains(&name) || !sensitive.is_empty() && spec.argument_names().all(|known| known != name)
            }
            None => true,
        };
        let masked = arguments.iter().map(|(name, value)| match is_sensitive(name) {
            true => (name.clone(), MASK.into()),
            false => (name.clone(), value.clone()),
        });
        let shown = Value::Object(masked.collect()).to_string();
        call.conversation.passwords.lock().apply(&call.secrets.operators_redactions.apply(&shown)).into_owned()
    }
}
