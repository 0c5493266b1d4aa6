//! Keeps private data from leaving in a page's own requests, once the agent has put code or an address in that page.

use std::collections::HashSet;

use guichet_core::{
    error::ToolResult,
    network::domain::Destination,
    policy::{
        flow::{NavigationKind, Reach},
        network::Blocked,
    },
    tool::call::Call,
};
use url::Url;

use super::Requester;
use crate::{
    cdp::{fetch::RequestPaused, network::ResourceType},
    state::{
        context::Context,
        tab::{Tab, flow, urls::destination_of},
    },
};

/// A page in which the agent's code has run, though the operator has not read that code.
pub(crate) struct ScriptedPage {
    family: String,
    site: Option<Destination>,
    /// The hosts that had answered the page before, such as that of its API.
    known_hosts: HashSet<Destination>,
    reach: Reach,
}

impl ScriptedPage {
    /// A page's last requests can come after the next page has replaced it.
    fn may_have_sent(&self, requester: &Requester, event: &RequestPaused) -> bool {
        match requester {
            Requester::Frame(tab) if tab.family != self.family => false,
            Requester::Frame(tab) if tab.state().is_tainted => true,
            Requester::Frame(_) => {
                let referrer = event.request.headers.get_exact("Referer").and_then(destination_of);
                event.resource_type != ResourceType::Document && (referrer.is_none() || referrer == self.site)
            }
            Requester::Worker(_, site) => site.destination().is_none_or(|site| Some(site) == self.site),
            Requester::ClosedTab(_) | Requester::Unknown => true,
        }
    }

    fn may_reach(&self, site: &Destination) -> bool {
        self.site.as_ref() == Some(site) || self.known_hosts.contains(site) || self.reach.covers(site)
    }
}

/// Starts guarding the page of `tab`. This must come before the call's code runs there.
pub(crate) async fn watch_agent_code(context: &Context, tab: &Tab, call: &Call) -> ToolResult<()> {
    if call.reach == Reach::Unguarded || !context.conversation.flow().has_private_data() {
        return Ok(());
    }
    context.intercept_all_requests().await?;
    let site = tab.destination();
    let mut pages = context.scripted_pages.lock();
    if !context.egress.may_be_tainted() {
        pages.clear();
    }
    let is_known = |page: &ScriptedPage| page.family == tab.family && page.site == site && page.reach == call.reach;
    if !pages.iter().any(is_known) {
        let known_hosts = context.traffic.lock().hosts_of_present_page(&tab.id, site.as_ref());
        let tabs = context.tabs();
        pages.retain(|page| page.family != tab.family || page.site == site);
        pages.retain(|page| tabs.iter().any(|open| open.family == page.family));
        pages.push(ScriptedPage { family: tab.family.clone(), site, known_hosts, reach: call.reach.clone() });
    }
    Ok(())
}

/// From the moment that a page could show an address of the agent's, each of its requests is looked at.
pub(crate) async fn watch_planted_addresses(context: &Context) -> ToolResult<()> {
    if context.conversation.flow().has_supplied_an_address() {
        context.intercept_all_requests().await?;
    }
    Ok(())
}

pub(super) fn check_request(context: &Context, requester: &Requester, event: &RequestPaused) -> Result<(), Blocked> {
    // An address without a host reaches no site.
    let Ok(url) = Url::parse(&event.request.url) else { return Ok(()) };
    let Some(site) = Destination::of(&url) else { return Ok(()) };
    let is_guarded = !context.egress.network.is_operator_driving() && !context.conversation.flow().allows_text(&site);
    if is_guarded && could_leak(context, requester, event, &url, &site) {
        return Err(Blocked::PrivateData(site));
    }
    if let Requester::Frame(tab) = requester
        && tab.is_main_document(&event.resource_type, &event.frame_id)
    {
        flow::note_page_requested(tab, site);
    }
    Ok(())
}

fn could_leak(context: &Context, requester: &Requester, event: &RequestPaused, url: &Url, site: &Destination) -> bool {
    let is_out_of_reach = |page: &ScriptedPage| page.may_have_sent(requester, event) && !page.may_reach(site);
    let may_be_from_code = context.egress.may_be_tainted() && context.scripted_pages.lock().iter().any(is_out_of_reach);
    let Requester::Frame(tab) = requester else { return may_be_from_code };
    // A form that is posted to another site, as in a single sign-on, is checked as an asset is.
    if !tab.is_main_document(&event.resource_type, &event.frame_id) || event.request.method != "GET" {
        return may_be_from_code || !flow::allows_asset(tab, url, site);
    }
    if event.redirected_request_id.is_some() {
        return !flow::allows_link(tab, url, site, NavigationKind::Redirect);
    }
    !flow::is_expected(tab, url) && (may_be_from_code || !flow::allows_link(tab, url, site, NavigationKind::Link))
}
