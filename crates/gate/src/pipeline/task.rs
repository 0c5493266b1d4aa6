//! The task that sees one call through. However the call ends, it is audited, redacted and answered here.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::grant::{Access, access},
    secret::redaction::Redactions,
    spec::{Arguments, Masking, ToolSpec},
    tool::{
        Tool,
        call::{Call, Origin},
        output::{Body, Output, Part},
    },
};
use tokio::sync::oneshot;
use tracing::Instrument;

use crate::{
    Gate, Target,
    audit::{Record, passwords_for},
    identity::Identity,
    pipeline::{
        caller::{Caller, ReplyDeadline},
        pass::Passage,
    },
    telemetry::spans,
    tools::registry::Registered,
};

pub(crate) enum Work {
    /// Something that the caller names, and that the project's catalogue may have.
    Named(Target),
    /// A tool that was made for this one call.
    Given(Arc<Registered>, Arguments),
}

pub(crate) struct Passed {
    pub(crate) outcome: ToolResult<Output>,
    /// The tool and the terms on which the caller has it, if it does.
    pub(crate) granted: Option<(Arc<dyn Tool>, Access)>,
}

impl Gate {
    /// The call is a task of its own, so it gets its last audit row even if its caller leaves.
    pub(crate) fn spawn_call(self: &Arc<Self>, identity: Identity, call: Call, work: Work, caller: Caller) {
        self.calls.spawn(Box::pin(self.clone().run_call(identity, call, work, caller)));
    }

    async fn run_call(self: Arc<Self>, identity: Identity, mut call: Call, work: Work, caller: Caller) {
        let _active = call.conversation.keep_active();
        let project = identity.project();
        let catalogue = self.registry.of(&project);
        let given;
        let (registered, named, arguments) = match work {
            Work::Named(target) => {
                catalogue.resolve(target, |spec| access(&project.settings, identity.who(), spec).is_some())
            }
            Work::Given(registered, arguments) => {
                given = registered;
                (Some(&*given), given.tool.spec().name.clone(), arguments)
            }
        };
        let spec = registered.map(|registered| registered.tool.spec());
        let span = spans::open(&call, spec);
        call.trace = spans::trace_of(&span);
        let has_deadline = caller.is_a_client() && identity.origin == Origin::Mcp;
        let reply_timeout = spec.filter(|_| has_deadline).and_then(|spec| project.settings.reply_timeout(&spec.server));
        let mut passage = Passage {
            record: Record::begin(&self.store.audit, &call, spec, &named),
            deadline: ReplyDeadline::after(reply_timeout),
            arguments: Arc::new(arguments),
            access: None,
            file_hold: None,
            identity,
            call,
            caller,
            named,
            registered,
        };
        self.run_to_the_end(&mut passage).instrument(span).await;
    }

    async fn run_to_the_end<'a>(&'a self, passage: &mut Passage<'a>) {
        let outcome = AssertUnwindSafe(self.pass(passage)).catch_unwind().await.unwrap_or_else(|_| {
            Err(ToolError::failed("The tool failed through a fault in Guichet. It may have done part of its work."))
        });
        match passage.call.take_background().filter(|_| outcome.is_ok()) {
            Some(background) => Box::pin(self.finish_in_background(passage, outcome, background)).await,
            None => {
                self.finish(passage, &outcome).await;
                self.reply(passage, outcome).await;
            }
        }
    }

    async fn finish_in_background(
        &self,
        passage: &mut Passage<'_>,
        started: ToolResult<Output>,
        background: oneshot::Receiver<ToolResult<Output>>,
    ) {
        self.reply(passage, started).await;
        let outcome = self.closing.run_until_cancelled(background).await.and_then(Result::ok);
        let cut_off = || ToolError::refused(Refusal::Cancelled, "Guichet stopped while the work went on.");
        self.finish(passage, &outcome.unwrap_or_else(|| Err(cut_off()))).await;
    }

    async fn finish(&self, passage: &mut Passage<'_>, outcome: &ToolResult<Output>) {
        passage.file_hold = None;
        // A secret may have been set meanwhile. If the vault is away, those that the call began with are masked.
        let _ = self.fetch_secrets(&mut passage.call).await;
        let ending = match outcome {
            Ok(output) if !output.has_failed => "ok",
            Err(ToolError { refusal: Some(refusal), .. }) => refusal.name(),
            Ok(_) | Err(_) => "error",
        };
        let spec = passage.registered.map(|registered| registered.tool.spec());
        let (server, tool) = spec.map_or(("", ""), |spec| (spec.server.as_str(), spec.name.as_str()));
        self.metrics.count([passage.call.project_name().as_str(), server, tool], ending, passage.record.time_run());
        spans::record_outcome(&passage.call, ending);
        passage.record.end(&passage.call, &passage.arguments, outcome).await;
    }

    async fn reply(&self, passage: &mut Passage<'_>, mut outcome: ToolResult<Output>) {
        let tool = passage.registered.map(|registered| registered.tool.clone());
        redact(&passage.call, tool.as_ref().map(|tool| tool.spec()), &mut outcome);
        let passed = Passed { outcome, granted: tool.zip(passage.access) };
        passage.caller.finish(self, &passage.call.conversation, passed).await;
    }
}

fn redact(call: &Call, spec: Option<&ToolSpec>, outcome: &mut ToolResult<Output>) {
    let masking = spec.map_or(Masking::All, |spec| spec.policy.masking);
    if masking != Masking::Nothing {
        mask(&call.secrets.redactions, outcome);
    }
    if masking == Masking::All {
        mask(passwords_for(spec, &call.conversation.passwords.lock()), outcome);
    }
}

fn mask(values: &Redactions, outcome: &mut ToolResult<Output>) {
    match outcome {
        Ok(output) => {
            output.advice.iter_mut().chain([&mut output.text]).for_each(|text| values.apply_to(text));
            values.apply_within(&mut output.value);
            for Part { body, frame, .. } in &mut output.parts {
                values.apply_within(frame);
                if let Body::Text(text) = body {
                    values.apply_to(text);
                }
            }
        }
        Err(error) => error.detail.iter_mut().chain([&mut error.message]).for_each(|text| values.apply_to(text)),
    }
}
