//! What one context knows of its sends: where they are confirmed, which actions are running, and which are held.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    network::site::Site,
    policy::rule,
    secret::Secrets,
    spec::{Effect, SEND_REQUEST},
    tool::{
        approval_waits::{ApprovalWaits, WaitLimit},
        call::{Call, Origin},
        invoker::{Authorization, CallerContext, Invoker},
    },
};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::report::{Outcome, SendReport};
use crate::{
    SERVER,
    state::{chromium::requests::PausedRequest, context::Context, logs::Ring, tab::Tab},
};

const MAX_REPORTS: usize = 20;
const MAX_REMEMBERED: usize = 100;
/// After this many, the operator is asked about no background send until the agent acts again.
const MAX_BACKGROUND_DENIALS: usize = 3;
/// An action stops waiting for the operator this long before its server's time-out, so that it can still reply.
const REPLY_MARGIN: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub(crate) struct Sends(watch::Sender<State>);

#[derive(Default)]
pub(super) struct State {
    /// Where the agent has acted or gone while the operator confirms sends.
    pub(super) sites: HashSet<Site>,
    pub(super) sponsor: Option<Arc<Sponsor>>,
    /// The agent's latest move or action anywhere, in case that leads to a site which a rule names.
    standby: Option<Arc<Sponsor>>,
    pub(super) actions: Vec<Action>,
    last_action: u64,
    /// Oldest first.
    pub(super) held: Vec<HeldSend>,
    /// The addresses of the forms that pages have just submitted by GET, which look like any other request.
    pub(super) forms: Ring<String, MAX_REMEMBERED>,
    /// The ids of the requests that went, whose redirects are theirs too.
    pub(super) resumed: Ring<String, MAX_REMEMBERED>,
    /// The other sites to which the operator has let a send go.
    pub(super) recipients: Ring<Site, MAX_REMEMBERED>,
    pub(super) denied_operations: Ring<String, MAX_REMEMBERED>,
    /// Since the agent's last action.
    pub(super) background_denials: usize,
    /// The sites for which a dropped send was logged lately, and when.
    pub(super) logged_drops: Vec<(Site, Instant)>,
    /// Each is for the next reply from that tab or one of its family.
    reports: Ring<(Weak<Tab>, SendReport), MAX_REPORTS>,
}

/// The agent's latest call on such a site. Sends are put to the gate in its name, and end with its access.
pub(super) struct Sponsor {
    pub(super) invoker: Arc<dyn Invoker>,
    pub(super) caller_context: CallerContext,
    pub(super) authorization: Authorization,
    pub(super) secrets: Arc<Secrets>,
}

impl Sponsor {
    fn of(call: &Call, authorization: &Authorization) -> Self {
        Self {
            invoker: call.invoker.clone(),
            caller_context: call.delegate(),
            // Only a withdrawal is of interest from here on, and not whether the call would ask again.
            authorization: Authorization { is_approved: true, files: None, ..authorization.clone() },
            secrets: call.secrets.clone(),
        }
    }
}

pub(super) struct Action {
    pub(super) id: u64,
    pub(super) family: String,
    pub(super) permission: Permission,
    /// The tabs that were open beside its own. What they send is not what the operator approved.
    pub(super) other_tabs: Vec<String>,
    pub(super) is_paused: bool,
    pub(super) waits: ApprovalWaits,
    /// A page that tries one of these again at once is not asked about again.
    pub(super) denied_operations: Vec<String>,
    sends_decided: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Permission {
    /// The operator approved this very call.
    Single,
    /// A rule, a script's approval or an answer for the session covered it.
    Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trigger {
    /// The action with that id was running.
    Action(u64),
    /// A send that was let go was redirected, with its method and fields.
    Redirect,
    Background,
}

pub(super) struct HeldSend {
    pub(super) paused: PausedRequest,
    /// Its id among the page's requests. A worker's has none.
    pub(super) network_id: String,
    pub(super) tab: Arc<Tab>,
    pub(super) summary: String,
    pub(super) operation: String,
    pub(super) trigger: Trigger,
    pub(super) since: Instant,
    pub(super) stage: Stage,
    /// It lists the request for approval while that is open.
    pub(super) waits: ApprovalWaits,
    /// Whether a reply has said that it is held.
    pub(super) is_reported: bool,
    pub(super) given_up: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It waits behind others, so that the operator is not flooded.
    Queued,
    Asked,
    Leaving,
}

/// Sends count as an action's doing for as long as this exists.
pub(crate) struct RunningAction {
    sends: Sends,
    id: u64,
    /// Until when its reply waits for the operator. That of a task or a worker waits as long as it takes.
    pub(crate) reply_deadline: Option<Instant>,
}

pub(crate) struct PausedAction<'a>(&'a RunningAction);

impl Sends {
    pub(super) fn state(&self) -> watch::Ref<'_, State> {
        self.0.borrow()
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|state| result = Some(change(state)));
        result.expect("send_modify calls its closure")
    }

    pub(super) async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // The sender is `self`'s, so it outlives the wait.
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    /// From now on, sends are held on the site that `call` acts on or goes to.
    pub(crate) fn watch_site(&self, call: &Call) -> ToolResult<()> {
        let Some(authorization @ Authorization { site: Some(site), .. }) = &call.authorization else {
            return Err(ToolError::failed("The call names no site on which sends could be held, so it did not run."));
        };
        let sponsor = Sponsor::of(call, authorization);
        self.change(|state| {
            state.sites.insert(site.clone());
            state.sponsor = Some(Arc::new(sponsor));
            state.standby = None;
        });
        Ok(())
    }

    /// For a call on a site where sends are not held. A redirect or a link may yet lead to one where they are.
    pub(crate) fn stand_by(&self, call: &Call) {
        if call.caller_context.origin != Origin::Operator
            && let Some(authorization) = &call.authorization
        {
            let sponsor = Sponsor::of(call, authorization);
            self.change(|state| state.standby = Some(Arc::new(sponsor)));
        }
    }

    /// Whether a rule has sends held on `site`, to which a page is about to go, and they are not yet.
    pub(crate) fn is_due_on(&self, site: &Site, conversation: &Conversation) -> bool {
        let state = self.state();
        (state.standby.is_some() || state.sponsor.is_some())
            && !state.sites.contains(site)
            && rule::confirms_sends_on_arrival(&conversation.project().settings.rules, &conversation.key.agent, site)
    }

    pub(crate) fn watch_on_arrival(&self, site: Site) {
        self.change(|state| {
            state.sites.insert(site);
            state.sponsor = state.standby.clone().or(state.sponsor.take());
        });
    }

    /// Returns nothing for a context in which no send has ever had to be confirmed.
    pub(crate) fn begin_action(&self, context: &Context, tab: &Tab, call: &Call) -> Option<RunningAction> {
        self.state().sponsor.as_ref()?;
        let site = call.site.as_ref()?;
        let effect = call.authorization.as_ref()?.tool.spec().policy.effect;
        if !call.confirms_sends && effect == Effect::Acts {
            // The operator has let the agent act here on other terms.
            tab.change(|state| state.end_send_watch());
            self.change(|state| state.sites.remove(site));
        }
        let permission = if call.mark.is_some() { Permission::Single } else { Permission::Standing };
        let other_tabs = context.tabs().iter().map(|other| other.id.clone()).filter(|id| *id != tab.id).collect();
        let id = self.change(|state| {
            state.last_action += 1;
            state.background_denials = 0;
            let id = state.last_action;
            state.actions.push(Action {
                id,
                family: tab.family.clone(),
                permission,
                other_tabs,
                is_paused: false,
                waits: call.caller_context.waits.clone(),
                denied_operations: Vec::new(),
                sends_decided: 0,
            });
            id
        });
        Some(RunningAction { sends: self.clone(), id, reply_deadline: reply_deadline(call) })
    }

    pub(crate) fn note_form(&self, url: &str) {
        if self.state().sponsor.is_some() {
            let without_fragment = url.split('#').next().unwrap_or(url);
            self.change(|state| state.forms.push(without_fragment.to_owned()));
        }
    }

    /// A request that ends while it is held was given up by its page.
    pub(crate) fn note_request_ended(&self, network_id: &str) {
        self.state().held.iter().filter(|held| held.network_id == network_id).for_each(|held| held.given_up.cancel());
    }

    /// Chromium would let them go if it were left with them.
    pub(crate) fn abort_all(&self) {
        for held in &self.state().held {
            held.paused.abort();
            held.given_up.cancel();
        }
    }

    pub(crate) fn holds_any(&self, tab: &Tab) -> bool {
        self.state().held_in(tab).next().is_some()
    }

    pub(crate) async fn until_none_held(&self, tab: &Tab) {
        self.until(|state| state.held_in(tab).next().is_none()).await;
    }

    pub(crate) fn holds_since(&self, tab: &Tab, moment: Instant, action: Option<&RunningAction>) -> bool {
        self.state().holds_since(tab, moment, action)
    }

    pub(crate) async fn until_none_held_since(&self, tab: &Tab, moment: Instant, action: Option<&RunningAction>) {
        self.until(|state| !state.holds_since(tab, moment, action)).await;
    }

    /// What has become of the tab's sends since its last reply, and then those that are still held.
    pub(crate) fn take_reports(&self, tab: &Tab) -> Vec<SendReport> {
        if self.state().sponsor.is_none() {
            return Vec::new();
        }
        self.change(|state| {
            let is_for_this_tab = |about: &Weak<Tab>| about.upgrade().is_none_or(|about| about.family == tab.family);
            let (own, others) = state.reports.items.drain(..).partition(|(about, _)| is_for_this_tab(about));
            state.reports.items = others;
            let mut reports = Vec::from_iter(own.into_iter().map(|(_, report)| report));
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

impl State {
    fn held_in(&self, tab: &Tab) -> impl Iterator<Item = &HeldSend> {
        self.held.iter().filter(|held| held.tab.family == tab.family)
    }

    /// An action does not wait for what its page sends in the background.
    fn holds_since(&self, tab: &Tab, moment: Instant, action: Option<&RunningAction>) -> bool {
        self.held_in(tab).any(|held| held.since >= moment && (action.is_none() || held.trigger != Trigger::Background))
    }

    pub(super) fn refuses_in_background(&self, operation: &str) -> bool {
        self.background_denials >= MAX_BACKGROUND_DENIALS
            || self.denied_operations.items.iter().any(|denied| denied == operation)
    }

    /// Those of the task or the worker that is acting in `tab`, whose clock must stand still while it waits.
    pub(super) fn background_waits(&self, tab: &Tab) -> Option<ApprovalWaits> {
        let mut acting = self.actions.iter().filter(|action| action.family == tab.family);
        acting.find(|action| action.waits.limit == WaitLimit::Unlimited).map(|action| action.waits.clone())
    }

    pub(super) fn report(&mut self, tab: Weak<Tab>, report: SendReport) {
        self.reports.items.retain(|(_, kept)| *kept != report);
        self.reports.push((tab, report));
    }

    pub(super) fn note_decided(&mut self, trigger: Trigger) {
        for action in self.actions.iter_mut().filter(|action| trigger == Trigger::Action(action.id)) {
            action.sends_decided += 1;
        }
    }
}

impl RunningAction {
    /// Sends are not its doing until the pause is dropped. A single approval does not last beyond the pause.
    pub(crate) fn pause(&self) -> PausedAction<'_> {
        self.change(|action| {
            action.is_paused = true;
            action.permission = Permission::Standing;
        });
        PausedAction(self)
    }

    pub(crate) fn sends_decided(&self) -> u64 {
        self.sends.state().actions.iter().find(|action| action.id == self.id).map_or(0, |action| action.sends_decided)
    }

    fn change(&self, change: impl FnOnce(&mut Action)) {
        self.sends.change(|state| state.actions.iter_mut().find(|action| action.id == self.id).map(change));
    }
}

impl Drop for RunningAction {
    fn drop(&mut self) {
        self.sends.change(|state| state.actions.retain(|action| action.id != self.id));
    }
}

impl Drop for PausedAction<'_> {
    fn drop(&mut self) {
        self.0.change(|action| action.is_paused = false);
    }
}
