//! Keeps what each upstream's clients share, and replaces it when the upstream's settings change.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU64},
};

use guichet_core::{
    conversation::Conversation,
    error::{ErrorCause, ToolError, ToolResult},
    names::ProjectName,
    secret::Secrets,
    settings::{
        project::Project,
        upstream::{Auth, OAuth},
    },
};
use guichet_local::Launcher;
use guichet_net::{Dialer, http::HttpClient};
use guichet_store::Store;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{capabilities::Capabilities, mcp_client::McpClient, session_table::SessionTable};
use crate::{
    http::{Endpoint, RequestContext, Server},
    oauth::TokenManager,
    transport::HttpTransport,
};

pub(crate) struct ClientRegistry {
    store: Arc<Store>,
    dialer: Dialer,
    launcher: Arc<Launcher>,
    /// Holds each project's upstreams by their names.
    upstreams: Mutex<HashMap<ProjectName, HashMap<String, SharedState>>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

#[derive(Clone)]
struct SharedState {
    server: Arc<Server>,
    token_manager: Option<Arc<TokenManager>>,
    sessions: Arc<SessionTable>,
}

impl ClientRegistry {
    pub(crate) fn new(store: Arc<Store>, dialer: Dialer, launcher: Arc<Launcher>) -> Self {
        Self {
            store,
            dialer,
            launcher,
            upstreams: Mutex::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    pub(crate) fn client(
        &self,
        conversation: Arc<Conversation>,
        secrets: Arc<Secrets>,
        name: &str,
        capabilities: Capabilities,
    ) -> ToolResult<McpClient> {
        let SharedState { server, token_manager, sessions } = self.get_or_create(&conversation.project(), name)?;
        let context = RequestContext { server, conversation, secrets };
        Ok(McpClient::new(HttpTransport { context, token_manager }, sessions, capabilities))
    }

    /// Gives `None` for a server without OAuth.
    pub(crate) fn token_manager(&self, project: &Project, name: &str) -> ToolResult<Option<Arc<TokenManager>>> {
        Ok(self.get_or_create(project, name)?.token_manager)
    }

    /// Gives `None` for a server that has not been used, too. The server need not be in the settings any more.
    pub(crate) fn existing_token_manager(&self, project: &ProjectName, name: &str) -> Option<Arc<TokenManager>> {
        self.upstreams.lock().get(project)?.get(name)?.token_manager.clone()
    }

    /// Closes the sessions of the project's servers that `should_close` picks.
    pub(crate) fn close_where(&self, project: &ProjectName, should_close: impl Fn(&Server) -> bool) {
        if let Some(upstreams) = self.upstreams.lock().get_mut(project) {
            for (_, closed) in upstreams.extract_if(|_, state| should_close(&state.server)) {
                closed.server.closing.cancel();
            }
        }
    }

    /// Returns once every session has been closed, and a token that was being renewed has been stored.
    pub(crate) async fn close_all(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn get_or_create(&self, project: &Project, name: &str) -> ToolResult<SharedState> {
        let mut upstreams = self.upstreams.lock();
        let upstreams = upstreams.entry(project.name.clone()).or_default();
        if let Some(state) = upstreams.get(name)
            && state.server.matches(project)
        {
            return Ok(state.clone());
        }
        let state = self.create(project, name)?;
        if let Some(replaced) = upstreams.insert(name.to_owned(), state.clone()) {
            replaced.server.closing.cancel();
        }
        Ok(state)
    }

    fn endpoint_of(&self, project: &Project, name: &str) -> ToolResult<Endpoint> {
        let settings = project.settings.server(name);
        if let Some(address) = &settings.url {
            return Ok(Endpoint::Remote(Box::new(address.clone())));
        }
        let problem = match project.local_server(name) {
            Some(declaration) => {
                return Ok(Endpoint::Local { declaration: declaration.clone(), launcher: self.launcher.clone() });
            }
            None if settings.local.is_some() => format!("This machine's owner has not declared the server {name}."),
            None => format!("No upstream server is named {name}."),
        };
        Err(ToolError::failed(problem).caused_by(ErrorCause::Setup))
    }

    fn create(&self, project: &Project, name: &str) -> ToolResult<SharedState> {
        let settings = project.settings.server(name);
        let server = Arc::new(Server {
            name: name.to_owned(),
            endpoint: self.endpoint_of(project, name)?,
            settings: settings.clone(),
            http: HttpClient::new(self.dialer.clone()),
            last_request_id: AtomicU64::new(0),
            token_masks: Mutex::default(),
            tasks: self.tasks.clone(),
            closing: self.closing.child_token(),
        });
        let token_manager = match &settings.auth {
            Auth::OAuth(oauth) => {
                let oauth = OAuth::clone(oauth);
                Some(Arc::new(TokenManager::new(self.store.clone(), project.name.clone(), server.clone(), oauth)))
            }
            Auth::None | Auth::Secret { .. } => None,
        };
        Ok(SharedState { server, token_manager, sessions: Arc::default() })
    }
}
