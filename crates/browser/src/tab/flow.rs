//! Holds a tab to the flow guard where the gate cannot see: in the links that it follows, and in their redirects.

use guichet_core::{
    domain::Destination,
    flow::{Reach, may_encode_a_link},
    network::Blocked,
};
use serde_json::Value;
use url::Url;

use super::Tab;

#[derive(Clone, Default)]
pub(super) struct TabFlow {
    /// That of the last call that moved the tab or acted in it.
    reach: Reach,
    /// The site that was last asked for a page, which is where a redirect comes from.
    last_requested: Option<Destination>,
}

impl Tab {
    pub(crate) fn set_reach(&self, reach: Reach) {
        self.change(|state| state.flow.reach = reach);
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

    /// Decides on a paused request for the tab's next page. The agent may have planted the link that leads there.
    pub(crate) fn check_link(&self, url: &Url, paused: &Value) -> Result<(), Blocked> {
        let Some(site) = Destination::of(url) else { return Ok(()) };
        let TabFlow { reach, last_requested } = self.state().flow.clone();
        let is_a_redirect = paused["redirectedRequestId"].is_string();
        let from = if is_a_redirect { last_requested } else { self.destination().or(last_requested) };
        let is_within_the_site = from.as_ref().is_some_and(|from| from.without_scheme() == site.without_scheme());
        // A form that is posted to another site, as in a single sign-on, is the page's own doing.
        let is_a_link = paused["request"]["method"] == "GET";
        if is_a_link && !is_within_the_site && !reach.covers(&site) && !self.conversation.is_roaming() {
            let network = self.conversation.network();
            if !self.conversation.flow().allows_link(url, from.as_ref(), &network) {
                return Err(Blocked::PrivateData(site));
            }
        }
        self.change(|state| state.flow.last_requested = Some(site));
        Ok(())
    }
}
