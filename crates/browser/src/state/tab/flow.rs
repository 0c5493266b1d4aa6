//! Holds a tab to the flow guard where the gate cannot see: in the links that it follows, and in their redirects.

use guichet_core::{
    network::domain::Destination,
    policy::{
        flow::{Reach, Step, may_encode_a_link},
        network::Blocked,
    },
    tool::call::Call,
};
use guichet_net::Egress;
use serde_json::Value;
use url::Url;

use super::Tab;
use crate::state::{chromium::cdp::text, tab::event::Event};

#[derive(Clone, Default)]
pub(super) struct TabFlow {
    /// That of the last call that moved the tab or acted in it.
    reach: Reach,
    /// The site that was last asked for a page, which is where a redirect comes from.
    last_requested: Option<Destination>,
    /// The address that the gate has last let a call open, without its fragment.
    expected: Option<Url>,
}

impl Tab {
    pub(crate) fn set_reach(&self, reach: Reach) {
        self.change(|state| state.flow.reach = reach);
    }

    /// Notes that a call, which the gate has let through, is about to open `url`.
    pub(crate) fn expect_page(&self, call: &Call, url: &Url) {
        let mut expected = url.clone();
        expected.set_fragment(None);
        self.set_reach(call.reach.clone());
        self.change(|state| state.flow.expected = Some(expected));
    }

    pub(crate) fn is_expected(&self, url: &Url) -> bool {
        self.state().flow.expected.as_ref() == Some(url)
    }

    /// The site of its page, unless that is blank.
    pub(crate) fn destination(&self) -> Option<Destination> {
        self.state().site(&self.target).destination()
    }

    pub(super) fn flow_for_popup(&self) -> TabFlow {
        let last_requested = self.destination();
        TabFlow { last_requested, ..self.state().flow.clone() }
    }

    /// Notes text that is about to be typed into a field of `frame`. The page around the frame may show it too.
    pub(crate) fn note_typed(&self, frame: &str, text: &str, is_password: bool) {
        let frame_site = self.state().site(frame).destination();
        for site in frame_site.into_iter().chain(self.destination()) {
            if is_password {
                self.conversation.note_private_site(&site);
            } else if may_encode_a_link(text) {
                self.conversation.flow().note_rewritten(&site);
            }
        }
    }

    /// A page shows what it loads from a private address, so that makes the page's own site private.
    pub(super) fn note_response(&self, egress: &Egress, event: &Value) {
        let url = Url::parse(text(&event["response"]["url"])).ok();
        let Some(sender) = url.as_ref().and_then(Destination::of) else { return };
        if !egress.is_private(&sender) {
            return;
        }
        let site = if self.is_for_next_page(event) { sender } else { self.destination().unwrap_or(sender) };
        self.conversation.note_private_site(&site);
    }

    /// Whether a paused request, or a response, is that of the tab's own page and not of a frame or an asset.
    pub(crate) fn is_for_next_page(&self, event: &Value) -> bool {
        (event["resourceType"] == "Document" || event["type"] == "Document") && event["frameId"] == self.target
    }

    /// Whether the tab may go on to `url`, on `site`. The agent may have planted the link that leads there.
    pub(crate) fn allows_link(&self, url: &Url, site: &Destination, step: Step) -> bool {
        let last_requested = self.state().flow.last_requested.clone();
        let from = if step == Step::Redirect { last_requested } else { self.destination().or(last_requested) };
        let network = self.conversation.network();
        self.is_excused(from.as_ref(), site) || self.conversation.flow().allows_link(url, from.as_ref(), step, &network)
    }

    pub(crate) fn allows_asset(&self, url: &Url, site: &Destination) -> bool {
        self.is_excused(self.destination().as_ref(), site) || self.conversation.flow().allows_asset(url)
    }

    fn is_excused(&self, from: Option<&Destination>, to: &Destination) -> bool {
        from.is_some_and(|from| from.without_scheme() == to.without_scheme()) || self.state().flow.reach.covers(to)
    }

    pub(crate) fn note_page_requested(&self, site: Destination) {
        if site.host.is_private() || self.is_signed_in() {
            self.conversation.note_private_site(&site);
        }
        self.change(|state| state.flow.last_requested = Some(site));
    }

    /// Keeps the refusal of a paused request for the next reply.
    pub(crate) fn report_blocked(&self, paused: &Value, blocked: Blocked) {
        if self.is_for_next_page(paused) {
            self.report_or_withdraw(Event::blocked(text(&paused["request"]["url"]), blocked));
        } else {
            self.report(Event::blocked_part(&blocked));
        }
    }

    /// The operator may sign in anywhere during a takeover, with or without a password.
    fn is_signed_in(&self) -> bool {
        self.network.is_operator_driving() || self.context().is_some_and(|context| context.profile().is_some())
    }
}
