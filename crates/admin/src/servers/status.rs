//! Describes a server's health, and what its discoveries have found.

use std::collections::{BTreeMap, BTreeSet};

use guichet_core::{
    names::SecretName,
    settings::{rule::Decision, upstream::Transport},
    text::count,
};
use guichet_gate::health::ServerHealth;
use guichet_upstream::Changes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::local::LocalStatus;
use crate::handles::ProjectAdmin;

/// `guichet server list --json` prints this, so the names of its fields stay.
#[derive(Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    /// A built-in or a local server has no address, no transport and no auth.
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<LocalStatus>,
    pub transport: Option<Transport>,
    pub auth: Option<String>,
    /// Only a server that uses OAuth has this.
    pub signed_in: Option<bool>,
    /// The server's settings name these secrets, and the vault lacks them.
    #[serde(default)]
    pub missing_secrets: Vec<SecretName>,
    /// Whether the server has gone without a contact since Guichet started.
    #[serde(skip)]
    pub is_untried: bool,
    pub discovered: Option<Timestamp>,
    /// Maps the server's own name for each tool to the name that agents call.
    pub tools: BTreeMap<String, String>,
    /// Maps the server's own name for each tool to whether it runs unasked, asks or is denied.
    pub decisions: BTreeMap<String, Decision>,
    /// The project lets no agent have these tools, so they have no decision.
    #[serde(default)]
    pub blocked: BTreeSet<String>,
    #[serde(flatten)]
    pub health: ServerHealth,
}

impl ServerStatus {
    pub fn is_upstream(&self) -> bool {
        self.url.is_some() || self.local.is_some()
    }

    /// Says what keeps the server from serving, if anything does.
    pub fn problem(&self) -> Option<String> {
        if self.local.as_ref().is_some_and(|local| !local.is_declared) {
            Some("not declared".to_owned())
        } else if let Some(secret) = self.missing_secrets.first() {
            Some(format!("lacks {secret}"))
        } else if let Some(seconds) = self.health.open_seconds {
            Some(format!("breaker open for {seconds} s"))
        } else if self.health.failures > 0 {
            Some(count(self.health.failures.into(), "failure"))
        } else if self.signed_in == Some(false) {
            Some("not signed in".to_owned())
        } else if self.health.last_error.is_some() {
            Some("not usable".to_owned())
        } else if self.is_upstream() && self.discovered.is_none() {
            Some("not discovered".to_owned())
        } else {
            None
        }
    }
}

/// What one discovery found to be different from the one before.
pub struct DiscoveryChanges {
    pub time: Timestamp,
    pub changes: Changes,
}

/// Returns the server's discoveries, newest first.
pub async fn discovery_history(admin: &ProjectAdmin, server: &str) -> anyhow::Result<Vec<DiscoveryChanges>> {
    let stored = admin.store().upstreams.server(admin.name(), server).history().await?;
    stored
        .into_iter()
        .map(|(time, json)| Ok(DiscoveryChanges { time, changes: serde_json::from_str(&json)? }))
        .collect()
}
