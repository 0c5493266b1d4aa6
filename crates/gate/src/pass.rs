//! The gate itself: the steps of a call, in their order.

use std::{convert::Infallible, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use guichet_core::{
    call::{Call, Origin, Progress, Subject},
    error::{Refusal, ToolError, ToolResult},
    grant::{Access, access},
    output::{Body, Output, Part},
    project::Project,
    redaction::Redactions,
    rule::{Decision, decide},
    spelling::likely,
    text::{cut, visible},
    tool::{Arguments, Asks, Masking, Tool},
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    Gate, Request, Target,
    approvals::{Question, Scope},
    identity::Identity,
    inside::withdrawn,
    present::Presented,
    record::{Audited, Permit, Record},
    registry::Registered,
};

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// One call on its way through.
struct Passage<'a> {
    identity: Identity,
    call: Call,
    /// The tool or resource, as the caller spelled it.
    named: String,
    registered: Option<&'a Registered>,
    arguments: Arguments,
    access: Option<Access>,
    record: Record<'a>,
    cancel: CancellationToken,
    left: CancellationToken,
}

pub(crate) struct Passed {
    pub(crate) outcome: ToolResult<Output>,
    /// The tool and the terms on which the caller has it, if it does.
    pub(crate) granted: Option<(Arc<dyn Tool>, Access)>,
}

impl Gate {
    pub(crate) async fn attend(self: &Arc<Self>, request: Request, left: CancellationToken) -> Presented {
        let Request { identity, conversation, target, cancel, progress, relay, trace } = request;
        let mut call = self.begin_call(&identity, identity.mandate(conversation));
        (call.progress, call.relay, call.mandate.trace) = (progress, relay, trace);
        let conversation = call.conversation.clone();
        let Passed { outcome, granted } = self.take_through(identity, call, target, cancel, left).await;
        self.present(&conversation, granted.as_ref().map(|(tool, access)| (tool.spec(), *access)), outcome).await
    }

    /// However a call ends, it is redacted and audited here.
    pub(crate) async fn take_through(
        &self,
        identity: Identity,
        mut call: Call,
        target: Target,
        cancel: CancellationToken,
        left: CancellationToken,
    ) -> Passed {
        let _active = call.conversation.keep_active();
        call.trace = self.begin_span(call.mandate.trace);
        let project = identity.project();
        let catalogue = self.registry.of(&project);
        let is_granted = |spec: &_| access(&project.settings, identity.who(), spec).is_some();
        let (registered, named, arguments) = catalogue.resolve(target, is_granted);
        let spec = registered.map(|registered| registered.tool.spec());
        let record = Record::begin(&self.store.audit, &call, spec, &named);
        let mut passage = Passage { identity, call, named, registered, arguments, access: None, record, cancel, left };

        let outcome = AssertUnwindSafe(self.pass(&mut passage)).catch_unwind().await;
        let mut outcome = outcome.unwrap_or_else(|_| {
            Err(ToolError::failed("The tool failed through a fault in Guichet. It may have done part of its work."))
        });
        // A secret may have been set meanwhile.
        let _ = self.fetch_secrets(&mut passage.call).await;
        let masking = spec.map_or(Masking::All, |spec| spec.traits.masking);
        if masking != Masking::Nothing {
            redact(&passage.call.secrets.redactions, &mut outcome);
        }
        if masking == Masking::All {
            redact(&passage.call.conversation.passwords.lock(), &mut outcome);
        }
        let ending = match &outcome {
            Ok(output) if !output.has_failed => "ok",
            Err(ToolError { refusal: Some(refusal), .. }) => refusal.name(),
            Ok(_) | Err(_) => "error",
        };
        let (server, tool) = spec.map_or(("", ""), |spec| (spec.server.as_str(), spec.name.as_str()));
        self.metrics.count([project.name.as_str(), server, tool], ending, passage.record.time_run());
        self.end_span(&passage.call, spec, ending);
        passage.record.end(&passage.call, &passage.arguments, &outcome).await;
        Passed { outcome, granted: registered.map(|registered| registered.tool.clone()).zip(passage.access) }
    }

    async fn pass(&self, passage: &mut Passage<'_>) -> ToolResult<Output> {
        if !passage.call.is_nested() && self.draining.is_cancelled() {
            return Err(stopping());
        }
        self.refuse_if_stopped(&passage.call.conversation.key).await?;
        let project = passage.identity.project();
        let registered = passage.registered.ok_or_else(|| self.unknown(passage, Refusal::UnknownTool))?;
        let tool = &*registered.tool;

        passage.access = Some(self.grant(passage, &project, tool)?);
        registered.validator.check(tool.spec(), &mut passage.arguments)?;
        self.throttle.admit(&passage.call.conversation.key, project.settings.limits.calls_per_minute)?;
        let decision = rules(passage, &project, tool)?;
        self.health.check(&project, &tool.spec().server)?;
        self.fetch_secrets(&mut passage.call).await?;
        let subject = tool.inspect(&passage.call, &passage.arguments).await?;
        let permit = if decision == Decision::Ask && passage.identity.origin == Origin::Mcp {
            let (scope, mark) = Box::pin(self.approval(passage, &project, tool, &subject)).await?;
            passage.call.mark = (scope == Scope::Once).then_some(mark);
            self.fetch_secrets(&mut passage.call).await?;
            Box::pin(self.recheck(passage, tool, &subject)).await?;
            Permit::Approved(scope)
        } else {
            Permit::Unasked
        };
        passage.call.site = subject.site;
        let audited = passage.record.intent(&passage.call, &passage.arguments, permit).await?;
        passage.call.id = Some(audited.id());
        let (project, server) = (passage.identity.project(), &tool.spec().server);
        let turn = self.health.take_turn(&project, server)?;
        let outcome = self.run(passage, tool, audited).await;
        self.health.note(&project, server, turn, outcome.as_ref().err());
        outcome
    }

    async fn fetch_secrets(&self, call: &mut Call) -> ToolResult<()> {
        call.secrets = self.store.vault.secrets(call.project_name()).await?;
        Ok(())
    }

    fn grant(&self, passage: &Passage<'_>, project: &Project, tool: &dyn Tool) -> ToolResult<Access> {
        access(&project.settings, passage.identity.who(), tool.spec())
            .ok_or_else(|| self.unknown(passage, Refusal::NotGranted))
    }

    /// A tool that is not granted gets the very words of one that does not exist.
    fn unknown(&self, passage: &Passage<'_>, refusal: Refusal) -> ToolError {
        let granted = self.tools(&passage.identity);
        let named = visible(cut(&passage.named, 200));
        let message = match likely(&passage.named, granted.iter().map(|listed| listed.tool.spec().name.as_str())) {
            _ if named.contains("://") => format!("There is no resource \"{named}\"."),
            Some(near) => format!("There is no tool named \"{named}\". The nearest is {near}."),
            None if granted.is_empty() => {
                format!("There is no tool named \"{named}\". This agent has no tools; the operator can grant some.")
            }
            None => format!("There is no tool named \"{named}\". List the tools to see what there is."),
        };
        ToolError::refused(refusal, message)
    }

    async fn approval(
        &self,
        passage: &Passage<'_>,
        project: &Project,
        tool: &dyn Tool,
        subject: &Subject,
    ) -> ToolResult<(Scope, String)> {
        let patience = Duration::from_secs(project.settings.approvals.wait_seconds.into());
        let conversation = &passage.call.conversation;
        let question = Question { conversation, tool: tool.spec(), arguments: &passage.arguments, subject };
        let mut ticket =
            self.approvals.ask(question, tool.describe(&passage.call, &passage.arguments), patience).await?;
        let mark = std::mem::take(&mut ticket.mark);
        if let Some(answer) = ticket.standing_answer() {
            return Ok((answer?, mark));
        }
        tokio::select! {
            biased;
            error = self.interrupted(passage, "It did not run.") => Err(error),
            () = passage.left.cancelled() => Err(caller_left()),
            () = self.draining.cancelled() => Err(stopping()),
            answer = ticket.wait(patience) => Ok((answer?, mark)),
            never = report_waiting(&passage.call, &tool.spec().name) => match never {},
        }
    }

    /// The wait may have been long, and the token, the files and the page may all have changed.
    async fn recheck(&self, passage: &Passage<'_>, tool: &dyn Tool, approved: &Subject) -> ToolResult<()> {
        if !self.still_holds(&passage.identity).await {
            return Err(withdrawn());
        }
        self.refuse_if_stopped(&passage.call.conversation.key).await?;
        let project = passage.identity.project();
        self.grant(passage, &project, tool)?;
        rules(passage, &project, tool)?;
        if tool.inspect(&passage.call, &passage.arguments).await?.site != approved.site {
            let message = "The page went to another site while the call awaited approval, so it did not run. \
                           Look at the page again.";
            return Err(ToolError::refused(Refusal::Cancelled, message));
        }
        Ok(())
    }

    async fn run(&self, passage: &Passage<'_>, tool: &dyn Tool, _: Audited) -> ToolResult<Output> {
        let of_server = passage.identity.project().settings.server(&tool.spec().server).call_timeout();
        let deadline = if tool.spec().traits.keeps_own_time { Duration::MAX } else { of_server };
        let work = async {
            // A script's calls share its slot, or enough scripts would wait for each other for ever.
            let _slot = match passage.call.is_nested() {
                true => None,
                false => Some(self.throttle.slots(&passage.call.conversation.key).acquire_owned().await),
            };
            if passage.left.is_cancelled() {
                return Err(caller_left());
            }
            tool.run(&passage.call, &passage.arguments).await
        };
        tokio::select! {
            biased;
            error = self.interrupted(passage, "It may have done part of its work.") => Err(error),
            outcome = timeout(deadline, work) => outcome.unwrap_or_else(|_| {
                let (name, seconds) = (&tool.spec().name, deadline.as_secs());
                Err(ToolError::failed(format!("{name} was stopped after {seconds} s. It may have done part of its work.")))
            }),
        }
    }

    async fn interrupted(&self, passage: &Passage<'_>, consequence: &str) -> ToolError {
        let cause = tokio::select! {
            () = passage.cancel.cancelled() => "The call was cancelled.",
            () = passage.call.conversation.ended.cancelled() => "The session ended during the call.",
            () = self.closing.cancelled() => "Guichet stopped during the call.",
        };
        ToolError::refused(Refusal::Cancelled, format!("{cause} {consequence}"))
    }
}

fn rules(passage: &Passage<'_>, project: &Project, tool: &dyn Tool) -> ToolResult<Decision> {
    let traits = tool.spec().traits;
    let asks = if traits.is_covered_by_script && passage.call.is_nested() { Asks::No } else { traits.asks };
    match decide(&project.settings.rules, &passage.identity.agent, tool.spec(), asks, &passage.arguments) {
        Decision::Deny => Err(ToolError::refused(
            Refusal::DeniedByRule,
            format!("A rule of the operator's denies this call to {}. Do not try it another way.", tool.spec().name),
        )),
        decision @ (Decision::Allow | Decision::Ask) => Ok(decision),
    }
}

fn redact(values: &Redactions, outcome: &mut ToolResult<Output>) {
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

fn stopping() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "Guichet is stopping, so the call did not run. Try again in a moment.")
}

fn caller_left() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "The caller left before the call could start. It did not run.")
}

async fn report_waiting(call: &Call, tool: &str) -> Infallible {
    loop {
        if let Some(listener) = call.listener() {
            listener.tell(Progress::Waiting(format!("Waiting for the operator to approve {tool}."))).await;
        }
        tokio::time::sleep(PROGRESS_EVERY).await;
    }
}
