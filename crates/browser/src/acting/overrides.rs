//! Changes something about all of a conversation's tabs, such as their size.

use crate::{
    cdp::AnyCommand,
    page::{COMMAND_TIMEOUT, Page, error::PageResult},
};

/// Gives the command to this tab and, if Chromium takes it, to the conversation's other tabs and those to come.
pub(crate) async fn apply_to_all_tabs(page: &Page, command: AnyCommand) -> PageResult<()> {
    page.check_responsive()?;
    let session = &page.tab.session;
    page.await_reply(session, COMMAND_TIMEOUT, session.call_any(&command)).await?;
    for other in page.context.tabs().iter().flat_map(|tab| tab.sessions()) {
        if other != *session {
            other.send(command.clone());
        }
    }
    page.context.overrides.set(command);
    Ok(())
}
