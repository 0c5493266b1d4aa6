//! Finds and reads the files in which other clients keep their MCP servers.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use guichet_config::SourceFile;
use serde_json::Value;

use super::{
    entry::{ClientEntry, field, members, texts},
    tool_limits::ToolLimits,
};
use crate::{
    clients::{McpClient, UserFolders},
    edit::client_files,
};

/// Claude, Cursor and Gemini CLI use the first key, VS Code the next two, Codex the fourth and opencode the last.
const SERVER_KEYS: [&str; 5] = ["mcpServers", "servers", "mcp.servers", "mcp_servers", "mcp"];
/// A client also reads servers from these files in its folder.
const OTHER_SERVERS_FILES: [(McpClient, &str); 3] = [
    (McpClient::Vscode, "settings.json"),
    (McpClient::Opencode, "opencode.json"),
    (McpClient::Opencode, "config.json"),
];
const CLAUDE_SETTINGS: [&str; 2] = ["settings.json", "settings.local.json"];
/// A client keeps a repository's settings in one of these.
const CLIENT_FOLDERS: [&str; 5] = [".codex", ".cursor", ".gemini", ".opencode", ".vscode"];
const GEMINI_SWITCHES: &str = "mcp-server-enablement.json";

/// Lists the user's own files that exist. A repository's are never among them.
pub fn find_users_files() -> anyhow::Result<Vec<PathBuf>> {
    let folders = UserFolders::find()?;
    let mut files = Vec::from(McpClient::ALL.map(|client| folders.servers_file(client)));
    for (client, name) in OTHER_SERVERS_FILES {
        let file = folders.folder_of(client).join(name);
        if !files.contains(&file) {
            files.push(file);
        }
    }
    files.retain(|file| file.is_file());
    Ok(files)
}

/// `project_folder` stands for the client's open folder in a file that belongs to no folder.
pub fn read_client_file(path: &Path, project_folder: &Path) -> anyhow::Result<Vec<ClientEntry>> {
    let path = std::path::absolute(path)?;
    ensure!(path.exists(), "{} does not exist.", path.display());
    let root = read_settings(&path)?;
    let directory = folder_of_repository(&path).unwrap_or(project_folder);
    let file = ClientFile { path: &path, root: &root };
    let mut entries = file.entries_in(&root, directory)?;
    entries.extend(file.entries_in(field(&root, "mcp"), directory)?);
    // Claude Code keeps a list for each folder too.
    for (folder, project) in members(field(&root, "projects")) {
        entries.extend(file.entries_in(project, folder.as_ref())?);
    }
    Ok(entries)
}

struct ClientFile<'a> {
    path: &'a Path,
    root: &'a Value,
}

impl ClientFile<'_> {
    fn entries_in(&self, holder: &Value, directory: &Path) -> anyhow::Result<Vec<ClientEntry>> {
        let mut listed = Vec::new();
        for key in SERVER_KEYS {
            // Under opencode's key, the others have settings that are no servers.
            let is_server = |settings: &Value| key != "mcp" || field(settings, "type").is_string();
            listed.extend(members(field(holder, key)).filter(|(_, settings)| is_server(settings)));
        }
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let other_files = self.read_other_files(directory)?;
        let entry_of = |(name, settings): (&String, &Value)| {
            let mut limits = ToolLimits::of_entry(settings);
            let mut is_disabled = field(settings, "disabled") == true || field(settings, "enabled") == false;
            for root in other_files.iter().chain([self.root]) {
                limits.add_from_file(root, name);
                is_disabled |= disables(root, name, directory);
            }
            let is_geminis = self.is_geminis(settings);
            let directory = directory.to_owned();
            let file = self.path.to_owned();
            ClientEntry {
                name: name.clone(),
                file,
                settings: settings.clone(),
                directory,
                is_geminis,
                is_disabled,
                limits,
            }
        };
        Ok(listed.into_iter().map(entry_of).collect())
    }

    fn is_geminis(&self, entry: &Value) -> bool {
        let mut entries = members(field(self.root, "mcpServers")).map(|(_, other)| other).chain([entry]);
        let has_its_keys = |entry: &Value| ["httpUrl", "trust"].iter().any(|key| !field(entry, key).is_null());
        let has_its_name = self.path.ends_with("settings.json") && !field(self.root, "mcpServers").is_null();
        has_its_name || self.is_in(".gemini") || entries.any(has_its_keys)
    }

    fn is_in(&self, folder: &str) -> bool {
        self.path.parent().is_some_and(|parent| parent.ends_with(folder))
    }

    /// Reads the files in which the same client blocks servers and tools. One that is broken fails the import.
    fn read_other_files(&self, directory: &Path) -> anyhow::Result<Vec<Value>> {
        let mut paths = Vec::new();
        let folders = UserFolders::find()?;
        if self.path.ends_with(".claude.json") || self.path.ends_with(".mcp.json") {
            for folder in [folders.folder_of(McpClient::Claude), directory.join(".claude")] {
                paths.extend(CLAUDE_SETTINGS.map(|name| folder.join(name)));
            }
            paths.push(folders.servers_file(McpClient::Claude));
        } else if self.is_in(".gemini") {
            paths.push(folders.servers_file(McpClient::Gemini));
            paths.push(folders.folder_of(McpClient::Gemini).join(GEMINI_SWITCHES));
        }
        paths.iter().filter(|path| *path != self.path).map(|path| read_settings(path)).collect()
    }
}

/// A file that does not exist reads as null.
fn read_settings(path: &Path) -> anyhow::Result<Value> {
    client_files::parse(&SourceFile::read(path)?)
}

/// Gives `None` for one of the user's own files.
fn folder_of_repository(file: &Path) -> Option<&Path> {
    if find_users_files().is_ok_and(|files| files.iter().any(|own| own == file)) {
        return None;
    }
    let folder = file.parent()?;
    if CLIENT_FOLDERS.iter().any(|name| folder.ends_with(name)) { folder.parent() } else { Some(folder) }
}

/// Whether a file turns the server off from outside its entry, as Claude Code and Gemini CLI can.
fn disables(root: &Value, server: &str, directory: &Path) -> bool {
    let names_it = |list: &Value| texts(list).any(|name| name.eq_ignore_ascii_case(server));
    let project = field(field(root, "projects"), &directory.to_string_lossy());
    let by_claude =
        [root, project].map(|holder| [field(holder, "disabledMcpServers"), field(holder, "disabledMcpjsonServers")]);
    let excluded_by_gemini = [field(field(root, "mcp"), "excluded"), field(root, "excludeMCPServers")];
    let allowed_by_gemini = [field(field(root, "mcp"), "allowed"), field(root, "allowMCPServers")];
    by_claude.into_iter().flatten().chain(excluded_by_gemini).any(names_it)
        || allowed_by_gemini.into_iter().any(|list| list.is_array() && !names_it(list))
        || field(field(root, server), "enabled") == false
}
