//! One tab of one conversation.

mod dialogs;
pub(crate) mod event;
pub(crate) mod flow;
pub(super) mod observe;
pub(crate) mod privacy;
pub(crate) mod screencast;
pub(crate) mod snapshots;
pub(crate) mod state;
mod transitions;
pub(crate) mod urls;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use guichet_core::{conversation::Conversation, network::domain::Destination};
use guichet_net::BrowserNetwork;
use tokio::sync::watch;

use self::{
    event::TabEvent,
    screencast::Screen,
    snapshots::SnapshotMemory,
    state::{Lifecycle, TabState},
};
use super::{context::Context, watched::Watched};
use crate::cdp::{
    Session,
    network::ResourceType,
    page::Navigate,
    target::{CloseTarget, TargetInfo},
};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Tab {
    /// The agent knows the tab by this id, such as `t1`.
    pub(crate) id: String,
    /// Chromium knows both the tab and its main frame by this id.
    pub(crate) target_id: String,
    pub(crate) session: Session,
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) network: Arc<BrowserNetwork>,
    pub(super) opener: Weak<Tab>,
    /// Tabs that opened one another have the same family, since their scripts may reach each other's pages.
    pub(super) family: String,
    /// Tabs with a `window.opener` between them have the same group, and their pages of one site run in one process.
    script_group: String,
    /// A call holds this for its whole length, so that two calls do not interleave their keys and clicks.
    pub(crate) call_lock: Arc<tokio::sync::Mutex<SnapshotMemory>>,
    context: Weak<Context>,
    state: Watched<TabState>,
    screen: watch::Sender<Option<Arc<Screen>>>,
}

impl Tab {
    pub(super) fn new(
        context: &Arc<Context>,
        id: String,
        target: &TargetInfo,
        session: Session,
        opener: Option<&Arc<Tab>>,
    ) -> Self {
        let target_id = &target.target_id;
        let state = match opener {
            Some(opener) => TabState::for_popup(target_id, &opener.state()),
            None => TabState::new(target_id),
        };
        let script_group = match opener {
            Some(opener) if target.can_access_opener => &opener.script_group,
            Some(_) | None => target_id,
        };
        Self {
            id,
            target_id: target_id.clone(),
            session,
            conversation: context.conversation.clone(),
            network: context.egress.network.clone(),
            opener: opener.map(Arc::downgrade).unwrap_or_default(),
            family: opener.map_or(target_id, |opener| &opener.family).clone(),
            script_group: script_group.clone(),
            call_lock: Arc::default(),
            context: Arc::downgrade(context),
            state: Watched::new(state),
            screen: watch::Sender::default(),
        }
    }

    pub(crate) fn context(&self) -> Option<Arc<Context>> {
        self.context.upgrade()
    }

    /// Returns the tab's own session, and one for each frame in another process.
    pub(crate) fn sessions(&self) -> Vec<Session> {
        let state = self.state();
        let of_frames = state.frames.values().filter_map(|frame| Some(&frame.our_world.as_ref()?.session));
        let by_id: BTreeMap<_, _> = of_frames.chain([&self.session]).map(|session| (session.id(), session)).collect();
        by_id.into_values().cloned().collect()
    }

    /// The result is a read lock, which must be dropped before the next `update` or `await`.
    pub(crate) fn state(&self) -> watch::Ref<'_, TabState> {
        self.state.get()
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut TabState) -> T) -> T {
        self.state.update(change)
    }

    pub(crate) async fn until(&self, condition: impl FnMut(&TabState) -> bool) {
        self.state.until(condition).await;
    }

    /// Waits for the condition, but no longer than `time_limit`. Returns whether it came to hold.
    pub(crate) async fn until_or_timeout(
        &self,
        time_limit: Duration,
        condition: impl FnMut(&TabState) -> bool,
    ) -> bool {
        self.state.until_or_timeout(time_limit, condition).await
    }

    pub(crate) fn url(&self) -> String {
        self.state().main_frame().map(|frame| frame.url.clone()).unwrap_or_default()
    }

    /// Returns an id that differs for each document that the tab has had.
    pub(crate) fn document_id(&self) -> String {
        self.state().main_frame().map(|frame| frame.loader_id.clone()).unwrap_or_default()
    }

    /// Returns the site of the tab's page, unless that is blank.
    pub(crate) fn destination(&self) -> Option<Destination> {
        self.state().site(&self.target_id).destination()
    }

    /// Whether a request is for the tab's own page, and not for a frame or an asset.
    pub(super) fn is_main_document(&self, resource_type: &ResourceType, frame: &str) -> bool {
        *resource_type == ResourceType::Document && frame == self.target_id
    }

    /// Keeps an event for the agent's next reply.
    pub(crate) fn report(&self, event: TabEvent) {
        let event = privacy::redact_event(self, event);
        self.update(|state| state.report(event));
    }

    /// Reports why a page did not come. A popup that was opened for that page closes, and its opener tells of it.
    pub(super) fn report_instead_of_page(&self, event: TabEvent) {
        let is_empty = !self.state().has_had_a_page;
        if is_empty && let Some(opener) = self.opener.upgrade() {
            opener.report(event);
            self.close();
        } else {
            self.report(event);
        }
    }

    /// A page whose domain was removed must not go on running. The pages that the operator opened are left to them.
    pub(super) fn unload_unlisted_frames(&self) {
        let policy = self.network.policy();
        self.update(|state| {
            let unlisted = state.frame_ids(|id, frame| {
                frame.unloaded_url.is_none() && !state.belongs_to_operator(id) && frame.check_allowed(&policy).is_err()
            });
            for id in unlisted {
                let Some(frame) = state.frames.get_mut(&id) else { continue };
                frame.unloading_url = frame.web_address();
                let session = frame.our_world.as_ref().map_or(&self.session, |world| &world.session);
                session.send(Navigate { url: "about:blank", frame_id: Some(&id) });
            }
        });
    }

    /// Closes the tab without asking its page.
    pub(crate) fn close(&self) {
        if let Some(context) = self.context() {
            context.chromium.session.send(CloseTarget { target_id: &self.target_id });
        }
    }

    pub(crate) async fn close_and_wait(&self) {
        self.close();
        if !self.until_or_timeout(CLOSE_TIMEOUT, TabState::is_closed).await {
            tracing::debug!(tab = self.id, "A tab did not close in time.");
        }
    }

    pub(super) fn mark_closed(&self) {
        self.update(|state| state.lifecycle = Lifecycle::Closed);
        dialogs::resume_script_group(self);
        if let Some(context) = self.context() {
            context.remove_tab(self);
        }
    }
}
