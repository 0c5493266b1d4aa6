//! Says who is calling: the holder of a token, the agent `local`, or the operator.

use std::sync::Arc;

use guichet_core::{
    conversation::ConversationKey,
    names::{AgentName, ConversationId, ProjectName, UserName},
    policy::{flow::Reach, grant::Who},
    settings::project::Project,
    tool::{approval_waits::ApprovalWaits, call::Origin, invoker::CallerContext},
};
use guichet_store::{
    StoreError, StoreResult,
    audit::{Decision, Entry},
    tokens::TokenHash,
};
use tokio::sync::watch;

use crate::Gate;

/// Proof that a caller is an agent of a project. Only the gate makes one.
#[derive(Clone)]
pub struct Identity {
    pub(crate) project: watch::Receiver<Arc<Project>>,
    pub(crate) agent: AgentName,
    user: Option<UserName>,
    pub(crate) origin: Origin,
    token: Option<TokenHash>,
}

impl Identity {
    fn local(project: watch::Receiver<Arc<Project>>) -> Self {
        Self { project, agent: AgentName::local(), user: None, origin: Origin::Mcp, token: None }
    }

    #[must_use]
    pub fn for_user(self, user: Option<UserName>) -> Self {
        Self { user, ..self }
    }

    pub(crate) fn who(&self) -> Who<'_> {
        Who { agent: &self.agent, user: self.user.as_ref() }
    }

    pub fn project(&self) -> Arc<Project> {
        self.project.borrow().clone()
    }

    /// Wakes at each later change to the project's files.
    pub fn project_changes(&self) -> watch::Receiver<Arc<Project>> {
        let mut changes = self.project.clone();
        changes.mark_unchanged();
        changes
    }

    pub fn conversation(&self, id: ConversationId) -> ConversationKey {
        ConversationKey { project: self.project().name.clone(), agent: self.agent.clone(), user: self.user.clone(), id }
    }

    /// For a call that the caller makes itself.
    pub(crate) fn caller_context(&self, id: ConversationId) -> CallerContext {
        let token_hash = self.token.clone().map(|token| token.0);
        CallerContext {
            key: self.conversation(id),
            origin: self.origin,
            token_hash,
            parent_id: None,
            depth: 0,
            custom_tool: None,
            media: None,
            reach: Reach::Guarded,
            trace: None,
            waits: ApprovalWaits::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Unidentified {
    #[error("This server needs a token, in the header \"Authorization: Bearer TOKEN\". The operator can make one.")]
    NoToken,
    #[error("The token is not valid here. The operator can make a new one.")]
    BadToken,
    #[error("The token could not be checked: {0}.")]
    Unchecked(#[from] StoreError),
}

impl Gate {
    pub async fn identify(&self, token: &str) -> Result<Identity, Unidentified> {
        let token = TokenHash::of(token);
        let (project, agent) = self.store.tokens.holder(&token).await?.ok_or(Unidentified::BadToken)?;
        let project =
            self.project_where(|served| served.name == project && served.settings.agents.contains_key(&agent));
        Ok(Identity {
            project: project.ok_or(Unidentified::BadToken)?,
            agent,
            user: None,
            origin: Origin::Mcp,
            token: Some(token),
        })
    }

    /// The agent that a request from this machine is when it has no token.
    pub fn local(&self) -> Result<Identity, Unidentified> {
        let declares_agents = |project: &Project| !project.is_guest && !project.settings.agents.is_empty();
        let project = match self.project_where(declares_agents) {
            None => self.projects.first().cloned(),
            Some(_) => self.project_where(|project| declares_agents(project) && project.settings.has_local()),
        };
        project.map(Identity::local).ok_or(Unidentified::NoToken)
    }

    /// The same for a caller that names its project. A guest project decides for itself whether it has `local`.
    pub fn local_in(&self, name: &ProjectName) -> Result<Identity, Unidentified> {
        match self.project_where(|project| project.is_guest && project.name == *name) {
            Some(guest) if guest.borrow().settings.has_local() => Ok(Identity::local(guest)),
            Some(_) => Err(Unidentified::NoToken),
            None => self.local(),
        }
    }

    pub fn operator(&self, project: &ProjectName) -> Option<Identity> {
        let project = self.project_where(|served| served.name == *project)?;
        Some(Identity { project, agent: AgentName::operator(), user: None, origin: Origin::Operator, token: None })
    }

    /// Whoever gave the caller context.
    pub(crate) fn identity_of(&self, CallerContext { key, token_hash, .. }: &CallerContext) -> Option<Identity> {
        let operator = self.operator(&key.project)?;
        let agent = key.agent.clone();
        let token = token_hash.clone().map(TokenHash);
        Some(if agent == operator.agent {
            operator
        } else {
            Identity { agent, user: key.user.clone(), origin: Origin::Mcp, token, ..operator }
        })
    }

    /// Whether `identity` would still be given to the same caller.
    pub async fn is_still_valid(&self, identity: &Identity) -> StoreResult<bool> {
        Ok(match (&identity.token, identity.origin) {
            (Some(token), _) => {
                let is_declared = identity.project.borrow().settings.agents.contains_key(&identity.agent);
                is_declared && self.store.tokens.holder(token).await?.is_some()
            }
            (None, Origin::Mcp) => {
                self.local_in(&identity.project().name).is_ok_and(|local| local.project.same_channel(&identity.project))
            }
            (None, Origin::Operator) => true,
        })
    }

    /// Audits a request that a door refused before it named a tool.
    pub async fn record_turned_away(&self, decision: Decision, reason: &str) {
        if self.throttle.admits_stranger() {
            let entry = Entry { error: Some(reason.to_owned()), ..Entry::refusal("(request)", decision) };
            if let Err(error) = self.store.audit.append(entry).await {
                tracing::error!("A refused request is missing from the audit log: {error}");
            }
        }
    }

    fn project_where(&self, fits: impl Fn(&Project) -> bool) -> Option<watch::Receiver<Arc<Project>>> {
        self.projects.iter().find(|project| fits(&project.borrow())).cloned()
    }
}
