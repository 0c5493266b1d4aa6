//! Each MCP client's configuration.

use guichet_core::names::END_CONVERSATION_TOOL;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Home, files::Folder};

/// Claude Code runs this when it connects, and sends the header that it prints. The parent is that window's process.
const CLAUDE_HEADERS_HELPER: &str = r#"echo "{\"Guichet-Conversation\": \"claude-$(uname -n)-$PPID\"}""#;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    Claude,
    Cursor,
    Vscode,
    Codex,
}

pub struct Configuration {
    /// One that does the same, if the client has it.
    pub command: Option<String>,
    pub file: &'static str,
    pub text: String,
    /// Takes the place of `text` for a client that runs as another user or on another machine.
    pub remote_text: Option<String>,
    /// A second file, and the hook for it that tells Guichet when the window turns to another chat.
    pub hook: Option<(&'static str, String)>,
}

/// The project that a client is to reach, and how.
pub struct Endpoint<'a> {
    pub home: &'a Home,
    pub folder: &'a Folder,
    pub url: &'a str,
    pub token: Option<&'a str>,
}

impl Endpoint<'_> {
    fn stdio(&self, flags: &[&str]) -> anyhow::Result<Value> {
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

    fn http(&self, route: &str) -> Value {
        let mut server = json!({"type": "http", "url": format!("{}{route}", self.url)});
        if let Some(token) = self.token {
            server["headers"] = json!({"Authorization": format!("Bearer {token}")});
        }
        server
    }
}

impl Client {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Cursor, Self::Vscode, Self::Codex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
            Self::Codex => "codex",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
        }
    }

    /// Whether it is given `guichet stdio`. Over HTTP, nothing is known to tell these clients' windows apart.
    pub fn uses_stdio(self) -> bool {
        matches!(self, Self::Claude | Self::Cursor)
    }

    /// No configuration has a fixed name for the conversation, which every window and chat would share. Cursor and
    /// VS Code take only so many tools, and get the compact list.
    pub fn configuration(self, endpoint: &Endpoint<'_>) -> anyhow::Result<Configuration> {
        let in_file = |key: &str, server: &Value| format!("{:#}", json!({key: {"guichet": server}}));
        let for_a_token = |server: &Value| endpoint.token.map(|_| in_file("mcpServers", server));
        Ok(match self {
            Self::Claude => {
                let server = endpoint.stdio(&[])?;
                let mut remote = endpoint.http("");
                remote["headersHelper"] = CLAUDE_HEADERS_HELPER.into();
                // Claude Code skips the helper in a folder that it does not trust. An empty name is refused.
                remote["headers"]["Guichet-Conversation"] = "".into();
                Configuration {
                    command: Some(format!("claude mcp add-json guichet {}", shell_word(&server.to_string()))),
                    file: ".mcp.json",
                    text: in_file("mcpServers", &server),
                    remote_text: for_a_token(&remote),
                    hook: Some(("~/.claude/settings.json", claude_hook())),
                }
            }
            Self::Cursor => Configuration {
                command: None,
                file: "~/.cursor/mcp.json",
                text: in_file("mcpServers", &endpoint.stdio(&["--compact"])?),
                remote_text: for_a_token(&endpoint.http("/compact")),
                hook: None,
            },
            Self::Vscode => Configuration {
                command: None,
                file: ".vscode/mcp.json",
                text: in_file("servers", &endpoint.http("/compact")),
                remote_text: None,
                hook: None,
            },
            Self::Codex => {
                let mut text = format!("[mcp_servers.guichet]\nurl = \"{}\"", endpoint.url);
                if let Some(token) = endpoint.token {
                    text += &format!("\nhttp_headers = {{ Authorization = \"Bearer {token}\" }}");
                }
                Configuration { command: None, file: "~/.codex/config.toml", text, remote_text: None, hook: None }
            }
        })
    }
}

/// A window keeps its one connection through `/clear`, `/resume` and `/branch`, and no request names the chat.
fn claude_hook() -> String {
    let hook = json!({"type": "mcp_tool", "server": "guichet", "tool": END_CONVERSATION_TOOL});
    format!("{:#}", json!({"hooks": {"SessionStart": [{"matcher": "clear|resume|fork", "hooks": [hook]}]}}))
}

/// The file, and the rules for it that keep an agent's own shell from Guichet.
pub fn deny_rules(client: Client, home: &str, folder: &Folder) -> (&'static str, String) {
    let [settings, domains] = [folder.settings_file(), folder.domains_file()].map(|file| file.display().to_string());
    let permissions = |deny: [String; 5]| format!("{:#}", json!({"permissions": {"deny": deny}}));
    match client {
        // For Claude Code, an absolute path starts with two slashes.
        Client::Claude => (
            "~/.claude/settings.json",
            permissions([
                "Bash(guichet:*)".to_owned(),
                format!("Read(/{home}/**)"),
                format!("Edit(/{home}/**)"),
                format!("Edit(/{settings})"),
                format!("Edit(/{domains})"),
            ]),
        ),
        Client::Cursor => (
            "~/.cursor/cli-config.json",
            permissions([
                "Shell(guichet)".to_owned(),
                format!("Read({home}/**)"),
                format!("Write({home}/**)"),
                format!("Write({settings})"),
                format!("Write({domains})"),
            ]),
        ),
        Client::Vscode => {
            let edits = json!({"**/guichet.toml": false, "**/domains.json": false, format!("{home}/**"): false});
            let rules =
                json!({"chat.tools.terminal.autoApprove": {"guichet": false}, "chat.tools.edits.autoApprove": edits});
            ("your settings.json", format!("{rules:#}"))
        }
        Client::Codex => (
            "~/.codex/rules/guichet.rules",
            "prefix_rule(pattern = [\"guichet\"], decision = \"forbidden\")".to_owned(),
        ),
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
