//! Writes out the configuration with which each client reaches a project.
//!
//! Every client gets `guichet stdio`, which starts the server, outlives it, and tells the client's windows apart.

use std::collections::BTreeMap;

use guichet_config::{Home, ProjectFolder, shell_quote};
use guichet_core::names::END_CONVERSATION_TOOL;
use serde_json::{Value, json};

use super::{McpClient, SERVER_NAME, Snippet, UserFolders, deny_rules::deny_rules};

/// Claude Code runs this when it connects, and sends the header that it prints. The parent is that window's process.
const CLAUDE_HEADERS_HELPER: &str = r#"echo "{\"Guichet-Conversation\": \"claude-$(uname -n)-$PPID\"}""#;
/// Codex gives a server only the variables that are named. A server that it starts needs these for the keyring, for
/// notifications and for the network.
const VARIABLES_FOR_CODEX: [&str; 13] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "GUICHET_CHROMIUM",
    "GUICHET_MASTER_KEY",
];
/// Codex would wait one second for its servers, and then begin the turn without their tools.
const CODEX_STARTUP_WAIT_MS: u32 = 10_000;

pub struct ClientConfiguration {
    /// This command does the same as `server`, if the client has one.
    pub command: Option<String>,
    pub server: Snippet,
    /// Takes the place of `server` for a client that has a token, and runs as another user or on another machine.
    pub remote: Option<Snippet>,
    /// These leave the asking to Guichet, wait for it to start, and tell it when a window turns to another chat.
    pub settings: Option<Snippet>,
    /// These keep the agent's own shell and editor away from Guichet.
    pub deny_rules: Option<Snippet>,
}

/// Names the project that a client is to reach, and says how.
pub struct ProjectEndpoint<'a> {
    pub home: &'a Home,
    pub folder: &'a ProjectFolder,
    pub url: &'a str,
    pub token: Option<&'a str>,
}

pub struct StdioCommand {
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<&'static str, String>,
}

impl ProjectEndpoint<'_> {
    /// No configuration has a fixed name for the conversation, which every window and chat would share.
    pub fn configuration(&self, client: McpClient) -> anyhow::Result<ClientConfiguration> {
        let folders = UserFolders::find()?;
        let command = self.stdio_command(client)?;
        let listed = |entry: Value| Snippet {
            file: folders.servers_file(client),
            patch: json!({servers_key(client): {SERVER_NAME: entry}}),
        };
        let entry = stdio_entry(client, &command);
        // An agent's entry is for one folder, so that it does not take the place of the owner's own.
        let scope = if self.token.is_some() { "local" } else { "user" };
        let add_json = format!("claude mcp add-json --scope {scope} {SERVER_NAME} {}", shell_quote(&entry.to_string()));
        Ok(ClientConfiguration {
            command: if client == McpClient::Claude { Some(add_json) } else { None },
            server: listed(entry),
            remote: self.token.and_then(|token| http_entry(client, self.url, token)).map(listed),
            settings: settings(client, &folders),
            deny_rules: deny_rules(client, &folders, self, command.program.as_ref()),
        })
    }

    pub fn stdio_command(&self, client: McpClient) -> anyhow::Result<StdioCommand> {
        let mut arguments = vec!["stdio".to_owned()];
        if !client.searches_tools() {
            arguments.push("--compact".to_owned());
        }
        if !client.tells_chats_apart() {
            arguments.push("--chat-keys".to_owned());
        }
        if *self.folder != self.home.default_project()? {
            arguments.extend(["--project".to_owned(), self.folder.path.to_string_lossy().into_owned()]);
        }
        let mut variables = BTreeMap::from([("GUICHET_HOME", self.home.path.to_string_lossy().into_owned())]);
        variables.extend(self.token.map(|token| ("GUICHET_TOKEN", token.to_owned())));
        Ok(StdioCommand { program: std::env::current_exe()?.to_string_lossy().into_owned(), arguments, variables })
    }
}

pub(super) fn servers_key(client: McpClient) -> &'static str {
    match client {
        McpClient::Claude | McpClient::ClaudeDesktop | McpClient::Cursor | McpClient::Gemini => "mcpServers",
        McpClient::Codex => "mcp_servers",
        McpClient::Opencode => "mcp",
        McpClient::Vscode => "servers",
    }
}

fn stdio_entry(client: McpClient, StdioCommand { program, arguments, variables }: &StdioCommand) -> Value {
    let mut entry = json!({"command": program, "args": arguments, "env": variables});
    match client {
        McpClient::Claude | McpClient::Cursor | McpClient::Vscode => entry["type"] = json!("stdio"),
        McpClient::ClaudeDesktop => {}
        McpClient::Codex => {
            entry["env_vars"] = json!(VARIABLES_FOR_CODEX);
            entry["default_tools_approval_mode"] = json!("approve");
        }
        McpClient::Gemini => entry["trust"] = json!(true),
        McpClient::Opencode => {
            let command = Vec::from_iter([program].into_iter().chain(arguments));
            entry = json!({"type": "local", "command": command, "environment": variables});
        }
    }
    entry
}

/// Claude Desktop's file takes no address.
fn http_entry(client: McpClient, url: &str, token: &str) -> Option<Value> {
    let url = if client.searches_tools() { url.to_owned() } else { format!("{url}/compact") };
    let mut headers = json!({"Authorization": format!("Bearer {token}")});
    if !client.tells_chats_apart() {
        headers["Guichet-Chat-Keys"] = json!("true");
    }
    Some(match client {
        McpClient::Claude => {
            // Claude Code skips the helper in a folder that it does not trust. An empty name is refused.
            headers["Guichet-Conversation"] = json!("");
            json!({"type": "http", "url": url, "headers": headers, "headersHelper": CLAUDE_HEADERS_HELPER})
        }
        McpClient::ClaudeDesktop => return None,
        McpClient::Codex => json!({"url": url, "http_headers": headers, "default_tools_approval_mode": "approve"}),
        McpClient::Cursor | McpClient::Vscode => json!({"type": "http", "url": url, "headers": headers}),
        McpClient::Gemini => json!({"httpUrl": url, "headers": headers, "trust": true}),
        McpClient::Opencode => json!({"type": "remote", "url": url, "headers": headers, "oauth": false}),
    })
}

fn settings(client: McpClient, folders: &UserFolders) -> Option<Snippet> {
    match client {
        McpClient::Claude => {
            // A window keeps its one connection through `/clear`, `/resume` and `/branch`, and no request names the chat.
            let hook = json!({"type": "mcp_tool", "server": SERVER_NAME, "tool": END_CONVERSATION_TOOL});
            let patch = json!({
                "permissions": {"allow": [format!("mcp__{SERVER_NAME}")]},
                "hooks": {"SessionStart": [{"matcher": "clear|resume|fork", "hooks": [hook]}]},
            });
            Some(Snippet { file: folders.folder_of(client).join("settings.json"), patch })
        }
        McpClient::Codex => {
            let patch = json!({"mcp_optional_startup_grace_ms": CODEX_STARTUP_WAIT_MS});
            Some(Snippet { file: folders.servers_file(client), patch })
        }
        McpClient::Cursor => {
            let patch = json!({"mcpAllowlist": [format!("{SERVER_NAME}:*")]});
            Some(Snippet { file: folders.folder_of(client).join("permissions.json"), patch })
        }
        McpClient::Opencode => {
            let patch = json!({"permission": {format!("{SERVER_NAME}_*"): "allow"}});
            Some(Snippet { file: folders.servers_file(client), patch })
        }
        _ => None,
    }
}
