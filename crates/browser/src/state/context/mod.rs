//! One conversation's part of a Chromium: its cookies, its proxy and its tabs.

pub(crate) mod overrides;
pub(crate) mod service_workers;
pub(crate) mod taint;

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
    error::{ToolError, ToolResult},
    names::ProfileName,
    text::cut,
};
use guichet_net::{DialError, Egress, Proxy};
use guichet_store::workspace::{Workspaces, workspace_write_error};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{sync::OnceCell, time::timeout};

use self::{overrides::Overrides, service_workers::ServiceWorkers};
use super::{
    chromium::{Chromium, interception::FullInterception},
    conversation::ConversationRecords,
    errors::{no_such_tab, page_stalled},
    logs::{console::ConsoleMessage, traffic::Traffic},
    requests::flow_guard::ScriptedPage,
    ring::Ring,
    sends::Sends,
    tab::{Tab, event::TabEvent},
};
use crate::{
    cdp::{
        Session,
        browser::{DownloadBehavior, Permission, PermissionSetting, SetDownloadBehavior, SetPermission},
        runtime::Evaluate,
        target::{CreateBrowserContext, CreateTarget, DisposeBrowserContext, GetTargets, TargetInfo},
    },
    launch::BrowserOptions,
};

const MAX_TABS: usize = 50;
const MAX_KEPT_UPLOADS: usize = 20;
const MAX_TITLE_CHARS: usize = 300;
const TAB_OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// For this long after a page has asked for a new tab, the next tab is taken for its popup.
const POPUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Context {
    pub(crate) chromium: Arc<Chromium>,
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) records: Arc<ConversationRecords>,
    pub(crate) workspaces: Workspaces,
    pub(crate) overrides: Overrides,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) console: Mutex<Ring<ConsoleMessage>>,
    /// Holds the files that are on their way between Chromium and the workspace.
    pub(crate) folder: TempDir,
    /// Chromium reads an uploaded file only when the page sends it, so the latest are kept.
    pub(crate) uploads: Mutex<Ring<TempDir, MAX_KEPT_UPLOADS>>,
    pub(crate) sends: Sends,
    service_workers: Mutex<ServiceWorkers>,
    full_interception: OnceCell<FullInterception>,
    pub(super) scripted_pages: Mutex<Vec<ScriptedPage>>,
    kind: ContextKind,
    /// The tabs are in the order of their selection, so the last is the current one.
    tabs: Mutex<Vec<Arc<Tab>>>,
    expected_popup: Mutex<Option<ExpectedPopup>>,
    /// Each call that is opening a tab holds a clone.
    tab_creations: Arc<()>,
    /// The number of the last of the proxy's failures that a reply has told of.
    last_reported_failure: AtomicU64,
    /// This is held while the first tab is opened, so that two first calls share that tab.
    first_tab_lock: tokio::sync::Mutex<()>,
}

pub(crate) enum ContextKind {
    /// A browser context in a shared Chromium. It keeps nothing, and has a proxy of its own.
    Isolated { id: String, _proxy: Proxy },
    /// The default context of a Chromium that runs on this profile.
    Profile(ProfileName),
}

struct ExpectedPopup {
    opener_target_id: String,
    since: Instant,
}

impl ContextKind {
    pub(super) async fn create_isolated(chromium: &Chromium, proxy: Proxy) -> ToolResult<Self> {
        let proxy_server = &format!("127.0.0.1:{}", proxy.port);
        // A context does not inherit the bypass list, and without one it would reach loopback directly.
        let created = chromium.call(CreateBrowserContext { proxy_server, proxy_bypass_list: "<-loopback>" }).await?;
        Ok(Self::Isolated { id: created.browser_context_id, _proxy: proxy })
    }
}

impl Context {
    pub(super) async fn open(
        options: &BrowserOptions,
        workspaces: Workspaces,
        chromium: Arc<Chromium>,
        kind: ContextKind,
        egress: Arc<Egress>,
        records: Arc<ConversationRecords>,
    ) -> ToolResult<Arc<Self>> {
        let context = Arc::new(Self {
            folder: tempfile::tempdir_in(&chromium.scratch).map_err(workspace_write_error)?,
            chromium,
            conversation: egress.conversation().clone(),
            egress,
            records,
            workspaces,
            overrides: Overrides::default(),
            traffic: Mutex::default(),
            console: Mutex::default(),
            uploads: Mutex::default(),
            service_workers: Mutex::default(),
            scripted_pages: Mutex::default(),
            sends: Sends::default(),
            full_interception: OnceCell::new(),
            kind,
            tabs: Mutex::default(),
            expected_popup: Mutex::default(),
            tab_creations: Arc::default(),
            last_reported_failure: AtomicU64::new(0),
            first_tab_lock: tokio::sync::Mutex::default(),
        });
        if !options.is_headed {
            context.overrides.set(overrides::DEFAULT_VIEWPORT.into());
        }
        // The headless shell would refuse a Copy button. No page may read the clipboard.
        let allow_copying = context.set_permission(Permission::ClipboardWrite, PermissionSetting::Granted);
        futures::try_join!(context.allow_downloads(), allow_copying)?;
        context.chromium.router.add_context(&context);
        Ok(context)
    }

    /// Returns the `browser_context_id` that a command needs in order to act on this context alone.
    pub(crate) fn id(&self) -> Option<&str> {
        match &self.kind {
            ContextKind::Isolated { id, .. } => Some(id),
            ContextKind::Profile(_) => None,
        }
    }

    pub(crate) fn profile(&self) -> Option<&ProfileName> {
        match &self.kind {
            ContextKind::Isolated { .. } => None,
            ContextKind::Profile(profile) => Some(profile),
        }
    }

    async fn allow_downloads(&self) -> ToolResult<()> {
        let command = SetDownloadBehavior {
            behavior: DownloadBehavior::AllowAndName,
            download_path: &self.folder.path().to_string_lossy(),
            events_enabled: true,
            browser_context_id: self.id(),
        };
        self.chromium.call(command).await?;
        Ok(())
    }

    pub(crate) async fn set_permission(&self, permission: Permission, setting: PermissionSetting) -> ToolResult<()> {
        self.chromium.call(SetPermission { permission, setting, browser_context_id: self.id() }).await?;
        Ok(())
    }

    /// From now on, each request of this context goes through `requests::decide`, and not only documents.
    pub(crate) async fn intercept_all_requests(&self) -> ToolResult<()> {
        self.full_interception.get_or_try_init(|| self.chromium.router.interception.widen()).await?;
        Ok(())
    }

    /// Returns the tabs, oldest first.
    pub(crate) fn tabs(&self) -> Vec<Arc<Tab>> {
        let mut tabs = self.tabs.lock().clone();
        tabs.sort_by_key(|tab| (tab.id.len(), tab.id.clone()));
        tabs
    }

    pub(crate) fn current_tab(&self) -> Option<Arc<Tab>> {
        self.tabs.lock().iter().rfind(|tab| !tab.state().is_background).cloned()
    }

    /// Returns the tab with that id or, without an id, the current tab.
    pub(crate) fn find_tab(&self, id: Option<&str>) -> Option<Arc<Tab>> {
        match id {
            Some(id) => self.tabs.lock().iter().find(|tab| tab.id == id).cloned(),
            None => self.current_tab(),
        }
    }

    /// Returns the tab with that id or, without an id, the current tab, which is opened if there is none.
    pub(crate) async fn find_or_open_tab(&self, id: Option<&str>) -> ToolResult<Arc<Tab>> {
        if let Some(id) = id {
            return self.find_tab(Some(id)).ok_or_else(|| no_such_tab(id));
        }
        let _first_tab = self.first_tab_lock.lock().await;
        match self.current_tab() {
            Some(tab) => Ok(tab),
            None => self.open_tab().await,
        }
    }

    pub(crate) fn select_tab(&self, chosen: &Tab) {
        chosen.update(|state| state.is_background = false);
        self.tabs.lock().sort_by_key(|tab| tab.id == chosen.id);
    }

    /// Opens a blank tab, which becomes the current one.
    pub(crate) async fn open_tab(&self) -> ToolResult<Arc<Tab>> {
        let tab = self.create_tab().await?;
        self.select_tab(&tab);
        Ok(tab)
    }

    pub(crate) async fn open_background_tab(&self) -> ToolResult<Arc<Tab>> {
        // Until the tab is marked, a call that names no tab could take it for the first.
        let _first_tab = self.first_tab_lock.lock().await;
        let tab = self.create_tab().await?;
        tab.update(|state| state.is_background = true);
        Ok(tab)
    }

    async fn create_tab(&self) -> ToolResult<Arc<Tab>> {
        let too_many =
            || ToolError::failed(format!("{MAX_TABS} tabs are open, which is the limit. Close one with tab_close."));
        if self.tabs.lock().len() >= MAX_TABS {
            return Err(too_many());
        }
        let creation = self.tab_creations.clone();
        let command = CreateTarget { url: "about:blank", new_window: None, browser_context_id: self.id() };
        let created = self.chromium.call(command).await?;
        drop(creation);
        // Chromium tells of the new target before it answers.
        let tab = self.tabs().into_iter().find(|tab| tab.target_id == created.target_id).ok_or_else(too_many)?;
        // The tab takes commands in order. Until it has had those that set it up, it would tell of no new page.
        let Ok(reply) = timeout(TAB_OPEN_TIMEOUT, tab.session.call(Evaluate::ping())).await else {
            tab.close();
            return Err(page_stalled());
        };
        reply?;
        Ok(tab)
    }

    pub(super) fn expect_popup_of(&self, opener: &Tab) {
        let expected = ExpectedPopup { opener_target_id: opener.target_id.clone(), since: Instant::now() };
        *self.expected_popup.lock() = Some(expected);
    }

    /// Chromium names no opener for a link that was clicked with Control or Shift. The guards of the page that has
    /// the link must pass to the new tab all the same, so a tab that we did not open always gets an opener.
    fn opener_target_id(&self, target: &TargetInfo) -> Option<String> {
        let expected = self.expected_popup.lock().take();
        let is_being_opened_by_us = Arc::strong_count(&self.tab_creations) > 1;
        match (&target.opener_id, expected) {
            (Some(named), _) => Some(named.clone()),
            (None, Some(expected)) if expected.since.elapsed() < POPUP_TIMEOUT => Some(expected.opener_target_id),
            (None, _) if is_being_opened_by_us => None,
            (None, _) => self.current_tab().map(|tab| tab.target_id.clone()),
        }
    }

    /// Takes in a page that Chromium has made for this context, unless there are too many.
    pub(super) fn adopt_tab(self: Arc<Self>, session: Session, target: &TargetInfo) -> Option<Arc<Tab>> {
        let opener_target_id = self.opener_target_id(target);
        let mut tabs = self.tabs.lock();
        let opener = tabs.iter().find(|tab| Some(&tab.target_id) == opener_target_id.as_ref());
        if tabs.len() >= MAX_TABS {
            if let Some(opener) = opener {
                opener.report(TabEvent::PopupRefused { limit: MAX_TABS });
            }
            return None;
        }
        let id = format!("t{}", self.records.last_tab_number.fetch_add(1, Ordering::Relaxed) + 1);
        let tab = Arc::new(Tab::new(&self, id.clone(), target, session, opener));
        if let Some(opener) = opener {
            opener.report(TabEvent::TabOpened { tab: id, url: String::new() });
        }
        // Only the operator's popup becomes the current tab by itself.
        if opener.is_some() && self.egress.network.is_operator_driving() {
            tabs.push(tab.clone());
        } else {
            tabs.insert(0, tab.clone());
        }
        Some(tab)
    }

    pub(super) fn remove_tab(&self, closed: &Tab) {
        let mut tabs = self.tabs.lock();
        tabs.retain(|tab| tab.id != closed.id);
        taint::update_proxy(self, &tabs);
    }

    /// Returns each tab's title by its target. They come from Chromium itself, so a tab that hangs holds nothing up.
    pub(crate) async fn titles(&self) -> ToolResult<HashMap<String, String>> {
        let targets = self.chromium.call(GetTargets { filter: None }).await?.target_infos;
        let titles =
            targets.into_iter().map(|target| (target.target_id, cut(&target.title, MAX_TITLE_CHARS).to_owned()));
        Ok(titles.collect())
    }

    /// Ends whatever the domains no longer allow: connections, pages, frames and service workers.
    pub(crate) fn enforce_domains(&self) {
        self.egress.close_forbidden_connections();
        for tab in self.tabs() {
            tab.unload_unlisted_frames();
        }
        service_workers::unregister_unlisted(self);
    }

    /// Drops what the next reply would have told of.
    pub(crate) fn clear_events(&self) {
        self.last_reported_failure.store(self.egress.last_failure_number(), Ordering::Relaxed);
        for tab in self.tabs() {
            tab.update(|state| state.events.clear());
        }
    }

    /// Moves what the proxy has refused since the last reply into the events of `tab`.
    pub(crate) fn report_proxy_refusals(&self, tab: &Tab) {
        let last_reported = self.last_reported_failure.swap(self.egress.last_failure_number(), Ordering::Relaxed);
        for failure in self.egress.failures_after(last_reported) {
            if let DialError::Blocked(blocked) = failure.error {
                tab.report(TabEvent::blocked_part(&blocked));
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.sends.abort_all();
        self.records.downloads.fail_all_in(self.folder.path());
        if let Some(browser_context_id) = self.id() {
            self.chromium.session.send(DisposeBrowserContext { browser_context_id });
        }
    }
}
