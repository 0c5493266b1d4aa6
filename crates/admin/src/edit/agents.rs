//! Edits the agents in `guichet.toml`, and their grants.

use anyhow::ensure;
use guichet_config::{ProjectFolder, files::settings::check_server_exists};
use guichet_core::{names::AgentName, settings::AgentSettings, spec::ToolSpec};
use serde_json::json;
use toml_edit::{InlineTable, Item, value};

use super::{
    rules::remove_permissions_of,
    toml::{edit_settings, keep_if_empty, remove_key, set_value, table_at},
    toml_lists::set_tool_list,
};
use crate::grants::{SettingSnapshot, ToolChoice, effective_grants};

/// An agent that exists already gets the grants besides those that it has.
pub(crate) fn add(folder: &ProjectFolder, name: &AgentName, granted_servers: &[String]) -> anyhow::Result<()> {
    ensure!(*name != AgentName::operator(), "\"operator\" stands for you in the audit log. Choose another name.");
    let tools = folder.read_tools();
    edit_settings(folder, |settings, root| {
        for server in granted_servers {
            check_server_exists(server, settings, &tools)?;
        }
        let existing = settings.agents.get(name);
        let granted = existing.and_then(|agent| agent.grants.as_ref());
        let is_granted = |server: &String| granted.is_some_and(|granted| granted.contains_key(server));
        let has_news = existing.is_none() || !granted_servers.iter().all(is_granted);
        ensure!(has_news, "The agent {name} exists already. Its grants are in {}.", folder.settings_file().display());
        let agent = table_at(root, &["agents", name.as_str()]);
        if !granted_servers.is_empty() && existing.unwrap_or(&AgentSettings::DEFAULT).has_defaults(name) {
            set_value(agent, "defaults", true);
        }
        for server in granted_servers {
            grant_table(table_at(agent, &["grants"]), server);
        }
        keep_if_empty(agent);
        Ok(())
    })
}

pub(crate) fn add_local_without_tools(folder: &ProjectFolder) -> anyhow::Result<()> {
    edit_settings(folder, |_, root| {
        declare_local_without_tools(root);
        Ok(())
    })
}

fn declare_local_without_tools(root: &mut Item) {
    set_value(table_at(root, &["agents", AgentName::local().as_str()]), "defaults", false);
}

/// A project without agents has `local` with every tool, so the last agent leaves a `local` with none.
pub(crate) fn remove(folder: &ProjectFolder, name: &AgentName) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        ensure!(settings.agents.contains_key(name), "guichet.toml declares no agent {name}.");
        if let Some(agents) = root["agents"].as_table_like_mut() {
            agents.remove(name.as_str());
        }
        if settings.agents.len() == 1 {
            declare_local_without_tools(root);
        }
        remove_permissions_of(root, &settings.rules, name)
    })
}

/// A choice of no tool takes the grant away, unless the grant has other settings to keep.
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
        let has_settings = before.get(server).is_some_and(|grant| grant.media.is_some() || grant.profiles.is_some());
        let takes_away = choice.tools.as_ref().is_some_and(Vec::is_empty) && !has_settings;
        let agent_table = table_at(root, &["agents", agent.as_str()]);
        if settings.agents.get(agent).unwrap_or(&AgentSettings::DEFAULT).has_defaults(agent) {
            set_value(agent_table, "defaults", !takes_away);
        }
        let grants = table_at(agent_table, &["grants"]);
        if takes_away {
            // The defaults of `local` would give the server back, so grants take their place.
            for (server, grant) in &before {
                if grants.get(server).is_none() {
                    set_tool_list(grant_table(grants, server), grant.tools.as_deref());
                }
            }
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
