//! Takes a send through the gate as a tool that is made for that one call. Only the tool's run lets it leave.

use std::{
    future::pending,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::Site,
    spec::{Arguments, Asks, Audience, SEND_REQUEST, ToolPolicy, ToolSpec},
    tool::{
        Tool,
        approval_waits::ApprovalWaits,
        call::{ApprovalPreview, Call, Subject},
        invoker::CallerContext,
        output::Output,
    },
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    report::{Outcome, SendReport},
    request::{SendRequest, ShownSend, without_query},
    screening::{DENIED_BEFORE, PAGE_LEFT},
    state::{HeldSend, Sends, Sponsor, Stage, State, Trigger},
};
use crate::{
    SERVER,
    state::{
        chromium::requests::PausedRequest,
        context::Context,
        tab::{Tab, state::Life},
    },
};

/// A page cannot make its request again as an agent can, so a send waits this long in place of `wait_seconds`.
const HOLD_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// How many are before the operator at once. The others wait behind them.
const MAX_ASKED_SENDS: usize = 10;
const MAX_ASKED_BACKGROUND_SENDS: usize = 3;
/// Within this time, one dropped send is logged for each site, and so many in all.
const DROP_LOG_INTERVAL: Duration = Duration::from_secs(60);
const MAX_LOGGED_DROPS: usize = 10;

/// The declaration by which rules and the audit log know a send.
pub fn send_spec() -> ToolSpec {
    let properties = json!({"method": {}, "url": {}, "fields": {}, "body": {}});
    ToolSpec {
        name: SEND_REQUEST.to_owned(),
        server: SERVER.to_owned(),
        description: String::new(),
        input_schema: Arc::new(Arguments::from_iter([("properties".to_owned(), properties)])),
        output_schema: None,
        policy: ToolPolicy::ACTS.audience(Audience::HeldSend).trusted(),
        foreign: None,
    }
}

/// The document that a send belongs to.
pub(super) struct SendingPage {
    pub(super) tab: Arc<Tab>,
    pub(super) frame: String,
    pub(super) loader: String,
    /// That of the tab. A popup that has no page yet has its opener's.
    pub(super) site: Site,
    /// The id of the request for the tab's next page, if the send is that request.
    pub(super) next_page: Option<String>,
    /// Whether one page is giving way to another.
    pub(super) is_changing: bool,
}

impl SendingPage {
    fn set_held(&self, is_held: bool) {
        self.tab.change(|state| {
            if let Some(next) = state.next_page.as_mut().filter(|next| Some(&next.request) == self.next_page.as_ref()) {
                next.is_held = is_held;
            }
        });
    }

    async fn until_left(&self) {
        self.tab
            .until(|state| {
                state.life != Life::Open
                    || state.frames.get(&self.frame).is_none_or(|frame| frame.loader != self.loader)
            })
            .await;
    }
}

struct HeldSendTool {
    spec: ToolSpec,
    sends: Sends,
    sponsor: Arc<Sponsor>,
    page: SendingPage,
    paused: PausedRequest,
    url: Url,
    subject: Subject,
}

pub(super) fn hold(
    context: &Context,
    page: SendingPage,
    paused: PausedRequest,
    request: SendRequest,
    trigger: Trigger,
) {
    let sends = context.sends.clone();
    let Some(sponsor) = sends.state().sponsor.clone() else { return paused.abort() };
    let given_up = CancellationToken::new();
    let shared_waits = if trigger == Trigger::Background { None } else { sends.state().background_waits(&page.tab) };
    let time_limit = if shared_waits.is_some() { Duration::MAX } else { HOLD_TIMEOUT };
    let caller_context = CallerContext {
        waits: shared_waits.unwrap_or_else(ApprovalWaits::unlimited),
        ..sponsor.caller_context.clone()
    };
    let held = HeldSend {
        paused: paused.clone(),
        network_id: request.network_id.clone(),
        tab: page.tab.clone(),
        summary: request.summary(),
        operation: request.operation.clone(),
        trigger,
        since: Instant::now(),
        stage: Stage::Queued,
        waits: caller_context.waits.clone(),
        is_reported: false,
        given_up: given_up.clone(),
    };
    sends.change(|state| state.held.push(held));
    page.set_held(true);

    let ShownSend { arguments, operation, warning } =
        request.show(&sponsor.secrets, &context.conversation.passwords.lock());
    let mut spec = send_spec();
    if operation.is_none() {
        spec.policy.asks = Asks::EveryTime;
    }
    let subject = Subject { site: Some(page.site.clone()), operation, warning, ..Subject::default() };
    let tool = Arc::new(HeldSendTool { spec, sends, sponsor, page, paused, url: request.url, subject });
    tokio::spawn(tool.await_answer(caller_context, arguments, time_limit, given_up));
}

impl HeldSendTool {
    async fn await_answer(
        self: Arc<Self>,
        caller_context: CallerContext,
        arguments: Arguments,
        time_limit: Duration,
        given_up: CancellationToken,
    ) {
        let Sponsor { invoker, authorization, .. } = &*self.sponsor;
        let interruption = async {
            let cause = tokio::select! {
                () = given_up.cancelled() => ToolError::failed(self.why_given_up()),
                () = self.page.until_left() => ToolError::failed(PAGE_LEFT),
                () = self.page.tab.conversation.ended.cancelled() => ToolError::failed(PAGE_LEFT),
                () = sleep(time_limit) => ToolError::refused(Refusal::Pending, "the operator did not answer in time"),
                withdrawal = invoker.until_withdrawn(authorization) => withdrawal,
            };
            // A form that has just been let go takes its own page away.
            let has_left = self.sends.state().find(&self.paused).is_none_or(|held| held.stage == Stage::Leaving);
            if has_left { pending().await } else { cause }
        };
        let call = async {
            self.await_turn().await;
            invoker.invoke_given(&caller_context, self.clone(), arguments).await
        };
        let outcome = tokio::select! {
            biased;
            cause = interruption => Err(cause),
            outcome = call => outcome,
        };
        if let Err(error) = outcome {
            self.paused.abort();
            self.finish(Err(error));
        }
    }

    fn why_given_up(&self) -> &'static str {
        let state = self.sends.state();
        let is_refused =
            |held: &HeldSend| held.trigger == Trigger::Background && state.refuses_in_background(&held.operation);
        if state.find(&self.paused).is_some_and(is_refused) { DENIED_BEFORE } else { PAGE_LEFT }
    }

    async fn await_turn(&self) {
        while !self.sends.change(|state| state.has_turn(&self.paused) && state.set_stage(&self.paused, Stage::Asked)) {
            self.sends.until(|state| state.has_turn(&self.paused)).await;
        }
    }

    /// Forgets the send, and keeps what became of it for the agent's next reply.
    fn finish(&self, result: Result<(), ToolError>) {
        if result.is_err() {
            self.page.set_held(false);
        }
        // An operator who is away must not be asked about a page's polling again and again.
        let is_unanswered = result.as_ref().is_err_and(|error| error.refusal == Some(Refusal::Pending));
        let (outcome, reason) = match result {
            Ok(()) => (Outcome::Sent, None),
            Err(error) => match error.refusal {
                Some(Refusal::Denied | Refusal::DeniedByRule) => (Outcome::Denied, Some(error.message)),
                _ => (Outcome::Dropped, Some(error.message)),
            },
        };
        self.sends.change(|state| {
            let Some(held) = state.held.extract_if(.., |held| held.paused.id == self.paused.id).next() else { return };
            let is_background = held.trigger == Trigger::Background;
            let recipient = Site::of(&self.url);
            if outcome == Outcome::Sent {
                state.denied_operations.items.retain(|denied| *denied != held.operation);
                state.recipients.items.retain(|other| *other != recipient);
                state.recipients.push(recipient);
            } else if outcome == Outcome::Denied || is_unanswered {
                state.note_denial(&held);
            }
            state.note_decided(held.trigger);
            // A page that polls would otherwise fill every reply.
            if held.is_reported || !is_background || outcome == Outcome::Denied {
                state.report(
                    Arc::downgrade(&held.tab),
                    SendReport { request: held.summary, outcome, reason, approval: None },
                );
            }
        });
    }
}

impl State {
    fn find(&self, paused: &PausedRequest) -> Option<&HeldSend> {
        self.held.iter().find(|held| held.paused.id == paused.id)
    }

    /// Returns whether the send is still held.
    fn set_stage(&mut self, paused: &PausedRequest, stage: Stage) -> bool {
        let held = self.held.iter_mut().find(|held| held.paused.id == paused.id && !held.given_up.is_cancelled());
        held.map(|held| held.stage = stage).is_some()
    }

    /// Of one operation, the operator is asked about one background send at a time.
    fn has_turn(&self, paused: &PausedRequest) -> bool {
        let Some(own) = self.find(paused).filter(|held| !held.given_up.is_cancelled()) else { return false };
        let is_background = own.trigger == Trigger::Background;
        let alike = self.held.iter().filter(|held| (held.trigger == Trigger::Background) == is_background);
        let asked = alike.clone().filter(|held| held.stage != Stage::Queued).count();
        if !is_background {
            return asked < MAX_ASKED_SENDS;
        }
        let mut earlier = alike.take_while(|held| held.paused.id != paused.id);
        asked < MAX_ASKED_BACKGROUND_SENDS && earlier.all(|held| held.operation != own.operation)
    }

    /// The background sends that wait behind it go with it, or each would be put to the operator in turn.
    fn note_denial(&mut self, denied: &HeldSend) {
        if !self.denied_operations.items.contains(&denied.operation) {
            self.denied_operations.push(denied.operation.clone());
        }
        if denied.trigger == Trigger::Background {
            self.background_denials += 1;
        }
        for action in self.actions.iter_mut().filter(|action| denied.trigger == Trigger::Action(action.id)) {
            action.denied_operations.push(denied.operation.clone());
        }
        let waiting =
            self.held.iter().filter(|held| held.trigger == Trigger::Background && held.stage != Stage::Leaving);
        for held in waiting.filter(|held| self.refuses_in_background(&held.operation)) {
            held.given_up.cancel();
        }
    }

    fn should_log_drop(&mut self, recipient: Site) -> bool {
        self.logged_drops.retain(|(_, moment)| moment.elapsed() < DROP_LOG_INTERVAL);
        let is_new =
            self.logged_drops.len() < MAX_LOGGED_DROPS && self.logged_drops.iter().all(|(site, _)| *site != recipient);
        if is_new {
            self.logged_drops.push((recipient, Instant::now()));
        }
        is_new
    }
}

#[async_trait]
impl Tool for HeldSendTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, call: &Call, _: &Arguments) -> ToolResult<Subject> {
        call.conversation.network().check_document(&self.url)?;
        Ok(self.subject.clone())
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        let page = Url::parse(&self.page.tab.url()).ok().filter(Url::has_host).as_ref().map(without_query);
        // Two sends that look alike once they are masked are still two requests.
        Ok(ApprovalPreview { page, mark: self.paused.id.clone(), ..ApprovalPreview::default() })
    }

    async fn run(&self, _: &Call, _: &Arguments) -> ToolResult<Output> {
        self.sponsor.invoker.recheck(&self.sponsor.authorization).await?;
        if !self.sends.change(|state| state.set_stage(&self.paused, Stage::Leaving)) {
            return Err(ToolError::failed(PAGE_LEFT));
        }
        self.sends.change(|state| state.resumed.push(self.paused.id.clone()));
        self.page.set_held(false);
        if !self.paused.resume().await {
            return Err(ToolError::failed(PAGE_LEFT));
        }
        self.finish(Ok(()));
        Ok(Output { text: "Sent.".to_owned(), ..Output::default() })
    }
}

/// Aborts a send that the operator is not asked about.
pub(super) fn drop_send(
    context: &Context,
    page: Option<&SendingPage>,
    paused: PausedRequest,
    request: SendRequest,
    trigger: Trigger,
    reason: &'static str,
) {
    paused.abort();
    let tab = page.map_or_else(Weak::new, |page| Arc::downgrade(&page.tab));
    let report = SendReport {
        request: request.summary(),
        outcome: Outcome::Dropped,
        reason: Some(reason.to_owned()),
        approval: None,
    };
    let is_logged = context.sends.change(|state| {
        let is_logged = state.should_log_drop(Site::of(&request.url));
        if is_logged || trigger != Trigger::Background {
            state.report(tab, report);
        }
        is_logged
    });
    let Some(sponsor) = context.sends.state().sponsor.clone() else { return };
    // A call would begin an ended session anew.
    if !is_logged || context.conversation.ended.is_cancelled() {
        return;
    }
    let mut arguments = request.show(&sponsor.secrets, &context.conversation.passwords.lock()).arguments;
    arguments.retain(|name, _| name == "method" || name == "url");
    let tool = Arc::new(DroppedSendTool { spec: send_spec(), reason });
    tokio::spawn(async move { sponsor.invoker.invoke_given(&sponsor.caller_context, tool, arguments).await });
}

/// The gate logs its refusal as it does that of a blocked address.
struct DroppedSendTool {
    spec: ToolSpec,
    reason: &'static str,
}

impl DroppedSendTool {
    fn refusal(&self) -> ToolError {
        ToolError::refused(Refusal::Blocked, format!("The request was dropped: {}.", self.reason))
    }
}

#[async_trait]
impl Tool for DroppedSendTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, _: &Call, _: &Arguments) -> ToolResult<Subject> {
        Err(self.refusal())
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        Err(self.refusal())
    }

    async fn run(&self, _: &Call, _: &Arguments) -> ToolResult<Output> {
        Err(self.refusal())
    }
}
