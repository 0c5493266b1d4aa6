//! Writes one call's rows in the audit log.

mod masking;
mod unanswered;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    error::{Blame, Refusal, ToolError, ToolResult},
    policy::flow::Explanation,
    secret::redaction::MASK,
    spec::{Arguments, ToolSpec},
    text::{
        cut,
        shorten::{fits, shorten},
    },
    tool::{
        call::{Call, Subject},
        output::Output,
    },
};
use guichet_store::audit::{ARGUMENT_CHARS, AuditLog, Decision, Entry, Kind, RESULT_CHARS};
use serde_json::{Map, Value, json};

use self::{masking::Masker, unanswered::UnansweredRequest};
pub(crate) use self::{masking::passwords_for, unanswered::UnansweredBudget};
use crate::approval::approvals::{Preview, Scope};

/// This much is kept of a call that neither ran nor was shown. It costs an agent nothing, and must not fill the disk.
const MAX_REFUSED_CHARS: usize = 64_000;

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

/// How much a row's details keep of the call's arguments and saved scripts.
#[derive(Clone, Copy)]
enum Retention {
    Whole,
    Cut,
    /// That row of an identical request has them whole.
    InRow(i64),
    Nothing,
}

impl Retention {
    fn keep(self, value: Value) -> Option<Value> {
        match self {
            Self::Whole => Some(value),
            Self::Cut => Some(shorten(&value, MAX_REFUSED_CHARS)),
            Self::InRow(_) | Self::Nothing => None,
        }
    }
}

pub(crate) struct Record<'a> {
    log: &'a AuditLog,
    spec: Option<&'a ToolSpec>,
    entry: Entry,
    /// When the call arrived or, once it is let through, when it began to run.
    since: Instant,
    /// What the operator was shown beside the arguments. It is empty if an answer for the session covered the call.
    approval: Option<Map<String, Value>>,
    /// Whether the call was put to the operator, whatever came of that.
    was_shown: bool,
    /// The call's share of its agent's budget, until the operator has answered.
    unanswered: Option<Arc<UnansweredRequest>>,
    /// The row of the running call that this one joined.
    joined: Option<i64>,
}

impl<'a> Record<'a> {
    pub(crate) fn begin(log: &'a AuditLog, call: &Call, spec: Option<&'a ToolSpec>, named: &str) -> Self {
        let key = &call.conversation.key;
        let entry = Entry {
            parent_id: call.caller_context.parent_id,
            project: Some(key.project.to_string()),
            agent: Some(key.agent.to_string()),
            user: key.user.as_ref().map(ToString::to_string),
            conversation: Some(key.id.to_string()),
            server: spec.map(|spec| spec.server.clone()),
            ..Entry::refusal(spec.map_or(named, |spec| &spec.name), Decision::Failed)
        };
        Self {
            log,
            spec,
            entry,
            since: Instant::now(),
            approval: None,
            was_shown: false,
            unanswered: None,
            joined: None,
        }
    }

    pub(crate) fn note_approval(&mut self, subject: &Subject, explanation: &Explanation, preview: Option<&Preview>) {
        let shown = self.approval.insert(Map::new());
        let Some(Preview { target, files }) = preview else { return };
        self.was_shown = true;
        let digests = Map::from_iter(files.iter().flatten().map(|(path, digest)| (path.to_string(), json!(digest))));
        // A flagged value is in the arguments already, where it is masked if it proves to be a password.
        let notes = Vec::from_iter(explanation.flagged.iter().map(|flagged| flagged.note.as_str())).join(" ");
        let facts = [
            ("reason", json!(explanation.reason)),
            ("notes", if notes.is_empty() { Value::Null } else { notes.into() }),
            ("sites", json!(explanation.sites)),
            ("site", json!(subject.site)),
            ("page", json!(target.page)),
            ("target", json!(target.target)),
            ("warning", json!(subject.warning)),
            ("files", if digests.is_empty() { Value::Null } else { digests.into() }),
        ];
        shown.extend(facts.into_iter().filter(|(_, fact)| !fact.is_null()).map(|(name, fact)| (name.to_owned(), fact)));
    }

    pub(crate) fn note_unanswered(&mut self, request: Option<Arc<UnansweredRequest>>) {
        self.unanswered = request;
    }

    pub(crate) fn note_answered(&mut self) {
        self.unanswered = None;
    }

    pub(crate) fn note_joined(&mut self, intent_id: Option<i64>) {
        self.joined = intent_id;
    }

    pub(crate) async fn intent(&mut self, call: &Call, arguments: &Arguments, permit: Permit) -> ToolResult<Audited> {
        let decision = match permit {
            Permit::Unasked => Decision::Allowed,
            Permit::Approved(Scope::Once) => Decision::AllowedOnce,
            Permit::Approved(Scope::Session | Scope::ConfirmSends | Scope::Always | Scope::Site) => {
                Decision::AllowedForSession
            }
        };
        self.note_answered();
        let intent = Entry { kind: Kind::Intent, decision: decision.clone(), ..self.entry.clone() };
        let intent = self.with_arguments(intent, &Masker::new(call, self.spec), arguments);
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
        self.entry.kind = Kind::Outcome;
        self.entry.intent_id = Some(id);
        self.entry.decision = decision;
        self.since = Instant::now();
        Ok(Audited(id))
    }

    /// How long the call has run, if it was let through.
    pub(crate) fn time_run(&self) -> Option<Duration> {
        self.entry.intent_id.map(|_| self.since.elapsed())
    }

    pub(crate) async fn end(&self, call: &Call, arguments: &Arguments, outcome: &ToolResult<Output>) {
        if let Some(request) = self.unanswered.as_ref().filter(|_| self.was_shown) {
            // Of identical calls that end at once, one writes the first row and the others wait for its id.
            let mut is_first = false;
            let write_first = request.first_row.get_or_try_init(|| {
                is_first = true;
                self.log.append(self.last_row(call, arguments, outcome))
            });
            if write_first.await.is_err() || is_first {
                return;
            }
        }
        let entry = self.last_row(call, arguments, outcome);
        // A script goes on meanwhile. Its own end, which is waited for, comes later in the log.
        if call.is_nested() {
            self.log.append_soon(entry).await;
        } else {
            // The writer logs its own failures, and the call has ended either way.
            let _ = self.log.append(entry).await;
        }
    }

    fn last_row(&self, call: &Call, arguments: &Arguments, outcome: &ToolResult<Output>) -> Entry {
        let masker = Masker::new(call, self.spec);
        let mut entry = self.with_arguments(self.entry.clone(), &masker, arguments);
        entry.tool = call.secrets.operators_redactions.apply(&entry.tool).into_owned();
        entry.duration_ms = self.since.elapsed().as_millis().try_into().ok();
        if let Some(intent_id) = self.joined {
            entry.decision = Decision::Joined;
            entry.result = Some(format!("It joined the call in row {intent_id}, and nothing ran again."));
            return entry;
        }
        let is_secret = self.spec.is_some_and(|spec| spec.policy.has_secret_result);
        let masked = |text: &str| cut(&masker.text(text, &entry.arguments), RESULT_CHARS + 1).to_owned();
        match outcome {
            Ok(output) => {
                entry.result = Some(masked(if is_secret { MASK } else { &output.text }));
                entry.error = output.advice.as_deref().filter(|_| output.has_failed).map(masked);
            }
            Err(error) => {
                entry.error = Some(masked(&error.to_string()));
                // Once a call has started, the row goes on saying on whose word, unless the network stopped it.
                if let Some(refusal) = error.refusal.filter(|it| !call.has_started() || *it == Refusal::Blocked) {
                    entry.decision = refusal.into();
                }
            }
        }
        entry
    }

    fn with_arguments(&self, entry: Entry, masker: &Masker<'_>, arguments: &Arguments) -> Entry {
        let retention = self.retention(entry.kind);
        let sealable_arguments = masker.sealable_arguments(arguments);
        let sealable_scripts = masker.sealable_scripts();
        let masked_arguments = masker.mask_arguments(sealable_arguments.clone());
        let masked_scripts = masker.mask_scripts(sealable_scripts.clone());

        let mut unmasked = Map::new();
        if masked_arguments != sealable_arguments {
            let (short, whole) = self.kept_arguments(sealable_arguments, retention);
            unmasked.insert("arguments".to_owned(), whole.unwrap_or(short));
        }
        if masked_scripts != sealable_scripts {
            unmasked.extend(kept_scripts(sealable_scripts, retention));
        }

        let (short, whole) = self.kept_arguments(masked_arguments, retention);
        let arguments = short.to_string();
        let mut details = Map::new();
        details.extend(whole.map(|whole| ("arguments".to_owned(), whole)));
        details.extend(kept_scripts(masked_scripts, retention));
        if !unmasked.is_empty() && masker.may_seal() {
            details.insert("sealed".to_owned(), self.log.seal(&Value::Object(unmasked).to_string()).into());
        }
        if let Retention::InRow(id) = retention {
            details.insert("first_row".to_owned(), id.into());
        }
        if let Some(shown) = self.approval.as_ref().filter(|shown| !shown.is_empty()) {
            details.insert("approval".to_owned(), masker.approval(shown, &arguments));
        }
        Entry { arguments, details: (!details.is_empty()).then(|| Value::Object(details).to_string()), ..entry }
    }

    fn retention(&self, kind: Kind) -> Retention {
        let runs_code = self.spec.is_some_and(|spec| spec.policy.runs_code);
        if let Some(id) = self.unanswered.as_ref().and_then(|request| request.first_row.get()) {
            Retention::InRow(*id)
        } else if self.joined.is_some() || !runs_code && self.approval.is_none() {
            Retention::Nothing
        } else if kind == Kind::Refusal && !self.was_shown {
            Retention::Cut
        } else {
            Retention::Whole
        }
    }

    /// Returns the row's `arguments`, and what its details keep if those had to be shortened.
    fn kept_arguments(&self, arguments: Value, retention: Retention) -> (Value, Option<Value>) {
        if fits(&arguments, ARGUMENT_CHARS) {
            return (arguments, None);
        }
        (shorten(&self.declared_first(&arguments), ARGUMENT_CHARS), retention.keep(arguments))
    }

    /// The last arguments are left out if there are too many, and made-up ones must not push out the real ones.
    fn declared_first(&self, arguments: &Value) -> Value {
        let is_declared = |name: &str| self.spec.is_some_and(|spec| spec.argument_names().any(|known| known == name));
        let (declared, others): (Vec<_>, Vec<_>) =
            arguments.as_object().into_iter().flatten().partition(|(name, _)| is_declared(name));
        declared.into_iter().chain(others).map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

/// Returns the field of a row's details that holds them, if it has one.
fn kept_scripts(scripts: Value, retention: Retention) -> Option<(String, Value)> {
    if scripts.as_object().is_none_or(Map::is_empty) {
        return None;
    }
    Some(("scripts".to_owned(), retention.keep(scripts)?))
}
