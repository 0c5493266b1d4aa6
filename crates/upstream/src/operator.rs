//! What the operator does with an upstream: discover it, probe it, sign in to it and forget it.

use std::sync::Arc;

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{ToolError, ToolResult},
    names::{AgentName, ConversationId, ProjectName},
    settings::project::Project,
    spec::{ToolSpec, foreign::Operation},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
use url::Url;

use crate::{
    Changes, LeftOut, Login, Upstreams, failure::Failure, link::Caller, session::Era, upstream_request::UpstreamRequest,
};

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// How many tools, resources, templates and prompts it has now.
    pub counts: [usize; 4],
    #[serde(flatten)]
    pub changes: Changes,
    pub left_out: Vec<LeftOut>,
}

impl Upstreams {
    /// In a conversation of its own, which ends with the guard.
    async fn visit(&self, project: &Arc<Project>, server: &str) -> ToolResult<(Caller, DropGuard)> {
        let id = guichet_store::random::name::<12>().parse().unwrap_or_else(|_| ConversationId::default());
        let key = ConversationKey { project: project.name.clone(), agent: AgentName::operator(), user: None, id };
        let conversation = Arc::new(Conversation::new(key, watch::channel(project.clone()).1));
        let ending = conversation.ended.clone().drop_guard();
        Ok((self.caller(conversation, self.store.vault.secrets(&project.name).await?, server)?, ending))
    }

    /// Asks the server what it offers, and stores that in place of what it offered before.
    pub async fn discover(&self, project: &Arc<Project>, server: &str) -> ToolResult<Report> {
        let (caller, _ending) = self.visit(project, server).await?;
        let before = self.discovery(&project.name, server).unwrap_or_default();
        caller.link.era.lock().take();
        let after = caller.discover(&before).await.map_err(|failure| caller.explain(failure))?;
        let changes = Changes::between(&before, &after);
        let stored = self.store.upstreams.named(&project.name, server);
        stored.add_discovery(&json!(after).to_string(), &json!(changes).to_string()).await?;
        let report =
            Report { counts: after.lists().map(|(_, all)| all.len()), changes, left_out: after.left_out.clone() };
        self.discoveries.lock().entry(project.name.clone()).or_default().insert(server.to_owned(), Arc::new(after));
        Ok(report)
    }

    /// The tools of all the project's upstreams, as agents would see them.
    pub fn specs(self: &Arc<Self>, project: &Project) -> Vec<ToolSpec> {
        let specs = self.catalogue(project).into_iter().map(|tool| tool.spec);
        specs.filter(|spec| spec.foreign.as_ref().is_some_and(|it| it.operation == Operation::Call)).collect()
    }

    /// Whether the server answers. It lists nothing.
    pub async fn probe(&self, project: &Arc<Project>, server: &str) -> ToolResult<()> {
        let (caller, _ending) = self.visit(project, server).await?;
        let is_stateless = *caller.link.era.lock() == Some(Era::Stateless);
        match caller
            .request(UpstreamRequest::new(if is_stateless { "server/discover" } else { "ping" }, Map::new()))
            .await
        {
            Ok(_) | Err(Failure::Rpc(_)) => Ok(()),
            Err(failure) => Err(caller.explain(failure)),
        }
    }

    /// Begins a sign-in that returns to `redirect`. There is none to finish under the grant `client_credentials`.
    pub async fn login(&self, project: &Arc<Project>, server: &str, redirect: &Url) -> ToolResult<Option<Login>> {
        let (caller, _ending) = self.visit(project, server).await?;
        let not_oauth = || ToolError::failed(format!("The server {server} does not have auth = \"oauth\"."));
        let sign_in = caller.link.sign_in.clone().ok_or_else(not_oauth)?;
        self.logins.begin(&caller, &sign_in, redirect).await.map_err(|failure| caller.explain(failure))
    }

    /// Takes the query with which the browser came back, and returns the name of the server that is now signed in to.
    pub async fn finish_login(&self, query: &str) -> ToolResult<String> {
        self.logins.finish(query).await
    }

    pub async fn is_signed_in(&self, project: &Project, server: &str) -> ToolResult<bool> {
        match &self.link(project, server)?.sign_in {
            Some(sign_in) => sign_in.has_tokens().await.map_err(|failure| failure.explain(server)),
            None => Ok(false),
        }
    }

    /// Forgets the server's tokens and its OAuth client.
    pub async fn logout(&self, project: &ProjectName, server: &str) -> ToolResult<()> {
        let link = self.links.lock().get(project).and_then(|links| links.get(server).cloned());
        if let Some(sign_in) = link.as_ref().and_then(|link| link.sign_in.as_ref()) {
            sign_in.end().await;
        }
        self.store.upstreams.named(project, server).forget_sign_in().await?;
        self.close_links(project, |link| link.name == server);
        Ok(())
    }

    /// Forgets all that is stored of a server.
    pub async fn forget(&self, project: &ProjectName, server: &str) -> ToolResult<()> {
        self.logout(project, server).await?;
        self.store.upstreams.named(project, server).forget_discoveries().await?;
        Ok(self.load(project).await.map(drop)?)
    }
}
