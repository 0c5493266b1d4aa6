//! Says where each client keeps the user's own settings. No team commits these files.

use std::path::{Path, PathBuf};

use anyhow::Context;
use directories::BaseDirs;
use guichet_config::non_empty_variable;

use super::McpClient;

pub(crate) struct UserFolders(BaseDirs);

impl UserFolders {
    pub(crate) fn find() -> anyhow::Result<Self> {
        BaseDirs::new().map(Self).context("This user has no home folder.")
    }

    pub(crate) fn folder_of(&self, client: McpClient) -> PathBuf {
        let home = self.0.home_dir();
        let moved_by = |variable, name| non_empty_variable(variable).map_or_else(|| home.join(name), PathBuf::from);
        match client {
            McpClient::Claude => moved_by("CLAUDE_CONFIG_DIR", ".claude"),
            McpClient::ClaudeDesktop => self.0.config_dir().join("Claude"),
            McpClient::Codex => moved_by("CODEX_HOME", ".codex"),
            McpClient::Cursor => home.join(".cursor"),
            McpClient::Gemini => home.join(".gemini"),
            McpClient::Opencode => moved_by("XDG_CONFIG_HOME", ".config").join("opencode"),
            McpClient::Vscode => self.0.config_dir().join("Code/User"),
        }
    }

    /// Returns the file that lists the client's MCP servers.
    pub(crate) fn servers_file(&self, client: McpClient) -> PathBuf {
        let folder = self.folder_of(client);
        folder.join(match client {
            McpClient::Claude if non_empty_variable("CLAUDE_CONFIG_DIR").is_none() => {
                return self.0.home_dir().join(".claude.json");
            }
            McpClient::Claude => ".claude.json",
            McpClient::ClaudeDesktop => "claude_desktop_config.json",
            McpClient::Codex => "config.toml",
            McpClient::Cursor | McpClient::Vscode => "mcp.json",
            McpClient::Gemini => "settings.json",
            McpClient::Opencode if folder.join("opencode.jsonc").exists() => "opencode.jsonc",
            McpClient::Opencode => "opencode.json",
        })
    }

    /// A client counts as installed if its program is on `PATH`, or if it has left settings.
    pub(super) fn has(&self, client: McpClient) -> bool {
        let program = if client == McpClient::Vscode { "code" } else { client.name() };
        which::which(program).is_ok() || self.folder_of(client).is_dir() || self.servers_file(client).is_file()
    }
}

pub(super) fn abbreviate(path: &Path) -> String {
    let in_home = BaseDirs::new().and_then(|user| Some(Path::new("~").join(path.strip_prefix(user.home_dir()).ok()?)));
    in_home.as_deref().unwrap_or(path).display().to_string()
}
