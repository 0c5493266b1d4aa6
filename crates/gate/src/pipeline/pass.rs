//! The gate itself: the steps of a call, in their order.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::{
        flow::Proposal,
        grant::{Access, access},
        rule::{CallSite, RuleInput, matching_rule},
    },
    settings::project::Project,
    spec::Arguments,
    text::{cut, spelling::likely, visible},
    tool::{
        Tool,
        call::{Call, Subject},
        invoker::Authorization,
        output::Output,
    },
};
use tokio_util::sync::CancellationToken;

use crate::{
    Gate,
    approval::{
        approvals::{Preview, Question, Scope},
        file_holds::FileHold,
        requirement::{Screening, note_outcome},
        waiting::{is_background, max_wait},
    },
    audit::{Audited, Permit, Record},
    identity::Identity,
    pipeline::caller::{Caller, ReplyDeadline, caller_left},
    policy::enforcer::{PolicyChanges, apply_rules, site_for_rules},
    tools::registry::Registered,
};

/// One call on its way through.
pub(crate) struct Passage<'a> {
    pub(crate) identity: Identity,
    pub(crate) call: Call,
    pub(crate) caller: Caller,
    /// The tool or resource, as the caller spelled it.
    pub(crate) named: String,
    pub(crate) registered: Option<&'a Registered>,
    pub(crate) arguments: Arc<Arguments>,
    pub(crate) access: Option<Access>,
    pub(crate) record: Record<'a>,
    pub(crate) deadline: ReplyDeadline,
    pub(crate) file_hold: Option<FileHold<'a>>,
}

impl Gate {
    pub(crate) async fn pass<'a>(&'a self, passage: &mut Passage<'a>) -> ToolResult<Output> {
        let changes = self.policy_changes(&passage.identity);
        self.check_caller(&passage.identity).await?;
        let project = passage.identity.project();
        let registered = passage.registered.ok_or_else(|| self.unknown(passage, Refusal::UnknownTool))?;
        let tool = &registered.tool;
        let spec = tool.spec();

        passage.access = Some(self.grant(passage, &project, &**tool)?);
        registered.validator.check(spec, Arc::make_mut(&mut passage.arguments))?;
        self.throttle.admit(&passage.call.conversation.key, project.settings.limits.calls_per_minute)?;
        apply_rules(&project, &passage.call.caller_context, spec, &passage.arguments, CallSite::Unknown)?;
        if let Some(unfinished) = self.unfinished.find(&passage.call, spec, &passage.arguments) {
            return Box::pin(self.join(passage, unfinished)).await;
        }
        if !passage.call.is_nested() && self.draining.is_cancelled() {
            return Err(stopping());
        }
        self.health.check(&project, &spec.server)?;
        self.fetch_secrets(&mut passage.call).await?;
        let subject = passage.deadline.bound(tool.inspect(&passage.call, &passage.arguments)).await?;
        let site = site_for_rules(spec, &passage.arguments, &subject);
        let decision = apply_rules(
            &project,
            &passage.call.caller_context,
            spec,
            &passage.arguments,
            CallSite::Known(site.as_ref()),
        )?;
        passage.call.scripts = Arc::new(subject.scripts.clone());
        let mut authorization = Authorization {
            caller_context: passage.call.caller_context.clone(),
            tool: tool.clone(),
            arguments: passage.arguments.clone(),
            scripts: passage.call.scripts.clone(),
            site,
            is_approved: false,
            files: None,
        };
        // It is looked up on both sides of the wait, since the answer that covers the call may come or go meanwhile.
        passage.call.confirms_sends =
            self.confirms_sends(&project, &passage.call, &subject, authorization.site.as_ref());
        let arguments = passage.arguments.clone();
        let proposal = Proposal { outbound: &subject.outbound, policy: &spec.policy, arguments: &arguments };
        let site = CallSite::Known(authorization.site.as_ref());
        let ruled = RuleInput { agent: &passage.identity.agent, tool: spec, arguments: &arguments, site };
        let rule = matching_rule(&project.settings.rules, ruled).map(|rule| rule.decision);
        let screening = Screening::of(&passage.call, passage.identity.origin, proposal, rule, decision);
        let scope = if screening.asks(&passage.call) {
            Some(Box::pin(self.approve(passage, &mut authorization, &subject, &screening)).await?)
        } else {
            None
        };
        let permit = scope.map_or(Permit::Unasked, Permit::Approved);
        passage.call.confirms_sends |= permit.confirms_sends()
            || self.confirms_sends(&project, &passage.call, &subject, authorization.site.as_ref());
        if spec.policy.writes_path && passage.file_hold.is_none() {
            passage.file_hold = self.file_holds.hold_for_writing(&passage.call, &passage.arguments)?;
        }
        passage.call.site = subject.site.clone();
        passage.call.authorization = Some(authorization.clone());
        let audited = passage.record.intent(&passage.call, &passage.arguments, permit).await?;
        passage.call.id = Some(audited.id());
        let project = passage.identity.project();
        let turn = self.health.take_turn(&project, &spec.server)?;
        screening.let_through(&mut passage.call, proposal, scope);
        let outcome = self.run(passage, &authorization, changes, audited).await;
        note_outcome(&passage.call, spec, &arguments, &subject.outbound, &outcome);
        self.health.note(&project, &spec.server, turn, outcome.as_ref().err());
        outcome
    }

    pub(crate) async fn fetch_secrets(&self, call: &mut Call) -> ToolResult<()> {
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
            _ if named.ends_with(" /files") => "This agent has no workspace.".to_owned(),
            Some(near) => format!("There is no tool named \"{named}\". The nearest is {near}."),
            None if granted.is_empty() => {
                format!("There is no tool named \"{named}\". This agent has no tools; the operator can grant some.")
            }
            None => format!("There is no tool named \"{named}\". List the tools to see what there is."),
        };
        ToolError::refused(refusal, message)
    }

    /// Gets the operator's answer, and then holds the call to what the operator was shown.
    async fn approve<'a>(
        &'a self,
        passage: &mut Passage<'a>,
        authorization: &mut Authorization,
        subject: &Subject,
        screening: &Screening,
    ) -> ToolResult<Scope> {
        let tool = authorization.tool.clone();
        let (scope, preview) = self.ask(passage, authorization, subject, screening).await?;
        authorization.is_approved = true;
        if let Some(Preview { target, files }) = preview {
            passage.call.mark = (scope == Scope::Once).then_some(target.mark);
            passage.file_hold = self.file_holds.hold_approved(&passage.call, tool.spec(), &passage.arguments)?;
            authorization.files = files;
        }
        // The wait may have been long, and the token, the files and the page may all have changed.
        self.fetch_secrets(&mut passage.call).await?;
        self.grant(passage, &passage.identity.project(), &*tool)?;
        self.recheck(&passage.identity, authorization).await?;
        let now = passage.deadline.bound(tool.inspect(&passage.call, &passage.arguments)).await?;
        let change = match now {
            _ if now == *subject => return Ok(scope),
            _ if now.site != subject.site => "The page went to another site",
            _ if now.scripts != subject.scripts => "The saved script was changed",
            _ => "The settings changed",
        };
        let message = format!("{change} while the call awaited approval, so it did not run. Look at it again.");
        Err(ToolError::refused(Refusal::Cancelled, message))
    }

    async fn ask(
        &self,
        passage: &mut Passage<'_>,
        authorization: &Authorization,
        subject: &Subject,
        screening: &Screening,
    ) -> ToolResult<(Scope, Option<Preview>)> {
        let Passage { identity, call, caller, arguments, record, deadline, .. } = passage;
        let tool = &authorization.tool;
        let spec = tool.spec();
        let longest_wait = max_wait(call);
        let explanation = screening.explain(call, spec, subject, arguments);
        let question = Question {
            conversation: &call.conversation,
            tool: spec,
            arguments,
            subject,
            screening,
            explanation: &explanation,
        };
        let preview = deadline.bound(async {
            record.note_unanswered(self.unanswered.admit(call, spec, arguments)?);
            let target = tool.describe(call, arguments).await?;
            let files = self.digest_named_files(&call.conversation, spec, arguments, &subject.scripts).await?;
            Ok(Preview { target, files })
        });
        let mut ticket = self.approvals.ask(question, preview, longest_wait).await?;
        let preview = ticket.preview.take();
        record.note_approval(subject, &explanation, preview.as_ref());
        if let Some(answer) = ticket.standing_answer() {
            return Ok((answer?, preview));
        }
        let withdrawal = self.until_withdrawn(identity, authorization, self.policy_changes(identity));
        tokio::select! {
            biased;
            cause = self.interruption(call, &caller.cancel) => Err(with_consequence(cause, call)),
            () = caller.left.cancelled() => Err(caller_left()),
            // Workers put their items back as the server stops, so that a stop does not count as a failed attempt.
            () = self.draining.cancelled(), if !is_background(call) => Err(stopping()),
            cause = withdrawal, if is_background(call) => Err(with_consequence(cause, call)),
            answer = self.await_answer(call, ticket, longest_wait.min(deadline.time_left())) => {
                if answer.as_ref().err().is_none_or(|error| error.refusal == Some(Refusal::Denied)) {
                    record.note_answered();
                }
                Ok((answer?, preview))
            }
        }
    }

    async fn run(
        &self,
        passage: &mut Passage<'_>,
        authorization: &Authorization,
        changes: PolicyChanges,
        _: Audited,
    ) -> ToolResult<Output> {
        let Passage { identity, call, caller, arguments, access, deadline, .. } = passage;
        let call = &*call;
        let tool = &authorization.tool;
        let of_server = identity.project().settings.server(&tool.spec().server).call_timeout();
        let time_limit = if tool.spec().policy.keeps_own_time { Duration::MAX } else { of_server };
        let mut work = pin!(call.caller_context.waits.timeout(time_limit, async {
            // A script's calls share its slot, or enough scripts would wait for each other for ever.
            let _slot = if call.is_nested() {
                None
            } else {
                Some(call.acquire(self.throttle.slots(&call.conversation.key)).await?)
            };
            call.mark_started();
            tool.run(call, arguments).await
        }));
        let mut withdrawal = pin!(self.until_withdrawn(identity, authorization, changes));
        loop {
            let left_in_time = async {
                caller.left.cancelled().await;
                if call.has_started() { pending().await } else { caller_left() }
            };
            tokio::select! {
                biased;
                cause = self.interruption(call, &caller.cancel) => return Err(with_consequence(cause, call)),
                cause = &mut withdrawal => return Err(with_consequence(cause, call)),
                error = left_in_time => return Err(error),
                outcome = &mut work => return outcome.unwrap_or_else(|| Err(timed_out(&**tool, time_limit))),
                () = deadline.passed(call.relay.as_ref()), if caller.awaits_reply() => {}
            }
            Box::pin(self.answer_still_running(call, caller, authorization, *access)).await;
        }
    }

    async fn interruption(&self, call: &Call, cancel: &CancellationToken) -> ToolError {
        let cause = tokio::select! {
            () = cancel.cancelled() => "The call was cancelled.",
            () = call.conversation.ended.cancelled() => "The session ended during the call.",
            () = self.closing.cancelled() => "Guichet stopped during the call.",
        };
        ToolError::refused(Refusal::Cancelled, cause)
    }
}

fn with_consequence(cause: ToolError, call: &Call) -> ToolError {
    let consequence = if call.has_started() { "It may have done part of its work." } else { "It did not run." };
    ToolError { message: format!("{} {consequence}", cause.message), ..cause }
}

fn timed_out(tool: &dyn Tool, time_limit: Duration) -> ToolError {
    let name = &tool.spec().name;
    ToolError::failed(format!(
        "{name} was stopped after {} s. It may have done part of its work.",
        time_limit.as_secs()
    ))
}

fn stopping() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "Guichet is stopping, so the call did not run. Try again in a moment.")
}
