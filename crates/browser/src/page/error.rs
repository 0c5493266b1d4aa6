//! The ways in which a page fails to answer, and what a model is told of each.

use guichet_core::{error::ToolError, policy::network::Blocked};
use serde::Deserialize;

use crate::{
    cdp::CdpError,
    state::{
        chromium::memory::MAX_PAGE_MIB,
        errors::{page_replaced, page_stalled},
        sends::HELD_ADVICE,
        tab::state::{Dialog, Lifecycle, TabState},
    },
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
    Fault(ScriptFault),
    Other(ToolError),
}

/// What our script in the page could not do.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScriptFault {
    pub(crate) message: String,
    pub(crate) detail: Option<String>,
    /// Whether another try may succeed, as when the element is not there yet.
    #[serde(default, rename = "isPassing")]
    pub(crate) is_transient: bool,
    /// Whether a selector matches several elements.
    #[serde(default)]
    pub(crate) is_ambiguous: bool,
}

impl PageError {
    /// Returns what keeps a tab in that state from answering, if anything does.
    pub(crate) fn from_state(state: &TabState) -> Option<Self> {
        match state.lifecycle {
            Lifecycle::Open if state.next_page.as_ref().is_some_and(|page| page.is_held) => Some(Self::SendHeld),
            Lifecycle::Open if state.dialog.is_some() => state.dialog.clone().map(Self::Dialog),
            Lifecycle::Open => state.paused_by.clone().map(Self::DialogInTab),
            Lifecycle::Crashed if state.ran_out_of_memory => Some(Self::OutOfMemory),
            Lifecycle::Crashed => Some(Self::Crashed),
            Lifecycle::Closed => Some(Self::Closed),
        }
    }

    /// Whether it may be the very effect of the input that was just sent.
    pub(crate) fn may_follow_input(&self) -> bool {
        matches!(self, Self::Dialog(_) | Self::DialogInTab(_) | Self::SendHeld | Self::Closed | Self::Replaced)
    }

    /// Whether it may only mean that a frame is blocked or has not loaded, so that the rest of the page can be read.
    pub(crate) fn may_be_of_one_frame(&self) -> bool {
        matches!(self, Self::Other(_) | Self::Replaced | Self::Stalled)
    }
}

/// Input has had its effect if it opened a dialog or took the page away, though no reply comes then.
pub(crate) fn ignore_effects_of_input<T>(result: PageResult<T>) -> PageResult<()> {
    match result {
        Err(error) if !error.may_follow_input() => Err(error),
        Ok(_) | Err(_) => Ok(()),
    }
}

pub(crate) fn unreadable_page(cause: &str) -> ToolError {
    ToolError::failed("The page could not be read. Try again.").with_detail(cause)
}

impl From<PageError> for ToolError {
    fn from(page_error: PageError) -> Self {
        match page_error {
            PageError::Dialog(Dialog { kind, message, .. }) => {
                Self::failed("A dialog is open, and the page does nothing until it is answered. Call handle_dialog.")
                    .with_detail(format!("{kind}: {message}"))
            }
            PageError::DialogInTab(tab) => Self::failed(format!(
                "A dialog is open in tab {tab}, and this page does nothing until it is answered. Call handle_dialog \
                 with that tab."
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
            PageError::Replaced => page_replaced(),
            PageError::Stalled => page_stalled(),
            PageError::Fault(ScriptFault { message, detail, .. }) => Self { detail, ..Self::failed(message) },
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
