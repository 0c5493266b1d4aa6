//! Defines the names that are checked when they are parsed, so that they are safe in a log line, a header and a file.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    error::ToolError,
    text::{cut, visible},
};

/// A client's hook calls this tool to end its conversation. It is in no list, so that no model is offered it.
pub const END_CONVERSATION_TOOL: &str = "guichet/end_conversation";
/// An agent calls this tool to ask the operator to drive its browser.
pub const REQUEST_TAKEOVER: &str = "request_takeover";
/// To allow this tool is to allow its domain for the session.
pub const DOMAIN_REQUEST: &str = "domain_request";

/// An error repeats only this much of a bad name.
const MAX_QUOTED_CHARS: usize = 80;

#[derive(Debug, thiserror::Error)]
#[error("\"{}\" is not {noun}. Use {format}.", visible(cut(.given, MAX_QUOTED_CHARS)))]
pub struct BadName {
    given: String,
    noun: &'static str,
    format: &'static str,
}

/// Declares a string type that holds 1 to `max_chars` characters, each of which passes `is_allowed`.
macro_rules! checked_name {
    ($(#[$doc:meta])* $name:ident, $noun:literal, $format:literal, $max_chars:literal, $is_allowed:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                if (1..=$max_chars).contains(&text.chars().count()) && text.chars().all($is_allowed) {
                    Ok(Self(text.into()))
                } else {
                    Err(BadName { given: text.to_owned(), noun: $noun, format: $format })
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked_name!(
    /// The name that a project's data is stored under.
    ProjectName,
    "a project name",
    "1 to 255 printable characters",
    255,
    |c: char| !c.is_control()
);

checked_name!(
    /// A named caller in a project.
    AgentName,
    "an agent name",
    "1 to 64 letters, digits, \"-\", \"_\" or \".\"",
    64,
    |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
);

checked_name!(
    /// Tells one agent's conversations apart. It means nothing without the agent.
    ConversationId,
    "a conversation name",
    "1 to 200 printable ASCII characters",
    200,
    |c: char| c.is_ascii_graphic() || c == ' '
);

checked_name!(
    /// The end user for whom an agent works, on the word of the program that hosts it.
    UserName,
    "a user's name",
    "1 to 200 printable characters",
    200,
    |c: char| !c.is_control()
);

checked_name!(
    /// A browser profile, whose logins outlast a conversation. It is also the name of a folder.
    ProfileName,
    "a profile name",
    "1 to 64 letters, digits, \"-\" or \"_\"",
    64,
    |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
);

checked_name!(
    /// The name by which an agent uses a secret, whose value it never sees.
    SecretName,
    "a secret's name",
    "1 to 128 letters, digits, \"-\", \"_\" or \".\"",
    128,
    |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
);

/// Tells an agent from those of the same name in other projects.
pub type AgentKey = (ProjectName, AgentName);

impl From<BadName> for ToolError {
    fn from(bad: BadName) -> Self {
        Self::invalid(bad.to_string())
    }
}

impl AgentName {
    /// Names the agent that a request without a token runs as.
    pub fn local() -> Self {
        Self("local".into())
    }

    /// Gives the name under which the operator's own calls are recorded. No agent may take it.
    pub fn operator() -> Self {
        Self("operator".into())
    }
}

/// No host is likely to have this in the name of a conversation.
const CHAT_SEPARATOR: &str = "#chat:";

impl ConversationId {
    /// Names one of the chats on the connection that `self` names.
    pub fn chat(&self, chat_key: &str) -> Result<Self, BadName> {
        format!("{self}{CHAT_SEPARATOR}{chat_key}").parse()
    }

    /// Gives the name of the connection, if `self` names one of its chats.
    pub fn connection(&self) -> Option<Self> {
        self.0.split_once(CHAT_SEPARATOR)?.0.parse().ok()
    }
}

impl Default for ConversationId {
    fn default() -> Self {
        Self("default".into())
    }
}

/// Gives the form in which tool names are compared, so that `GetElements`, `get-elements` and `get_elements` are equal.
pub fn fold_tool_name(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_name_is_refused_with_its_hidden_characters_shown() {
        assert_eq!(
            "a\x1b[2J".parse::<AgentName>().unwrap_err().to_string(),
            r#""a\u001b[2J" is not an agent name. Use 1 to 64 letters, digits, "-", "_" or "."."#
        );
    }

    #[test]
    fn a_name_is_neither_empty_nor_past_its_limit() {
        assert!("".parse::<ConversationId>().is_err());
        assert!("x".repeat(201).parse::<ConversationId>().is_err());
        assert!("x".repeat(200).parse::<ConversationId>().is_ok());
    }

    #[test]
    fn tool_names_fold_case_underscores_and_hyphens() {
        for spelling in ["GetElements", "get-elements", "GET_ELEMENTS"] {
            assert_eq!(fold_tool_name(spelling), "getelements");
        }
    }
}
