//! Keeps from the agent what the operator did off its list, during a takeover and after it.

use guichet_core::network::site::Site;
use serde_json::{Value, json};

use super::{
    Tab,
    state::{State, World},
};
use crate::state::{
    chromium::cdp::Session,
    tab::event::{Event, short_url},
};

impl Tab {
    /// Its address for the agent, who is told only the site of a page where the operator left it.
    pub(crate) fn told_url(&self) -> String {
        short_url(&self.state().told_url(&self.target, &self.conversation.network()))
    }

    /// Whether what happens in it is the operator's doing, and stays out of the agent's logs.
    pub(crate) fn is_private(&self) -> bool {
        self.network.is_operator_driving() || self.state().is_the_operators(&self.target)
    }

    /// As [`Self::is_private`], for one of Chromium's events, which may come from the operator's frame in a listed page.
    pub(super) fn is_private_event(&self, session: &Session, params: &Value) -> bool {
        let is_private = self.is_private();
        let state = self.state();
        let realm = &params.get("exceptionDetails").unwrap_or(params)["executionContextId"];
        // An entry of Chromium's own log does not say which frame it is about.
        let may_be_any = session.id != self.session.id || params["entry"].is_object();
        let is_source = |world: &World| world.session.id == session.id && (may_be_any || *realm == world.number);
        let mut own = state.frames.iter().filter(|(id, _)| state.is_the_operators(id));
        is_private
            || own.any(|(id, frame)| params["frameId"] == **id || frame.page_world.as_ref().is_some_and(is_source))
    }

    /// Where such a page tries to go next is as much the operator's as where it is.
    pub(super) fn discreet(&self, event: Event) -> Event {
        match event {
            Event::Blocked { url, reason } if self.state().is_the_operators(&self.target) => Event::Blocked {
                url: url.parse().map_or_else(|_| Site::blank(), |url| Site::of(&url)).to_string(),
                reason,
            },
            other => other,
        }
    }

    /// The agent could not answer it, and must not read it.
    pub(crate) fn dismiss_hidden_dialog(&self, state: &mut State) {
        let policy = self.conversation.network();
        let is_hidden = state.dialog.as_ref().is_some_and(|dialog| state.is_hidden(&dialog.frame, &policy));
        if is_hidden && !self.network.is_operator_driving() {
            state.dialog = None;
            self.session.send("Page.handleJavaScriptDialog", json!({"accept": false}));
        }
    }
}
