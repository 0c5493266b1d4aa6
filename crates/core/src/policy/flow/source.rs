//! Where a conversation's text comes from.

use std::fmt;

use crate::network::domain::Destination;

/// This many sources are named in a sentence.
const MAX_NAMED: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// It is private only once a profile, a password, a secret or a private address has made it so.
    Site(Destination),
    Upstream(String),
    CustomTool(String),
    Uploads,
    /// Whatever the agent can write or compute: `work/`, `outputs/` and the output of code.
    Workspace,
    /// The project's records, queues and search index.
    Data,
    Secrets,
    /// A program that ran outside the sandbox.
    Machine,
}

impl Source {
    pub fn site(destination: &Destination) -> Self {
        Self::Site(destination.without_scheme())
    }

    pub fn is_always_private(&self) -> bool {
        !matches!(self, Self::Site(_) | Self::Workspace)
    }

    /// Whether a link in its text may be somebody else's. The agent can write whatever it likes to the others.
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

/// As in "a, b and c".
pub(super) fn list(sources: &[Source]) -> String {
    let mut names = Vec::from_iter(sources.iter().take(MAX_NAMED).map(ToString::to_string));
    if sources.len() > MAX_NAMED {
        names.push(format!("{} more", sources.len() - MAX_NAMED));
    }
    match names.split_last() {
        None => "other sources".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}
