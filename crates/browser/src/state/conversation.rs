//! A conversation's place in the browser, which outlasts its contexts.

use std::{ops::Deref, sync::Arc, time::Duration};

use guichet_core::{conversation::Conversation, names::ProfileName, policy::grant::may_use_profile};
use guichet_net::BrowserNetwork;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    SERVER,
    state::context::{Context, Lasting},
    takeover::passwords::TypedPassword,
};

/// An editor may leave a file empty for a moment, which must not cost a page. Reading it is refused at once.
const UNLOAD_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Seat {
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) network: Arc<BrowserNetwork>,
    pub(crate) lasting: Arc<Lasting>,
    pub(crate) opening: tokio::sync::Mutex<()>,
    /// Whether the operator has the browser.
    pub(crate) is_taken_over: watch::Sender<bool>,
    /// That of the latest takeover, if there was one. It is empty unless the agent gave it.
    pub(crate) takeover_reason: Mutex<Option<String>>,
    /// Each of the agent's calls shares it, and a takeover waits until they have let go.
    pub(crate) wheel: tokio::sync::RwLock<()>,
    pub(crate) typed_password: TypedPassword,
    state: Mutex<State>,
}

struct State {
    context: Option<Arc<Context>>,
    /// The one that the present context is on, and that the next will be on.
    profile: Option<ProfileName>,
    /// Why the last context went, until the agent has been told.
    loss: Option<String>,
    calls: usize,
    last_call: Instant,
}

/// A context that is in use, and so is not idle.
pub(crate) struct Lease {
    context: Arc<Context>,
    seat: Arc<Seat>,
}

impl Seat {
    pub(crate) fn new(conversation: Arc<Conversation>) -> Self {
        let state = State { context: None, profile: None, loss: None, calls: 0, last_call: Instant::now() };
        let (lasting, opening, is_taken_over, takeover_reason, wheel, typed_password) = Default::default();
        Self {
            network: Arc::new(BrowserNetwork::new(conversation.clone())),
            conversation,
            lasting,
            opening,
            is_taken_over,
            takeover_reason,
            wheel,
            typed_password,
            state: Mutex::new(state),
        }
    }

    pub(crate) fn lease(self: &Arc<Self>) -> Option<Lease> {
        let mut state = self.state();
        let context = state.context.clone()?;
        state.calls += 1;
        Some(Lease { context, seat: self.clone() })
    }

    pub(crate) fn install(self: &Arc<Self>, context: Arc<Context>) -> Lease {
        let mut state = self.state.lock();
        (state.context, state.profile) = (Some(context.clone()), context.profile().cloned());
        state.calls += 1;
        Lease { context, seat: self.clone() }
    }

    /// For the operator to look at, which does not keep it from being idle.
    pub(crate) fn context(&self) -> Option<Arc<Context>> {
        self.state().context.clone()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.state().context.is_some()
    }

    pub(crate) fn profile(&self) -> Option<ProfileName> {
        self.state().profile.clone()
    }

    pub(crate) fn take_loss(&self) -> Option<String> {
        self.state().loss.take()
    }

    pub(crate) async fn close_when_idle(&self) {
        let mut changes = self.conversation.project_changes();
        loop {
            let idle = self.conversation.project().settings.server(SERVER).idle();
            let next_look = {
                let mut state = self.state();
                state.last_call = state.last_call.max(self.conversation.latest_approval_wait());
                if state.calls == 0 && state.last_call.elapsed() < idle {
                    state.last_call + idle
                } else {
                    if state.calls == 0 && !*self.is_taken_over.borrow() {
                        state.lose(&format!("The browser was closed after {} s without a call.", idle.as_secs()));
                    }
                    Instant::now() + idle
                }
            };
            tokio::select! {
                () = sleep_until(next_look) => {}
                Ok(()) = changes.changed() => {}
            }
        }
    }

    /// Has each change to the project's domains reach the pages that are open.
    pub(crate) async fn follow_domains(&self) {
        let mut changes = self.conversation.project_changes();
        while changes.changed().await.is_ok() {
            sleep(UNLOAD_DELAY).await;
            self.context().inspect(|context| context.enforce_domains());
        }
    }

    /// The state, without a context that has crashed or a profile that is no longer granted.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let agent = &self.conversation.key.agent;
        let is_withdrawn =
            |name: &mut ProfileName| !may_use_profile(&self.conversation.project().settings, agent, name);
        if let Some(name) = state.profile.take_if(is_withdrawn) {
            state.lose(&format!("The operator withdrew the profile {name}."));
        }
        if state.context.as_ref().is_some_and(|context| context.chromium.ended.is_cancelled()) {
            state.lose("Chromium ended unexpectedly.");
        }
        state
    }
}

impl State {
    fn lose(&mut self, cause: &str) {
        if self.context.take().is_some() {
            let lost = if self.profile.is_some() { "tabs" } else { "tabs, cookies and logins" };
            self.loss = Some(format!("{cause} Earlier {lost} are gone."));
        }
    }
}

impl Deref for Lease {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.seat.state.lock();
        (state.calls, state.last_call) = (state.calls - 1, Instant::now());
    }
}
