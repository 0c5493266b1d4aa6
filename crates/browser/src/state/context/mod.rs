//! One conversation's share of Chromium: its cookies, its proxy and its tabs.

pub(crate) mod overrides;
pub(crate) mod service_workers;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    names::ProfileName,
    text::{cut, visible},
};
use guichet_net::{DialError, Egress, Proxy};
use guichet_store::workspace::{Workspaces, unsaved};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{sync::OnceCell, time::timeout};

use crate::{
    page::{entrusted::near_a_secret, page_error::PageError},
    state::{
        chromium::{
            Chromium,
            cdp::{Session, text},
            interception::FullInterception,
            launch::Options,
        },
        context::{
            overrides::{Overrides, viewport},
            service_workers::ServiceWorkers,
        },
        flow_guard::ScriptedPage,
        logs::{Ring, console::Message, downloads::Downloads, history::History, traffic::Traffic},
        sends::Sends,
        tab::{Tab, event::Event},
    },
};

const MAX_TABS: usize = 50;
const TAB_OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long after a page has asked for a new tab the next one is taken for its popup.
const POPUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Context {
    pub(crate) chromium: Arc<Chromium>,
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) lasting: Arc<Lasting>,
    pub(crate) workspaces: Workspaces,
    pub(crate) overrides: Overrides,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) console: Mutex<Ring<Message>>,
    /// For files on their way between Chromium and the workspace.
    pub(crate) folder: TempDir,
    /// Chromium reads an uploaded file only when the page sends it.
    pub(crate) uploads: Mutex<Ring<TempDir, 20>>,
    pub(crate) service_workers: Mutex<ServiceWorkers>,
    pub(crate) sends: Sends,
    full_interception: OnceCell<FullInterception>,
    pub(crate) scripted_pages: Mutex<Vec<ScriptedPage>>,
    share: Share,
    /// In the order of their selection: the last is the current tab. A popup joins at the front, unless it is the operator's.
    tabs: Mutex<Vec<Arc<Tab>>>,
    /// The tab that last asked for a new one, and when.
    expected_opener: Mutex<Option<(String, Instant)>>,
    /// Each call that is opening a tab holds a clone.
    tab_creations: Arc<()>,
    last_failure_told: AtomicU64,
    /// Held while the first tab is opened, so that two first calls share it.
    first_tab: tokio::sync::Mutex<()>,
}

/// How much of its Chromium a context has.
pub(crate) enum Share {
    /// A part that keeps nothing, with a proxy of its own.
    Part {
        id: String,
        _proxy: Proxy,
    },
    Whole(ProfileName),
}

/// What outlasts a context. An old tab id or ref must never name something new.
#[derive(Default)]
pub(crate) struct Lasting {
    tabs: AtomicU64,
    pub(crate) refs: tokio::sync::Mutex<u64>,
    pub(crate) history: Mutex<History>,
    pub(crate) downloads: Downloads,
}

impl Share {
    pub(crate) async fn part_of(chromium: &Chromium, proxy: Proxy) -> ToolResult<Self> {
        // A context does not inherit the bypass list, and without one it would reach loopback directly.
        let params = json!({"proxyServer": format!("127.0.0.1:{}", proxy.port), "proxyBypassList": "<-loopback>"});
        let id = text(&ask(chromium, "Target.createBrowserContext", params).await?["browserContextId"]).to_owned();
        Ok(Self::Part { id, _proxy: proxy })
    }
}

impl Context {
    pub(crate) async fn open(
        options: &Options,
        workspaces: Workspaces,
        chromium: Arc<Chromium>,
        share: Share,
        egress: Arc<Egress>,
        lasting: Arc<Lasting>,
    ) -> ToolResult<Arc<Self>> {
        let context = Arc::new(Self {
            folder: tempfile::tempdir_in(&chromium.scratch).map_err(unsaved)?,
            chromium,
            conversation: egress.conversation().clone(),
            egress,
            lasting,
            workspaces,
            overrides: Overrides::default(),
            traffic: Mutex::default(),
            console: Mutex::default(),
            uploads: Mutex::default(),
            service_workers: Mutex::default(),
            scripted_pages: Mutex::default(),
            sends: Sends::default(),
            full_interception: OnceCell::new(),
            share,
            tabs: Mutex::default(),
            expected_opener: Mutex::default(),
            tab_creations: Arc::default(),
            last_failure_told: AtomicU64::new(0),
            first_tab: tokio::sync::Mutex::default(),
        });
        if !options.is_headed {
            context.overrides.keep(viewport(1280, 800, false));
        }
        let downloads =
            json!({"behavior": "allowAndName", "downloadPath": context.folder.path(), "eventsEnabled": true});
        // The headless shell would refuse a Copy button. No page may read the clipboard.
        let copying = json!({"permission": {"name": "clipboard-write"}, "setting": "granted"});
        futures::try_join!(
            context.ask("Browser.setDownloadBehavior", downloads),
            context.ask("Browser.setPermission", copying)
        )?;
        context.chromium.router.add_context(&context);
        Ok(context)
    }

    pub(crate) fn profile(&self) -> Option<&ProfileName> {
        match &self.share {
            Share::Part { .. } => None,
            Share::Whole(profile) => Some(profile),
        }
    }

    /// Whether the pages that Chromium files under `context_id` are this context's.
    pub(crate) fn holds(&self, context_id: &str) -> bool {
        match &self.share {
            Share::Part { id, .. } => id == context_id,
            Share::Whole(_) => true,
        }
    }

    /// Sends one of the browser's commands, for this context alone.
    pub(crate) fn ask(&self, method: &str, mut params: Value) -> impl Future<Output = ToolResult<Value>> + use<> {
        if let Share::Part { id, .. } = &self.share {
            params["browserContextId"] = id.as_str().into();
        }
        ask(&self.chromium, method, params)
    }

    /// From now on, each request of this context goes through `requests::decide`, and not only documents.
    pub(crate) async fn intercept_all_requests(&self) -> ToolResult<()> {
        self.full_interception.get_or_try_init(|| self.chromium.router.interception.widen()).await?;
        Ok(())
    }

    /// Opens a blank tab, which becomes the current one.
    pub(crate) async fn open_tab(&self) -> ToolResult<Arc<Tab>> {
        self.create_tab().await.inspect(|tab| self.select(tab))
    }

    pub(crate) async fn open_tab_aside(&self) -> ToolResult<Arc<Tab>> {
        // Until it is marked, a call that names no tab could take it for the first.
        let _first = self.first_tab.lock().await;
        self.create_tab().await.inspect(|tab| tab.change(|state| state.is_aside = true))
    }

    async fn create_tab(&self) -> ToolResult<Arc<Tab>> {
        let full =
            || ToolError::failed(format!("{MAX_TABS} tabs are open, which is the limit. Close one with tab_close."));
        if self.tabs.lock().len() >= MAX_TABS {
            return Err(full());
        }
        let creation = self.tab_creations.clone();
        let created = self.ask("Target.createTarget", json!({"url": "about:blank"})).await?;
        drop(creation);
        // Chromium tells of the new target before it answers.
        let tab = self.tabs().into_iter().find(|tab| created["targetId"] == tab.target).ok_or_else(full)?;
        // Its process takes commands in order. Until it has had those that set it up, it would tell of no new page.
        let is_set_up =
            timeout(TAB_OPEN_TIMEOUT, tab.session.call("Runtime.evaluate", json!({"expression": "0"}))).await;
        is_set_up.map_err(|_| PageError::Stalled).inspect_err(|_| tab.close())??;
        Ok(tab)
    }

    pub(crate) fn expect_popup_of(&self, opener: &Tab) {
        *self.expected_opener.lock() = Some((opener.target.clone(), Instant::now()));
    }

    /// Chromium names no opener for a link that was clicked with Control or Shift. The guards of the page that has
    /// the link must pass to the new tab all the same, so one that we did not open always gets an opener.
    fn opener_of(&self, info: &Value) -> Option<String> {
        let expected = self.expected_opener.lock().take().filter(|(_, since)| since.elapsed() < POPUP_TIMEOUT);
        match (info["openerId"].as_str(), expected) {
            (Some(named), _) => Some(named.to_owned()),
            (None, Some((expected, _))) => Some(expected),
            (None, None) if Arc::strong_count(&self.tab_creations) > 1 => None,
            (None, None) => self.current().map(|tab| tab.target.clone()),
        }
    }

    /// Takes in a page that Chromium has made for this context, unless there are too many. `info` is its `TargetInfo`.
    pub(crate) fn adopt(self: Arc<Self>, session: Session, info: &Value) -> Option<Arc<Tab>> {
        let opener = self.opener_of(info);
        let mut tabs = self.tabs.lock();
        let opener = tabs.iter().find(|tab| Some(&tab.target) == opener.as_ref());
        if tabs.len() >= MAX_TABS {
            opener.inspect(|opener| opener.report(Event::PopupRefused { limit: MAX_TABS }));
            return None;
        }
        let id = format!("t{}", self.lasting.tabs.fetch_add(1, Ordering::Relaxed) + 1);
        let tab = Arc::new(Tab::new(
            &self,
            id.clone(),
            text(&info["targetId"]),
            session,
            opener,
            info["canAccessOpener"] == true,
        ));
        opener.inspect(|opener| opener.report(Event::TabOpened { tab: id, url: String::new() }));
        let place = if opener.is_some() && self.egress.network.is_operator_driving() { tabs.len() } else { 0 };
        tabs.insert(place, tab.clone());
        Some(tab)
    }

    pub(crate) fn forget(&self, closed: &Tab) {
        let mut tabs = self.tabs.lock();
        tabs.retain(|tab| tab.id != closed.id);
        self.egress.set_tainted(tabs.iter().any(|tab| tab.state().is_tainted));
    }

    /// Oldest first.
    pub(crate) fn tabs(&self) -> Vec<Arc<Tab>> {
        let mut tabs = self.tabs.lock().clone();
        tabs.sort_by_key(|tab| (tab.id.len(), tab.id.clone()));
        tabs
    }

    pub(crate) fn current(&self) -> Option<Arc<Tab>> {
        self.tabs.lock().iter().rfind(|tab| !tab.state().is_aside).cloned()
    }

    pub(crate) fn select(&self, chosen: &Tab) {
        chosen.change(|state| state.is_aside = false);
        self.tabs.lock().sort_by_key(|tab| tab.id == chosen.id);
    }

    /// The tab with that id, else the current one, which is opened if there is none.
    pub(crate) async fn tab(&self, id: Option<&str>) -> ToolResult<Arc<Tab>> {
        let Some(id) = id else {
            let _first = self.first_tab.lock().await;
            return match self.current() {
                Some(tab) => Ok(tab),
                None => self.open_tab().await,
            };
        };
        self.tabs().into_iter().find(|tab| tab.id == id).ok_or_else(|| no_such_tab(id))
    }

    /// Notes that `evaluate` is about to run. It and a secret never meet in pages that can reach each other.
    pub(crate) fn taint(&self, touched: &Tab) -> ToolResult<()> {
        let tabs = self.tabs.lock();
        let family = tabs.iter().filter(|tab| tab.family == touched.family);
        if family.clone().any(|tab| tab.state().holds_a_secret()) {
            return Err(near_a_secret("evaluate"));
        }
        family.for_each(|tab| tab.change(|state| state.is_tainted = true));
        self.egress.set_tainted(true);
        self.note_evaluate(touched);
        Ok(())
    }

    pub(crate) fn is_near_a_secret(&self, tab: &Tab) -> bool {
        self.tabs.lock().iter().any(|other| other.family == tab.family && other.state().holds_a_secret())
    }

    pub(crate) fn check_untainted(&self, tab: &Tab, frame: &str) -> ToolResult<()> {
        check_untainted(&self.tabs.lock(), tab, frame)
    }

    /// Notes that a secret is about to be typed into `frame`.
    pub(crate) fn entrust(&self, tab: &Tab, frame: &str) -> ToolResult<()> {
        let tabs = self.tabs.lock();
        check_untainted(&tabs, tab, frame)?;
        let marked = tab.change(|state| state.frames.get_mut(frame).map(|frame| frame.holds_a_secret = true));
        marked.ok_or_else(|| PageError::Replaced.into())
    }

    /// A new page is clean, unless a relative is still open that could put the old script back into it.
    pub(crate) fn page_replaced(&self, tab: &Tab) {
        let tabs = self.tabs.lock();
        if tabs.iter().filter(|other| other.family == tab.family).count() == 1 {
            tab.change(|state| state.is_tainted = false);
        }
        self.egress.set_tainted(tabs.iter().any(|tab| tab.state().is_tainted));
    }

    /// The titles of its tabs, by target. They come from Chromium itself, so that a tab that hangs holds nothing up.
    pub(crate) async fn titles(&self) -> ToolResult<HashMap<String, String>> {
        let targets = ask(&self.chromium, "Target.getTargets", json!({})).await?;
        let titled =
            |target: &Value| (text(&target["targetId"]).to_owned(), cut(text(&target["title"]), 300).to_owned());
        Ok(targets["targetInfos"].as_array().into_iter().flatten().map(titled).collect())
    }

    /// Ends whatever the domains no longer allow: connections, pages, frames and service workers.
    pub(crate) fn enforce_domains(&self) {
        self.egress.narrow();
        self.tabs().iter().for_each(|tab| tab.unload_unlisted_frames());
        self.unregister_unlisted_service_workers();
    }

    /// Drops what the next reply would have told of.
    pub(crate) fn forget_events(&self) {
        self.last_failure_told.store(self.egress.last_failure(), Ordering::Relaxed);
        self.tabs().iter().for_each(|tab| tab.change(|state| state.events.clear()));
    }

    /// Moves what the proxy has refused since the last reply into `tab`'s events.
    pub(crate) fn tell_refusals(&self, tab: &Tab) {
        let told = self.last_failure_told.swap(self.egress.last_failure(), Ordering::Relaxed);
        for failure in self.egress.failures_after(told) {
            if let DialError::Blocked(blocked) = failure.error {
                tab.report(Event::blocked_part(&blocked));
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.sends.abort_all();
        self.lasting.downloads.abandon(self.folder.path());
        if let Share::Part { id, .. } = &self.share {
            self.chromium.session.send("Target.disposeBrowserContext", json!({"browserContextId": id}));
        }
    }
}

fn check_untainted(tabs: &[Arc<Tab>], tab: &Tab, frame: &str) -> ToolResult<()> {
    let site = tab.state().site(frame);
    let is_in_reach = |other: &Arc<Tab>| {
        let state = other.state();
        state.is_tainted && (other.family == tab.family || state.frames.keys().any(|id| state.site(id) == site))
    };
    match tabs.iter().find(|other| is_in_reach(other)) {
        Some(touched) => Err(ToolError::refused(
            Refusal::Blocked,
            format!(
                "evaluate has run in tab {}, and could read the secret. Close that tab, or reload it if it opened no other.",
                touched.id
            ),
        )),
        None => Ok(()),
    }
}

pub(crate) fn no_such_tab(id: &str) -> ToolError {
    ToolError::failed(format!("There is no tab \"{}\". Call tab_list to see the open ones.", visible(cut(id, 40))))
}

pub(crate) fn ask(chromium: &Chromium, method: &str, params: Value) -> impl Future<Output = ToolResult<Value>> + use<> {
    let answer = timeout(TAB_OPEN_TIMEOUT, chromium.session.call(method, params));
    async { Ok(answer.await.map_err(|_| ToolError::failed("Chromium does not answer. Try again."))??) }
}
