//! The gate itself: the steps of a call, in their order.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::{
        flow::Proposal,
        grant::{Access, access},
        rule::CallSite,
    },
    settings::project::Project,
    spec::ToolSpec,
    tool::{
        call::{Call, CallInspection},
        invoker::Authorization,
        output::Output,
    },
};

use super::{call_state::CallState, call_tracker::server_stopping, caller::caller_left, gate::Gate};
use crate::{
    approval::{
        ApprovalOutcome, ApprovalQuestion, ApprovalRequirement, ApprovalScope, ApprovalSnapshot, await_answer,
        confirms_sends, digest_named_files, is_background, max_wait,
    },
    audit::Audited,
    policy::{PolicyChanges, before_start, flow, site_for_rules},
    tools::unknown_tool_message,
};

impl Gate {
    pub(super) async fn pass<'a>(&'a self, state: &mut CallState<'a>) -> ToolResult<Output> {
        // Is this caller let in, with this tool and these arguments?
        let policy_changes = self.policy.watch_changes(&state.identity);
        self.policy.check_caller(&state.identity).await?;
        let project = state.identity.project();
        let registered = state.registered.ok_or_else(|| self.unknown_tool(state, Refusal::UnknownTool))?;
        let spec = registered.tool.spec();
        state.access = Some(self.check_grant(state, &project, spec)?);
        registered.validator.check(spec, Arc::make_mut(&mut state.arguments))?;
        self.throttle.admit_call(&state.call.conversation.key, project.settings.limits.calls_per_minute)?;
        state.apply_rules(&project, spec, CallSite::Unknown)?;
        if let Some(identical) = self.unfinished.find_identical(&state.call, spec, &state.arguments) {
            return Box::pin(self.unfinished.join(state, identical)).await;
        }
        self.calls.check_not_draining(&state.call)?;
        let has_breaker = !spec.policy.is_standalone;
        if has_breaker {
            self.health.check_breaker(&project, &spec.server)?;
        }

        // What would the call act on, and must the operator approve that?
        self.load_secrets(&mut state.call).await?;
        let subject = state.deadline.limit(registered.tool.inspect(&state.call, &state.arguments)).await?;
        let site = site_for_rules(spec, &state.arguments, &subject);
        let decision = state.apply_rules(&project, spec, CallSite::Known(site.as_ref()))?;
        state.call.scripts = Arc::new(subject.scripts.clone());
        let mut authorization = state.authorization(&registered.tool, site);
        self.note_confirms_sends(&mut state.call, &project, &subject, &authorization, ApprovalOutcome::NotRequired);
        let arguments = state.arguments.clone();
        let proposal = Proposal { outbound: &subject.outbound, policy: &spec.policy, arguments: &arguments };
        let requirement = state.approval_requirement(&project, &authorization, proposal, decision);
        let approval = if requirement.needs_approval(&state.call) {
            Box::pin(self.get_approval(state, &mut authorization, &subject, &requirement)).await?
        } else {
            ApprovalOutcome::NotRequired
        };
        self.note_confirms_sends(&mut state.call, &project, &subject, &authorization, approval);
        if spec.policy.writes_path && state.file_hold.is_none() {
            state.file_hold = self.file_holds.hold_for_writing(&state.call, &state.arguments)?;
        }

        // The call is let through. It runs once its intent is in the audit log.
        state.call.site = subject.site.clone();
        state.call.authorization = Some(authorization.clone());
        let audited = state.audit.write_intent(&state.call, &state.arguments, approval).await?;
        state.call.id = Some(audited.row_id());
        let project = state.identity.project();
        let permit = if has_breaker { Some(self.health.acquire_permit(&project, &spec.server)?) } else { None };
        flow::note_start(&mut state.call, proposal, &requirement, approval);
        let result = self.run_tool(state, &authorization, policy_changes, audited).await;
        flow::note_result(&state.call, spec, &arguments, &subject.outbound, &result);
        if let Some(permit) = permit {
            self.health.record_result(&project, &spec.server, permit, result.as_ref().err());
        }
        result
    }

    fn check_grant(&self, state: &CallState<'_>, project: &Project, spec: &ToolSpec) -> ToolResult<Access> {
        let access = access(&project.settings, state.identity.who(), spec);
        access.ok_or_else(|| self.unknown_tool(state, Refusal::NotGranted))
    }

    /// A tool that is not granted gets the very words of one that does not exist.
    fn unknown_tool(&self, state: &CallState<'_>, refusal: Refusal) -> ToolError {
        ToolError::refused(refusal, unknown_tool_message(&state.requested_name, &self.tools(&state.identity)))
    }

    pub(super) async fn load_secrets(&self, call: &mut Call) -> ToolResult<()> {
        call.secrets = self.store.vault.secrets(call.project_name()).await?;
        Ok(())
    }

    /// This runs before and after the wait for approval, since the answer that covers the call may come or go.
    fn note_confirms_sends(
        &self,
        call: &mut Call,
        project: &Project,
        subject: &CallInspection,
        authorization: &Authorization,
        approval: ApprovalOutcome,
    ) {
        let site = authorization.site.as_ref();
        call.confirms_sends |=
            approval.confirms_sends() || confirms_sends(&self.approvals, project, call, subject, site);
    }

    /// Gets the operator's approval, and then holds the call to what the operator was shown.
    async fn get_approval<'a>(
        &'a self,
        state: &mut CallState<'a>,
        authorization: &mut Authorization,
        subject: &CallInspection,
        requirement: &ApprovalRequirement,
    ) -> ToolResult<ApprovalOutcome> {
        let tool = authorization.tool.clone();
        let (scope, snapshot) = self.ask_operator(state, authorization, subject, requirement).await?;
        authorization.is_approved = true;
        if let Some(ApprovalSnapshot { preview, files }) = snapshot {
            if scope == ApprovalScope::Once {
                state.call.approved_fingerprint = Some(preview.fingerprint);
            }
            state.file_hold = self.file_holds.hold_approved(&state.call, tool.spec(), &state.arguments)?;
            authorization.files = files;
        }
        // The wait may have been long, and the token, the files and the page may all have changed.
        self.load_secrets(&mut state.call).await?;
        self.check_grant(state, &state.identity.project(), tool.spec())?;
        self.policy.recheck(&state.identity, authorization).await?;
        let current_subject = state.deadline.limit(tool.inspect(&state.call, &state.arguments)).await?;
        check_subject_unchanged(subject, &current_subject)?;
        Ok(ApprovalOutcome::Approved(scope))
    }

    async fn ask_operator(
        &self,
        state: &mut CallState<'_>,
        authorization: &Authorization,
        subject: &CallInspection,
        requirement: &ApprovalRequirement,
    ) -> ToolResult<(ApprovalScope, Option<ApprovalSnapshot>)> {
        let CallState { identity, call, caller, arguments, audit, deadline, .. } = state;
        let spec = authorization.tool.spec();
        let max_wait = max_wait(call);
        let conversation = &call.conversation;
        let explanation = &requirement.explain(call, spec, subject, arguments);
        let question = ApprovalQuestion { conversation, spec, arguments, subject, requirement, explanation };
        let take_snapshot = deadline.limit(async {
            audit.note_unanswered(self.unanswered.admit(call, spec, arguments)?);
            let preview = authorization.tool.describe(call, arguments).await?;
            let files = digest_named_files(&self.store, conversation, spec, arguments, &subject.scripts).await?;
            Ok(ApprovalSnapshot { preview, files })
        });
        let mut ticket = self.approvals.ask(question, take_snapshot, max_wait).await?;
        let snapshot = ticket.snapshot.take();
        audit.note_approval(subject, explanation, snapshot.as_ref());
        if let Some(answer) = ticket.try_answer() {
            return Ok((answer?, snapshot));
        }
        let withdrawal = self.policy.until_withdrawn(identity, authorization, self.policy.watch_changes(identity));
        let answer = tokio::select! {
            biased;
            cause = self.calls.until_interrupted(call, &caller.cancel) => return Err(with_consequence(cause, call)),
            () = caller.left.cancelled() => return Err(caller_left()),
            // Workers put their items back as the server stops, so that a stop does not count as a failed attempt.
            () = self.calls.draining.cancelled(), if !is_background(call) => return Err(server_stopping()),
            cause = withdrawal, if is_background(call) => return Err(with_consequence(cause, call)),
            answer = await_answer(&self.console_link, call, ticket, max_wait.min(deadline.time_left())) => answer,
        };
        if matches!(answer, Ok(_) | Err(ToolError { refusal: Some(Refusal::Denied), .. })) {
            audit.note_answered();
        }
        Ok((answer?, snapshot))
    }

    /// Takes an [`Audited`], so that no tool can be run before its intent is written.
    async fn run_tool(
        &self,
        state: &mut CallState<'_>,
        authorization: &Authorization,
        policy_changes: PolicyChanges,
        _: Audited,
    ) -> ToolResult<Output> {
        let CallState { identity, call, caller, arguments, access, deadline, .. } = state;
        let call = &*call;
        let spec = authorization.tool.spec();
        let call_timeout = call_timeout(&identity.project(), spec);
        let mut run = pin!(call.caller_context.waits.timeout(call_timeout, async {
            // A script's calls share its slot, or enough scripts would wait for each other for ever.
            let _slot = if call.is_nested() {
                None
            } else {
                Some(call.acquire(self.throttle.slots(&call.conversation.key)).await?)
            };
            call.mark_started();
            authorization.tool.run(call, arguments).await
        }));
        let mut withdrawal = pin!(self.policy.until_withdrawn(identity, authorization, policy_changes));
        loop {
            let left_before_start = async {
                caller.left.cancelled().await;
                if call.has_started() { pending().await } else { caller_left() }
            };
            tokio::select! {
                biased;
                cause = self.calls.until_interrupted(call, &caller.cancel) => return Err(with_consequence(cause, call)),
                cause = &mut withdrawal => return Err(with_consequence(cause, call)),
                error = left_before_start => return Err(error),
                result = &mut run => return result.unwrap_or_else(|| Err(timed_out(spec, call_timeout))),
                () = deadline.until_passed(call.relay.as_ref()), if caller.awaits_reply() => {}
            }
            Box::pin(self.unfinished.reply_still_running(&self.presenter, call, caller, authorization, *access)).await;
        }
    }
}

fn check_subject_unchanged(approved: &CallInspection, current: &CallInspection) -> ToolResult<()> {
    if current == approved {
        return Ok(());
    }
    let change = if current.site != approved.site {
        "The page went to another site"
    } else if current.scripts != approved.scripts {
        "The saved script was changed"
    } else {
        "The settings changed"
    };
    let message = format!("{change} while the call awaited approval, so it did not run. Look at it again.");
    Err(ToolError::refused(Refusal::Cancelled, message))
}

fn call_timeout(project: &Project, spec: &ToolSpec) -> Duration {
    if spec.policy.keeps_own_time { Duration::MAX } else { project.settings.server(&spec.server).call_timeout() }
}

fn with_consequence(cause: ToolError, call: &Call) -> ToolError {
    if !call.has_started() {
        return before_start(cause);
    }
    ToolError { message: format!("{} It may have done part of its work.", cause.message), ..cause }
}

fn timed_out(spec: &ToolSpec, timeout: Duration) -> ToolError {
    let seconds = timeout.as_secs();
    ToolError::failed(format!("{} was stopped after {seconds} s. It may have done part of its work.", spec.name))
}
