//! Names that have been checked, so that they are safe in a log line, a header and a file.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::text::{cut, visible};

/// A client's hook calls this to end its conversation. It is in no list, so that no model is offered it.
pub const END_CONVERSATION_TOOL: &str = "guichet/end_conversation";
pub const REQUEST_TAKEOVER: &str = "request_takeover";

#[derive(Debug, thiserror::Error)]
#[error("\"{}\" is not {what}. Use {form}.", visible(cut(.given, 80)))]
pub struct BadName {
    given: String,
    what: &'static str,
    form: &'static str,
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal, $form:literal, $longest:literal, $allowed:expr) => {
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
                if (1..=$longest).contains(&text.chars().count()) && text.chars().all($allowed) {
                    Ok(Self(text.into()))
                } else {
                    Err(BadName { given: text.to_owned(), what: $what, form: $form })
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

name!(
    /// The name that a project's data is stored under.
    ProjectName,
    "a project name",
    "1 to 255 printable characters",
    255,
    |c: char| !c.is_control()
);

name!(
    /// A named caller in a project.
    AgentName,
    "an agent name",
    "1 to 64 letters, digits, \"-\", \"_\" or \".\"",
    64,
    |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
);

name!(
    /// Tells one agent's conversations apart. It means nothing without the agent.
    ConversationId,
    "a conversation name",
    "1 to 200 printable ASCII characters",
    200,
    |c: char| c.is_ascii_graphic() || c == ' '
);

name!(
    /// The end user for whom an agent works, on the word of the program that hosts it.
    UserName,
    "a user's name",
    "1 to 200 printable characters",
    200,
    |c: char| !c.is_control()
);

name!(
    /// A browser profile, whose logins outlast a conversation. It is also the name of a folder.
    ProfileName,
    "a profile name",
    "1 to 64 letters, digits, \"-\" or \"_\"",
    64,
    |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
);

name!(
    /// What a secret is known by. Its value is never shown.
    SecretName,
    "a secret's name",
    "1 to 128 letters, digits, \"-\", \"_\" or \".\"",
    128,
    |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
);

/// Tells an agent from those of the same name in other projects.
pub type AgentKey = (ProjectName, AgentName);

impl From<BadName> for crate::error::ToolError {
    fn from(bad: BadName) -> Self {
        Self::invalid(bad.to_string())
    }
}

impl AgentName {
    /// The agent that a request without a token is.
    pub fn local() -> Self {
        Self("local".into())
    }

    /// The name under which the operator's own calls are recorded. No agent may take it.
    pub fn operator() -> Self {
        Self("operator".into())
    }
}

impl Default for ConversationId {
    fn default() -> Self {
        Self("default".into())
    }
}

/// The form in which tool names are compared: `GetElements`, `get-elements` and `get_elements` are one.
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
