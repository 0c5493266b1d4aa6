//! The errors that both this layer and those above it give to a model.

use guichet_core::{
    error::{ErrorCause, Refusal, ToolError},
    text::{cut, visible},
};

use crate::cdp::CdpError;

const MAX_ECHOED_ID_CHARS: usize = 40;

pub(crate) fn no_such_tab(id: &str) -> ToolError {
    let id = visible(cut(id, MAX_ECHOED_ID_CHARS));
    ToolError::failed(format!("There is no tab \"{id}\". Call tab_list to see the open ones."))
}

pub(crate) fn page_replaced() -> ToolError {
    ToolError::failed("The page was replaced during the call. Look at it again.")
}

pub(crate) fn page_stalled() -> ToolError {
    ToolError::failed("The page does not answer. Call reload, or close the tab.")
}

pub(crate) fn refused_near_secret(what: &str) -> ToolError {
    ToolError::refused(
        Refusal::Blocked,
        format!("{what} is refused on a page that holds a secret. Submit the form or leave the page first."),
    )
}

impl From<CdpError> for ToolError {
    fn from(error: CdpError) -> Self {
        match error {
            CdpError::Gone => Self::failed("The tab or Chromium itself has closed. Call navigate to start again."),
            CdpError::TooLarge => Self::failed("The result is larger than 64 MiB. Ask for less."),
            CdpError::Refused(reason) => Self::failed("Chromium refused the command.").with_detail(reason),
            CdpError::Malformed { method, cause } => {
                let message = format!("Chromium's reply to {method} could not be read: {cause}. Tell the user.");
                Self::failed(message).caused_by(ErrorCause::Server)
            }
        }
    }
}
