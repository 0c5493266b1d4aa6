//! The sites that a script's approval covers.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::recipients::{self, Kind, Syntax};
use crate::{
    domain::{Destination, DomainPattern},
    network::{NetworkPolicy, Purpose},
};

/// How far a call, and the calls that it makes, are excused from the flow guard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    #[default]
    Guarded,
    /// The operator approved a script for these sites. On any other, its calls are treated as the agent's own.
    Sites(Vec<DomainPattern>),
    /// The call is the operator's own, was approved singly, or matches an `allow` rule.
    Unguarded,
}

impl Reach {
    pub fn covers(&self, site: &Destination) -> bool {
        match self {
            Self::Guarded => false,
            Self::Sites(patterns) => patterns.iter().any(|pattern| pattern.covers(site)),
            Self::Unguarded => true,
        }
    }
}

/// The allowed sites that `texts` name.
pub fn named_sites<'a>(texts: impl IntoIterator<Item = &'a str>, network: &NetworkPolicy) -> Vec<DomainPattern> {
    let recipients = texts.into_iter().flat_map(|text| recipients::in_text(text, Syntax::Prose));
    let hosts = recipients.filter_map(|recipient| match recipient.kind {
        Kind::Host(destination) => Some(destination),
        _ => None,
    });
    unique(hosts.filter(|host| network.lists(host, Purpose::Document)).map(|host| DomainPattern::exactly(&host)))
}

/// The sites that a script is meant for: those that it names and the one that it starts on. A script that names none
/// gets its addresses as it runs, and is meant for every allowed domain.
pub fn script_sites<'a>(
    texts: impl IntoIterator<Item = &'a str>,
    current: Option<&Destination>,
    network: &NetworkPolicy,
) -> Vec<DomainPattern> {
    let named = named_sites(texts, network);
    if named.is_empty() {
        return unique(network.domains().cloned());
    }
    unique(named.into_iter().chain(current.map(DomainPattern::exactly)))
}

fn unique(patterns: impl Iterator<Item = DomainPattern>) -> Vec<DomainPattern> {
    let mut seen = HashSet::new();
    patterns.filter(|pattern| seen.insert(pattern.clone())).collect()
}
