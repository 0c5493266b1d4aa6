//! The servers in `guichet.toml`.

use anyhow::{anyhow, ensure};
use guichet_core::{
    settings::{ServerSettings, custom_tool},
    spec::ToolSpec,
};
use toml_edit::{Item, Table, value};

use super::{
    Folder,
    choices::{Choice, Seen},
    editing::{self, edit_settings, set, table_at},
};

pub const MAX_NAME_LENGTH: usize = 32;

pub fn is_built_in(name: &str, tools: &[ToolSpec]) -> bool {
    name == custom_tool::SERVER || tools.iter().any(|tool| tool.server == name)
}

pub fn check_name(name: &str, tools: &[ToolSpec]) -> anyhow::Result<()> {
    let is_fit = (1..=MAX_NAME_LENGTH).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(is_fit, "{name:?} is not a server's name. Use 1 to {MAX_NAME_LENGTH} letters, digits, \"-\" or \"_\".");
    ensure!(!is_built_in(name, tools), "{name} is a built-in server. Choose another name.");
    Ok(())
}

pub fn check(server: &Table) -> anyhow::Result<ServerSettings> {
    toml_edit::de::from_str(&server.to_string()).map_err(|error| anyhow!("{}", error.message()))
}

pub(crate) fn add(folder: &Folder, name: &str, server: Table) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let is_new = !settings.servers.contains_key(name);
        ensure!(is_new, "The server {name} exists already, in {}.", folder.settings_file().display());
        let servers = table_at(root, &["servers"]);
        servers[name] = if servers.is_table() { Item::Table(server) } else { value(server.into_inline_table()) };
        Ok(())
    })
}

pub(crate) fn set_auth(folder: &Folder, name: &str, auth: &str) -> anyhow::Result<()> {
    edit_settings(folder, |_, root| {
        set(table_at(root, &["servers", name]), "auth", auth);
        Ok(())
    })
}

pub(crate) fn set_ceiling(folder: &Folder, name: &str, choice: &Choice, seen: &Seen) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        seen.check(&Seen::ceiling(settings.server(name)))?;
        if choice.tools != settings.server(name).tools {
            choice.write_tools(table_at(root, &["servers", name]));
        }
        Ok(())
    })
}

/// Its grants go too, or a later server of that name would have them.
pub(crate) fn remove(folder: &Folder, name: &str) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        ensure!(settings.server(name).url.is_some(), "guichet.toml declares no server {name}.");
        root["servers"].as_table_like_mut().and_then(|servers| servers.remove(name));
        for (agent, _) in settings.agents.iter().filter(|(_, agent)| agent.grants.is_some()) {
            editing::remove(table_at(root, &["agents", agent.as_str(), "grants"]), name);
        }
        Ok(())
    })
}
