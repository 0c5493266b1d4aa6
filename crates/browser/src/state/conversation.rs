//! What one conversation has in the browser. It outlasts each of the conversation's contexts.

use std::{
    ops::Deref,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use guichet_core::{conversation::Conversation, names::ProfileName, policy::grant::may_use_profile};
use guichet_net::BrowserNetwork;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    context::Context,
    logs::{downloads::Downloads, history::History},
    watched::Watched,
};
use crate::names::SERVER;

/// An editor may leave a file empty for a moment, which must not cost a page. Reading the page is refused at once.
const UNLOAD_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct ConversationBrowser {
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) network: Arc<BrowserNetwork>,
    pub(crate) records: Arc<ConversationRecords>,
    pub(crate) takeover: TakeoverState,
    /// This is held while a context is opened, so that two calls do not each open one.
    pub(super) opening: tokio::sync::Mutex<()>,
    slot: Mutex<ContextSlot>,
}

/// The counters and logs that pass from each of a conversation's contexts to the next. An old tab id or ref must never
/// name something new.
#[derive(Default)]
pub(crate) struct ConversationRecords {
    pub(super) last_tab_number: AtomicU64,
    pub(crate) last_ref: tokio::sync::Mutex<u64>,
    pub(crate) history: Mutex<History>,
    pub(crate) downloads: Downloads,
}

#[derive(Default)]
pub(crate) struct TakeoverState {
    /// Whether the operator has the browser.
    pub(crate) is_active: Watched<bool>,
    /// The reason for the latest takeover, if there was one. It is empty unless the agent gave it.
    pub(crate) reason: Mutex<Option<String>>,
    /// Each of the agent's calls holds this for reading, so a takeover waits for them by taking it for writing.
    pub(crate) running_calls: tokio::sync::RwLock<()>,
    pub(crate) typed_password: Mutex<TypedPassword>,
}

/// The password that the operator is in the middle of typing.
#[derive(Default)]
pub(crate) struct TypedPassword {
    pub(crate) text: String,
    /// The document that it is typed into.
    pub(crate) document_id: String,
}

struct ContextSlot {
    context: Option<Arc<Context>>,
    /// The present context is on this profile, and the next will be.
    profile: Option<ProfileName>,
    /// Says why the last context was closed, until the agent has been told.
    close_reason: Option<String>,
    running_calls: usize,
    last_call: Instant,
}

/// A context that a call is using. It is not closed for being idle while this exists.
pub(crate) struct ActiveContext {
    context: Arc<Context>,
    owner: Arc<ConversationBrowser>,
}

impl ConversationBrowser {
    pub(super) fn new(conversation: Arc<Conversation>) -> Self {
        let slot = ContextSlot {
            context: None,
            profile: None,
            close_reason: None,
            running_calls: 0,
            last_call: Instant::now(),
        };
        Self {
            network: Arc::new(BrowserNetwork::new(conversation.clone())),
            conversation,
            records: Arc::default(),
            takeover: TakeoverState::default(),
            opening: tokio::sync::Mutex::default(),
            slot: Mutex::new(slot),
        }
    }

    pub(crate) fn use_context(self: &Arc<Self>) -> Option<ActiveContext> {
        let mut slot = self.checked_slot();
        let context = slot.context.clone()?;
        slot.running_calls += 1;
        Some(ActiveContext { context, owner: self.clone() })
    }

    pub(super) fn set_context(self: &Arc<Self>, context: Arc<Context>) -> ActiveContext {
        let mut slot = self.slot.lock();
        slot.context = Some(context.clone());
        slot.profile = context.profile().cloned();
        slot.running_calls += 1;
        ActiveContext { context, owner: self.clone() }
    }

    /// Returns the context without keeping it from being idle, as when the operator looks at it.
    pub(crate) fn peek_context(&self) -> Option<Arc<Context>> {
        self.checked_slot().context.clone()
    }

    pub(super) fn has_context(&self) -> bool {
        self.checked_slot().context.is_some()
    }

    pub(crate) fn profile(&self) -> Option<ProfileName> {
        self.checked_slot().profile.clone()
    }

    /// Whether this is a chat at rest that has the profile, and must give it up to `other`. Nothing says when a user has
    /// left a chat, so one would otherwise keep the profile from the next.
    pub(super) fn yields_profile_to(&self, other: &Conversation, name: &ProfileName) -> bool {
        let slot = self.checked_slot();
        let is_at_rest = slot.context.is_some() && slot.running_calls == 0 && !self.is_taken_over();
        is_at_rest && slot.profile.as_ref() == Some(name) && self.conversation.key.is_sibling_of(&other.key)
    }

    pub(super) fn give_up_profile(&self) {
        let mut slot = self.slot.lock();
        slot.close("Another chat has taken the profile. Call profile_use to get it back.");
        slot.profile = None;
    }

    /// Returns why the last context was closed, which is told only once.
    pub(crate) fn take_close_reason(&self) -> Option<String> {
        self.checked_slot().close_reason.take()
    }

    pub(crate) fn is_taken_over(&self) -> bool {
        *self.takeover.is_active.get()
    }

    pub(super) async fn maintain_until_ended(&self) {
        let maintenance = async { tokio::join!(self.close_when_idle(), self.follow_domain_changes()) };
        self.conversation.ended.run_until_cancelled(maintenance).await;
    }

    async fn close_when_idle(&self) {
        let mut changes = self.conversation.project_changes();
        loop {
            let next_check = self.close_if_idle();
            tokio::select! {
                () = sleep_until(next_check) => {}
                Ok(()) = changes.changed() => {}
            }
        }
    }

    /// Returns when to check again.
    fn close_if_idle(&self) -> Instant {
        let idle_timeout = self.conversation.project().settings.server(SERVER).idle_timeout();
        let mut slot = self.checked_slot();
        slot.last_call = slot.last_call.max(self.conversation.latest_approval_wait());
        if slot.running_calls == 0 {
            if slot.last_call.elapsed() < idle_timeout {
                return slot.last_call + idle_timeout;
            }
            if !self.is_taken_over() {
                slot.close(&format!("The browser was closed after {} s without a call.", idle_timeout.as_secs()));
            }
        }
        Instant::now() + idle_timeout
    }

    /// Has each change to the project's domains reach the pages that are open.
    async fn follow_domain_changes(&self) {
        let mut changes = self.conversation.project_changes();
        while changes.changed().await.is_ok() {
            sleep(UNLOAD_DELAY).await;
            if let Some(context) = self.peek_context() {
                context.enforce_domains();
            }
        }
    }

    /// Locks the slot, and first drops a context that has crashed or a profile that is no longer granted.
    fn checked_slot(&self) -> MutexGuard<'_, ContextSlot> {
        let mut slot = self.slot.lock();
        let agent = &self.conversation.key.agent;
        let is_withdrawn =
            |name: &mut ProfileName| !may_use_profile(&self.conversation.project().settings, agent, name);
        if let Some(name) = slot.profile.take_if(is_withdrawn) {
            slot.close(&format!("The operator withdrew the profile {name}."));
        }
        if slot.context.as_ref().is_some_and(|context| context.chromium.ended.is_cancelled()) {
            slot.close("Chromium ended unexpectedly.");
        }
        slot
    }
}

impl ContextSlot {
    fn close(&mut self, cause: &str) {
        if self.context.take().is_some() {
            let lost = if self.profile.is_some() { "tabs" } else { "tabs, cookies and logins" };
            self.close_reason = Some(format!("{cause} Earlier {lost} are gone."));
        }
    }
}

impl Deref for ActiveContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Drop for ActiveContext {
    fn drop(&mut self) {
        let mut slot = self.owner.slot.lock();
        slot.running_calls -= 1;
        slot.last_call = Instant::now();
    }
}
