//! One call's use of one tab.

pub(crate) mod aim;
mod changes;
mod drag;
mod effects;
pub(crate) mod entrusted;
pub(crate) mod fields;
mod hidden;
pub(crate) mod keyboard;
pub(crate) mod mouse;
pub(crate) mod page_error;
mod picture;
mod readiness;
pub(crate) mod report;
mod scan;
pub(crate) mod script;
mod sends;
mod settle;
pub(crate) mod snapshot;
pub(crate) mod target;
mod text;

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::Site,
    tool::call::Call,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, sleep, timeout},
};

pub(crate) use self::{changes::Baseline, settle::NAVIGATION_TIMEOUT};
use self::{
    effects::EffectWatch,
    page_error::{PageError, PageResult},
    settle::Rest,
};
use crate::state::{
    browser::Browser,
    chromium::cdp::{CdpResult, Session},
    context::overrides::Command,
    conversation::Lease,
    sends::RunningAction,
    tab::{
        Memory, Tab,
        event::Event,
        state::{Life, State},
    },
};

/// How long a page may take over one command before it is helped out of whatever holds it.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Page {
    pub(crate) context: Lease,
    pub(crate) tab: Arc<Tab>,
    /// The site that the gate let the call through for.
    approved: Option<Site>,
    /// For a call that was allowed once, the document that the operator was shown.
    pinned: Option<String>,
    began: Beginning,
    /// For an action in a browser whose sends are confirmed.
    action: Option<RunningAction>,
    effects: EffectWatch,
    turn: Option<OwnedMutexGuard<Memory>>,
    /// What the page has said since it was last given input or a command, which saves asking again.
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    title: Option<String>,
    /// With the count of stirs before it was asked for.
    rest: Option<(u64, Rest)>,
}

/// How things stood when the call got its turn. What came before is not the call's doing.
struct Beginning {
    moment: Instant,
    stirs: u64,
    loads: u64,
    failure: u64,
}

impl Page {
    /// Waits for the tab's turn.
    pub(crate) async fn open(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Self> {
        Ok(Self::watch(browser, call, tab).await?.take_turn().await)
    }

    /// For a call that only looks, and may do so for a long time.
    pub(crate) async fn watch(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Self> {
        refuse_after_loss(browser, call)?;
        let context = browser.context(&call.conversation).await?;
        context.watch_planted_addresses().await?;
        let tab = context.tab(tab).await?;
        Ok(Self::new(context, tab, call))
    }

    pub(crate) fn new(context: Lease, tab: Arc<Tab>, call: &Call) -> Self {
        let began = Beginning::now(&context, &tab);
        Self {
            context,
            tab,
            approved: call.site.clone(),
            pinned: None,
            began,
            action: None,
            effects: EffectWatch::default(),
            turn: None,
            heard: Mutex::default(),
        }
    }

    pub(crate) async fn take_turn(self) -> Self {
        let turn = Some(self.tab.turn.clone().lock_owned().await);
        Self { turn, began: Beginning::now(&self.context, &self.tab), ..self }
    }

    pub(crate) fn main_frame(&self) -> &str {
        &self.tab.target
    }

    /// Refuses a frame whose content is off the list, as it is once the operator removes its domain.
    pub(crate) fn check_listed(&self, frame: &str) -> ToolResult<()> {
        Ok(self.tab.state().check(frame, &self.tab.conversation.network())?)
    }

    /// For a picture or a print, which shows every frame.
    pub(crate) fn check_all_listed(&self) -> ToolResult<()> {
        let frames: Vec<String> = self.tab.state().frames.keys().cloned().collect();
        frames.iter().try_for_each(|frame| self.check_listed(frame))
    }

    /// An approval is for one site, and the page can leave that site at any moment.
    pub(crate) fn check_approved(&self, frame: &str) -> ToolResult<()> {
        let is_as_pinned = self.pinned.as_ref().is_none_or(|pinned| *pinned == self.tab.document());
        if is_as_pinned && Some(self.site(frame)) == self.approved {
            Ok(())
        } else {
            Err(ToolError::refused(
                Refusal::Cancelled,
                "The page went elsewhere before the action could be done, so it was not. Look at it again.",
            ))
        }
    }

    pub(crate) fn site(&self, frame: &str) -> Site {
        self.tab.state().site(frame)
    }

    /// Changes something about this tab, the conversation's others, and those to come.
    pub(crate) async fn impose(&self, (method, params): Command) -> PageResult<()> {
        self.command(method, params.clone()).await?;
        let sessions = self.context.tabs().into_iter().flat_map(|tab| tab.sessions());
        sessions.filter(|other| other.id != self.tab.session.id).for_each(|other| other.send(method, params.clone()));
        self.context.overrides.keep((method, params));
        Ok(())
    }

    /// Events that are sent together arrive in order, and much sooner than if each were awaited.
    async fn dispatch(&self, events: impl IntoIterator<Item = Command>) -> PageResult<()> {
        self.check_able()?;
        let session = &self.tab.session;
        let replies: Vec<_> = events.into_iter().map(|(method, params)| session.call(method, params)).collect();
        let all = async { futures::future::try_join_all(replies).await.map(|_| Value::Null) };
        match self.answer(session, COMMAND_TIMEOUT, all).await {
            Err(page_error) if !page_error.may_follow_input() => Err(page_error),
            _ => Ok(()),
        }
    }

    /// Asks the page what came of some input. `None` if the input led to a dialog or took the page away.
    async fn after_input<T: DeserializeOwned>(&self, frame: &str, name: &str, request: Value) -> PageResult<Option<T>> {
        match self.unless_leaving(self.script(frame, name, request)).await {
            Err(page_error) if page_error.may_follow_input() || matches!(page_error, PageError::Other(_)) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(crate) async fn command(&self, method: &str, params: Value) -> PageResult<Value> {
        self.check_able()?;
        self.answer(&self.tab.session, COMMAND_TIMEOUT, self.tab.session.call(method, params)).await
    }

    pub(crate) fn check_able(&self) -> PageResult<()> {
        obstacle(&self.tab.state()).map_or(Ok(()), Err)
    }

    /// Awaits the reply to a command, but never one that cannot come.
    pub(crate) async fn answer(
        &self,
        session: &Session,
        time_limit: Duration,
        reply: impl Future<Output = CdpResult>,
    ) -> PageResult<Value> {
        let mut reply = std::pin::pin!(reply);
        *self.heard.lock() = Heard::default();
        for (time_limit, may_help) in [(time_limit, true), (RECOVERY_TIMEOUT, false)] {
            let result = tokio::select! {
                biased;
                result = &mut reply => result.map_err(PageError::from),
                () = self.tab.until(|state| obstacle(state).is_some()) => Err(PageError::Replaced),
                () = sleep(time_limit) => {
                    // A script that waits for a held send is not stuck.
                    if self.context.sends.holds_any(&self.tab) {
                        return Err(PageError::SendHeld);
                    }
                    if may_help {
                        self.unblock(session);
                    }
                    continue;
                }
            };
            return result.map_err(|page_error| obstacle(&self.tab.state()).unwrap_or(page_error));
        }
        Err(PageError::Stalled)
    }

    /// Two things keep a page from answering: a page that is still to come, and a script that never ends.
    fn unblock(&self, session: &Session) {
        if self.tab.state().next_page.is_some() {
            self.stop_loading();
        } else {
            session.send("Runtime.terminateExecution", json!({}));
            self.tab.report(Event::ScriptStopped);
        }
    }

    /// A page that is stuck in a script cannot be left. Chromium still takes this one command during a move.
    pub(crate) fn free_from_endless_script(&self) {
        let tab = self.tab.clone();
        let probe = self.tab.session.call("Runtime.evaluate", json!({"expression": "0"}));
        let document = self.tab.document();
        let is_on_its_way = tab.state().next_page.is_some();
        tokio::spawn(async move {
            let is_stuck = timeout(RECOVERY_TIMEOUT, probe).await.is_err() && !is_on_its_way;
            if is_stuck && tab.document() == document {
                tab.session.send("Runtime.terminateExecution", json!({}));
                tab.report(Event::ScriptStopped);
            }
        });
    }

    pub(crate) fn has_stirred(&self) -> bool {
        self.tab.state().stirs > self.began.stirs
    }

    pub(crate) fn stop_loading(&self) {
        self.tab.session.send("Page.stopLoading", json!({}));
        self.tab.change(|state| {
            state.next_page = None;
            state.report(Event::LoadingStopped);
        });
    }
}

impl Beginning {
    fn now(context: &Lease, tab: &Tab) -> Self {
        let failure = context.egress.last_failure();
        let state = tab.state();
        Self { moment: Instant::now(), stirs: state.stirs, loads: state.loads, failure }
    }
}

/// A call that expects the old page must not be handed a blank one.
pub(crate) fn refuse_after_loss(browser: &Browser, call: &Call) -> ToolResult<()> {
    match browser.take_loss(&call.conversation) {
        Some(reason) => {
            Err(ToolError::failed(format!("{} Call navigate to start again.", Event::BrowserClosed { reason })))
        }
        None => Ok(()),
    }
}

fn obstacle(state: &State) -> Option<PageError> {
    match state.life {
        Life::Open if state.next_page.as_ref().is_some_and(|page| page.is_held) => Some(PageError::SendHeld),
        Life::Open => {
            state.dialog.clone().map(PageError::Dialog).or_else(|| state.paused_by.clone().map(PageError::DialogInTab))
        }
        Life::Crashed if state.ran_out_of_memory => Some(PageError::OutOfMemory),
        Life::Crashed => Some(PageError::Crashed),
        Life::Closed => Some(PageError::Closed),
    }
}
