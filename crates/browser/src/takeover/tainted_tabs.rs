//! Opens afresh the tabs that the agent's code has touched. A script that it left in a page, in a service worker or in
//! that worker's cache could read the operator's keys, or use the open network.

use std::time::Duration;

use guichet_core::error::{ToolError, ToolResult};
use tokio::time::timeout;

use crate::{
    cdp::page::Navigate,
    state::{
        context::{Context, service_workers},
        tab::{Tab, state::TabState},
    },
};

const CLOSE_ALL_TIMEOUT: Duration = Duration::from_secs(10);
const CLEAR_TIMEOUT: Duration = Duration::from_secs(10);

struct TabToReopen {
    url: String,
    was_current: bool,
}

pub(super) async fn replace_all(context: &Context) -> ToolResult<()> {
    let Ok(closed) = timeout(CLOSE_ALL_TIMEOUT, close_all(context)).await else {
        return Err(ToolError::failed("A tab in which the agent ran a script did not close. Try again."));
    };
    let mut current = context.current_tab();
    clear_stored_scripts(context).await?;
    for TabToReopen { url, was_current } in closed {
        let tab = context.open_tab().await?;
        if url.starts_with("http") {
            tab.session.send(Navigate { url: &url, frame_id: None });
        }
        if was_current {
            current = Some(tab);
        }
    }
    if let Some(tab) = current {
        context.select_tab(&tab);
    }
    Ok(())
}

async fn close_all(context: &Context) -> Vec<TabToReopen> {
    let current_id = context.current_tab().map(|tab| tab.id.clone());
    let is_tainted = |tab: &Tab| service_workers::may_run_stored_script(context, tab) || tab.state().is_tainted;
    let mut closed = Vec::new();
    // A tab may open another as it goes.
    while let Some(tab) = context.tabs().into_iter().find(|tab| is_tainted(tab)) {
        if !tab.state().is_background {
            closed.push(TabToReopen { url: tab.url(), was_current: current_id.as_ref() == Some(&tab.id) });
        }
        tab.close();
        tab.until(TabState::is_closed).await;
    }
    closed
}

async fn clear_stored_scripts(context: &Context) -> ToolResult<()> {
    if !service_workers::has_tainted_origins(context) {
        return Ok(());
    }
    // Only a tab can name its context's storage, and every other may have been closed.
    let tab = context.open_background_tab().await?;
    let cleared = timeout(CLEAR_TIMEOUT, service_workers::clear_stored_scripts(context, &tab)).await;
    tab.close_and_wait().await;
    if cleared != Ok(Ok(())) {
        return Err(ToolError::failed("The scripts that the agent may have stored could not be removed. Try again."));
    }
    Ok(())
}
