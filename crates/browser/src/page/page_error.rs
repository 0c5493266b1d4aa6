//! The ways in which a page fails to answer, and what a model is told of each.

use guichet_core::{error::ToolError, policy::network::Blocked};
use serde::Deserialize;

use crate::state::{
    chromium::{cdp::CdpError, memory::MAX_PAGE_MIB},
    sends::HELD_ADVICE,
    tab::state::Dialog,
};

pub(crate) type PageResult<T> = Result<T, PageError>;

#[derive(Debug)]
pub(crate) enum PageError {
    Dialog(Dialog),
    /// The page shares its process with that of another tab, which has a dialog open.
    DialogInTab(String),
    /// The page answers nothing until the operator has decided on what it sends.
    SendHeld,
    Crashed,
    OutOfMemory,
    Closed,
    /// The document went while it was being asked.
    Replaced,
    Stalled,
    Fault(Fault),
    Other(ToolError),
}

/// What our script in the page could not do.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fault {
    pub(crate) message: String,
    pub(crate) detail: Option<String>,
    #[serde(default)]
    pub(crate) is_passing: bool,
    #[serde(default)]
    pub(crate) is_ambiguous: bool,
}

impl PageError {
    /// Whether it may be the very effect of the input that was just sent.
    pub(crate) fn may_follow_input(&self) -> bool {
        matches!(self, Self::Dialog(_) | Self::DialogInTab(_) | Self::SendHeld | Self::Closed | Self::Replaced)
    }
}

impl From<PageError> for ToolError {
    fn from(page_error: PageError) -> Self {
        match page_error {
            PageError::Dialog(Dialog { kind, message, .. }) => {
                Self::failed("A dialog is open, and the page does nothing until it is answered. Call handle_dialog.")
                    .with_detail(format!("{kind}: {message}"))
            }
            PageError::DialogInTab(tab) => Self::failed(format!(
                "A dialog is open in tab {tab}, and this page does nothing until it is answered. Call handle_dialog with \
                 that tab."
            )),
            PageError::SendHeld => {
                Self::failed(format!("The page does nothing until the operator has answered. {HELD_ADVICE}"))
            }
            PageError::Crashed => Self::failed("The tab has crashed. Call reload or navigate to use it again."),
            PageError::OutOfMemory => Self::failed(format!(
                "The page took too much memory, so it was stopped. The limit is {MAX_PAGE_MIB} MiB. Call navigate to \
                 use the tab again; the same page is likely to be stopped again."
            )),
            PageError::Closed => Self::failed("The tab has closed. Call tab_list to see the open ones."),
            PageError::Replaced => Self::failed("The page was replaced during the call. Look at it again."),
            PageError::Stalled => Self::failed("The page does not answer. Call reload, or close the tab."),
            PageError::Fault(Fault { message, detail, .. }) => Self { detail, ..Self::failed(message) },
            PageError::Other(error) => error,
        }
    }
}

impl From<ToolError> for PageError {
    fn from(error: ToolError) -> Self {
        Self::Other(error)
    }
}

impl From<Blocked> for PageError {
    fn from(blocked: Blocked) -> Self {
        Self::Other(blocked.into())
    }
}

impl From<CdpError> for ToolError {
    fn from(error: CdpError) -> Self {
        match error {
            CdpError::Gone => Self::failed("The tab or Chromium itself has closed. Call navigate to start again."),
            CdpError::TooLarge => Self::failed("The result is larger than 64 MiB. Ask for less."),
            CdpError::Refused(reason) => Self::failed("Chromium refused the command.").with_detail(reason),
        }
    }
}

impl From<CdpError> for PageError {
    fn from(error: CdpError) -> Self {
        // The protocol has one code for every failure, so only the words tell.
        const GONE: [&str; 5] = [
            "uniqueContextId not found",
            "Cannot find context",
            "context was destroyed",
            "navigated or closed",
            "Session with given id not found",
        ];
        match error {
            CdpError::Refused(reason) if GONE.iter().any(|words| reason.contains(words)) => Self::Replaced,
            CdpError::Gone => Self::Replaced,
            other => Self::Other(other.into()),
        }
    }
}
