//! Decides whether a request is one to confirm, and then whether it passes, is held or is dropped.

use std::sync::Arc;

use guichet_core::network::site::Site;
use serde_json::Value;

use super::{
    holding,
    holding::SendingPage,
    request::{Kind, SendRequest, header, site_of},
    state::{Permission, State, Trigger},
};
use crate::state::{
    chromium::{
        cdp::text,
        requests::{PausedRequest, Source},
    },
    context::Context,
    tab::state::{
        Life, Loading, SendWatch, {self as tab},
    },
};

/// Of those that an action set off, and again of those from the background.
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
pub(crate) fn may_change_something(event: &Value) -> bool {
    !matches!(text(&event["request"]["method"]), "GET" | "HEAD" | "OPTIONS")
}

/// Whether the request is a send from or to a site where the operator confirms them.
pub(crate) fn must_confirm(context: &Context, source: &Source, event: &Value) -> bool {
    let url = text(&event["request"]["url"]);
    let sites = {
        let state = context.sends.state();
        if state.sponsor.is_none() || !may_change_something(event) && state.forms.items.iter().all(|form| form != url) {
            return false;
        }
        state.sites.clone()
    };
    context.sends.change(|state| {
        let place = state.forms.items.iter().position(|form| form == url);
        place.map(|place| state.forms.items.remove(place))
    });
    // During a takeover it is the operator who sends.
    if context.egress.network.is_operator_driving() {
        return false;
    }
    let origin = header(event, "origin");
    if [Some(url), origin].into_iter().flatten().filter_map(site_of).any(|site| sites.contains(&site)) {
        return true;
    }
    match source {
        Source::Frame(tab) => {
            let state = tab.state();
            let is_on_such_a_site =
                state.lineage(text(&event["frameId"])).any(|(id, _)| sites.contains(&state.site(id)));
            let may_be_of_the_last_page = state.send_watch == SendWatch::Ended && origin == Some("null");
            state.send_watch == SendWatch::On || is_on_such_a_site || may_be_of_the_last_page
        }
        Source::Worker(_, site) => {
            let serves = |state: &tab::State| state.send_watch == SendWatch::On && frame_on(state, site).is_some();
            sites.contains(site) || *site == Site::blank() || context.tabs().iter().any(|tab| serves(&tab.state()))
        }
        Source::ClosedTab(_) | Source::Unknown => true,
    }
}

/// Takes over a request for which [`must_confirm`] holds.
pub(crate) fn confirm(context: &Arc<Context>, source: &Source, paused: PausedRequest, event: &Value) {
    let Some(request) = SendRequest::read(event) else { return paused.abort() };
    let Some(page) = sending_page(context, source, &request, event) else {
        return holding::drop_send(context, None, paused, request, Trigger::Background, PAGE_LEFT);
    };
    let is_listed = context.conversation.network().check_document(&request.url).is_ok();
    let verdict = screen(&context.sends.state(), &page, &request, is_listed);
    match verdict {
        Verdict::Pass => {
            context.sends.change(|state| state.resumed.push(paused.id.clone()));
            drop(paused.resume());
        }
        Verdict::Hold(trigger) => holding::hold(context, page, paused, request, trigger),
        Verdict::Drop(trigger, reason) => holding::drop_send(context, Some(&page), paused, request, trigger, reason),
    }
}

fn frame_on(state: &tab::State, site: &Site) -> Option<String> {
    let on_site = state.frames.iter().filter(|(id, _)| state.site(id) == *site);
    on_site.min_by_key(|(_, frame)| frame.number).map(|(id, _)| id.clone())
}

/// The document that the request belongs to, if that is still there. A worker's belongs to a page of its site.
fn sending_page(context: &Context, source: &Source, request: &SendRequest, event: &Value) -> Option<SendingPage> {
    let (tab, frame) = match source {
        Source::Frame(tab) => (tab.clone(), text(&event["frameId"]).to_owned()),
        Source::Worker(_, site) => {
            let acting = Vec::from_iter(context.sends.state().actions.iter().map(|action| action.family.clone()));
            let current = context.current().map(|tab| tab.id.clone());
            let pages = context.tabs().into_iter().filter_map(|tab| {
                let frame = frame_on(&tab.state(), site)?;
                Some((tab, frame))
            });
            pages.max_by_key(|(tab, _)| (acting.contains(&tab.family), current.as_ref() == Some(&tab.id)))?
        }
        Source::ClosedTab(_) | Source::Unknown => return None,
    };
    let opener_site = tab.opener.upgrade().map(|opener| opener.state().site(&opener.target));
    let state = tab.state();
    let is_of_another_page = request.kind != Kind::Document
        && header(event, "origin").and_then(site_of).is_some_and(|origin| origin != state.site(&frame));
    if state.life != Life::Open || is_of_another_page {
        return None;
    }
    let is_the_next_page = match (source, &state.next_page) {
        (_, None) => false,
        // A service worker makes the request for the next page in that page's place.
        (Source::Worker(..), Some(next)) => next.is_posted || request.method == "GET",
        (_, Some(_)) => request.kind == Kind::Document && frame == tab.target,
    };
    let site = state.site(&tab.target);
    Some(SendingPage {
        tab: tab.clone(),
        loader: state.frames.get(&frame)?.loader.clone(),
        frame,
        site: if site == Site::blank() { opener_site.unwrap_or(site) } else { site },
        next_page: state.next_page.as_ref().filter(|_| is_the_next_page).map(|next| next.request.clone()),
        is_changing: state.next_page.is_some() || state.loading == Loading::Started,
    })
}

fn screen(state: &State, page: &SendingPage, request: &SendRequest, is_listed: bool) -> Verdict {
    let actions =
        Vec::from_iter(state.actions.iter().filter(|action| action.family == page.tab.family && !action.is_paused));
    let is_approved_singly = !actions.is_empty()
        && actions
            .iter()
            .all(|action| action.permission == Permission::Single && !action.other_tabs.contains(&page.tab.id));
    // A page that tries again must not get past the operator while some other call is running.
    let is_denied = state.denied_operations.items.contains(&request.operation);
    let is_held = state.held.iter().any(|held| held.operation == request.operation);
    if is_approved_singly && !is_denied && !is_held {
        return Verdict::Pass;
    }

    let recipient = Site::of(&request.url);
    let is_own_site =
        recipient == page.site || state.sites.contains(&recipient) || state.recipients.items.contains(&recipient);
    let trigger = match actions.last() {
        _ if request.redirected_from.as_ref().is_some_and(|id| state.resumed.items.contains(id)) => Trigger::Redirect,
        // Many pages report each click to someone else.
        Some(_) if request.kind == Kind::Beacon && !is_own_site => Trigger::Background,
        Some(action) => Trigger::Action(action.id),
        None => Trigger::Background,
    };
    let is_background = trigger == Trigger::Background;
    let alike = state.held.iter().filter(|held| (held.trigger == Trigger::Background) == is_background);
    let is_retry = actions.iter().any(|action| action.denied_operations.contains(&request.operation));
    let reason = if is_background && !is_own_site {
        OTHER_SITE
    } else if !is_listed {
        UNLISTED
    } else if request.kind == Kind::Beacon && page.is_changing {
        PAGE_LEFT
    } else if is_retry || is_background && state.refuses_in_background(&request.operation) {
        DENIED_BEFORE
    } else if alike.count() >= MAX_HELD_SENDS {
        TOO_MANY
    } else {
        return Verdict::Hold(trigger);
    };
    Verdict::Drop(trigger, reason)
}
