//! Holds a tab to the flow guard where the gate cannot see: in the links that it follows, and in their redirects.

use guichet_core::{
    network::domain::Destination,
    policy::flow::{NavigationKind, Reach, may_encode_a_link},
    tool::call::Call,
};
use guichet_net::Egress;
use url::Url;

use super::{Tab, urls::destination_of};
use crate::cdp::network::ResponseReceived;

#[derive(Clone, Default)]
pub(super) struct TabFlow {
    /// The reach of the last call that moved the tab or acted in it.
    reach: Reach,
    /// The site that was last asked for a page, which is where a redirect comes from.
    last_requested: Option<Destination>,
    /// The address that the gate has last let a call open, without its fragment.
    expected: Option<Url>,
}

impl TabFlow {
    pub(super) fn for_popup(&self, opener_site: Option<Destination>) -> Self {
        Self { last_requested: opener_site, ..self.clone() }
    }
}

pub(crate) fn set_reach(tab: &Tab, reach: Reach) {
    tab.update(|state| state.flow.reach = reach);
}

/// Notes that a call, which the gate has let through, is about to open `url`.
pub(crate) fn expect_page(tab: &Tab, call: &Call, url: &Url) {
    let mut expected = url.clone();
    expected.set_fragment(None);
    tab.update(|state| {
        state.flow.reach = call.reach.clone();
        state.flow.expected = Some(expected);
    });
}

pub(crate) fn is_expected(tab: &Tab, url: &Url) -> bool {
    tab.state().flow.expected.as_ref() == Some(url)
}

/// Notes text that is about to be typed into a field of `frame`, and is no password.
pub(crate) fn note_text_typed(tab: &Tab, frame: &str, text: &str) {
    if may_encode_a_link(text) {
        for site in sites_that_may_show(tab, frame) {
            tab.conversation.flow().note_rewritten(&site);
        }
    }
}

/// Notes that a password is about to be given to `frame`.
pub(crate) fn note_password_given(tab: &Tab, frame: &str) {
    for site in sites_that_may_show(tab, frame) {
        tab.conversation.note_private_site(&site);
    }
}

/// The page around a frame may show what is typed into that frame.
fn sites_that_may_show(tab: &Tab, frame: &str) -> impl Iterator<Item = Destination> {
    let frame_site = tab.state().site(frame).destination();
    frame_site.into_iter().chain(tab.destination())
}

/// A page shows what it loads from a private address, so that makes the page's own site private.
pub(super) fn note_response(tab: &Tab, egress: &Egress, event: &ResponseReceived) {
    let Some(sender) = destination_of(&event.response.url) else { return };
    if !egress.is_private(&sender) {
        return;
    }
    let is_next_page = event.frame_id.as_ref().is_some_and(|frame| tab.is_main_document(&event.resource_type, frame));
    let site = if is_next_page { sender } else { tab.destination().unwrap_or(sender) };
    tab.conversation.note_private_site(&site);
}

pub(crate) fn note_page_requested(tab: &Tab, site: Destination) {
    if site.host.is_private() || may_be_signed_in(tab) {
        tab.conversation.note_private_site(&site);
    }
    tab.update(|state| state.flow.last_requested = Some(site));
}

/// The operator may sign in anywhere during a takeover, with or without a password.
fn may_be_signed_in(tab: &Tab) -> bool {
    tab.network.is_operator_driving() || tab.context().is_some_and(|context| context.profile().is_some())
}

/// Whether the tab may go on to `url`, on `site`. The agent may have planted the link that leads there.
pub(crate) fn allows_link(tab: &Tab, url: &Url, site: &Destination, step: NavigationKind) -> bool {
    let last_requested = tab.state().flow.last_requested.clone();
    let from = if step == NavigationKind::Redirect { last_requested } else { tab.destination().or(last_requested) };
    let network = tab.conversation.network();
    is_excused(tab, from.as_ref(), site) || tab.conversation.flow().allows_link(url, from.as_ref(), step, &network)
}

pub(crate) fn allows_asset(tab: &Tab, url: &Url, site: &Destination) -> bool {
    is_excused(tab, tab.destination().as_ref(), site) || tab.conversation.flow().allows_asset(url)
}

fn is_excused(tab: &Tab, from: Option<&Destination>, to: &Destination) -> bool {
    from.is_some_and(|from| from.without_scheme() == to.without_scheme()) || tab.state().flow.reach.covers(to)
}
