//! The handle through which calls and tabs tell a context's sends what they do, and ask what became of them.

use std::time::Duration;

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    network::site::Site,
    policy::rule,
    spec::{Effect, SEND_REQUEST},
    tool::{
        approval_waits::WaitLimit,
        call::{Call, Origin},
        invoker::Authorization,
    },
};
use tokio::time::Instant;

use super::{
    report::{Outcome, SendReport},
    state::{ActionState, MAX_REPORTS, PendingReport, Permission, ResponsibleCall, SendsState},
};
use crate::{
    names::SERVER,
    state::{
        context::Context,
        tab::{Tab, state::TabState},
        watched::Watched,
    },
};

/// An action stops waiting for the operator this long before its server's time-out, so that it can still reply.
const REPLY_MARGIN: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub(crate) struct Sends {
    pub(super) state: Watched<SendsState>,
}

/// Sends count as an action's doing for as long as this exists.
pub(crate) struct RunningAction {
    sends: Sends,
    id: u64,
    /// Its reply waits for the operator until then. That of a task or a worker waits as long as it takes.
    pub(crate) reply_deadline: Option<Instant>,
}

pub(crate) struct PausedAction<'a>(&'a RunningAction);

impl Sends {
    /// Whether any send of this context has ever had to be confirmed.
    fn is_in_use(&self) -> bool {
        self.state.get().responsible_call.is_some()
    }

    /// From now on, sends are held on the site that `call` acts on or goes to.
    pub(crate) fn watch_site(&self, call: &Call) -> ToolResult<()> {
        let Some(authorization @ Authorization { site: Some(site), .. }) = &call.authorization else {
            return Err(ToolError::failed("The call names no site on which sends could be held, so it did not run."));
        };
        let responsible_call = ResponsibleCall::new(call, authorization);
        self.state.update(|state| {
            state.watched_sites.insert(site.clone());
            state.responsible_call = Some(responsible_call);
            state.standby_call = None;
        });
        Ok(())
    }

    /// Notes a call on a site where sends are not held. A redirect or a link may yet lead to one where they are.
    pub(crate) fn stand_by(&self, call: &Call) {
        if call.caller_context.origin != Origin::Operator
            && let Some(authorization) = &call.authorization
        {
            let standby_call = ResponsibleCall::new(call, authorization);
            self.state.update(|state| state.standby_call = Some(standby_call));
        }
    }

    /// Whether a rule has sends held on `site`, to which a page is about to go, and they are not held yet.
    pub(crate) fn must_watch_on_arrival(&self, site: &Site, conversation: &Conversation) -> bool {
        let state = self.state.get();
        (state.standby_call.is_some() || state.responsible_call.is_some())
            && !state.watched_sites.contains(site)
            && rule::confirms_sends_on_arrival(&conversation.project().settings.rules, &conversation.key.agent, site)
    }

    pub(crate) fn watch_on_arrival(&self, site: Site) {
        self.state.update(|state| {
            state.watched_sites.insert(site);
            if let Some(standby_call) = &state.standby_call {
                state.responsible_call = Some(standby_call.clone());
            }
        });
    }

    /// Returns nothing for a context in which no send has ever had to be confirmed.
    pub(crate) fn begin_action(&self, context: &Context, tab: &Tab, call: &Call) -> Option<RunningAction> {
        if !self.is_in_use() {
            return None;
        }
        let site = call.site.as_ref()?;
        let effect = call.authorization.as_ref()?.tool.spec().policy.effect;
        if !call.confirms_sends && effect == Effect::Acts {
            // The operator has let the agent act here on other terms.
            tab.update(TabState::end_send_watch);
            self.state.update(|state| state.watched_sites.remove(site));
        }
        let permission = if call.approved_fingerprint.is_some() { Permission::Single } else { Permission::Standing };
        let other_tabs = context.tabs().iter().map(|other| other.id.clone()).filter(|id| *id != tab.id).collect();
        let id = self.state.update(|state| {
            state.last_action_id += 1;
            state.background_denials = 0;
            state.actions.push(ActionState {
                id: state.last_action_id,
                family: tab.family.clone(),
                permission,
                other_tabs,
                is_paused: false,
                waits: call.caller_context.waits.clone(),
                denied_operations: Vec::new(),
                sends_decided: 0,
            });
            state.last_action_id
        });
        Some(RunningAction { sends: self.clone(), id, reply_deadline: reply_deadline(call) })
    }

    /// Notes that a page is submitting a form by GET.
    pub(crate) fn note_get_form(&self, url: &str) {
        if self.is_in_use() {
            let without_fragment = url.split('#').next().unwrap_or(url);
            self.state.update(|state| state.get_forms.push(without_fragment.to_owned()));
        }
    }

    /// A request that ends while it is held was given up by its page.
    pub(crate) fn note_request_ended(&self, network_id: &str) {
        for held in &self.state.get().held {
            if held.network_id.as_deref() == Some(network_id) {
                held.given_up.cancel();
            }
        }
    }

    /// Chromium would let the held sends go if it were left with them.
    pub(crate) fn abort_all(&self) {
        for held in &self.state.get().held {
            held.paused.abort();
            held.given_up.cancel();
        }
    }

    pub(crate) fn holds_any(&self, tab: &Tab) -> bool {
        self.state.get().held_in_family(tab).next().is_some()
    }

    pub(crate) async fn until_none_held(&self, tab: &Tab) {
        self.state.until(|state| state.held_in_family(tab).next().is_none()).await;
    }

    pub(crate) fn holds_since(&self, tab: &Tab, moment: Instant, action: Option<&RunningAction>) -> bool {
        holds_since(&self.state.get(), tab, moment, action)
    }

    pub(crate) async fn until_none_held_since(&self, tab: &Tab, moment: Instant, action: Option<&RunningAction>) {
        self.state.until(|state| !holds_since(state, tab, moment, action)).await;
    }

    /// Returns what has become of the tab's sends since its last reply, and then those that are still held.
    pub(crate) fn take_reports(&self, tab: &Tab) -> Vec<SendReport> {
        if !self.is_in_use() {
            return Vec::new();
        }
        let is_for_tab = |pending: &PendingReport| pending.tab.upgrade().is_none_or(|about| about.family == tab.family);
        self.state.update(|state| {
            let decided = state.reports.take_matching(is_for_tab);
            let mut reports = Vec::from_iter(decided.into_iter().map(|pending| pending.report));
            for held in state.held.iter_mut().filter(|held| held.tab.family == tab.family) {
                let approval = held.waits.list().into_iter().find(|approval| approval.tool == SEND_REQUEST);
                let report =
                    SendReport { request: held.summary.clone(), outcome: Outcome::Held, reason: None, approval };
                held.is_reported = true;
                if !reports.contains(&report) && reports.len() < 2 * MAX_REPORTS {
                    reports.push(report);
                }
            }
            reports
        })
    }
}

/// The wait for the action's own approval counts towards `wait_seconds`.
fn reply_deadline(call: &Call) -> Option<Instant> {
    if call.caller_context.waits.limit == WaitLimit::Unlimited {
        return None;
    }
    let settings = &call.conversation.project().settings;
    let end_of_wait = Instant::from_std(call.arrived) + Duration::from_secs(settings.approvals.wait_seconds.into());
    Some(end_of_wait.min(Instant::now() + settings.server(SERVER).call_timeout().saturating_sub(REPLY_MARGIN)))
}

/// An action does not wait for what its page sends in the background.
fn holds_since(state: &SendsState, tab: &Tab, moment: Instant, action: Option<&RunningAction>) -> bool {
    state.held_in_family(tab).any(|held| held.since >= moment && (action.is_none() || !held.is_background()))
}

impl RunningAction {
    /// Sends are not its doing until the pause is dropped. A single approval does not last beyond the pause.
    pub(crate) fn pause(&self) -> PausedAction<'_> {
        self.update(|action| {
            action.is_paused = true;
            action.permission = Permission::Standing;
        });
        PausedAction(self)
    }

    pub(crate) fn sends_decided(&self) -> u64 {
        let state = self.sends.state.get();
        state.actions.iter().find(|action| action.id == self.id).map_or(0, |action| action.sends_decided)
    }

    fn update(&self, change: impl FnOnce(&mut ActionState)) {
        self.sends.state.update(|state| {
            if let Some(action) = state.action_mut(self.id) {
                change(action);
            }
        });
    }
}

impl Drop for RunningAction {
    fn drop(&mut self) {
        self.sends.state.update(|state| state.actions.retain(|action| action.id != self.id));
    }
}

impl Drop for PausedAction<'_> {
    fn drop(&mut self) {
        self.0.update(|action| action.is_paused = false);
    }
}
