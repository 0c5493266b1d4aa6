//! Holds what all conversations share of one upstream: its settings, its connections and its background tasks.

use std::sync::atomic::AtomicU64;

use guichet_core::{
    secret::redaction::Redactions,
    settings::{ServerSettings, upstream::UpstreamUrl},
};
use guichet_net::http::HttpClient;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) address: UpstreamUrl,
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
    /// Whether the sessions and the tokens that it has are still right under `current`.
    pub(crate) fn matches(&self, current: &ServerSettings) -> bool {
        let original = &self.settings;
        original.url == current.url
            && original.transport == current.transport
            && original.stateless == current.stateless
            && original.auth == current.auth
            && original.headers == current.headers
            && original.sampling == current.sampling
            && original.roots == current.roots
    }
}
