//! Holds a call to the policy as it stands now: when the call arrives, after each wait, and while it runs.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{ErrorCause, Refusal, ToolError, ToolResult},
    policy::{grant::access, rule::CallSite},
    settings::{custom_tool, project::Project, rule::Decision},
    tool::{call::Origin, invoker::Authorization},
};
use guichet_store::Store;
use tokio::{sync::watch, time::sleep};

use super::rules::apply_rules;
use crate::{
    approval::check_files_unchanged,
    identity::{Authenticator, Identity},
};

/// A process that nobody tells of a revocation, such as `guichet powershell`, finds it this soon.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct PolicyEnforcer {
    store: Arc<Store>,
    authenticator: Arc<Authenticator>,
    access_changed: watch::Sender<()>,
}

/// Wakes at each change that may withdraw a call.
pub(crate) struct PolicyChanges {
    project: watch::Receiver<Arc<Project>>,
    access: watch::Receiver<()>,
}

impl PolicyEnforcer {
    pub(crate) fn new(store: Arc<Store>, authenticator: Arc<Authenticator>) -> Self {
        Self { store, authenticator, access_changed: watch::Sender::new(()) }
    }

    /// Wakes the running calls, because a token may have been revoked or an agent stopped.
    pub(crate) fn notify_access_changed(&self) {
        self.access_changed.send_replace(());
    }

    pub(crate) fn watch_changes(&self, identity: &Identity) -> PolicyChanges {
        PolicyChanges { project: identity.project_changes(), access: self.access_changed.subscribe() }
    }

    /// Fails if the agent is stopped, or is no longer who it was let in as.
    pub(crate) async fn check_caller(&self, identity: &Identity) -> ToolResult<()> {
        if self.store.stopped_agents.contains(&identity.project().name, &identity.agent).await? {
            let message = "The operator has stopped this agent, and none of its calls run. Tell the user, and do not \
                           try another way.";
            return Err(ToolError::refused(Refusal::Stopped, message));
        }
        if self.authenticator.is_still_valid(identity).await? { Ok(()) } else { Err(access_withdrawn()) }
    }

    /// Decides again on a call that has waited and has not started.
    pub(crate) async fn recheck(&self, identity: &Identity, authorization: &Authorization) -> ToolResult<()> {
        // The files come first, because hashing them may itself be a long wait.
        check_files_unchanged(&self.store, &identity.project, authorization).await?;
        let decision = self.check_policy(identity, authorization).await.map_err(before_start)?;
        let needs_approval = decision == Decision::Ask && identity.origin == Origin::Mcp;
        if needs_approval && !authorization.is_approved {
            let message =
                "A rule changed while the call waited, and it now needs approval. It did not run. Make it again.";
            return Err(ToolError::refused(Refusal::Cancelled, message));
        }
        Ok(())
    }

    /// Returns the refusal once the call would be refused.
    pub(crate) async fn until_withdrawn(
        &self,
        identity: &Identity,
        authorization: &Authorization,
        mut changes: PolicyChanges,
    ) -> ToolError {
        loop {
            changes.next().await;
            match Box::pin(self.check_policy(identity, authorization)).await {
                Ok(_) => {}
                // A store that is away has withdrawn nothing, and is asked again at the next poll.
                Err(error) if error.cause == ErrorCause::Store => {}
                Err(refusal) => return refusal,
            }
        }
    }

    async fn check_policy(&self, identity: &Identity, authorization: &Authorization) -> ToolResult<Decision> {
        self.check_caller(identity).await?;
        let project = identity.project();
        let spec = authorization.tool.spec();
        let is_declared =
            spec.server != custom_tool::SERVER || project.custom_tools.iter().any(|tool| tool.spec.name == spec.name);
        if !is_declared || access(&project.settings, identity.who(), spec).is_none() {
            let message = format!("The agent is no longer granted {}.", spec.name);
            return Err(ToolError::refused(Refusal::NotGranted, message));
        }
        let site = CallSite::Known(authorization.site.as_ref());
        apply_rules(&project, &authorization.caller_context, spec, &authorization.arguments, site)
    }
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

/// Adds to a refusal that its call had not started.
pub(crate) fn before_start(refusal: ToolError) -> ToolError {
    ToolError { message: format!("{} It did not run.", refusal.message), ..refusal }
}

pub(crate) fn access_withdrawn() -> ToolError {
    ToolError::refused(Refusal::NotGranted, "This agent's access was withdrawn.")
}
