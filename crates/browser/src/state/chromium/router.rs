//! Takes each of Chromium's events to the tab that it is about, and sets up each new tab before it runs.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{interception::Interception, target_setup};
use crate::{
    cdp::{
        Event, Session,
        browser::{self, DownloadWillBegin},
        runtime::RunIfWaitingForDebugger,
        target::{AttachedTargetId, AttachedToTarget, CloseTarget},
    },
    state::{
        context::Context,
        logs::downloads,
        requests::{self, PausedRequest, authentication},
        ring::Ring,
        tab::{Tab, observe},
    },
};

/// Chromium does not say which process a crashed tab had, so a crash this soon after a kill is taken for that.
const CRASH_REPORT_DELAY: Duration = Duration::from_secs(3);
/// A request can overtake the news of its frame, which comes from another process.
const UNKNOWN_FRAME_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CLOSED_TABS: usize = 100;

pub(crate) struct Router {
    pub(crate) interception: Arc<Interception>,
    pub(crate) browser: Session,
    frame_added: Notify,
    contexts: Mutex<Vec<Weak<Context>>>,
    /// A tab has a session of its own, and one for each frame in another process.
    tabs_by_session: Mutex<HashMap<String, Arc<Tab>>>,
    /// Maps the session of each dedicated worker to the tab that it belongs to.
    workers: Mutex<HashMap<String, Weak<Tab>>>,
    closed_tabs: Mutex<Ring<ClosedTab, MAX_CLOSED_TABS>>,
    last_memory_kill: Mutex<Option<Instant>>,
}

struct ClosedTab {
    target_id: String,
    context: Weak<Context>,
}

impl Router {
    pub(super) fn new(browser: Session) -> Self {
        Self {
            interception: Interception::new(browser.clone()),
            browser,
            frame_added: Notify::new(),
            contexts: Mutex::default(),
            tabs_by_session: Mutex::default(),
            workers: Mutex::default(),
            closed_tabs: Mutex::default(),
            last_memory_kill: Mutex::default(),
        }
    }

    /// Applies one event. It must not wait, since no later message is read until it returns.
    pub(super) fn route(self: &Arc<Self>, session_id: Option<&str>, event: Event) {
        match event {
            Event::RequestPaused(paused) => requests::handle_paused(self, paused),
            Event::AuthRequired(challenge) => authentication::answer_challenge(self, &challenge),
            Event::AttachedToTarget(attached) => self.attach(self.parent_tab(session_id), &attached),
            Event::DetachedFromTarget(detached) => self.detach(&detached.session_id),
            Event::DownloadWillBegin(download) => self.begin_download(&download),
            Event::DownloadProgress(progress) => {
                for context in self.contexts() {
                    downloads::advance(&context, &progress);
                }
            }
            Event::MalformedRequestPaused(paused) => PausedRequest::new(&self.browser, &paused.request_id).abort(),
            Event::MalformedAuthRequired(paused) => authentication::cancel_challenge(self, &paused.request_id),
            Event::MalformedAttachedToTarget(attached) => self.refuse_target(self.parent_tab(session_id), &attached),
            Event::Unanswerable => {
                tracing::error!("Chromium waits for an answer that cannot be given, so it is closed.");
                self.browser.send(browser::Close {});
            }
            event => {
                if let Some(session_id) = session_id {
                    self.route_to_tab(session_id, event);
                }
            }
        }
    }

    fn route_to_tab(&self, session_id: &str, event: Event) {
        let session = self.browser.with_id(session_id);
        if let Some(tab) = self.tab_with_session(session_id) {
            let adds_a_frame = matches!(event, Event::FrameAttached(_));
            observe::apply_event(&tab, session, event);
            if adds_a_frame {
                self.frame_added.notify_waiters();
            }
        } else if let Event::Network(event) = event
            && let Some(tab) = self.tab_of_worker(session_id)
        {
            observe::apply_worker_event(&tab, &session, &event);
        }
    }

    fn begin_download(&self, download: &DownloadWillBegin) {
        if let Some(tab) = self.tab_with_frame(&download.frame_id) {
            return downloads::begin(&tab, download);
        }
        for context in self.contexts() {
            downloads::cancel(&context, &download.guid);
        }
    }

    /// `parent` is the tab that a frame or a worker belongs to. A new tab has none.
    fn attach(&self, parent: Option<Arc<Tab>>, attached: &AttachedToTarget) {
        let AttachedToTarget { session_id, target_info: target } = attached;
        if target.is_dedicated_worker() {
            return self.attach_worker(parent, session_id);
        }
        let session = self.browser.with_id(session_id);
        let tab = if let Some(tab) = parent {
            let parent_frame = target.parent_frame_id.as_ref().unwrap_or(&tab.target_id);
            tab.update(|state| state.add_frame(&target.target_id, parent_frame));
            target_setup::set_up_frame(&session);
            tab
        } else {
            let context = self.context_with_id(target.browser_context_id.as_deref());
            let Some(tab) = context.and_then(|context| context.adopt_tab(session.clone(), target)) else {
                // This is a page of no conversation, or one too many.
                return self.close_new_page(&session, &target.target_id);
            };
            target_setup::set_up_tab(&session);
            tab
        };
        self.tabs_by_session.lock().insert(session_id.clone(), tab.clone());
        self.frame_added.notify_waiters();
        if let Some(context) = tab.context() {
            context.overrides.apply_to(&session);
        }
        session.send(RunIfWaitingForDebugger {});
    }

    fn attach_worker(&self, parent: Option<Arc<Tab>>, session_id: &str) {
        let session = self.browser.with_id(session_id);
        if let Some(tab) = parent {
            let mut workers = self.workers.lock();
            workers.retain(|_, tab| tab.strong_count() > 0);
            workers.insert(session_id.to_owned(), Arc::downgrade(&tab));
            target_setup::set_up_worker(&session);
        }
        session.send(RunIfWaitingForDebugger {});
    }

    /// A frame or a worker that we cannot follow must not run, and its page would wait for it, so its tab is closed.
    fn refuse_target(&self, parent: Option<Arc<Tab>>, attached: &AttachedTargetId) {
        match parent {
            Some(tab) => tab.close(),
            None => self.close_new_page(&self.browser.with_id(&attached.session_id), &attached.target_info.target_id),
        }
    }

    /// The page's opener waits until it runs. It can load nothing meanwhile, since its frame is unknown.
    fn close_new_page(&self, session: &Session, target_id: &str) {
        session.send(RunIfWaitingForDebugger {});
        self.browser.send(CloseTarget { target_id });
    }

    pub(super) fn detach(&self, session_id: &str) {
        let session = self.browser.with_id(session_id);
        if self.workers.lock().remove(session_id).is_some() {
            return session.abandon_calls();
        }
        let Some(tab) = self.tabs_by_session.lock().remove(session_id) else { return };
        if tab.session == session {
            self.tabs_by_session.lock().retain(|_, other| !Arc::ptr_eq(other, &tab));
            let context = tab.context().as_ref().map(Arc::downgrade).unwrap_or_default();
            self.closed_tabs.lock().push(ClosedTab { target_id: tab.target_id.clone(), context });
            tab.mark_closed();
        } else {
            tab.update(|state| state.forget_worlds_of(&session));
        }
        session.abandon_calls();
    }

    pub(super) fn close_all_tabs(&self) {
        let tabs = std::mem::take(&mut *self.tabs_by_session.lock());
        for tab in tabs.values() {
            tab.mark_closed();
        }
    }

    pub(crate) fn add_context(&self, context: &Arc<Context>) {
        let mut contexts = self.contexts.lock();
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(context));
    }

    pub(super) fn contexts(&self) -> Vec<Arc<Context>> {
        self.contexts.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// A profile's context is the only one in its Chromium, and has every page there.
    pub(crate) fn context_with_id(&self, id: Option<&str>) -> Option<Arc<Context>> {
        self.contexts().into_iter().find(|context| context.id().is_none() || context.id() == id)
    }

    pub(crate) fn context_of_closed_tab(&self, target_id: &str) -> Option<Weak<Context>> {
        let closed_tabs = self.closed_tabs.lock();
        closed_tabs.items.iter().find(|closed| closed.target_id == target_id).map(|closed| closed.context.clone())
    }

    fn tab_with_session(&self, session_id: &str) -> Option<Arc<Tab>> {
        self.tabs_by_session.lock().get(session_id).cloned()
    }

    fn tab_of_worker(&self, session_id: &str) -> Option<Arc<Tab>> {
        self.workers.lock().get(session_id)?.upgrade()
    }

    fn parent_tab(&self, session_id: Option<&str>) -> Option<Arc<Tab>> {
        let session_id = session_id?;
        self.tab_with_session(session_id).or_else(|| self.tab_of_worker(session_id))
    }

    pub(crate) fn tab_with_frame(&self, frame: &str) -> Option<Arc<Tab>> {
        self.tabs_by_session.lock().values().find(|tab| tab.state().frames.contains_key(frame)).cloned()
    }

    /// Returns the tab with that frame, if Chromium tells of it soon.
    pub(crate) async fn wait_for_frame(&self, frame: &str) -> Option<Arc<Tab>> {
        let find = async {
            loop {
                let added = self.frame_added.notified();
                match self.tab_with_frame(frame) {
                    Some(tab) => return tab,
                    None => added.await,
                }
            }
        };
        tokio::time::timeout(UNKNOWN_FRAME_TIMEOUT, find).await.ok()
    }

    pub(super) fn note_memory_kill(&self) {
        *self.last_memory_kill.lock() = Some(Instant::now());
    }

    pub(crate) fn has_just_killed_for_memory(&self) -> bool {
        self.last_memory_kill.lock().is_some_and(|moment| moment.elapsed() < CRASH_REPORT_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cdp::transport;

    /// Returns each command that a router with no context sends in answer to an event.
    async fn answers_to(method: &str, params: Value) -> Vec<Value> {
        let mut written = Vec::new();
        let (session, writing) = transport::connect(&mut written);
        let router = Arc::new(Router::new(session));
        let input = format!("{}\0", json!({"method": method, "params": params}));
        transport::read_messages(&router.browser, input.as_bytes(), |session, event| router.route(session, event))
            .await;
        drop(router);
        writing.await;
        let messages = String::from_utf8(written).unwrap();
        let messages = messages.split_terminator('\0').map(|message| serde_json::from_str::<Value>(message).unwrap());
        messages.map(|message| json!([message["method"], message["params"]])).collect()
    }

    #[tokio::test]
    async fn a_paused_request_that_cannot_be_read_is_aborted() {
        let answers = answers_to("Fetch.requestPaused", json!({"requestId": "R"})).await;
        assert_eq!(answers, [json!(["Fetch.failRequest", {"requestId": "R", "errorReason": "Aborted"}])]);
    }

    #[tokio::test]
    async fn a_challenge_that_cannot_be_read_is_cancelled() {
        let answers = answers_to("Fetch.authRequired", json!({"requestId": "R"})).await;
        let cancellation = json!({"requestId": "R", "authChallengeResponse": {"response": "CancelAuth"}});
        assert_eq!(answers, [json!(["Fetch.continueWithAuth", cancellation])]);
    }

    #[tokio::test]
    async fn a_new_page_that_cannot_be_read_is_closed() {
        let params = json!({"sessionId": "S", "targetInfo": {"targetId": "T"}});
        let expected =
            [json!(["Runtime.runIfWaitingForDebugger", {}]), json!(["Target.closeTarget", {"targetId": "T"}])];
        assert_eq!(answers_to("Target.attachedToTarget", params).await, expected);
    }

    #[tokio::test]
    async fn chromium_is_closed_if_it_waits_for_an_answer_that_cannot_be_given() {
        assert_eq!(answers_to("Fetch.requestPaused", json!({})).await, [json!(["Browser.close", {}])]);
    }
}
