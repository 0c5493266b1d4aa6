//! What happened in a tab that the agent should hear of in its next reply.

use std::fmt;

use guichet_core::policy::network::Blocked;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::urls::short_url;
use crate::state::{
    logs::downloads::{Download, Progress},
    sends::SendReport,
};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum TabEvent {
    Navigated {
        url: String,
    },
    /// A navigation or a popup was refused.
    Blocked {
        url: String,
        reason: String,
    },
    /// A frame or a sub-resource was refused.
    PartBlocked {
        reason: String,
    },
    TabOpened {
        tab: String,
        url: String,
    },
    PopupRefused {
        limit: usize,
    },
    Download(Download),
    /// A request that the operator has to confirm.
    Send(SendReport),
    FileChooserOpened,
    /// The page's site asks for a user name and a password, by HTTP authentication.
    LoginRequired {
        realm: String,
    },
    /// A dialog in another tab holds this page up.
    DialogInTab {
        tab: String,
    },
    /// A script of the page threw an error during the action, and nothing caught it.
    ScriptError {
        message: String,
    },
    LoadingStopped,
    ScriptStopped,
    /// The page, or one of its frames, was stopped for the memory that it took.
    OutOfMemory {
        limit_mib: u64,
    },
    /// The conversation's tabs were lost before this call.
    BrowserClosed {
        reason: String,
    },
}

impl TabEvent {
    pub(crate) fn blocked(url: &str, blocked: Blocked) -> Self {
        Self::Blocked { url: short_url(url), reason: blocked.to_string() }
    }

    pub(crate) fn blocked_part(blocked: &Blocked) -> Self {
        Self::PartBlocked { reason: blocked.to_string() }
    }

    /// Whether this may be what came of a download: its start, or its refusal.
    pub(crate) fn may_answer_download(&self) -> bool {
        matches!(self, Self::Download(_) | Self::Blocked { .. })
    }

    /// Returns our own words on the event, which hold nothing of the page's.
    pub(crate) fn advice(&self) -> Option<&'static str> {
        match self {
            Self::Blocked { url, .. } if url.starts_with("http") => {
                Some("A navigation was blocked. If the task needs that host, call domain_request.")
            }
            Self::TabOpened { .. } => Some("A new tab opened. Call tab_select to work in it."),
            Self::Download(Download { state: Progress::Running, .. }) => {
                Some("Call download_wait for the download's end.")
            }
            Self::Send(send) => send.advice(),
            Self::FileChooserOpened => Some("To give the page a file, call upload_file on the element that asked."),
            Self::LoginRequired { .. } => Some("To sign in with a password from the vault, call http_login."),
            Self::DialogInTab { .. } => Some("Call handle_dialog with the tab that has the dialog."),
            _ => None,
        }
    }
}

impl fmt::Display for TabEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Navigated { url } => write!(f, "The page went to {url}"),
            Self::Blocked { url, reason } => write!(f, "Blocked {url}: {reason}"),
            Self::PartBlocked { reason } => write!(f, "Blocked a part of the page: {reason}"),
            Self::TabOpened { tab, url } => write!(f, "New tab {tab}: {url}"),
            Self::PopupRefused { limit } => {
                write!(f, "A popup was refused: {limit} tabs are open, which is the limit.")
            }
            Self::Download(download) => download.fmt(f),
            Self::Send(send) => send.fmt(f),
            Self::FileChooserOpened => f.write_str("The page asked for a file, and was given none."),
            Self::LoginRequired { realm } => {
                write!(f, "The site asks for a user name and a password, for {}.", Value::from(realm.as_str()))
            }
            Self::DialogInTab { tab } => write!(f, "A dialog is open in tab {tab}, and this page waits for it."),
            Self::ScriptError { message } => write!(f, "A script of the page failed: {message}"),
            Self::LoadingStopped => f.write_str("A page did not arrive in time, so its loading was stopped."),
            Self::ScriptStopped => f.write_str("A script kept the page from answering, so it was stopped."),
            Self::OutOfMemory { limit_mib } => {
                write!(f, "A page or frame took too much memory, so it was stopped. The limit is {limit_mib} MiB.")
            }
            Self::BrowserClosed { reason } => f.write_str(reason),
        }
    }
}
