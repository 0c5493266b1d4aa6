//! One call's use of one tab. `Page` is the handle: it sends commands, calls our script, and waits for neither longer
//! than an answer can come. The modules beside it find elements, wait for the page to settle, and write the reply.

pub(crate) mod effects;
pub(crate) mod error;
pub(crate) mod introductions;
pub(crate) mod locator;
pub(crate) mod report;
mod script;
pub(crate) mod secrets;
pub(crate) mod sends;
pub(crate) mod settle;

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::Site,
    tool::call::Call,
};
use parking_lot::Mutex;
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, sleep},
};

use self::{
    effects::EffectWatch,
    error::{PageError, PageResult},
    settle::FrameObservation,
};
use crate::{
    cdp::{CdpResult, Command, Session, page::StopLoading, runtime::TerminateExecution},
    state::{
        browser::Browser,
        conversation::ActiveContext,
        errors::no_such_tab,
        requests::flow_guard,
        sends::RunningAction,
        tab::{Tab, event::TabEvent, snapshots::SnapshotMemory},
    },
};

/// A page that takes longer over one command is helped out of whatever holds it.
pub(crate) const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// A page has this long to answer once it has been helped.
pub(crate) const RECOVERY_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Page {
    pub(crate) context: ActiveContext,
    pub(crate) tab: Arc<Tab>,
    /// The site that the gate let the call through for.
    approved_site: Option<Site>,
    /// The document that the operator was shown, if they allowed the call once.
    approved_document: Option<String>,
    start: CallStart,
    /// An action has this if its browser's sends are confirmed.
    action: Option<RunningAction>,
    effects: EffectWatch,
    tab_lock: Option<OwnedMutexGuard<SnapshotMemory>>,
    cache: Mutex<CachedAnswers>,
}

/// What the page has said since it was last given input or a command, which saves asking again.
#[derive(Default)]
struct CachedAnswers {
    title: Option<String>,
    observation: Option<FrameObservation>,
}

/// How things stood when the call got the tab. What came before is not the call's doing.
struct CallStart {
    time: Instant,
    activity: u64,
    loads: u64,
    last_proxy_failure: u64,
}

impl CallStart {
    fn now(context: &ActiveContext, tab: &Tab) -> Self {
        let last_proxy_failure = context.egress.last_failure_number();
        let state = tab.state();
        Self { time: Instant::now(), activity: state.activity, loads: state.loads, last_proxy_failure }
    }
}

impl Page {
    pub(crate) fn new(context: ActiveContext, tab: Arc<Tab>, call: &Call) -> Self {
        Self {
            start: CallStart::now(&context, &tab),
            context,
            tab,
            approved_site: call.site.clone(),
            approved_document: None,
            action: None,
            effects: EffectWatch::default(),
            tab_lock: None,
            cache: Mutex::default(),
        }
    }

    /// Opens a browser and a tab if there are none, and waits until no other call has the tab.
    pub(crate) async fn open(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Self> {
        Ok(Self::open_unlocked(browser, call, tab).await?.lock_tab().await)
    }

    /// Opens the page for a call that only looks, and may do so for a long time.
    pub(crate) async fn open_unlocked(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Self> {
        refuse_if_browser_closed(browser, call)?;
        let context = browser.context(&call.conversation).await?;
        flow_guard::watch_planted_addresses(&context).await?;
        let tab = context.find_or_open_tab(tab).await?;
        Ok(Self::new(context, tab, call))
    }

    /// Returns the page that a call would act on, if there is one already. The tab is not locked.
    pub(crate) fn find(browser: &Browser, call: &Call, tab_id: Option<&str>) -> ToolResult<Option<Self>> {
        refuse_if_browser_closed(browser, call)?;
        if let Some(context) = browser.existing_context(&call.conversation)
            && let Some(tab) = context.find_tab(tab_id)
        {
            return Ok(Some(Self::new(context, tab, call)));
        }
        tab_id.map_or(Ok(None), |id| Err(no_such_tab(id)))
    }

    /// Does as [`Self::find`], but fails if there is no page.
    pub(crate) fn require(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Self> {
        Self::find(browser, call, tab)?.ok_or_else(|| ToolError::failed("No page is open. Call navigate first."))
    }

    pub(crate) async fn lock_tab(self) -> Self {
        let tab_lock = Some(self.tab.call_lock.clone().lock_owned().await);
        Self { tab_lock, start: CallStart::now(&self.context, &self.tab), ..self }
    }

    /// Only a page that has locked its tab can reach what earlier snapshots left.
    pub(crate) fn snapshot_memory(&mut self) -> Option<&mut SnapshotMemory> {
        self.tab_lock.as_deref_mut()
    }

    pub(crate) fn main_frame(&self) -> &str {
        &self.tab.target_id
    }

    pub(crate) fn site(&self, frame: &str) -> Site {
        self.tab.state().site(frame)
    }

    /// Whether the page has shown any sign of work since the call began.
    pub(crate) fn has_been_active(&self) -> bool {
        self.tab.state().activity > self.start.activity
    }

    /// Refuses a frame whose content is off the list, as it is once the operator removes its domain.
    pub(crate) fn check_listed(&self, frame: &str) -> ToolResult<()> {
        Ok(self.tab.state().check_allowed(frame, &self.tab.conversation.network())?)
    }

    /// Checks every frame, as a picture or a print shows them all.
    pub(crate) fn check_all_listed(&self) -> ToolResult<()> {
        let frames = self.tab.state().frame_ids(|_, _| true);
        frames.iter().try_for_each(|frame| self.check_listed(frame))
    }

    /// From now on, [`Self::check_approved`] fails for any other document.
    pub(crate) fn limit_approval_to_this_document(&mut self) {
        self.approved_document = Some(self.tab.document_id());
    }

    /// An approval is for one site, and the page can leave that site at any moment.
    pub(crate) fn check_approved(&self, frame: &str) -> ToolResult<()> {
        let is_approved_document = self.approved_document.as_ref().is_none_or(|id| *id == self.tab.document_id());
        if is_approved_document && Some(self.site(frame)) == self.approved_site {
            return Ok(());
        }
        Err(ToolError::refused(
            Refusal::Cancelled,
            "The page went elsewhere before the action could be done, so it was not. Look at it again.",
        ))
    }

    /// Fails if the page cannot answer a command now, as when a dialog is open.
    pub(crate) fn check_responsive(&self) -> PageResult<()> {
        PageError::from_state(&self.tab.state()).map_or(Ok(()), Err)
    }

    /// Calls a command in the tab's own session.
    pub(crate) async fn call<C: Command>(&self, command: C) -> PageResult<C::Reply> {
        self.check_responsive()?;
        self.call_in(&self.tab.session, COMMAND_TIMEOUT, command).await
    }

    pub(crate) async fn call_in<C: Command>(
        &self,
        session: &Session,
        time_limit: Duration,
        command: C,
    ) -> PageResult<C::Reply> {
        self.await_reply(session, time_limit, session.call(command)).await
    }

    /// Awaits the reply to a command in `session`, but never one that cannot come.
    pub(crate) async fn await_reply<T>(
        &self,
        session: &Session,
        time_limit: Duration,
        reply: impl Future<Output = CdpResult<T>>,
    ) -> PageResult<T> {
        *self.cache.lock() = CachedAnswers::default();
        let error = tokio::select! {
            biased;
            reply = reply => match reply {
                Ok(reply) => return Ok(reply),
                Err(error) => error.into(),
            },
            () = self.tab.until(|state| PageError::from_state(state).is_some()) => PageError::Replaced,
            error = self.until_stalled(session, time_limit) => return Err(error),
        };
        // The tab's state tells the cause better than Chromium's error does.
        self.check_responsive()?;
        Err(error)
    }

    /// Gives the page `time_limit` to answer, helps it out of whatever holds it, and gives it a little longer.
    async fn until_stalled(&self, session: &Session, time_limit: Duration) -> PageError {
        sleep(time_limit).await;
        // A script that waits for a held send is not stuck.
        if self.context.sends.holds_any(&self.tab) {
            return PageError::SendHeld;
        }
        // Two things keep a page from answering: a page that is still to come, and a script that never ends.
        if self.tab.state().next_page.is_some() {
            self.stop_loading();
        } else {
            session.send(TerminateExecution {});
            self.tab.report(TabEvent::ScriptStopped);
        }
        sleep(RECOVERY_TIMEOUT).await;
        if self.context.sends.holds_any(&self.tab) { PageError::SendHeld } else { PageError::Stalled }
    }

    /// Gives up on `answer` once the next page has been asked for, since this one then answers nothing.
    pub(crate) async fn unless_leaving<T>(&self, answer: impl Future<Output = PageResult<T>>) -> PageResult<T> {
        tokio::select! {
            biased;
            answer = answer => answer,
            () = self.tab.until(|state| state.next_page.is_some()) => Err(PageError::Replaced),
        }
    }

    pub(crate) fn stop_loading(&self) {
        self.tab.session.send(StopLoading {});
        self.tab.update(|state| {
            state.next_page = None;
            state.report(TabEvent::LoadingStopped);
        });
    }
}

/// A call that expects the old page must not be handed a blank one.
fn refuse_if_browser_closed(browser: &Browser, call: &Call) -> ToolResult<()> {
    match browser.for_conversation(&call.conversation).take_close_reason() {
        Some(reason) => Err(ToolError::failed(format!("{reason} Call navigate to start again."))),
        None => Ok(()),
    }
}
