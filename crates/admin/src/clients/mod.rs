//! The MCP clients that Guichet knows: what each needs in its files, and putting that there.

mod configuration;
mod deny_rules;
mod folders;
mod patch;
pub mod setup;

use std::path::PathBuf;

use serde_json::Value;

pub use self::configuration::{ClientConfiguration, ProjectEndpoint, StdioCommand};
pub(crate) use self::folders::UserFolders;
use crate::edit::client_files::render;

/// Every client knows Guichet by this name.
pub(crate) const SERVER_NAME: &str = "guichet";

#[derive(Clone, Copy, PartialEq)]
pub enum McpClient {
    Claude,
    ClaudeDesktop,
    Codex,
    Cursor,
    Gemini,
    Opencode,
    Vscode,
}

/// What goes into one of a client's files.
#[derive(Clone)]
pub struct Snippet {
    pub file: PathBuf,
    /// An object is merged into the file. A text is the whole file, which is then Guichet's alone.
    patch: Value,
}

impl Snippet {
    pub fn text(&self) -> String {
        render(&self.file, &self.patch)
    }

    /// Gives the path from `~` where it can, which is also right for another user of the client.
    pub fn shown_path(&self) -> String {
        folders::abbreviate(&self.file)
    }
}

impl McpClient {
    pub const ALL: [Self; 7] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode, Self::Cursor, Self::Vscode, Self::ClaudeDesktop];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Codex => "codex",
            Self::Cursor => "cursor",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
            Self::Vscode => "vscode",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|client| client.name() == name)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Gemini => "Gemini CLI",
            Self::Opencode => "opencode",
            Self::Vscode => "VS Code",
        }
    }

    /// Says what the user must know or do in the client, so that only Guichet asks. No file of the client's can do that.
    pub fn approval_advice(self) -> Option<&'static str> {
        match self {
            Self::Cursor => Some(
                "Cursor's permissions.json takes the place of the MCP allowlist in its settings. It counts only in a run \
                 mode that uses the allowlist.",
            ),
            Self::Vscode | Self::ClaudeDesktop => Some(
                "When the client first asks about a tool of Guichet's, always allow all of this server's tools. Guichet \
                 then does the asking.",
            ),
            Self::Claude | Self::Codex | Self::Gemini | Self::Opencode => None,
        }
    }

    /// These clients keep the tools out of the model's context until it searches for one. The others get the short list.
    fn searches_tools(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }

    /// These clients name the chat in each request, or say when a window turns to another. The others get chat keys.
    fn tells_chats_apart(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Vscode)
    }
}
