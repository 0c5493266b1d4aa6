//! Says who is calling: the holder of a token, the agent `local`, or the operator.

use std::sync::Arc;

use guichet_core::{
    conversation::ConversationKey,
    names::{AgentName, ConversationId, ProjectName, UserName},
    policy::{flow::Reach, grant::Principal},
    settings::project::Project,
    tool::{approval_waits::ApprovalWaits, call::Origin, invoker::CallerContext},
};
use guichet_store::{Store, StoreError, StoreResult, tokens::TokenHash};
use tokio::sync::watch;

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

    pub(crate) fn who(&self) -> Principal<'_> {
        Principal { agent: &self.agent, user: self.user.as_ref() }
    }

    pub fn project(&self) -> Arc<Project> {
        self.project.borrow().clone()
    }

    /// Returns a receiver that wakes at each later change to the project's files.
    pub fn project_changes(&self) -> watch::Receiver<Arc<Project>> {
        let mut changes = self.project.clone();
        changes.mark_unchanged();
        changes
    }

    pub fn conversation_key(&self, id: ConversationId) -> ConversationKey {
        ConversationKey { project: self.project().name.clone(), agent: self.agent.clone(), user: self.user.clone(), id }
    }

    /// Returns the context of a call that the caller makes itself, and not through a script.
    pub(crate) fn caller_context(&self, id: ConversationId) -> CallerContext {
        let token_hash = self.token.clone().map(|token| token.0);
        CallerContext {
            key: self.conversation_key(id),
            origin: self.origin,
            token_hash,
            parent_id: None,
            depth: 0,
            custom_tool: None,
            is_read_by_model: false,
            media: None,
            reach: Reach::Guarded,
            trace: None,
            waits: ApprovalWaits::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AuthenticationError {
    #[error("This server needs a token, in the header \"Authorization: Bearer TOKEN\". The operator can make one.")]
    NoToken,
    #[error("The token is not valid here. The operator can make a new one.")]
    BadToken,
    #[error("The token could not be checked: {0}.")]
    Unchecked(#[from] StoreError),
}

/// Gives callers their identity in one of the projects that are served.
pub(crate) struct Authenticator {
    store: Arc<Store>,
    /// The first project is the default one.
    projects: Vec<watch::Receiver<Arc<Project>>>,
}

impl Authenticator {
    pub(crate) fn new(store: Arc<Store>, projects: Vec<watch::Receiver<Arc<Project>>>) -> Self {
        Self { store, projects }
    }

    pub(crate) async fn identify_token(&self, token: &str) -> Result<Identity, AuthenticationError> {
        let token = TokenHash::of(token);
        let (project_name, agent) =
            self.store.tokens.find_holder(&token).await?.ok_or(AuthenticationError::BadToken)?;
        let declares_holder =
            |project: &Project| project.name == project_name && project.settings.agents.contains_key(&agent);
        let project = self.find_project(declares_holder).ok_or(AuthenticationError::BadToken)?;
        Ok(Identity { project, agent, user: None, origin: Origin::Mcp, token: Some(token) })
    }

    /// A request without a token is the agent `local` of the default project, until any project declares agents. From
    /// then on, a project must declare `local` too.
    pub(crate) fn identify_local(&self) -> Result<Identity, AuthenticationError> {
        let declares_agents = |project: &Project| !project.is_guest && !project.settings.agents.is_empty();
        let project = match self.find_project(declares_agents) {
            None => self.projects.first().cloned(),
            Some(_) => self.find_project(|project| declares_agents(project) && project.settings.has_local()),
        };
        project.map(Identity::local).ok_or(AuthenticationError::NoToken)
    }

    /// A guest project decides for itself whether it has the agent `local`.
    pub(crate) fn identify_local_in(&self, name: &ProjectName) -> Result<Identity, AuthenticationError> {
        match self.find_project(|project| project.is_guest && project.name == *name) {
            Some(guest) if guest.borrow().settings.has_local() => Ok(Identity::local(guest)),
            Some(_) => Err(AuthenticationError::NoToken),
            None => self.identify_local(),
        }
    }

    pub(crate) fn identify_operator(&self, name: &ProjectName) -> Option<Identity> {
        let project = self.find_project(|project| project.name == *name)?;
        Some(Identity { project, agent: AgentName::operator(), user: None, origin: Origin::Operator, token: None })
    }

    /// Identifies the caller on whose behalf a script or a worker acts.
    pub(crate) fn identify_context(&self, caller_context: &CallerContext) -> Option<Identity> {
        let CallerContext { key, token_hash, .. } = caller_context;
        let operator = self.identify_operator(&key.project)?;
        if key.agent == operator.agent {
            return Some(operator);
        }
        Some(Identity {
            project: operator.project,
            agent: key.agent.clone(),
            user: key.user.clone(),
            origin: Origin::Mcp,
            token: token_hash.clone().map(TokenHash),
        })
    }

    /// Whether `identity` would still be given to the same caller.
    pub(crate) async fn is_still_valid(&self, identity: &Identity) -> StoreResult<bool> {
        match (&identity.token, identity.origin) {
            (Some(token), _) => {
                let is_declared = identity.project.borrow().settings.agents.contains_key(&identity.agent);
                Ok(is_declared && self.store.tokens.find_holder(token).await?.is_some())
            }
            (None, Origin::Mcp) => {
                let local = self.identify_local_in(&identity.project().name);
                Ok(local.is_ok_and(|local| local.project.same_channel(&identity.project)))
            }
            (None, Origin::Operator) => Ok(true),
        }
    }

    fn find_project(&self, matches: impl Fn(&Project) -> bool) -> Option<watch::Receiver<Arc<Project>>> {
        self.projects.iter().find(|project| matches(&project.borrow())).cloned()
    }
}
