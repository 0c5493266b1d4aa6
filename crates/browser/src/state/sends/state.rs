//! What one context knows of its sends: where they are confirmed, which actions are running, and which are held.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use guichet_core::{
    network::site::Site,
    secret::Secrets,
    tool::{
        approval_waits::{ApprovalWaits, WaitLimit},
        call::Call,
        invoker::{Authorization, CallerContext, Invoker},
    },
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::report::SendReport;
use crate::state::{requests::PausedRequest, ring::Ring, tab::Tab};

pub(super) const MAX_REPORTS: usize = 20;
const MAX_REMEMBERED: usize = 100;
/// After this many, the operator is asked about no background send until the agent acts again.
const MAX_BACKGROUND_DENIALS: usize = 3;
/// Limits how many sends are before the operator at once. The others wait behind them.
const MAX_ASKED_SENDS: usize = 10;
const MAX_ASKED_BACKGROUND_SENDS: usize = 3;
/// Within this time, one dropped send is logged for each site, and [`MAX_LOGGED_DROPS`] in all.
const DROP_LOG_INTERVAL: Duration = Duration::from_secs(60);
const MAX_LOGGED_DROPS: usize = 10;

#[derive(Default)]
pub(super) struct SendsState {
    /// The sites where the agent has acted or gone while the operator confirms sends.
    pub(super) watched_sites: HashSet<Site>,
    /// The agent's latest call on such a site.
    pub(super) responsible_call: Option<Arc<ResponsibleCall>>,
    /// The agent's latest move or action anywhere, in case that leads to a site which a rule names.
    pub(super) standby_call: Option<Arc<ResponsibleCall>>,
    pub(super) actions: Vec<ActionState>,
    pub(super) last_action_id: u64,
    /// The held sends are in the order of their arrival.
    pub(super) held: Vec<HeldSend>,
    /// The addresses of the forms that pages have just submitted by GET, which look like any other request.
    pub(super) get_forms: Ring<String, MAX_REMEMBERED>,
    /// The ids of the requests that went, whose redirects are theirs too.
    pub(super) resumed: Ring<String, MAX_REMEMBERED>,
    /// The other sites to which the operator has let a send go.
    pub(super) recipients: Ring<Site, MAX_REMEMBERED>,
    pub(super) denied_operations: Ring<String, MAX_REMEMBERED>,
    /// Counts the denials of background sends since the agent's last action.
    pub(super) background_denials: usize,
    /// The sites for which a dropped send was logged lately, and when.
    logged_drops: Vec<(Site, Instant)>,
    pub(super) reports: Ring<PendingReport, MAX_REPORTS>,
}

/// A report for the next reply from that tab or one of its family.
pub(super) struct PendingReport {
    pub(super) tab: Weak<Tab>,
    pub(super) report: SendReport,
}

/// A call of the agent's. Sends are put to the gate in its name, and end with its access.
pub(super) struct ResponsibleCall {
    pub(super) invoker: Arc<dyn Invoker>,
    pub(super) caller_context: CallerContext,
    pub(super) authorization: Authorization,
    pub(super) secrets: Arc<Secrets>,
}

impl ResponsibleCall {
    pub(super) fn new(call: &Call, authorization: &Authorization) -> Arc<Self> {
        Arc::new(Self {
            invoker: call.invoker.clone(),
            caller_context: call.delegate(),
            // Only a withdrawal is of interest from here on, and not whether the call would ask again.
            authorization: Authorization { is_approved: true, files: None, ..authorization.clone() },
            secrets: call.secrets.clone(),
        })
    }
}

/// An action that is running.
pub(super) struct ActionState {
    pub(super) id: u64,
    pub(super) family: String,
    pub(super) permission: Permission,
    /// The tabs that were open beside its own. What they send is not what the operator approved.
    pub(super) other_tabs: Vec<String>,
    pub(super) is_paused: bool,
    pub(super) waits: ApprovalWaits,
    /// A page that tries one of these again at once is not asked about again.
    pub(super) denied_operations: Vec<String>,
    pub(super) sends_decided: u64,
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
    /// The send's id among the page's requests. A worker's send has none.
    pub(super) network_id: Option<String>,
    pub(super) tab: Arc<Tab>,
    pub(super) summary: String,
    pub(super) operation: String,
    pub(super) trigger: Trigger,
    pub(super) since: Instant,
    pub(super) stage: Stage,
    /// Lists the request for approval while that is open.
    pub(super) waits: ApprovalWaits,
    /// Whether a reply has said that it is held.
    pub(super) is_reported: bool,
    pub(super) given_up: CancellationToken,
}

impl HeldSend {
    pub(super) fn is_background(&self) -> bool {
        self.trigger == Trigger::Background
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The send waits behind others, so that the operator is not flooded.
    Queued,
    Asked,
    Leaving,
}

impl SendsState {
    pub(super) fn find_held(&self, paused: &PausedRequest) -> Option<&HeldSend> {
        self.held.iter().find(|held| held.paused.id == paused.id)
    }

    pub(super) fn held_in_family(&self, tab: &Tab) -> impl Iterator<Item = &HeldSend> {
        self.held.iter().filter(|held| held.tab.family == tab.family)
    }

    pub(super) fn action_mut(&mut self, id: u64) -> Option<&mut ActionState> {
        self.actions.iter_mut().find(|action| action.id == id)
    }

    fn triggering_action(&mut self, trigger: Trigger) -> Option<&mut ActionState> {
        match trigger {
            Trigger::Action(id) => self.action_mut(id),
            Trigger::Redirect | Trigger::Background => None,
        }
    }

    /// Returns whether the send is still held.
    pub(super) fn set_stage(&mut self, paused: &PausedRequest, stage: Stage) -> bool {
        match self.held.iter_mut().find(|held| held.paused.id == paused.id) {
            Some(held) if !held.given_up.is_cancelled() => {
                held.stage = stage;
                true
            }
            Some(_) | None => false,
        }
    }

    /// Whether the send may be put to the operator now. Background sends of one operation go one at a time.
    pub(super) fn may_ask_about(&self, paused: &PausedRequest) -> bool {
        let Some(send) = self.find_held(paused).filter(|held| !held.given_up.is_cancelled()) else { return false };
        let same_kind = self.held.iter().filter(|held| held.is_background() == send.is_background());
        let asked = same_kind.clone().filter(|held| held.stage != Stage::Queued).count();
        if !send.is_background() {
            return asked < MAX_ASKED_SENDS;
        }
        let mut earlier = same_kind.take_while(|held| held.paused.id != paused.id);
        asked < MAX_ASKED_BACKGROUND_SENDS && earlier.all(|held| held.operation != send.operation)
    }

    pub(super) fn refuses_in_background(&self, operation: &str) -> bool {
        self.background_denials >= MAX_BACKGROUND_DENIALS
            || self.denied_operations.items.iter().any(|denied| denied == operation)
    }

    /// Returns the waits of the task or the worker that is acting in `tab`, whose clock must stand still meanwhile.
    pub(super) fn unlimited_waits(&self, tab: &Tab) -> Option<ApprovalWaits> {
        let mut acting = self.actions.iter().filter(|action| action.family == tab.family);
        acting.find(|action| action.waits.limit == WaitLimit::Unlimited).map(|action| action.waits.clone())
    }

    pub(super) fn note_sent(&mut self, sent: &HeldSend, recipient: Site) {
        self.denied_operations.items.retain(|denied| *denied != sent.operation);
        self.recipients.items.retain(|other| *other != recipient);
        self.recipients.push(recipient);
    }

    /// The background sends that wait behind a denied one go with it, or each would be put to the operator in turn.
    pub(super) fn note_denied(&mut self, denied: &HeldSend) {
        if !self.denied_operations.items.contains(&denied.operation) {
            self.denied_operations.push(denied.operation.clone());
        }
        if denied.is_background() {
            self.background_denials += 1;
        }
        if let Some(action) = self.triggering_action(denied.trigger) {
            action.denied_operations.push(denied.operation.clone());
        }
        for held in &self.held {
            if held.is_background() && held.stage != Stage::Leaving && self.refuses_in_background(&held.operation) {
                held.given_up.cancel();
            }
        }
    }

    pub(super) fn note_decided(&mut self, trigger: Trigger) {
        if let Some(action) = self.triggering_action(trigger) {
            action.sends_decided += 1;
        }
    }

    pub(super) fn report(&mut self, tab: Weak<Tab>, report: SendReport) {
        self.reports.items.retain(|earlier| earlier.report != report);
        self.reports.push(PendingReport { tab, report });
    }

    /// Returns whether a send to `recipient` that is dropped now is logged, and counts it if so.
    pub(super) fn admit_drop_to_log(&mut self, recipient: Site) -> bool {
        self.logged_drops.retain(|(_, moment)| moment.elapsed() < DROP_LOG_INTERVAL);
        let is_new =
            self.logged_drops.len() < MAX_LOGGED_DROPS && self.logged_drops.iter().all(|(site, _)| *site != recipient);
        if is_new {
            self.logged_drops.push((recipient, Instant::now()));
        }
        is_new
    }
}
