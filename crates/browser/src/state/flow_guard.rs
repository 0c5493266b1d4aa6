//! Keeps private data from leaving in a page's own requests, once the agent has put code or an address in that page.

use std::collections::HashSet;

use guichet_core::{
    error::ToolResult,
    network::domain::Destination,
    policy::{
        flow::{Reach, Step},
        network::Blocked,
    },
    tool::call::Call,
};
use serde_json::Value;
use url::Url;

use crate::state::{
    chromium::{cdp::text, requests::Source},
    context::Context,
    tab::Tab,
};

/// A page in which the agent's code has run, though the operator has not read that code.
pub(crate) struct ScriptedPage {
    family: String,
    site: Option<Destination>,
    /// The hosts that had answered the page before, such as that of its API.
    own_hosts: HashSet<Destination>,
    reach: Reach,
}

impl ScriptedPage {
    /// A page's last requests can come after the next page has replaced it.
    fn may_have_sent(&self, source: &Source, event: &Value) -> bool {
        match source {
            Source::Frame(tab) if tab.family != self.family => false,
            Source::Frame(tab) if tab.state().is_tainted => true,
            Source::Frame(_) => {
                let referrer = site_of(text(&event["request"]["headers"]["Referer"]));
                event["resourceType"] != "Document" && (referrer.is_none() || referrer == self.site)
            }
            Source::Worker(_, site) => site.destination().is_none_or(|site| Some(site) == self.site),
            Source::ClosedTab(_) | Source::Unknown => true,
        }
    }

    fn may_reach(&self, site: &Destination) -> bool {
        self.site.as_ref() == Some(site) || self.own_hosts.contains(site) || self.reach.covers(site)
    }
}

fn site_of(url: &str) -> Option<Destination> {
    Destination::of(&url.parse().ok()?)
}

impl Context {
    /// It must come before the call's code runs in `tab`.
    pub(crate) async fn watch_code(&self, tab: &Tab, call: &Call) -> ToolResult<()> {
        if call.reach == Reach::Unguarded || !self.conversation.flow().has_private_data() {
            return Ok(());
        }
        self.intercept_all_requests().await?;
        let site = tab.destination();
        let mut pages = self.scripted_pages.lock();
        if !self.egress.may_be_tainted() {
            pages.clear();
        }
        let is_known = |page: &ScriptedPage| page.family == tab.family && page.site == site && page.reach == call.reach;
        if !pages.iter().any(is_known) {
            let own_hosts = self.traffic.lock().hosts_of_present_page(&tab.id, site.as_ref());
            let tabs = self.tabs();
            pages.retain(|page| page.family != tab.family || page.site == site);
            pages.retain(|page| tabs.iter().any(|open| open.family == page.family));
            pages.push(ScriptedPage { family: tab.family.clone(), site, own_hosts, reach: call.reach.clone() });
        }
        Ok(())
    }

    /// From the moment that a page could show an address of the agent's, each of its requests is looked at.
    pub(crate) async fn watch_planted_addresses(&self) -> ToolResult<()> {
        if self.conversation.flow().has_supplied_an_address() {
            self.intercept_all_requests().await?;
        }
        Ok(())
    }

    /// Decides on a request that Chromium has paused. `event` is its `Fetch.requestPaused`.
    pub(crate) fn check_flow(&self, source: &Source, event: &Value) -> Result<(), Blocked> {
        let Ok(url) = Url::parse(text(&event["request"]["url"])) else { return Ok(()) };
        let Some(site) = Destination::of(&url) else { return Ok(()) };
        let is_guarded = !self.egress.network.is_operator_driving() && !self.conversation.flow().allows_text(&site);
        if is_guarded && self.could_leak(source, event, &url, &site) {
            return Err(Blocked::PrivateData(site));
        }
        if let Source::Frame(tab) = source
            && tab.is_for_next_page(event)
        {
            tab.note_page_requested(site);
        }
        Ok(())
    }

    fn could_leak(&self, source: &Source, event: &Value, url: &Url, site: &Destination) -> bool {
        let is_beyond = |page: &ScriptedPage| page.may_have_sent(source, event) && !page.may_reach(site);
        let may_be_from_code = self.egress.may_be_tainted() && self.scripted_pages.lock().iter().any(is_beyond);
        let Source::Frame(tab) = source else { return may_be_from_code };
        // A form that is posted to another site, as in a single sign-on, is checked as an asset is.
        if !tab.is_for_next_page(event) || event["request"]["method"] != "GET" {
            return may_be_from_code || !tab.allows_asset(url, site);
        }
        if event["redirectedRequestId"].is_string() {
            return !tab.allows_link(url, site, Step::Redirect);
        }
        !tab.is_expected(url) && (may_be_from_code || !tab.allows_link(url, site, Step::Link))
    }
}
