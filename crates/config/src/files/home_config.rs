//! Reads `config.toml`, which is in the home and holds for every project.

use guichet_core::network::domain::{Destination, DomainPattern, Host};
use serde::Deserialize;
use url::Url;

use crate::source::SourceFile;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HomeConfig {
    pub domains: Vec<DomainPattern>,
    /// Clients may reach the server under these names, besides loopback.
    pub allowed_hosts: Vec<HostName>,
    /// The operator's browser reaches the console here, if not at its own port on loopback.
    pub console_url: Option<ConsoleUrl>,
    pub desktop_notifications: bool,
    pub retention: Retention,
}

impl Default for HomeConfig {
    fn default() -> Self {
        Self {
            domains: Vec::new(),
            allowed_hosts: Vec::new(),
            console_url: None,
            desktop_notifications: true,
            retention: Retention::default(),
        }
    }
}

impl HomeConfig {
    pub fn allowed_hosts(&self) -> impl Iterator<Item = Host> {
        self.allowed_hosts.iter().map(|name| name.0.clone())
    }
}

/// Says for how many days each kind of thing is kept. 0 keeps it for ever.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub results_days: u16,
    pub workspaces_days: u16,
    pub audit_days: u16,
}

impl Default for Retention {
    fn default() -> Self {
        Self { results_days: 30, workspaces_days: 0, audit_days: 0 }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(Host);

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Host::parse(text.trim()).map(Self).ok_or(format!("\"{text}\" is not a host. Write one without scheme or port."))
    }
}

/// An address that has only a scheme, a host and a port.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct ConsoleUrl {
    pub origin: String,
    pub host: Host,
}

impl TryFrom<String> for ConsoleUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid =
            || format!("{text:?} is not the console's address. Write one such as \"https://guichet.example\".");
        let url = Url::parse(text.trim()).map_err(|_| invalid())?;
        let origin = url.origin().ascii_serialization();
        if !["http", "https"].contains(&url.scheme()) || url.as_str() != format!("{origin}/") {
            return Err(invalid());
        }
        Ok(Self { origin, host: Destination::of(&url).ok_or_else(invalid)?.host })
    }
}

pub fn parse(source: &SourceFile) -> anyhow::Result<HomeConfig> {
    source.parse_toml()
}
