//! Describes what an agent is granted, and what the operator chooses for a grant or for a server's ceiling.

use std::collections::BTreeMap;

use guichet_core::{
    names::AgentName,
    settings::{
        AgentSettings, ServerSettings, Settings,
        grant::{Grant, MediaPolicy},
    },
    spec::{Audience, ToolSpec},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// What the operator chose of one server's tools.
pub struct ToolChoice {
    /// `None` chooses all the tools, and those that are found later.
    pub tools: Option<Vec<String>>,
    /// `None` leaves the policy as it is.
    pub media: Option<MediaPolicy>,
    /// The choice is refused if the setting is no longer this.
    pub based_on: SettingSnapshot,
}

/// A setting as it stood when the operator was shown it.
#[derive(Clone, PartialEq, Deserialize)]
pub struct SettingSnapshot(String);

#[derive(Debug, thiserror::Error)]
#[error("That was changed in guichet.toml meanwhile, so nothing was saved. Look at it again.")]
pub struct EditConflict;

impl SettingSnapshot {
    pub fn of_ceiling(server: &ServerSettings) -> Self {
        Self(json!(server.tools).to_string())
    }

    pub fn of_grant(grant: Option<&Grant>) -> Self {
        Self(json!(grant.map(|grant| (&grant.tools, grant.media))).to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl ToolChoice {
    pub(crate) fn check_is_based_on(&self, current: &SettingSnapshot) -> Result<(), EditConflict> {
        if self.based_on == *current { Ok(()) } else { Err(EditConflict) }
    }

    pub(crate) fn tools_for_audit(&self) -> Value {
        self.tools.as_ref().map_or_else(|| json!("all"), |tools| json!(tools))
    }
}

/// Returns what `agent` is granted, by server. The defaults of `local` are among these, as the grants that equal them.
pub fn effective_grants(settings: &Settings, agent: &AgentName, all_tools: &[ToolSpec]) -> BTreeMap<String, Grant> {
    let agent_settings = settings.agents.get(agent).unwrap_or(&AgentSettings::DEFAULT);
    let mut grants = agent_settings.grants.clone().unwrap_or_default();
    if !agent_settings.has_defaults(agent) {
        return grants;
    }
    for tool in all_tools {
        if !tool.policy.is_off_until_granted && tool.policy.audience != Audience::AnyGrantedAgent {
            grants.entry(tool.server.clone()).or_insert_with(|| default_grant(&tool.server, all_tools));
        }
    }
    grants
}

/// The grant names its tools only if the server has some that `local` does not get by default.
fn default_grant(server: &str, all_tools: &[ToolSpec]) -> Grant {
    let servers_tools = all_tools.iter().filter(|tool| tool.server == server);
    let (off, on): (Vec<_>, Vec<_>) = servers_tools.partition(|tool| tool.policy.is_off_until_granted);
    let tools = if off.is_empty() { None } else { Some(on.iter().map(|tool| tool.name.clone()).collect()) };
    Grant { tools, ..Grant::default() }
}
