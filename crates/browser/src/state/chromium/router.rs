//! Takes each of Chromium's events to the tab that it is about, and sets up each new tab before it runs.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{
    authentication,
    cdp::{Notice, Session, text},
    interception::Interception,
    requests,
};
use crate::{
    page::script,
    state::{
        context::Context,
        logs::{Ring, downloads, traffic},
        tab::Tab,
    },
};

/// Chromium does not say which process a crashed tab had, so a crash this soon after a kill is taken for that.
const CRASH_REPORT_DELAY: Duration = Duration::from_secs(3);

/// A request can overtake the news of its frame, which comes from another process.
const FRAME_NEWS_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CLOSED_TABS: usize = 100;

pub(crate) struct Router {
    pub(crate) interception: Arc<Interception>,
    pub(super) browser: Session,
    /// Woken when a frame becomes known.
    frame_added: Notify,
    contexts: Mutex<Vec<Weak<Context>>>,
    /// By session. A tab has one of its own, and one for each frame in another process.
    tabs: Mutex<HashMap<String, Arc<Tab>>>,
    /// By session, the tab that each dedicated worker belongs to.
    workers: Mutex<HashMap<String, Weak<Tab>>>,
    /// Their targets, with the contexts that they had.
    closed_tabs: Mutex<Ring<(String, Weak<Context>), MAX_CLOSED_TABS>>,
    last_memory_kill: Mutex<Option<Instant>>,
}

impl Router {
    pub(super) fn new(browser: Session) -> Self {
        Self {
            interception: Interception::new(browser.clone()),
            browser,
            frame_added: Notify::new(),
            contexts: Mutex::default(),
            tabs: Mutex::default(),
            workers: Mutex::default(),
            closed_tabs: Mutex::default(),
            last_memory_kill: Mutex::default(),
        }
    }

    pub(super) fn note_memory_kill(&self) {
        *self.last_memory_kill.lock() = Some(Instant::now());
    }

    pub(crate) fn has_just_killed_for_memory(&self) -> bool {
        self.last_memory_kill.lock().is_some_and(|moment| moment.elapsed() < CRASH_REPORT_DELAY)
    }

    pub(crate) fn add_context(&self, context: &Arc<Context>) {
        let mut contexts = self.contexts.lock();
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(context));
    }

    pub(super) fn contexts(&self) -> Vec<Arc<Context>> {
        self.contexts.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn route(self: &Arc<Self>, notice: &Notice<'_>) {
        let tab = notice.session.and_then(|session| self.tabs.lock().get(session).cloned());
        match (notice.method, tab) {
            ("Fetch.requestPaused", None) => requests::route(self, notice.params()),
            ("Fetch.authRequired", None) => authentication::answer(self, &notice.params()),
            ("Target.attachedToTarget", parent) => {
                self.attached(parent.or_else(|| self.tab_of_worker(notice)), &notice.params())
            }
            ("Target.detachedFromTarget", _) => self.detached(text(&notice.params()["sessionId"])),
            ("Browser.downloadWillBegin", None) => {
                let params = notice.params();
                match self.tab_with_frame(text(&params["frameId"])) {
                    Some(tab) => downloads::begin(&tab, &params),
                    None => {
                        self.contexts().iter().for_each(|context| downloads::cancel(context, text(&params["guid"])))
                    }
                }
            }
            ("Browser.downloadProgress", None) => {
                let params = notice.params();
                self.contexts().iter().for_each(|context| downloads::advance(context, &params));
            }
            (method, Some(tab)) => {
                tab.observe(notice);
                if method == "Page.frameAttached" {
                    self.frame_added.notify_waiters();
                }
            }
            (_, None) => self.tab_of_worker(notice).into_iter().for_each(|tab| tab.observe_worker(notice)),
        }
    }

    fn tab_of_worker(&self, notice: &Notice<'_>) -> Option<Arc<Tab>> {
        self.workers.lock().get(notice.session?)?.upgrade()
    }

    fn worker_attached(&self, id: &str, tab: Option<Arc<Tab>>) {
        let session = self.browser.child(id);
        if let Some(tab) = tab {
            let mut workers = self.workers.lock();
            workers.retain(|_, tab| tab.strong_count() > 0);
            workers.insert(id.to_owned(), Arc::downgrade(&tab));
            let nested = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "worker"}]});
            session.send("Target.setAutoAttach", nested);
            session.send("Network.enable", traffic::buffers());
        }
        // Chromium holds a new worker until it is told to run.
        session.send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    pub(super) fn tab_with_frame(&self, frame: &str) -> Option<Arc<Tab>> {
        self.tabs.lock().values().find(|tab| tab.state().frames.contains_key(frame)).cloned()
    }

    /// The tab with that frame, if Chromium tells of it soon.
    pub(super) async fn await_frame(&self, frame: &str) -> Option<Arc<Tab>> {
        let learn = async {
            loop {
                let added = self.frame_added.notified();
                match self.tab_with_frame(frame) {
                    Some(tab) => return tab,
                    None => added.await,
                }
            }
        };
        tokio::time::timeout(FRAME_NEWS_TIMEOUT, learn).await.ok()
    }

    pub(super) fn context_with_id(&self, id: &str) -> Option<Arc<Context>> {
        self.contexts().into_iter().find(|context| context.holds(id))
    }

    pub(super) fn context_of_closed_tab(&self, target: &str) -> Option<Weak<Context>> {
        self.closed_tabs.lock().items.iter().find(|(closed, _)| closed == target).map(|(_, context)| context.clone())
    }

    pub(super) fn close_all(&self) {
        let tabs = std::mem::take(&mut *self.tabs.lock());
        tabs.values().for_each(|tab| tab.closed());
    }

    fn attached(&self, parent: Option<Arc<Tab>>, params: &Value) {
        let id = text(&params["sessionId"]);
        let target = &params["targetInfo"];
        let session = self.browser.child(id);
        let target_id = text(&target["targetId"]);
        if target["type"] == "worker" {
            return self.worker_attached(id, parent);
        }
        let is_page = parent.is_none();
        let tab =
            parent.inspect(|tab| tab.add_remote_frame(target_id, target["parentFrameId"].as_str())).or_else(|| {
                let context = self.context_with_id(text(&target["browserContextId"]));
                context?.adopt(session.clone(), target)
            });
        let Some(tab) = tab else {
            // A page of no conversation, or one too many. Its opener waits until it runs, and it can load nothing.
            session.send("Runtime.runIfWaitingForDebugger", json!({}));
            self.browser.send("Target.closeTarget", json!({"targetId": target_id}));
            return;
        };
        self.tabs.lock().insert(id.to_owned(), tab.clone());
        self.frame_added.notify_waiters();

        let frames = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "iframe"}, {"type": "worker"}]});
        session.send("Target.setAutoAttach", frames);
        session.send("Page.enable", json!({}));
        session.send("Runtime.enable", json!({}));
        session.send("Log.enable", json!({}));
        session.send("Network.enable", traffic::buffers());
        let script = json!({"source": script::SOURCE, "worldName": script::WORLD, "runImmediately": true});
        session.send("Page.addScriptToEvaluateOnNewDocument", script);
        let probes =
            json!({"source": script::PAGE_WORLD_SOURCE, "includeCommandLineAPI": true, "runImmediately": true});
        session.send("Page.addScriptToEvaluateOnNewDocument", probes);
        // Chromium prefetches no page for a user who saves data, and interception would not see a prefetch.
        session.send("Emulation.setDataSaverOverride", json!({"dataSaverEnabled": true}));
        session.send("Page.setInterceptFileChooserDialog", json!({"enabled": true}));
        if is_page {
            session.send("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
            session.send("ServiceWorker.enable", json!({}));
        }
        tab.context().inspect(|context| context.overrides.apply(&session));
        session.send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    pub(super) fn detached(&self, session: &str) {
        if self.workers.lock().remove(session).is_some() {
            return self.browser.child(session).abandon_calls();
        }
        let Some(tab) = self.tabs.lock().remove(session) else { return };
        if tab.session.id.as_deref() == Some(session) {
            self.tabs.lock().retain(|_, other| !Arc::ptr_eq(other, &tab));
            let context = tab.context().as_ref().map(Arc::downgrade).unwrap_or_default();
            self.closed_tabs.lock().push((tab.target.clone(), context));
            tab.closed();
        } else {
            tab.forget_session(session);
        }
        self.browser.child(session).abandon_calls();
    }
}
