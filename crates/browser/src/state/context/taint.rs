//! Keeps the agent's code and a secret from ever meeting in pages that can reach each other. A tab is tainted once
//! `evaluate` has run in it or in another of its family.
//!
//! Each check and the mark that follows it are made under the lock of the context's tabs, so two calls cannot race.

use std::sync::Arc;

use guichet_core::error::{Refusal, ToolError, ToolResult};

use super::{Context, service_workers};
use crate::state::{
    errors::{page_replaced, refused_near_secret},
    tab::Tab,
};

/// Notes that `evaluate` is about to run in `tab`, or refuses if a secret is within its reach.
pub(crate) fn mark_tainted(context: &Context, tab: &Tab) -> ToolResult<()> {
    let tabs = context.tabs.lock();
    if family_holds_a_secret(&tabs, tab) {
        return Err(refused_near_secret("evaluate"));
    }
    for relative in tabs.iter().filter(|other| other.family == tab.family) {
        relative.update(|state| state.is_tainted = true);
    }
    context.egress.set_tainted(true);
    service_workers::note_tainted_origin(context, tab);
    Ok(())
}

/// Notes that a secret is about to be typed into `frame`, or refuses if the agent's code could read it there.
pub(crate) fn mark_holding_a_secret(context: &Context, tab: &Tab, frame: &str) -> ToolResult<()> {
    let tabs = context.tabs.lock();
    check_out_of_reach(&tabs, tab, frame)?;
    tab.update(|state| {
        state.frames.get_mut(frame).ok_or_else(page_replaced)?.holds_a_secret = true;
        Ok(())
    })
}

/// Refuses `what` for as long as a document that was given a secret is within the reach of `tab`.
pub(crate) fn refuse_near_secret(context: &Context, tab: &Tab, what: &str) -> ToolResult<()> {
    if family_holds_a_secret(&context.tabs.lock(), tab) { Err(refused_near_secret(what)) } else { Ok(()) }
}

/// Fails if the agent's code could read a secret that was typed into `frame`.
pub(crate) fn check_untainted(context: &Context, tab: &Tab, frame: &str) -> ToolResult<()> {
    check_out_of_reach(&context.tabs.lock(), tab, frame)
}

/// A new page is clean, unless a relative is still open that could put the old script back into it.
pub(crate) fn note_new_page(context: &Context, tab: &Tab) {
    let tabs = context.tabs.lock();
    if tabs.iter().filter(|other| other.family == tab.family).count() == 1 {
        tab.update(|state| state.is_tainted = false);
    }
    update_proxy(context, &tabs);
}

/// The proxy lets a context with a tainted tab reach no new host.
pub(super) fn update_proxy(context: &Context, tabs: &[Arc<Tab>]) {
    context.egress.set_tainted(tabs.iter().any(|tab| tab.state().is_tainted));
}

fn family_holds_a_secret(tabs: &[Arc<Tab>], tab: &Tab) -> bool {
    tabs.iter().any(|other| other.family == tab.family && other.state().holds_a_secret())
}

fn check_out_of_reach(tabs: &[Arc<Tab>], tab: &Tab, frame: &str) -> ToolResult<()> {
    let site = tab.state().site(frame);
    let could_read_it = |other: &&Arc<Tab>| {
        let state = other.state();
        state.is_tainted && (other.family == tab.family || state.frames.keys().any(|id| state.site(id) == site))
    };
    let Some(tainted) = tabs.iter().find(could_read_it) else { return Ok(()) };
    let message = format!(
        "evaluate has run in tab {}, and could read the secret. Close that tab, or reload it if it opened no other.",
        tainted.id
    );
    Err(ToolError::refused(Refusal::Blocked, message))
}
