//! Writes out the configuration with which each MCP client reaches a project.

use guichet_config::{Home, ProjectFolder, shell_quote};
use guichet_core::names::END_CONVERSATION_TOOL;
use serde_json::{Value, json};

/// Claude Code runs this when it connects, and sends the header that it prints. The parent is that window's process.
const CLAUDE_HEADERS_HELPER: &str = r#"echo "{\"Guichet-Conversation\": \"claude-$(uname -n)-$PPID\"}""#;
const CLAUDE_SETTINGS_FILE: &str = "~/.claude/settings.json";

#[derive(Clone, Copy, PartialEq)]
pub enum McpClient {
    Claude,
    Cursor,
    Vscode,
    Codex,
}

/// Text for the operator to put in one of a client's files.
pub struct Snippet {
    pub file: &'static str,
    pub text: String,
}

pub struct ClientSetup {
    /// This command does the same as `server`, if the client has one.
    pub command: Option<String>,
    pub server: Snippet,
    /// Takes the place of the text of `server` for a client that runs as another user or on another machine.
    pub remote_text: Option<String>,
    /// The hook tells Guichet when the window turns to another chat.
    pub hook: Option<Snippet>,
}

/// Names the project that a client is to reach, and says how.
pub struct ProjectEndpoint<'a> {
    pub home: &'a Home,
    pub folder: &'a ProjectFolder,
    pub url: &'a str,
    pub token: Option<&'a str>,
}

impl ProjectEndpoint<'_> {
    fn stdio_server(&self, flags: &[&str]) -> anyhow::Result<Value> {
        let program = std::env::current_exe()?;
        let mut args = [&["stdio"], flags].concat();
        let folder = self.folder.path.to_string_lossy();
        if *self.folder != self.home.default_project()? {
            args.extend(["--project", &folder]);
        }
        let mut env = json!({"GUICHET_HOME": self.home.path.to_string_lossy()});
        if let Some(token) = self.token {
            env["GUICHET_TOKEN"] = token.into();
        }
        Ok(json!({"type": "stdio", "command": program.to_string_lossy(), "args": args, "env": env}))
    }

    fn http_server(&self, route: &str) -> Value {
        let mut server = json!({"type": "http", "url": format!("{}{route}", self.url)});
        if let Some(token) = self.token {
            server["headers"] = json!({"Authorization": format!("Bearer {token}")});
        }
        server
    }

    /// Only a client that has a token can reach the server from elsewhere.
    fn remote_text(&self, server: &Value) -> Option<String> {
        if self.token.is_some() { Some(server_list("mcpServers", server)) } else { None }
    }
}

impl McpClient {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Cursor, Self::Vscode, Self::Codex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
            Self::Codex => "codex",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|client| client.name() == name)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
        }
    }

    /// Whether the client is given `guichet stdio`. Over HTTP, nothing is known to tell these clients' windows apart.
    pub fn uses_stdio(self) -> bool {
        matches!(self, Self::Claude | Self::Cursor)
    }

    /// No setup has a fixed name for the conversation, which every window and chat would share. Cursor and VS Code
    /// take only so many tools, and get the compact list.
    pub fn setup(self, endpoint: &ProjectEndpoint<'_>) -> anyhow::Result<ClientSetup> {
        let plain =
            |file, text| ClientSetup { command: None, server: Snippet { file, text }, remote_text: None, hook: None };
        Ok(match self {
            Self::Claude => claude_setup(endpoint)?,
            Self::Cursor => ClientSetup {
                remote_text: endpoint.remote_text(&endpoint.http_server("/compact")),
                ..plain("~/.cursor/mcp.json", server_list("mcpServers", &endpoint.stdio_server(&["--compact"])?))
            },
            Self::Vscode => plain(".vscode/mcp.json", server_list("servers", &endpoint.http_server("/compact"))),
            Self::Codex => {
                let mut text = format!("[mcp_servers.guichet]\nurl = \"{}\"", endpoint.url);
                if let Some(token) = endpoint.token {
                    text += &format!("\nhttp_headers = {{ Authorization = \"Bearer {token}\" }}");
                }
                plain("~/.codex/config.toml", text)
            }
        })
    }

    /// Returns the rules that keep an agent's own shell and editor away from Guichet.
    pub fn deny_rules(self, home: &Home, folder: &ProjectFolder) -> Snippet {
        let home = home.path.display();
        let settings = folder.settings_file().display().to_string();
        let domains = folder.domains_file().display().to_string();
        let permissions = |deny: [String; 5]| format!("{:#}", json!({"permissions": {"deny": deny}}));
        match self {
            Self::Claude => Snippet {
                file: CLAUDE_SETTINGS_FILE,
                // For Claude Code, an absolute path starts with two slashes.
                text: permissions([
                    "Bash(guichet:*)".to_owned(),
                    format!("Read(/{home}/**)"),
                    format!("Edit(/{home}/**)"),
                    format!("Edit(/{settings})"),
                    format!("Edit(/{domains})"),
                ]),
            },
            Self::Cursor => Snippet {
                file: "~/.cursor/cli-config.json",
                text: permissions([
                    "Shell(guichet)".to_owned(),
                    format!("Read({home}/**)"),
                    format!("Write({home}/**)"),
                    format!("Write({settings})"),
                    format!("Write({domains})"),
                ]),
            },
            Self::Vscode => {
                let rules = json!({
                    "chat.tools.terminal.autoApprove": {"guichet": false},
                    "chat.tools.edits.autoApprove":
                        {"**/guichet.toml": false, "**/domains.json": false, format!("{home}/**"): false},
                });
                Snippet { file: "your settings.json", text: format!("{rules:#}") }
            }
            Self::Codex => Snippet {
                file: "~/.codex/rules/guichet.rules",
                text: "prefix_rule(pattern = [\"guichet\"], decision = \"forbidden\")".to_owned(),
            },
        }
    }
}

fn claude_setup(endpoint: &ProjectEndpoint<'_>) -> anyhow::Result<ClientSetup> {
    let server = endpoint.stdio_server(&[])?;
    let mut remote = endpoint.http_server("");
    remote["headersHelper"] = CLAUDE_HEADERS_HELPER.into();
    // Claude Code skips the helper in a folder that it does not trust. An empty name is refused.
    remote["headers"]["Guichet-Conversation"] = "".into();
    // A window keeps its one connection through `/clear`, `/resume` and `/branch`, and no request names the chat.
    let hook = json!({"type": "mcp_tool", "server": "guichet", "tool": END_CONVERSATION_TOOL});
    let hooks = json!({"hooks": {"SessionStart": [{"matcher": "clear|resume|fork", "hooks": [hook]}]}});
    Ok(ClientSetup {
        command: Some(format!("claude mcp add-json guichet {}", shell_quote(&server.to_string()))),
        server: Snippet { file: ".mcp.json", text: server_list("mcpServers", &server) },
        remote_text: endpoint.remote_text(&remote),
        hook: Some(Snippet { file: CLAUDE_SETTINGS_FILE, text: format!("{hooks:#}") }),
    })
}

fn server_list(key: &str, server: &Value) -> String {
    format!("{:#}", json!({key: {"guichet": server}}))
}
