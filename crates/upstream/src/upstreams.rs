//! Gives the gate the upstreams' tools, and lets the operator discover, probe, sign in to and forget an upstream.

use std::{collections::HashMap, sync::Arc};

use futures::future::BoxFuture;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{ToolError, ToolResult},
    names::{AgentName, ConversationId, ProjectName},
    settings::project::Project,
    spec::{ToolSpec, upstream::UpstreamOperation},
    tool::{Tool, ToolSource},
};
use guichet_local::Launcher;
use guichet_net::Dialer;
use guichet_store::{Store, StoreResult};
use parking_lot::Mutex;
use serde_json::{Map, json};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
use url::Url;

use crate::{
    client::{Capabilities, ClientRegistry, Era, McpClient, UpstreamRequest},
    discovery,
    discovery::{Discovery, DiscoveryReport},
    error::UpstreamError,
    oauth::{OAuthLogin, PendingLogins},
    tools::Catalogue,
};

type DiscoveriesByServer = HashMap<String, Arc<Discovery>>;

pub struct Upstreams {
    store: Arc<Store>,
    /// No upstream's tool may take one of these names.
    built_in_names: Vec<String>,
    discoveries: Mutex<HashMap<ProjectName, DiscoveriesByServer>>,
    clients: Arc<ClientRegistry>,
    logins: Arc<PendingLogins>,
}

/// A client in a conversation of the operator's own, which ends when this is dropped.
struct OperatorClient {
    client: McpClient,
    _ends_conversation: DropGuard,
}

impl Upstreams {
    pub fn new(store: Arc<Store>, dialer: Dialer, launcher: Arc<Launcher>, built_in_names: Vec<String>) -> Arc<Self> {
        let clients = Arc::new(ClientRegistry::new(store.clone(), dialer, launcher));
        Arc::new(Self { store, built_in_names, discoveries: Mutex::default(), clients, logins: Arc::default() })
    }

    /// Reads the project's stored discoveries, and says whether they differ from those that it had.
    pub async fn load_discoveries(&self, project: &ProjectName) -> StoreResult<bool> {
        let mut loaded = DiscoveriesByServer::new();
        for (server, json) in self.store.upstreams.offers(project).await? {
            match serde_json::from_str(&json) {
                Ok(discovery) => {
                    loaded.insert(server, discovery);
                }
                Err(_) => tracing::warn!("What the server {server:?} offers cannot be read. Discover it again."),
            }
        }
        let previous = self.discoveries.lock().insert(project.clone(), loaded.clone()).unwrap_or_default();
        let is_unchanged = previous.len() == loaded.len()
            && loaded.iter().all(|(server, new)| previous.get(server).is_some_and(|old| old.time == new.time));
        Ok(!is_unchanged)
    }

    pub fn discovery(&self, project: &ProjectName, server: &str) -> Option<Arc<Discovery>> {
        self.discoveries.lock().get(project)?.get(server).cloned()
    }

    /// Closes the sessions with each server whose settings or rights are no longer those that `project` has.
    pub fn close_outdated(&self, project: &Project) {
        self.clients.close_where(&project.name, |server| !server.matches(project));
    }

    pub fn tool_source(self: &Arc<Self>) -> ToolSource {
        let upstreams = self.clone();
        Box::new(move |project| {
            upstreams.catalogue(project).tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>).collect()
        })
    }

    /// Lists the tools of all the project's upstreams, as agents would see them.
    pub fn tool_specs(&self, project: &Project) -> Vec<ToolSpec> {
        let is_listed = |spec: &ToolSpec| {
            spec.upstream.as_ref().is_some_and(|foreign| foreign.operation == UpstreamOperation::Call)
        };
        self.catalogue(project).tools.into_iter().map(|tool| tool.spec).filter(is_listed).collect()
    }

    /// Returns once every session has been closed, and a token that was being renewed has been stored.
    pub async fn close(&self) {
        self.clients.close_all().await;
    }

    /// Asks the server what it offers, and stores that in place of what it offered before.
    pub fn discover<'a>(
        &'a self,
        project: &'a Arc<Project>,
        server: &'a str,
    ) -> BoxFuture<'a, ToolResult<DiscoveryReport>> {
        Box::pin(async move {
            let operator = self.operator_client(project, server).await?;
            let client = &operator.client;
            let before = self.discovery(&project.name, server).unwrap_or_default();
            client.forget_era();
            let after = discovery::discover(client, &before).await.map_err(|error| client.context().explain(error))?;
            let report = DiscoveryReport::new(&before, &after);
            let stored = self.store.upstreams.server(&project.name, server);
            stored.add_discovery(&json!(after).to_string(), &json!(report.changes).to_string()).await?;
            self.discoveries.lock().entry(project.name.clone()).or_default().insert(server.to_owned(), Arc::new(after));
            Ok(report)
        })
    }

    /// Checks that the server answers, if only with an error. It lists nothing.
    pub fn probe<'a>(&'a self, project: &'a Arc<Project>, server: &'a str) -> BoxFuture<'a, ToolResult<()>> {
        Box::pin(async move {
            let operator = self.operator_client(project, server).await?;
            let client = &operator.client;
            let method = client.known_era().unwrap_or(Era::Sessions).ping_method();
            match client.request(UpstreamRequest::new(method, Map::new())).await {
                Ok(_) | Err(UpstreamError::Rpc(_)) => Ok(()),
                Err(error) => Err(client.context().explain(error)),
            }
        })
    }

    /// Begins a sign-in that returns to `redirect`. There is none to finish under the grant `client_credentials`.
    pub fn login<'a>(
        &'a self,
        project: &'a Arc<Project>,
        server: &'a str,
        redirect: &'a Url,
    ) -> BoxFuture<'a, ToolResult<Option<OAuthLogin>>> {
        Box::pin(async move {
            let operator = self.operator_client(project, server).await?;
            let context = operator.client.context();
            let Some(token_manager) = &operator.client.transport.token_manager else {
                return Err(ToolError::failed(format!("The server {server} does not have auth = \"oauth\".")));
            };
            self.logins.begin(context, token_manager, redirect).await.map_err(|error| context.explain(error))
        })
    }

    /// Takes the query with which the browser came back, and returns the name of the server that is now signed in to.
    pub fn finish_login<'a>(&'a self, query: &'a str) -> BoxFuture<'a, ToolResult<String>> {
        Box::pin(async move { self.logins.finish(query).await })
    }

    pub async fn is_signed_in(&self, project: &Project, server: &str) -> ToolResult<bool> {
        let Some(token_manager) = self.clients.token_manager(project, server)? else { return Ok(false) };
        token_manager.is_signed_in().await.map_err(|error| error.into_tool_error(server))
    }

    /// Forgets the server's tokens and its OAuth client.
    pub async fn logout(&self, project: &ProjectName, server: &str) -> ToolResult<()> {
        if let Some(token_manager) = self.clients.existing_token_manager(project, server) {
            token_manager.sign_out().await;
        }
        self.store.upstreams.server(project, server).forget_sign_in().await?;
        self.clients.close_where(project, |candidate| candidate.name == server);
        Ok(())
    }

    /// Forgets all that is stored of a server.
    pub async fn forget(&self, project: &ProjectName, server: &str) -> ToolResult<()> {
        self.logout(project, server).await?;
        self.store.upstreams.server(project, server).forget_discoveries().await?;
        self.load_discoveries(project).await?;
        Ok(())
    }

    fn catalogue(&self, project: &Project) -> Catalogue {
        let built_in_names = self.built_in_names.iter().map(String::as_str);
        let custom_names = project.custom_tools.iter().map(|tool| tool.spec.name.as_str());
        let mut catalogue = Catalogue::new(self.clients.clone(), built_in_names.chain(custom_names));
        for (server, settings) in project.settings.upstreams() {
            if let Some(discovery) = self.discovery(&project.name, server) {
                catalogue.add_server(server, settings, &discovery);
            }
        }
        catalogue
    }

    async fn operator_client(&self, project: &Arc<Project>, server: &str) -> ToolResult<OperatorClient> {
        // A local server keeps a home for each conversation, so the operator's is always the same one.
        let is_local = project.local_server(server).is_some();
        let random_id = || guichet_store::random::name::<12>().parse().unwrap_or_default();
        let id = if is_local { ConversationId::default() } else { random_id() };
        let key = ConversationKey { project: project.name.clone(), agent: AgentName::operator(), user: None, id };
        let (_, unchanging_project) = watch::channel(project.clone());
        let conversation = Arc::new(Conversation::new(key, unchanging_project));
        let _ends_conversation = conversation.ended.clone().drop_guard();
        let secrets = self.store.vault.secrets(&project.name).await?;
        Ok(OperatorClient {
            client: self.clients.client(conversation, secrets, server, Capabilities::ALL)?,
            _ends_conversation,
        })
    }
}
