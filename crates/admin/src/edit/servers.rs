//! Edits the servers in `guichet.toml`.

use anyhow::ensure;
use guichet_config::ProjectFolder;
use toml_edit::{Item, Table, value};

use super::{
    toml::{edit_settings, remove_key, set_value, table_at},
    toml_lists::set_tool_list,
};
use crate::grants::{SettingSnapshot, ToolChoice};

pub(crate) fn add(folder: &ProjectFolder, name: &str, server: Table) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let is_new = !settings.servers.contains_key(name);
        ensure!(is_new, "The server {name} exists already, in {}.", folder.settings_file().display());
        let servers = table_at(root, &["servers"]);
        servers[name] = if servers.is_table() { Item::Table(server) } else { value(server.into_inline_table()) };
        Ok(())
    })
}

pub(crate) fn set_auth(folder: &ProjectFolder, name: &str, auth: &str) -> anyhow::Result<()> {
    edit_settings(folder, |_, root| {
        set_value(table_at(root, &["servers", name]), "auth", auth);
        Ok(())
    })
}

pub(crate) fn set_ceiling(folder: &ProjectFolder, name: &str, choice: &ToolChoice) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let server = settings.server(name);
        choice.check_is_based_on(&SettingSnapshot::of_ceiling(server))?;
        if choice.tools != server.tools {
            set_tool_list(table_at(root, &["servers", name]), choice.tools.as_deref());
        }
        Ok(())
    })
}

/// The server's grants go too, or a later server of that name would have them.
pub(crate) fn remove(folder: &ProjectFolder, name: &str) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        ensure!(settings.server(name).url.is_some(), "guichet.toml declares no server {name}.");
        if let Some(servers) = root["servers"].as_table_like_mut() {
            servers.remove(name);
        }
        for (agent, _) in settings.agents.iter().filter(|(_, agent)| agent.grants.is_some()) {
            remove_key(table_at(root, &["agents", agent.as_str(), "grants"]), name);
        }
        Ok(())
    })
}
