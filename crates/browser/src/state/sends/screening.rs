//! Decides whether a request is one to confirm, and then whether it passes, is held or is dropped.

use std::sync::Arc;

use guichet_core::network::site::Site;
use url::Url;

use super::{
    dropping::drop_send,
    holding::{self, SendingPage},
    request::{SendKind, SendRequest},
    state::{ActionState, Permission, SendsState, Trigger},
};
use crate::{
    cdp::{fetch::RequestPaused, network::Request},
    state::{
        context::Context,
        requests::{PausedRequest, Requester},
        tab::{
            Tab,
            state::{Lifecycle, Loading, SendWatch, TabState},
        },
    },
};

/// Limits the held sends that actions have set off, and apart from them those from the background.
const MAX_HELD_SENDS: usize = 50;

pub(super) const PAGE_LEFT: &str = "its page was left, or gave it up";
const OTHER_SITE: &str = "it was sent to another site in the background";
const UNLISTED: &str = "its host is not an allowed domain";
const TOO_MANY: &str = "too many requests are held already";
pub(super) const DENIED_BEFORE: &str = "the operator has not allowed such requests";

enum Verdict {
    Pass,
    Hold(Trigger),
    Drop(Trigger, &'static str),
}

/// A method that nobody knows is taken to change something.
pub(crate) fn may_change_something(request: &Request) -> bool {
    !matches!(request.method.as_str(), "GET" | "HEAD" | "OPTIONS")
}

/// Whether the request is a send from or to a site where the operator confirms them.
pub(crate) fn must_confirm(context: &Context, requester: &Requester, event: &RequestPaused) -> bool {
    let url = &event.request.url;
    let watched_sites = {
        let state = context.sends.state.get();
        let is_a_send = may_change_something(&event.request) || state.get_forms.items.contains(url);
        if state.responsible_call.is_none() || !is_a_send {
            return false;
        }
        state.watched_sites.clone()
    };
    context.sends.state.update(|state| {
        if let Some(index) = state.get_forms.items.iter().position(|form| form == url) {
            state.get_forms.items.remove(index);
        }
    });
    // During a takeover it is the operator who sends.
    if context.egress.network.is_operator_driving() {
        return false;
    }
    let origin = event.request.headers.get("origin");
    let is_watched = |address: &str| site_of(address).is_some_and(|site| watched_sites.contains(&site));
    if is_watched(url) || origin.is_some_and(is_watched) {
        return true;
    }
    match requester {
        Requester::Frame(tab) => {
            let state = tab.state();
            let is_on_a_watched_site =
                state.ancestry(&event.frame_id).any(|(id, _)| watched_sites.contains(&state.site(id)));
            let may_be_of_the_last_page = state.send_watch == SendWatch::Ended && origin == Some("null");
            state.send_watch == SendWatch::On || is_on_a_watched_site || may_be_of_the_last_page
        }
        Requester::Worker(_, site) => {
            let serves = |state: &TabState| state.send_watch == SendWatch::On && first_frame_on(state, site).is_some();
            watched_sites.contains(site)
                || *site == Site::blank()
                || context.tabs().iter().any(|tab| serves(&tab.state()))
        }
        Requester::ClosedTab(_) | Requester::Unknown => true,
    }
}

/// Takes over a request for which [`must_confirm`] holds.
pub(crate) fn confirm(context: &Context, requester: &Requester, paused: PausedRequest, event: &RequestPaused) {
    let Some(request) = SendRequest::read(event) else { return paused.abort() };
    let Some(page) = find_sending_page(context, requester, &request, event) else {
        return drop_send(context, None, paused, request, Trigger::Background, PAGE_LEFT);
    };
    let is_listed = context.conversation.network().check_document(&request.url).is_ok();
    let verdict = screen(&context.sends.state.get(), &page, &request, is_listed);
    match verdict {
        Verdict::Pass => {
            context.sends.state.update(|state| state.resumed.push(paused.id.clone()));
            paused.resume();
        }
        Verdict::Hold(trigger) => holding::hold(context, page, paused, request, trigger),
        Verdict::Drop(trigger, reason) => drop_send(context, Some(&page), paused, request, trigger, reason),
    }
}

fn site_of(address: &str) -> Option<Site> {
    Url::parse(address).ok().as_ref().map(Site::of)
}

fn first_frame_on(state: &TabState, site: &Site) -> Option<String> {
    let on_site = state.frames.iter().filter(|(id, _)| state.site(id) == *site);
    on_site.min_by_key(|(_, frame)| frame.number).map(|(id, _)| id.clone())
}

/// A worker's request belongs to a frame of its site: in a tab where an action runs, or else in the current tab.
fn frame_for_worker(context: &Context, site: &Site) -> Option<(Arc<Tab>, String)> {
    let acting = Vec::from_iter(context.sends.state.get().actions.iter().map(|action| action.family.clone()));
    let current = context.current_tab().map(|tab| tab.id.clone());
    let candidates = context.tabs().into_iter().filter_map(|tab| {
        let frame = first_frame_on(&tab.state(), site)?;
        Some((tab, frame))
    });
    candidates.max_by_key(|(tab, _)| (acting.contains(&tab.family), current.as_ref() == Some(&tab.id)))
}

/// Returns the document that the request belongs to, if that is still there.
fn find_sending_page(
    context: &Context,
    requester: &Requester,
    request: &SendRequest,
    event: &RequestPaused,
) -> Option<SendingPage> {
    let (tab, frame) = match requester {
        Requester::Frame(tab) => (tab.clone(), event.frame_id.clone()),
        Requester::Worker(_, site) => frame_for_worker(context, site)?,
        Requester::ClosedTab(_) | Requester::Unknown => return None,
    };
    let opener_site = tab.opener.upgrade().map(|opener| opener.state().site(&opener.target_id));
    let state = tab.state();
    let origin = event.request.headers.get("origin").and_then(site_of);
    let is_of_another_page =
        request.kind != SendKind::Document && origin.is_some_and(|origin| origin != state.site(&frame));
    let present = state.frames.get(&frame)?;
    let is_late = request.network_id.as_ref().is_some_and(|id| present.sends_of_last_document.items.contains(id));
    if state.lifecycle != Lifecycle::Open || is_of_another_page || is_late {
        return None;
    }
    let next_page = state.next_page.as_ref().filter(|next| match requester {
        // A service worker makes the request for the next page in that page's place.
        Requester::Worker(..) => next.is_posted || request.method == "GET",
        _ => request.kind == SendKind::Document && frame == tab.target_id,
    });
    let site = state.site(&tab.target_id);
    Some(SendingPage {
        tab: tab.clone(),
        loader_id: present.loader_id.clone(),
        frame,
        site: if site == Site::blank() { opener_site.unwrap_or(site) } else { site },
        next_page_request: next_page.map(|next| next.request_id.clone()),
        is_changing: state.next_page.is_some() || state.loading == Loading::Started,
    })
}

fn screen(state: &SendsState, page: &SendingPage, request: &SendRequest, is_listed: bool) -> Verdict {
    let actions =
        Vec::from_iter(state.actions.iter().filter(|action| action.family == page.tab.family && !action.is_paused));
    let covers_the_page =
        |action: &&ActionState| action.permission == Permission::Single && !action.other_tabs.contains(&page.tab.id);
    let is_approved_singly = !actions.is_empty() && actions.iter().all(covers_the_page);
    // A page that tries again must not get past the operator while some other call is running.
    let is_denied = state.denied_operations.items.contains(&request.operation);
    let is_held = state.held.iter().any(|held| held.operation == request.operation);
    if is_approved_singly && !is_denied && !is_held {
        return Verdict::Pass;
    }

    let recipient = Site::of(&request.url);
    let is_own_site = recipient == page.site
        || state.watched_sites.contains(&recipient)
        || state.recipients.items.contains(&recipient);
    let trigger = match actions.last() {
        _ if request.redirected_from.as_ref().is_some_and(|id| state.resumed.items.contains(id)) => Trigger::Redirect,
        // Many pages report each click to someone else.
        Some(_) if request.kind == SendKind::Beacon && !is_own_site => Trigger::Background,
        Some(action) => Trigger::Action(action.id),
        None => Trigger::Background,
    };
    let is_background = trigger == Trigger::Background;
    let same_kind = state.held.iter().filter(|held| held.is_background() == is_background);
    let is_retry = actions.iter().any(|action| action.denied_operations.contains(&request.operation));
    let reason = if is_background && !is_own_site {
        OTHER_SITE
    } else if !is_listed {
        UNLISTED
    } else if request.kind == SendKind::Beacon && page.is_changing {
        PAGE_LEFT
    } else if is_retry || is_background && state.refuses_in_background(&request.operation) {
        DENIED_BEFORE
    } else if same_kind.count() >= MAX_HELD_SENDS {
        TOO_MANY
    } else {
        return Verdict::Hold(trigger);
    };
    Verdict::Drop(trigger, reason)
}
