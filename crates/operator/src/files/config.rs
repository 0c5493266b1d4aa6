//! `config.toml`, in the home folder: what holds for every project.

use std::{collections::HashSet, path::Path};

use anyhow::Context;
use guichet_core::network::domain::{Destination, DomainPattern, Host};
use serde::Deserialize;
use toml_edit::{Array, value};
use url::Url;

use super::{
    comments,
    lists::{push_entries, remove_entries},
    source::Source,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub domains: Vec<DomainPattern>,
    /// The names under which clients reach the server, besides loopback.
    pub allowed_hosts: Vec<HostName>,
    /// Where the operator's browser reaches the console, if that is not its own port on loopback.
    pub console_url: Option<ConsoleUrl>,
    /// Absent: true.
    pub desktop_notifications: Option<bool>,
    pub retention: Retention,
}

/// 0 days is for ever.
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
pub struct HostName(pub Host);

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Host::parse(text.trim()).map(Self).ok_or(format!("\"{text}\" is not a host. Write one without scheme or port."))
    }
}

/// A scheme, a host and a port.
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

pub fn parse(source: &Source) -> anyhow::Result<Config> {
    source.toml()
}

pub fn change_domains(path: &Path, add: &[DomainPattern], remove: &[DomainPattern]) -> anyhow::Result<()> {
    let remove = HashSet::<_>::from_iter(remove);
    Source::edit(path, |source| {
        let mut listed = HashSet::<_>::from_iter(parse(source)?.domains);
        let (heading, mut document) = source.toml_document()?;
        let array =
            document.entry("domains").or_insert(value(Array::new())).as_array_mut().context("domains is no list")?;
        let pattern_of = |entry: &toml_edit::Value| entry.as_str()?.parse::<DomainPattern>().ok();
        remove_entries(array, |entry| pattern_of(entry).is_some_and(|pattern| remove.contains(&pattern)));
        let new = add.iter().filter(|pattern| listed.insert((*pattern).clone())).map(ToString::to_string);
        push_entries(array, &Vec::from_iter(new));
        Ok(comments::keep_in_toml(heading + &document.to_string(), &source.text))
    })
}
