//! Works out the sites that a script's approval covers.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::recipients::{self, Recipient, Syntax};
use crate::{
    network::domain::{Destination, DomainPattern},
    policy::network::{NetworkPolicy, Purpose},
};

/// Says how far a call, and the calls that it makes, are excused from the flow guard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// The call is not excused at all.
    #[default]
    Guarded,
    /// The operator approved a script for these sites. On any other, its calls are treated as the agent's own.
    Sites(Vec<DomainPattern>),
    /// An answer for the session let the script through. It may act on the sites that the operator was shown for
    /// earlier scripts, and each of its calls meets the guard.
    Confined(Vec<DomainPattern>),
    /// The call is the operator's own, matches an `allow` rule, or is an address or code that was approved singly.
    Unguarded,
}

impl Reach {
    /// Whether a call on `site` is excused from the guard.
    pub fn covers(&self, site: &Destination) -> bool {
        match self {
            Self::Guarded | Self::Confined(_) => false,
            Self::Sites(patterns) => patterns.iter().any(|pattern| pattern.covers(site)),
            Self::Unguarded => true,
        }
    }

    /// Whether `site` is beyond those on which the script may act unasked.
    pub fn excludes(&self, site: &Destination) -> bool {
        match self {
            Self::Sites(patterns) | Self::Confined(patterns) => !patterns.iter().any(|pattern| pattern.covers(site)),
            Self::Guarded | Self::Unguarded => false,
        }
    }
}

/// Finds the allowed sites that `texts` name.
pub fn named_sites<'a>(texts: impl IntoIterator<Item = &'a str>, network: &NetworkPolicy) -> Vec<DomainPattern> {
    let recipients = Vec::from_iter(texts.into_iter().flat_map(|text| recipients::in_text(text, Syntax::Prose)));
    let hosts = recipients.iter().filter_map(Recipient::destination);
    without_duplicates(hosts.filter(|host| network.lists(host, Purpose::Document)).map(DomainPattern::exactly))
}

/// Finds the sites that a script is meant for: those that it names and the one that it starts on. A script that names
/// none gets its addresses as it runs, and is meant for every allowed domain.
pub fn script_sites<'a>(
    texts: impl IntoIterator<Item = &'a str>,
    current: Option<&Destination>,
    network: &NetworkPolicy,
) -> Vec<DomainPattern> {
    let named = named_sites(texts, network);
    if named.is_empty() {
        return without_duplicates(network.domains().cloned());
    }
    without_duplicates(named.into_iter().chain(current.map(DomainPattern::exactly)))
}

pub(super) fn without_duplicates(patterns: impl Iterator<Item = DomainPattern>) -> Vec<DomainPattern> {
    let mut seen = HashSet::new();
    patterns.filter(|pattern| seen.insert(pattern.clone())).collect()
}
