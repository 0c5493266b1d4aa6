//! Writes one call's rows in the audit log.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    error::{ErrorCause, Refusal, ToolError, ToolResult},
    policy::flow::Explanation,
    secret::redaction::MASK,
    spec::{Arguments, ToolSpec},
    text::cut,
    tool::{
        call::{Call, CallInspection},
        output::Output,
    },
};
use guichet_store::audit::{AuditEntry, AuditLog, Decision, EntryKind, MAX_RESULT_CHARS};
use serde_json::{Map, Value, json};

use super::{masking::AuditMasker, retention::Retention, unanswered::UnansweredRequest};
use crate::approval::{ApprovalOutcome, ApprovalScope, ApprovalSnapshot};

/// Proof that a call's intent is in the log. Nothing runs without one.
pub(crate) struct Audited(i64);

impl Audited {
    pub(crate) fn row_id(&self) -> i64 {
        self.0
    }
}

pub(crate) struct CallAudit<'a> {
    log: &'a AuditLog,
    spec: Option<&'a ToolSpec>,
    /// The fields that the call's rows share. It describes a refusal until the intent is written.
    template: AuditEntry,
    /// The moment at which the call arrived or, once it is let through, began to run.
    started: Instant,
    /// The facts that the operator was shown beside the arguments. There are none if an answer for the session covered
    /// the call.
    approval: Option<Map<String, Value>>,
    /// Whether the call was put to the operator, whatever came of that.
    was_shown: bool,
    /// The call's share of its agent's budget, until the operator has answered.
    unanswered: Option<Arc<UnansweredRequest>>,
    /// The intent row of the running call that this one joined.
    joined_intent_id: Option<i64>,
}

impl<'a> CallAudit<'a> {
    pub(crate) fn new(log: &'a AuditLog, call: &Call, spec: Option<&'a ToolSpec>, requested_name: &str) -> Self {
        let key = &call.conversation.key;
        let template = AuditEntry {
            parent_id: call.caller_context.parent_id,
            project: Some(key.project.to_string()),
            agent: Some(key.agent.to_string()),
            user: key.user.as_ref().map(ToString::to_string),
            conversation: Some(key.id.to_string()),
            server: spec.map(|spec| spec.server.clone()),
            ..AuditEntry::refusal(spec.map_or(requested_name, |spec| &spec.name), Decision::Failed)
        };
        Self {
            log,
            spec,
            template,
            started: Instant::now(),
            approval: None,
            was_shown: false,
            unanswered: None,
            joined_intent_id: None,
        }
    }

    /// Notes that the call needed approval. It has no `snapshot` if an answer for the session covered it.
    pub(crate) fn note_approval(
        &mut self,
        subject: &CallInspection,
        explanation: &Explanation,
        snapshot: Option<&ApprovalSnapshot>,
    ) {
        self.was_shown = snapshot.is_some();
        self.approval = Some(snapshot.map(|snapshot| shown_facts(subject, explanation, snapshot)).unwrap_or_default());
    }

    pub(crate) fn note_unanswered(&mut self, request: Option<Arc<UnansweredRequest>>) {
        self.unanswered = request;
    }

    pub(crate) fn note_answered(&mut self) {
        self.unanswered = None;
    }

    pub(crate) fn note_joined(&mut self, intent_id: Option<i64>) {
        self.joined_intent_id = intent_id;
    }

    /// Says how long the call has run, if it was let through.
    pub(crate) fn run_time(&self) -> Option<Duration> {
        self.template.intent_id.map(|_| self.started.elapsed())
    }

    pub(crate) async fn write_intent(
        &mut self,
        call: &Call,
        arguments: &Arguments,
        approval: ApprovalOutcome,
    ) -> ToolResult<Audited> {
        let decision = match approval {
            ApprovalOutcome::NotRequired => Decision::Allowed,
            ApprovalOutcome::Approved(ApprovalScope::Once) => Decision::AllowedOnce,
            ApprovalOutcome::Approved(
                ApprovalScope::Session | ApprovalScope::ConfirmSends | ApprovalScope::Always | ApprovalScope::Site,
            ) => Decision::AllowedForSession,
        };
        self.note_answered();
        let intent = AuditEntry { kind: EntryKind::Intent, decision: decision.clone(), ..self.template.clone() };
        let intent = self.with_arguments(intent, &AuditMasker::new(call, self.spec), arguments);
        let written = match approval {
            ApprovalOutcome::NotRequired => self.log.append(intent).await,
            ApprovalOutcome::Approved(_) => self.log.append_synced(intent).await,
        };
        let id = written.map_err(|error| {
            let message =
                format!("The call did not run, because the audit log cannot be written: {error}. Tell the user.");
            ToolError::failed(message).caused_by(ErrorCause::Store)
        })?;
        self.template.kind = EntryKind::Outcome;
        self.template.intent_id = Some(id);
        self.template.decision = decision;
        self.started = Instant::now();
        Ok(Audited(id))
    }

    /// Writes the call's last row, which is a refusal if no intent came before it. The log's writer reports its own
    /// failures, and the call has ended either way.
    pub(crate) async fn write_outcome(&self, call: &Call, arguments: &Arguments, result: &ToolResult<Output>) {
        if self.was_shown
            && let Some(request) = &self.unanswered
        {
            // If identical calls end at once, one writes the first row and the others wait for its id.
            let mut is_first = false;
            let write_first_row = request.first_row.get_or_try_init(|| {
                is_first = true;
                self.log.append(self.outcome_row(call, arguments, result))
            });
            if write_first_row.await.is_err() || is_first {
                return;
            }
        }
        let row = self.outcome_row(call, arguments, result);
        if call.is_nested() {
            // A script goes on meanwhile. Its own end, which is waited for, comes later in the log.
            self.log.append_soon(row).await;
        } else if let Err(error) = self.log.append(row).await {
            tracing::debug!(%error, "The call's last row is missing from the audit log.");
        }
    }

    fn outcome_row(&self, call: &Call, arguments: &Arguments, result: &ToolResult<Output>) -> AuditEntry {
        let masker = AuditMasker::new(call, self.spec);
        let mut row = self.with_arguments(self.template.clone(), &masker, arguments);
        row.tool = call.secrets.operator_redactions.apply(&row.tool).into_owned();
        row.duration_ms = self.started.elapsed().as_millis().try_into().ok();
        if let Some(intent_id) = self.joined_intent_id {
            row.decision = Decision::Joined;
            row.result = Some(format!("It joined the call in row {intent_id}, and nothing ran again."));
            return row;
        }
        let mask = |text: &str| cut(&masker.mask_text(text, &row.arguments), MAX_RESULT_CHARS + 1).to_owned();
        match result {
            Ok(output) => {
                let is_secret = self.spec.is_some_and(|spec| spec.policy.has_secret_result);
                row.result = Some(mask(if is_secret { MASK } else { &output.text }));
                if output.has_failed {
                    row.error = output.advice.as_deref().map(mask);
                }
            }
            Err(error) => {
                row.error = Some(mask(&error.to_string()));
                // Once a call has started, the row goes on saying on whose word, unless the network stopped it.
                if let Some(refusal) = error.refusal
                    && (!call.has_started() || refusal == Refusal::Blocked)
                {
                    row.decision = refusal.into();
                }
            }
        }
        row
    }

    /// Fills in the row's `arguments` and `details`.
    fn with_arguments(&self, row: AuditEntry, masker: &AuditMasker<'_>, arguments: &Arguments) -> AuditEntry {
        let retention = self.retention(row.kind);
        let sealable_arguments = masker.sealable_arguments(arguments);
        let sealable_scripts = masker.sealable_scripts();
        let masked_arguments = masker.mask_arguments(sealable_arguments.clone());
        let masked_scripts = masker.mask_scripts(sealable_scripts.clone());

        let mut to_seal = Map::new();
        if masked_arguments != sealable_arguments {
            let retained = retention.retain_arguments(self.spec, sealable_arguments);
            to_seal.insert("arguments".to_owned(), retained.long.unwrap_or(retained.short));
        }
        if masked_scripts != sealable_scripts
            && let Some(scripts) = retention.retain_scripts(sealable_scripts)
        {
            to_seal.insert("scripts".to_owned(), scripts);
        }

        let retained = retention.retain_arguments(self.spec, masked_arguments);
        let arguments = retained.short.to_string();
        let mut details = Map::new();
        if let Some(long) = retained.long {
            details.insert("arguments".to_owned(), long);
        }
        if let Some(scripts) = retention.retain_scripts(masked_scripts) {
            details.insert("scripts".to_owned(), scripts);
        }
        if !to_seal.is_empty() && masker.may_seal() {
            details.insert("sealed".to_owned(), self.log.seal(&Value::Object(to_seal).to_string()).into());
        }
        if let Retention::InRow(id) = retention {
            details.insert("first_row".to_owned(), id.into());
        }
        if let Some(facts) = &self.approval
            && !facts.is_empty()
        {
            details.insert("approval".to_owned(), masker.mask_approval(facts, &arguments));
        }
        let details = if details.is_empty() { None } else { Some(Value::Object(details).to_string()) };
        AuditEntry { arguments, details, ..row }
    }

    fn retention(&self, kind: EntryKind) -> Retention {
        let runs_code = self.spec.is_some_and(|spec| spec.policy.runs_code);
        if let Some(id) = self.unanswered.as_ref().and_then(|request| request.first_row.get()) {
            Retention::InRow(*id)
        } else if self.joined_intent_id.is_some() || !runs_code && self.approval.is_none() {
            Retention::Nothing
        } else if kind == EntryKind::Refusal && !self.was_shown {
            Retention::Shortened
        } else {
            Retention::Whole
        }
    }
}

fn shown_facts(subject: &CallInspection, explanation: &Explanation, snapshot: &ApprovalSnapshot) -> Map<String, Value> {
    let files = snapshot.files.iter().flatten();
    let digests = Map::from_iter(files.map(|(path, digest)| (path.to_string(), json!(digest))));
    // A flagged value is in the arguments already, where it is masked if it proves to be a password.
    let notes = Vec::from_iter(explanation.flagged.iter().map(|flagged| flagged.note.as_str())).join(" ");
    let facts = [
        ("reason", json!(explanation.reason)),
        ("notes", if notes.is_empty() { Value::Null } else { notes.into() }),
        ("sites", json!(explanation.sites)),
        ("site", json!(subject.site)),
        ("page", json!(snapshot.preview.page)),
        ("target", json!(snapshot.preview.target)),
        ("warning", json!(subject.warning)),
        ("files", if digests.is_empty() { Value::Null } else { digests.into() }),
    ];
    facts.into_iter().filter(|(_, fact)| !fact.is_null()).map(|(name, fact)| (name.to_owned(), fact)).collect()
}
