//! Keeps from the agent what the operator did off its list, during a takeover and after it.

use super::{
    Tab,
    event::TabEvent,
    state::{TabState, World},
    urls::short_url,
};
use crate::{
    cdp::{Session, page::HandleJavaScriptDialog},
    state::requests::site_or_blank,
};

/// What one of Chromium's events says about where in the tab it comes from.
#[derive(Clone, Copy)]
pub(super) enum EventSource<'a> {
    Frame(&'a str),
    ExecutionContext(i64),
    /// An entry of Chromium's own log may be about any frame of its process.
    AnyFrame,
    Unstated,
}

/// The agent is told only the site of a page where the operator left the tab.
pub(crate) fn url_for_agent(tab: &Tab) -> String {
    short_url(&tab.state().url_for_agent(&tab.target_id, &tab.conversation.network()))
}

/// Whether what happens in the tab is the operator's doing, and stays out of the agent's logs.
pub(super) fn is_private(tab: &Tab) -> bool {
    tab.network.is_operator_driving() || tab.state().belongs_to_operator(&tab.target_id)
}

/// Whether an event stays out of the agent's logs. It may come from the operator's frame in a listed page.
pub(super) fn is_private_event(tab: &Tab, session: &Session, source: EventSource<'_>) -> bool {
    if is_private(tab) {
        return true;
    }
    let may_come_from = |world: &World| match source {
        _ if world.session != *session => false,
        _ if *session != tab.session => true,
        EventSource::AnyFrame => true,
        EventSource::ExecutionContext(id) => id == world.id,
        EventSource::Frame(_) | EventSource::Unstated => false,
    };
    let state = tab.state();
    state.frames.iter().filter(|(id, _)| state.belongs_to_operator(id)).any(|(id, frame)| {
        matches!(source, EventSource::Frame(named) if named == id)
            || frame.page_world.as_ref().is_some_and(may_come_from)
    })
}

/// A worker's events do not say which frame it belongs to.
pub(super) fn are_worker_events_private(tab: &Tab) -> bool {
    is_private(tab) || tab.state().frames.values().any(|frame| frame.belongs_to_operator)
}

/// Where the operator's page tries to go next is as private as where it is.
pub(super) fn redact_event(tab: &Tab, event: TabEvent) -> TabEvent {
    match event {
        TabEvent::Blocked { url, reason } if tab.state().belongs_to_operator(&tab.target_id) => {
            TabEvent::Blocked { url: site_or_blank(&url).to_string(), reason }
        }
        other => other,
    }
}

/// The agent could not answer the dialog of a hidden page, and must not read it. `state` is that of `tab`.
pub(crate) fn dismiss_hidden_dialog(tab: &Tab, state: &mut TabState) {
    let policy = tab.conversation.network();
    let is_hidden = state.dialog.as_ref().is_some_and(|dialog| state.is_hidden(&dialog.frame, &policy));
    if is_hidden && !tab.network.is_operator_driving() {
        state.dialog = None;
        tab.session.send(HandleJavaScriptDialog { accept: false, prompt_text: None });
    }
}
