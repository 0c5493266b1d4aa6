//! Applies the operator's present word to a call: when it arrives, after each wait, and while it runs.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{Blame, Refusal, ToolError, ToolResult},
    network::site::{Site, read_url},
    policy::{
        grant::access,
        rule::{CallSite, RuleInput, decide},
    },
    settings::{custom_tool, project::Project, rule::Decision},
    spec::{Arguments, Asks, ToolSpec},
    tool::{
        call::{Origin, Subject},
        invoker::{Authorization, CallerContext},
    },
};
use tokio::{sync::watch, time::sleep};

use crate::{Gate, identity::Identity};

/// A process that nobody tells of a revocation, such as `guichet powershell`, finds it this soon.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Wakes at each change that may withdraw a call.
pub(crate) struct PolicyChanges {
    project: watch::Receiver<Arc<Project>>,
    access: watch::Receiver<()>,
}

impl PolicyChanges {
    async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.project.changed() => {}
            Ok(()) = self.access.changed() => {}
            () = sleep(POLL_INTERVAL) => {}
        }
    }
}

pub(crate) fn withdrawn() -> ToolError {
    ToolError::refused(Refusal::NotGranted, "This agent's access was withdrawn.")
}

impl Gate {
    /// Makes the store's revocations and stops hold now. A stopped agent's sessions end, and with them its calls,
    /// requests, tasks and tabs.
    pub async fn enforce_access(&self) {
        self.store.tokens.reload();
        self.store.stops.reload().await;
        for conversation in self.conversations() {
            let key = &conversation.key;
            if self.store.stops.has(&key.project, &key.agent).await.is_ok_and(|is_stopped| is_stopped) {
                self.end(key);
            }
        }
        self.access_changed.send_replace(());
    }

    pub(crate) fn policy_changes(&self, identity: &Identity) -> PolicyChanges {
        PolicyChanges { project: identity.project_changes(), access: self.access_changed.subscribe() }
    }

    /// Fails if the agent is stopped, or is no longer who it was let in as.
    pub(crate) async fn check_caller(&self, identity: &Identity) -> ToolResult<()> {
        if self.store.stops.has(&identity.project().name, &identity.agent).await? {
            let message = "The operator has stopped this agent, and none of its calls run. Tell the user, and do not \
                           try another way.";
            return Err(ToolError::refused(Refusal::Stopped, message));
        }
        if self.is_still_valid(identity).await? { Ok(()) } else { Err(withdrawn()) }
    }

    /// Decides again on a call that has waited and has not started.
    pub(crate) async fn recheck(&self, identity: &Identity, authorization: &Authorization) -> ToolResult<()> {
        // The files come first, because hashing them may itself be a long wait.
        self.check_named_files(identity, authorization).await?;
        let asks = self.check_policy(identity, authorization).await? == Decision::Ask && identity.origin == Origin::Mcp;
        if asks && !authorization.is_approved {
            let message =
                "A rule changed while the call waited, and it now needs approval. It did not run. Make it again.";
            return Err(ToolError::refused(Refusal::Cancelled, message));
        }
        Ok(())
    }

    /// Returns the refusal once the call would be refused. A store that is away has withdrawn nothing.
    pub(crate) async fn until_withdrawn(
        &self,
        identity: &Identity,
        authorization: &Authorization,
        mut changes: PolicyChanges,
    ) -> ToolError {
        loop {
            changes.next().await;
            match Box::pin(self.check_policy(identity, authorization)).await {
                Err(refusal) if refusal.blame != Blame::Store => return refusal,
                Ok(_) | Err(_) => {}
            }
        }
    }

    async fn check_policy(&self, identity: &Identity, authorization: &Authorization) -> ToolResult<Decision> {
        self.check_caller(identity).await?;
        let project = identity.project();
        let spec = authorization.tool.spec();
        let is_declared =
            spec.server != custom_tool::SERVER || project.custom_tools.iter().any(|it| it.spec.name == spec.name);
        if !is_declared || access(&project.settings, identity.who(), spec).is_none() {
            return Err(ToolError::refused(
                Refusal::NotGranted,
                format!("The agent is no longer granted {}.", spec.name),
            ));
        }
        let site = CallSite::Known(authorization.site.as_ref());
        apply_rules(&project, &authorization.caller_context, spec, &authorization.arguments, site)
    }
}

/// The site that a call acts on, or else the one that a built-in tool's `url` names.
pub(crate) fn site_for_rules(spec: &ToolSpec, arguments: &Arguments, subject: &Subject) -> Option<Site> {
    let is_built_in = spec.foreign.is_none() && spec.server != custom_tool::SERVER;
    if subject.site.is_some() || !is_built_in {
        return subject.site.clone();
    }
    Some(Site::of(&read_url(arguments.get("url")?.as_str()?)?))
}

/// Says whether the call runs or asks, and fails if a rule denies it.
pub(crate) fn apply_rules(
    project: &Project,
    caller_context: &CallerContext,
    spec: &ToolSpec,
    arguments: &Arguments,
    site: CallSite<'_>,
) -> ToolResult<Decision> {
    let is_covered = spec.policy.is_covered_by_script && caller_context.depth > 0;
    let asks = if is_covered { Asks::No } else { spec.policy.asks };
    match decide(
        &project.settings.rules,
        RuleInput { agent: &caller_context.key.agent, tool: spec, arguments, site },
        asks,
    ) {
        Decision::Deny => Err(ToolError::refused(
            Refusal::DeniedByRule,
            format!("A rule of the operator's denies this call to {}. Do not try it another way.", spec.name),
        )),
        decision @ (Decision::Allow | Decision::ConfirmSends | Decision::Ask) => Ok(decision),
    }
}
