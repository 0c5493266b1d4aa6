//! Describes how a call fails, in words for the model that has to act on it.

use std::fmt;

use strum::{EnumDiscriminants, EnumString, IntoStaticStr};

use crate::ability::Ability;

pub type ToolResult<T> = Result<T, ToolError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    /// Names the guard that stopped the call. It is `None` if the call simply failed.
    pub refusal: Option<Refusal>,
    /// Gives the cause and the remedy in our own words. It never names a command of the operator's.
    pub message: String,
    /// Holds outside text that explains more, such as a page's exception. The gate fences it.
    pub detail: Option<String>,
    pub cause: ErrorCause,
}

/// Says where the fault lies, which decides whether an error counts towards its server's circuit breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCause {
    /// Guichet's own store failed. That opens no breaker, so calls work again as soon as the store does.
    Store,
    /// The server works, and the error is its answer to this call.
    Call,
    /// The server was not tried, or waits for the operator to sign in.
    Setup,
    /// The server failed, which counts towards its breaker.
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
    /// The call goes on, and an identical call will get its result.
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
    /// Gives the name that the refusal has in the audit log and in a script's error.
    pub fn name(self) -> &'static str {
        RefusalKind::from(self).into()
    }
}

impl ToolError {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { refusal: None, message: message.into(), detail: None, cause: ErrorCause::Call }
    }

    #[must_use]
    pub fn caused_by(self, blame: ErrorCause) -> Self {
        Self { cause: blame, ..self }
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
        if let Some(detail) = &self.detail {
            write!(f, "\n{detail}")?;
        }
        Ok(())
    }
}

impl std::error::Error for ToolError {}
