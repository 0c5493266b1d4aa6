//! Edits the servers in `guichet.toml`.

use anyhow::{Context, ensure};
use guichet_config::{ProjectFolder, SourceFile, files::settings};
use guichet_core::settings::ServerSettings;
use toml_edit::{Item, Table, value};

use super::{
    toml::{edit_document, edit_settings, remove_key, set_value, table_at},
    toml_lists::{set_list, set_tool_list},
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

/// Sets each key of `changes` in the server's table.
pub(crate) fn change(folder: &ProjectFolder, name: &str, changes: &Table) -> anyhow::Result<()> {
    edit_settings(folder, |_, root| {
        set_all(table_at(root, &["servers", name]), changes);
        Ok(())
    })
}

/// Returns the server as [`change`] would leave it.
pub(crate) fn preview_change(folder: &ProjectFolder, name: &str, changes: &Table) -> anyhow::Result<ServerSettings> {
    let source = SourceFile::read(&folder.settings_file())?;
    let text = edit_document(&source.text, |document| {
        set_all(table_at(document.as_item_mut(), &["servers", name]), changes);
        Ok(())
    })?;
    let mut settings = settings::parse(&SourceFile { text, ..source }, &folder.read_tools())?.value;
    settings.servers.remove(name).context("guichet.toml declares no such server.")
}

fn set_all(table: &mut Item, changes: &Table) {
    for (key, new) in changes.get_values() {
        set_value(table, key[0].get(), new.clone());
    }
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

/// Adds to the server's blocked tools, and takes out of its ceiling what `allowed` does not have.
pub(crate) fn narrow(
    folder: &ProjectFolder,
    name: &str,
    allowed: Option<&[String]>,
    blocked: &[String],
) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let server = settings.server(name);
        let table = table_at(root, &["servers", name]);
        if let Some(allowed) = allowed {
            let mut ceiling = server.tools.clone().unwrap_or_else(|| allowed.to_vec());
            ceiling.retain(|tool| allowed.contains(tool));
            set_tool_list(table, Some(&ceiling));
        }
        if !blocked.is_empty() {
            set_list(table, "blocked_tools", &[&server.blocked_tools, blocked].concat());
        }
        Ok(())
    })
}

/// Makes the project's server `name` the home's local server `local_name`.
pub(crate) fn set_local(folder: &ProjectFolder, name: &str, local_name: &str) -> anyhow::Result<()> {
    edit_settings(folder, |_, root| {
        set_value(table_at(root, &["servers", name]), "local", local_name);
        Ok(())
    })
}

/// The server's grants go too, or a later server of that name would have them.
pub(crate) fn remove(folder: &ProjectFolder, name: &str) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        ensure!(settings.server(name).is_upstream(), "guichet.toml declares no server {name}.");
        if let Some(servers) = root["servers"].as_table_like_mut() {
            servers.remove(name);
        }
        for (agent, _) in settings.agents.iter().filter(|(_, agent)| agent.grants.is_some()) {
            remove_key(table_at(root, &["agents", agent.as_str(), "grants"]), name);
        }
        Ok(())
    })
}
