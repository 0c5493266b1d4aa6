//! Edits the agents in `guichet.toml`, and their grants.

use anyhow::ensure;
use guichet_config::{ProjectFolder, files::settings::check_server_exists};
use guichet_core::{names::AgentName, spec::ToolSpec};
use serde_json::json;
use toml_edit::{InlineTable, Item, value};

use super::{
    toml::{edit_settings, keep_if_empty, remove_key, set_value, table_at},
    toml_lists::set_tool_list,
};
use crate::grants::{SettingSnapshot, ToolChoice, effective_grants};

pub(crate) fn add(folder: &ProjectFolder, name: &AgentName, granted_servers: &[String]) -> anyhow::Result<()> {
    ensure!(*name != AgentName::operator(), "\"operator\" stands for you in the audit log. Choose another name.");
    let tools = folder.read_tools();
    edit_settings(folder, |settings, root| {
        for server in granted_servers {
            check_server_exists(server, settings, &tools)?;
        }
        let is_new = !settings.agents.contains_key(name);
        ensure!(is_new, "The agent {name} exists already. Its grants are in {}.", folder.settings_file().display());
        let agent = table_at(root, &["agents", name.as_str()]);
        for server in granted_servers {
            table_at(agent, &["grants"])[server] = value(InlineTable::new());
        }
        keep_if_empty(agent);
        Ok(())
    })
}

/// A choice of no tool takes the grant away.
pub(crate) fn set_grant(
    folder: &ProjectFolder,
    agent: &AgentName,
    server: &str,
    choice: &ToolChoice,
    all_tools: &[ToolSpec],
) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let is_implied = settings.agents.is_empty() && *agent == AgentName::local();
        ensure!(is_implied || settings.agents.contains_key(agent), "guichet.toml declares no agent {agent}.");
        let before = effective_grants(settings, agent, all_tools);
        choice.check_is_based_on(&SettingSnapshot::of_grant(before.get(server)))?;
        let grants = table_at(root, &["agents", agent.as_str(), "grants"]);
        // Written grants replace the defaults of `local`, so those are written out first.
        for (server, grant) in &before {
            if grants.get(server).is_none() {
                set_tool_list(grant_table(grants, server), grant.tools.as_deref());
            }
        }
        if choice.tools.as_ref().is_some_and(Vec::is_empty) {
            remove_key(grants, server);
            return Ok(());
        }
        let grant = grant_table(grants, server);
        set_tool_list(grant, choice.tools.as_deref());
        if let Some(media) = json!(choice.media).as_str() {
            set_value(grant, "media", media);
        }
        Ok(())
    })
}

fn grant_table<'a>(grants: &'a mut Item, server: &str) -> &'a mut Item {
    grants[server].or_insert(value(InlineTable::new()))
}
