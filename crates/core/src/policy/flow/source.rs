//! Names the places that a conversation's text comes from.

use std::fmt;

use crate::network::domain::Destination;

/// A sentence names this many sources, and counts the rest.
const MAX_NAMED_SOURCES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A site is private only once a profile, a password, a secret or a private address has made it so.
    Site(Destination),
    Upstream(String),
    CustomTool(String),
    Uploads,
    /// Stands for whatever the agent can write or compute: `work/`, `outputs/` and the output of code.
    Workspace,
    /// Stands for the project's records, queues and search index.
    Data,
    Secrets,
    /// Stands for a program that ran outside the sandbox.
    Machine,
}

impl Source {
    pub fn site(destination: &Destination) -> Self {
        Self::Site(destination.without_scheme())
    }

    pub fn is_always_private(&self) -> bool {
        !matches!(self, Self::Site(_) | Self::Workspace)
    }

    /// Whether a link from this source may be somebody else's. The agent can write what it likes to the other sources.
    pub fn has_foreign_links(&self) -> bool {
        matches!(self, Self::Site(_) | Self::Upstream(_) | Self::CustomTool(_) | Self::Uploads)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Site(site) => write!(f, "{site}"),
            Self::Upstream(name) => write!(f, "the server {name}"),
            Self::CustomTool(name) => write!(f, "the tool {name}"),
            Self::Uploads => f.write_str("your uploads"),
            Self::Workspace => f.write_str("the workspace"),
            Self::Data => f.write_str("the project's data"),
            Self::Secrets => f.write_str("the vault"),
            Self::Machine => f.write_str("this machine"),
        }
    }
}

/// Joins the names of the sources, as in "a, b and c".
pub(super) fn list_sources(sources: &[Source]) -> String {
    let mut names = Vec::from_iter(sources.iter().take(MAX_NAMED_SOURCES).map(ToString::to_string));
    if sources.len() > MAX_NAMED_SOURCES {
        names.push(format!("{} more", sources.len() - MAX_NAMED_SOURCES));
    }
    match names.split_last() {
        None => "other sources".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_names_five_sources_and_counts_the_rest() {
        let list = |count: usize| list_sources(&vec![Source::Secrets; count]).replace("the vault", "a");
        assert_eq!([0, 1, 2, 7].map(list), ["other sources", "a", "a and a", "a, a, a, a, a and 2 more"]);
    }
}
