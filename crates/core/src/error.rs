//! How a call fails, in words for the model that has to act on it.

use std::fmt;

use strum::{EnumDiscriminants, EnumString, IntoStaticStr};

use crate::ability::Ability;

pub type ToolResult<T> = Result<T, ToolError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    /// The guard that stopped the call. `None` if it simply failed.
    pub refusal: Option<Refusal>,
    /// Our own words: the cause and the way out. Never an operator's command.
    pub message: String,
    /// Text from outside that explains more, such as a page's exception. It is fenced.
    pub detail: Option<String>,
    pub blame: Blame,
}

/// What an error says of its server's health.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Guichet's own store failed. That opens no breaker, so that calls work again as soon as it does.
    Store,
    /// The server works, and this is its answer.
    Call,
    /// The server was not tried, or waits for the operator to sign in.
    Setup,
    /// It counts towards the breaker.
    Server,
}

/// The guard that stopped a call. `RefusalKind` has the same variants without their data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumDiscriminants)]
#[strum_discriminants(name(RefusalKind), derive(EnumString, IntoStaticStr), strum(serialize_all = "snake_case"))]
pub enum Refusal {
    UnknownTool,
    NotGranted,
    Invalid,
    RateLimited,
    OverQuota,
    /// An approved call that is running names the file.
    InUse,
    DeniedByRule,
    Blocked,
    Denied,
    Pending,
    Cancelled,
    /// The call goes on, and an identical one gets its result.
    StillRunning,
    /// The operator has stopped the agent.
    Stopped,
    /// The operator drives the conversation's browser.
    TakenOver,
    /// The server's breaker is open.
    Unavailable,
    /// The conversation's browser is not on the node that the call reached.
    OtherNode,
    /// The upstream needs something that the client has not declared.
    Incapable(Ability),
}

impl Refusal {
    /// Gives the word that the audit log and a script's error have for it.
    pub fn name(self) -> &'static str {
        RefusalKind::from(self).into()
    }
}

impl ToolError {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { refusal: None, message: message.into(), detail: None, blame: Blame::Call }
    }

    #[must_use]
    pub fn blaming(self, blame: Blame) -> Self {
        Self { blame, ..self }
    }

    pub fn refused(refusal: Refusal, message: impl Into<String>) -> Self {
        Self { refusal: Some(refusal), ..Self::failed(message) }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::refused(Refusal::Invalid, message)
    }

    #[must_use]
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.detail.iter().try_for_each(|detail| write!(f, "\n{detail}"))
    }
}

impl std::error::Error for ToolError {}
