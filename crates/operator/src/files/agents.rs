//! The agents in `guichet.toml`, and their grants.

use std::collections::BTreeMap;

use anyhow::ensure;
use guichet_core::{
    names::AgentName,
    settings::{Settings, grant::Grant},
    spec::{Audience, ToolSpec},
};
use serde_json::json;
use toml_edit::{InlineTable, Item, value};

use super::{
    Folder,
    choices::{Choice, Seen},
    editing::{edit_settings, keep_written, remove, set, table_at},
    lists::set_list,
    settings::check_server,
};

/// What `agent` is granted, by server. For a `local` without grants, those that would give it what it has.
pub fn grants_of(settings: &Settings, agent: &AgentName, offered: &[ToolSpec]) -> BTreeMap<String, Grant> {
    if let Some(written) = settings.agents.get(agent).and_then(|agent| agent.grants.as_ref()) {
        return written.clone();
    }
    let mut grants = BTreeMap::new();
    let has_by_default = |tool: &&ToolSpec| !tool.policy.is_off_until_granted && *agent == AgentName::local();
    for tool in offered.iter().filter(has_by_default).filter(|tool| tool.policy.audience != Audience::AnyGrantedAgent) {
        grants.entry(tool.server.clone()).or_insert_with(|| {
            let all = offered.iter().filter(|other| other.server == tool.server);
            let names = all.clone().filter(has_by_default).map(|tool| tool.name.clone());
            Grant {
                tools: all.clone().any(|it| it.policy.is_off_until_granted).then(|| names.collect()),
                ..Grant::default()
            }
        });
    }
    grants
}

pub(crate) fn add(folder: &Folder, name: &AgentName, grants: &[String]) -> anyhow::Result<()> {
    ensure!(*name != AgentName::operator(), "\"operator\" stands for you in the audit log. Choose another name.");
    let tools = folder.tools();
    edit_settings(folder, |settings, root| {
        grants.iter().try_for_each(|server| check_server(server, settings, &tools)).map_err(anyhow::Error::msg)?;
        let is_new = !settings.agents.contains_key(name);
        ensure!(is_new, "The agent {name} exists already. Its grants are in {}.", folder.settings_file().display());
        let agent = table_at(root, &["agents", name.as_str()]);
        grants.iter().for_each(|server| table_at(agent, &["grants"])[server] = value(InlineTable::new()));
        keep_written(agent);
        Ok(())
    })
}

/// To choose no tool takes the grant away.
pub(crate) fn grant(
    folder: &Folder,
    agent: &AgentName,
    server: &str,
    choice: &Choice,
    seen: &Seen,
    offered: &[ToolSpec],
) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let is_implied = settings.agents.is_empty() && *agent == AgentName::local();
        ensure!(is_implied || settings.agents.contains_key(agent), "guichet.toml declares no agent {agent}.");
        let before = grants_of(settings, agent, offered);
        seen.check(&Seen::grant(before.get(server)))?;
        let grants = table_at(root, &["agents", agent.as_str(), "grants"]);
        // Grants of its own replace the defaults of `local`, so those are written out first.
        for (server, grant) in &before {
            if grants.get(server).is_none() {
                let written = grant_at(grants, server);
                grant.tools.iter().for_each(|names| set_list(written, "tools", names));
            }
        }
        if choice.tools.as_ref().is_some_and(Vec::is_empty) {
            remove(grants, server);
            return Ok(());
        }
        let grant = grant_at(grants, server);
        choice.write_tools(grant);
        json!(choice.media).as_str().into_iter().for_each(|media| set(grant, "media", media));
        Ok(())
    })
}

fn grant_at<'a>(grants: &'a mut Item, server: &str) -> &'a mut Item {
    grants[server].or_insert(value(InlineTable::new()))
}
