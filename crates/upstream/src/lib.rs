//! Other people's MCP servers, as tools behind the gate.
//!
//! It speaks JSON-RPC itself and keeps each message as JSON. Real servers are untidy, and one odd tool or block must
//! not fail a whole list or result.

mod catalogue;
mod changes;
mod content;
mod discovery;
mod events;
mod exchange;
mod failure;
mod headers;
mod inbox;
mod link;
mod media;
mod naming;
mod oauth;
mod operator;
mod request;
mod schemas;
mod session;
mod sse;
mod subscription;
mod tool;
mod upstream_request;

use std::{collections::HashMap, sync::Arc};

use guichet_core::{
    conversation::Conversation,
    error::{Blame, ToolError, ToolResult},
    names::ProjectName,
    secret::Secrets,
    settings::{project::Project, upstream::Auth},
    tool::{Tool, ToolSource},
};
use guichet_net::{Dialer, http::HttpClient};
use guichet_store::{Store, StoreResult};
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::{
    changes::{Change, Changes},
    discovery::{Discovery, LeftOut},
    oauth::Login,
    operator::Report,
};
use crate::{
    link::{Caller, Link},
    oauth::{Logins, SignIn},
};

type ByServer<T> = Mutex<HashMap<ProjectName, HashMap<String, Arc<T>>>>;

pub struct Upstreams {
    store: Arc<Store>,
    dialer: Dialer,
    /// The names that no upstream's tool may take.
    built_in: Vec<String>,
    discoveries: ByServer<Discovery>,
    links: ByServer<Link>,
    logins: Logins,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Upstreams {
    pub fn new(store: Arc<Store>, dialer: Dialer, built_in: Vec<String>) -> Arc<Self> {
        let (discoveries, links, logins, tasks, closing) = Default::default();
        Arc::new(Self { store, dialer, built_in, discoveries, links, logins, tasks, closing })
    }

    /// Reads the project's stored discoveries, and says whether they differ from those that it had.
    pub async fn load(&self, project: &ProjectName) -> StoreResult<bool> {
        let stored = self.store.upstreams.offers(project).await?.into_iter();
        let found: HashMap<String, Arc<Discovery>> =
            stored.filter_map(|(server, json)| Some((server, serde_json::from_str(&json).ok()?))).collect();
        let before = self.discoveries.lock().insert(project.clone(), found.clone()).unwrap_or_default();
        let is_the_same =
            |(server, now): (&String, &Arc<Discovery>)| before.get(server).is_some_and(|it| it.time == now.time);
        Ok(before.len() != found.len() || !found.iter().all(is_the_same))
    }

    pub fn discovery(&self, project: &ProjectName, server: &str) -> Option<Arc<Discovery>> {
        self.discoveries.lock().get(project)?.get(server).cloned()
    }

    pub fn tool_source(self: &Arc<Self>) -> ToolSource {
        let upstreams = self.clone();
        Box::new(move |project| {
            upstreams.close_links(&project.name, |link| !link.serves(project.settings.server(&link.name)));
            upstreams.catalogue(project).into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>).collect()
        })
    }

    /// Returns once every session has been closed, and a token that was being renewed has been stored.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn close_links(&self, project: &ProjectName, is_meant: impl Fn(&Link) -> bool) {
        if let Some(links) = self.links.lock().get_mut(project) {
            links.extract_if(|_, link| is_meant(link)).for_each(|(_, link)| link.closing.cancel());
        }
    }

    fn caller(&self, conversation: Arc<Conversation>, secrets: Arc<Secrets>, server: &str) -> ToolResult<Caller> {
        Ok(Caller { link: self.link(&conversation.project(), server)?, conversation, secrets })
    }

    fn link(&self, project: &Project, server: &str) -> ToolResult<Arc<Link>> {
        let settings = project.settings.server(server);
        let mut links = self.links.lock();
        let links = links.entry(project.name.clone()).or_default();
        if let Some(link) = links.get(server).filter(|link| link.serves(settings)) {
            return Ok(link.clone());
        }
        let undeclared = || ToolError::failed(format!("No upstream server is named {server}.")).blaming(Blame::Setup);
        let address = settings.url.clone().ok_or_else(undeclared)?;
        let sign_in = match &settings.auth {
            Auth::OAuth(oauth) => Some(SignIn::new(self.store.clone(), &project.name, server, &address, oauth)),
            Auth::None | Auth::Secret { .. } => None,
        };
        let link = Arc::new(Link {
            name: server.to_owned(),
            address,
            settings: settings.clone(),
            http: HttpClient::new(self.dialer.clone()),
            sign_in,
            era: Mutex::default(),
            seats: Mutex::default(),
            last_id: 0.into(),
            tasks: self.tasks.clone(),
            closing: self.closing.child_token(),
        });
        links.insert(server.to_owned(), link.clone()).iter().for_each(|replaced| replaced.closing.cancel());
        Ok(link)
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(9315);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
