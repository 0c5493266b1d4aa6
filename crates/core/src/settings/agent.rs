//! Defines an `[agents.NAME]` table of `guichet.toml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::grant::Grant;
use crate::names::AgentName;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub surface: Surface,
    /// Whether a model reads the results. If not, a program does, and gets typed values with no fence and no spill.
    pub fence: bool,
    /// Maps a server's name to its grant. Without this key, `local` keeps its defaults and any other agent has nothing.
    pub grants: Option<BTreeMap<String, Grant>>,
    /// Whether `local` keeps its defaults beside its grants. Without this key it does not, and a warning says so.
    pub defaults: Option<bool>,
}

impl AgentSettings {
    pub const DEFAULT: Self = Self { surface: Surface::Api, fence: true, grants: None, defaults: None };

    /// Whether the agent has every tool that is on by default, of each server for which it has no grant.
    pub fn has_defaults(&self, name: &AgentName) -> bool {
        *name == AgentName::local() && self.defaults.unwrap_or(self.grants.is_none())
    }
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Says where an agent's messages come from. Only `Widget`, which faces the public, changes what the agent may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Surface {
    Api,
    Studio,
    Slack,
    Widget,
}
