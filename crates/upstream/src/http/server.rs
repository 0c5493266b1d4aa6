//! Holds what all conversations share of one upstream: its settings, its connections and its background tasks.

use std::sync::{Arc, atomic::AtomicU64};

use guichet_core::{
    secret::redaction::Redactions,
    settings::{ServerSettings, local::LocalServer, project::Project, upstream::UpstreamUrl},
};
use guichet_local::Launcher;
use guichet_net::http::HttpClient;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::error::{UpstreamError, UpstreamResult};

pub(crate) enum Endpoint {
    Remote(Box<UpstreamUrl>),
    Local { declaration: Arc<LocalServer>, launcher: Arc<Launcher> },
}

pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) endpoint: Endpoint,
    /// These are the settings that the server was made with. Those that [`Self::matches`] ignores may be out of date.
    pub(crate) settings: ServerSettings,
    pub(crate) http: HttpClient,
    pub(crate) last_request_id: AtomicU64,
    /// Masks every OAuth token and client secret that has been held for this server, if there has been any.
    pub(crate) token_masks: Mutex<Option<Redactions>>,
    /// Guichet waits for these tasks before it exits.
    pub(crate) tasks: TaskTracker,
    pub(crate) closing: CancellationToken,
}

impl Server {
    pub(crate) fn address(&self) -> UpstreamResult<&UpstreamUrl> {
        match &self.endpoint {
            Endpoint::Remote(address) => Ok(address),
            Endpoint::Local { .. } => Err(UpstreamError::local("A local server has no address.")),
        }
    }

    pub(crate) fn local_declaration(&self) -> Option<&Arc<LocalServer>> {
        if let Endpoint::Local { declaration, .. } = &self.endpoint { Some(declaration) } else { None }
    }

    /// Whether all conversations have one session with it.
    pub(crate) fn is_shared(&self) -> bool {
        self.local_declaration().is_some_and(|declaration| declaration.rights.shared)
    }

    /// Whether the sessions, the processes and the tokens that it has are still right for `project`.
    pub(crate) fn matches(&self, project: &Project) -> bool {
        let original = &self.settings;
        let current = project.settings.server(&self.name);
        self.local_declaration() == project.local_server(&self.name)
            && original.url == current.url
            && original.transport == current.transport
            && original.stateless == current.stateless
            && original.auth == current.auth
            && original.headers == current.headers
            && original.sampling == current.sampling
            && original.roots == current.roots
    }
}
