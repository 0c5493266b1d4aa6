//! One tab of one conversation.

mod dialogs;
pub(crate) mod event;
mod flow;
mod observe;
mod privacy;
pub(crate) mod screen;
pub(crate) mod state;
mod workers;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use guichet_core::conversation::Conversation;
use guichet_net::BrowserNetwork;
use serde_json::json;
use tokio::sync::watch;

use self::{
    screen::Screen,
    state::{Frame, Life, State},
};
use crate::{
    page::{Baseline, snapshot::Reading},
    state::{chromium::cdp::Session, context::Context, tab::event::Event},
};

pub(crate) struct Tab {
    /// As the agent knows it: `t1`.
    pub(crate) id: String,
    /// As Chromium knows it, and its main frame.
    pub(crate) target: String,
    pub(crate) session: Session,
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) network: Arc<BrowserNetwork>,
    pub(crate) opener: Weak<Tab>,
    /// Shared by the tabs that opened one another, whose scripts may reach each other's pages.
    pub(crate) family: String,
    /// Shared by the tabs that have a `window.opener` between them, whose pages of one site run in one process.
    script_group: String,
    /// Held for the length of a call, so that two calls do not interleave their keys and clicks.
    pub(crate) turn: Arc<tokio::sync::Mutex<Memory>>,
    context: Weak<Context>,
    state: watch::Sender<State>,
    screen: watch::Sender<Option<Arc<Screen>>>,
}

/// What one call leaves for the next.
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) reading: Option<Reading>,
    pub(crate) baseline: Option<Baseline>,
}

impl Tab {
    pub(crate) fn new(
        context: &Arc<Context>,
        id: String,
        target: &str,
        session: Session,
        opener: Option<&Arc<Tab>>,
        can_access_opener: bool,
    ) -> Self {
        let state = State {
            frames: [(target.to_owned(), Frame { url: "about:blank".to_owned(), ..Frame::default() })].into(),
            is_tainted: opener.is_some_and(|opener| opener.state().is_tainted),
            flow: opener.map(|opener| opener.flow_for_popup()).unwrap_or_default(),
            send_watch: opener.map(|opener| opener.state().send_watch).unwrap_or_default(),
            is_aside: opener.is_some_and(|opener| opener.state().is_aside),
            ..State::default()
        };
        Self {
            id,
            target: target.to_owned(),
            session,
            conversation: context.conversation.clone(),
            network: context.egress.network.clone(),
            opener: opener.map(Arc::downgrade).unwrap_or_default(),
            family: opener.map_or(target, |opener| &opener.family).to_owned(),
            script_group: opener.filter(|_| can_access_opener).map_or(target, |opener| &opener.script_group).to_owned(),
            turn: Arc::default(),
            context: Arc::downgrade(context),
            state: watch::Sender::new(state),
            screen: watch::Sender::default(),
        }
    }

    pub(crate) fn context(&self) -> Option<Arc<Context>> {
        self.context.upgrade()
    }

    /// Its own, and one for each frame in another process.
    pub(crate) fn sessions(&self) -> Vec<Session> {
        let state = self.state();
        let of_frames = state.frames.values().filter_map(|frame| Some(&frame.our_world.as_ref()?.session));
        let by_id: BTreeMap<_, _> = of_frames.chain([&self.session]).map(|session| (&session.id, session)).collect();
        by_id.into_values().cloned().collect()
    }

    pub(crate) fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| result = Some(change(state)));
        result.expect("send_modify calls its closure")
    }

    pub(crate) async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // The sender is `self`'s, so it outlives the wait.
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    pub(crate) fn url(&self) -> String {
        self.state().frames.get(&self.target).map(|frame| frame.url.clone()).unwrap_or_default()
    }

    /// Differs for each document that the tab has had.
    pub(crate) fn document(&self) -> String {
        self.state().frames.get(&self.target).map(|frame| frame.loader.clone()).unwrap_or_default()
    }

    pub(crate) fn report(&self, event: Event) {
        let event = self.discreet(event);
        self.change(|state| state.report(event));
    }

    /// Reports why a page did not come. A popup that was opened for that page closes, and its opener tells of it.
    pub(crate) fn report_or_withdraw(&self, event: Event) {
        let is_empty = !self.state().has_had_a_page;
        match self.opener.upgrade().filter(|_| is_empty) {
            Some(opener) => {
                opener.report(event);
                self.close();
            }
            None => self.report(event),
        }
    }

    /// A page whose domain was removed must not go on running. Those that the operator opened are left to them.
    pub(crate) fn unload_unlisted_frames(&self) {
        let policy = self.network.policy();
        self.change(|state| {
            let is_unlisted = |id: &&String| !state.is_the_operators(id) && state.frames[*id].check(&policy).is_err();
            for id in Vec::from_iter(state.frames.keys().filter(is_unlisted).cloned()) {
                let Some(frame) = state.frames.get_mut(&id).filter(|frame| frame.unloaded.is_none()) else { continue };
                frame.unloading = frame.web_address();
                let session = frame.our_world.as_ref().map_or(&self.session, |world| &world.session);
                session.send("Page.navigate", json!({"url": "about:blank", "frameId": id}));
            }
        });
    }

    pub(crate) fn close(&self) {
        if let Some(context) = self.context.upgrade() {
            context.chromium.session.send("Target.closeTarget", json!({"targetId": self.target}));
        }
    }

    pub(crate) fn closed(&self) {
        self.change(|state| state.life = Life::Closed);
        self.resume_script_group();
        if let Some(context) = self.context.upgrade() {
            context.forget(self);
        }
    }

    pub(crate) fn add_remote_frame(&self, id: &str, parent: Option<&str>) {
        let parent = Some(parent.unwrap_or(&self.target).to_owned());
        self.change(|state| {
            if !state.frames.contains_key(id) {
                state.last_frame += 1;
                state.frames.insert(id.to_owned(), Frame { number: state.last_frame, parent, ..Frame::default() });
            }
        });
    }

    pub(crate) fn forget_session(&self, session: &str) {
        self.change(|state| state.forget_worlds(|world| world.session.id.as_deref() == Some(session)));
    }
}
