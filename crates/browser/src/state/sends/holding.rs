//! Takes a send through the gate as a tool that is made for that one call. Only the tool's run lets it leave.

use std::{future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::Site,
    spec::{ApprovalMode, Arguments, Audience, SEND_REQUEST, ToolPolicy, ToolSpec},
    tool::{
        Tool,
        approval_waits::ApprovalWaits,
        call::{ApprovalPreview, Call, CallInspection},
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
    request::{SendPreview, SendRequest},
    screening::{DENIED_BEFORE, PAGE_LEFT},
    state::{HeldSend, ResponsibleCall, SendsState, Stage, Trigger},
};
use crate::{
    names::SERVER,
    state::{
        context::Context,
        requests::PausedRequest,
        tab::{
            Tab,
            state::{Lifecycle, TabState},
            urls::url_for_approval,
        },
        watched::Watched,
    },
};

/// A page cannot make its request again as an agent can, so a send waits this long in place of `wait_seconds`.
const HOLD_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Returns the declaration by which rules and the audit log know a send.
pub fn send_spec() -> ToolSpec {
    let properties = json!({"method": {}, "url": {}, "fields": {}, "body": {}});
    ToolSpec {
        name: SEND_REQUEST.to_owned(),
        server: SERVER.to_owned(),
        description: String::new(),
        input_schema: Arc::new(Arguments::from_iter([("properties".to_owned(), properties)])),
        output_schema: None,
        policy: ToolPolicy::ACTS.audience(Audience::HeldSend).trusted(),
        upstream: None,
    }
}

/// The document that a send belongs to.
pub(super) struct SendingPage {
    pub(super) tab: Arc<Tab>,
    pub(super) frame: String,
    pub(super) loader_id: String,
    /// The site of the tab. A popup that has no page yet has its opener's.
    pub(super) site: Site,
    /// The id of the request for the tab's next page, if the send is that request.
    pub(super) next_page_request: Option<String>,
    /// Whether one page is giving way to another.
    pub(super) is_changing: bool,
}

impl SendingPage {
    fn set_held(&self, is_held: bool) {
        self.tab.update(|state| {
            if let Some(next) = &mut state.next_page
                && Some(&next.request_id) == self.next_page_request.as_ref()
            {
                next.is_held = is_held;
            }
        });
    }

    fn is_left(&self, state: &TabState) -> bool {
        state.lifecycle != Lifecycle::Open
            || state.frames.get(&self.frame).is_none_or(|frame| frame.loader_id != self.loader_id)
    }
}

struct HeldSendTool {
    spec: ToolSpec,
    sends: Watched<SendsState>,
    responsible_call: Arc<ResponsibleCall>,
    page: SendingPage,
    paused: PausedRequest,
    url: Url,
    subject: CallInspection,
}

pub(super) fn hold(
    context: &Context,
    page: SendingPage,
    paused: PausedRequest,
    request: SendRequest,
    trigger: Trigger,
) {
    let sends = context.sends.state.clone();
    let Some(responsible_call) = sends.get().responsible_call.clone() else { return paused.abort() };
    let given_up = CancellationToken::new();
    let shared_waits = if trigger == Trigger::Background { None } else { sends.get().unlimited_waits(&page.tab) };
    let time_limit = if shared_waits.is_some() { Duration::MAX } else { HOLD_TIMEOUT };
    let caller_context = CallerContext {
        waits: shared_waits.unwrap_or_else(ApprovalWaits::unlimited),
        ..responsible_call.caller_context.clone()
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
    sends.update(|state| state.held.push(held));
    page.set_held(true);

    let SendPreview { arguments, operation, warning } =
        request.preview(&responsible_call.secrets, &context.conversation.passwords.lock());
    let mut spec = send_spec();
    if operation.is_none() {
        spec.policy.asks = ApprovalMode::EveryTime;
    }
    let subject = CallInspection { site: Some(page.site.clone()), operation, warning, ..CallInspection::default() };
    let tool = Arc::new(HeldSendTool { spec, sends, responsible_call, page, paused, url: request.url, subject });
    guichet_core::spawn(tool.await_answer(caller_context, arguments, time_limit, given_up));
}

impl HeldSendTool {
    async fn await_answer(
        self: Arc<Self>,
        caller_context: CallerContext,
        arguments: Arguments,
        time_limit: Duration,
        given_up: CancellationToken,
    ) {
        let call = async {
            self.await_place_in_queue().await;
            self.responsible_call.invoker.invoke_given(&caller_context, self.clone(), arguments).await
        };
        let outcome = tokio::select! {
            biased;
            cause = self.until_interrupted(time_limit, given_up) => Err(cause),
            outcome = call => outcome,
        };
        if let Err(error) = outcome {
            self.paused.abort();
            self.finish(Err(error));
        }
    }

    async fn until_interrupted(&self, time_limit: Duration, given_up: CancellationToken) -> ToolError {
        let ResponsibleCall { invoker, authorization, .. } = &*self.responsible_call;
        let tab = &self.page.tab;
        let cause = tokio::select! {
            () = given_up.cancelled() => ToolError::failed(self.reason_for_giving_up()),
            () = tab.until(|state| self.page.is_left(state)) => ToolError::failed(PAGE_LEFT),
            () = tab.conversation.ended.cancelled() => ToolError::failed(PAGE_LEFT),
            () = sleep(time_limit) => ToolError::refused(Refusal::Pending, "the operator did not answer in time"),
            withdrawal = invoker.until_withdrawn(authorization) => withdrawal,
        };
        // A form that has just been let go takes its own page away.
        let has_left = self.sends.get().find_held(&self.paused).is_none_or(|held| held.stage == Stage::Leaving);
        if has_left { pending().await } else { cause }
    }

    fn reason_for_giving_up(&self) -> &'static str {
        let state = self.sends.get();
        let is_refused = |held: &HeldSend| held.is_background() && state.refuses_in_background(&held.operation);
        if state.find_held(&self.paused).is_some_and(is_refused) { DENIED_BEFORE } else { PAGE_LEFT }
    }

    async fn await_place_in_queue(&self) {
        let paused = &self.paused;
        while !self.sends.update(|state| state.may_ask_about(paused) && state.set_stage(paused, Stage::Asked)) {
            self.sends.until(|state| state.may_ask_about(paused)).await;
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
        self.sends.update(|state| {
            let Some(held) = state.held.extract_if(.., |held| held.paused.id == self.paused.id).next() else { return };
            if outcome == Outcome::Sent {
                state.note_sent(&held, Site::of(&self.url));
            } else if outcome == Outcome::Denied || is_unanswered {
                state.note_denied(&held);
            }
            state.note_decided(held.trigger);
            // A page that polls would otherwise fill every reply.
            if held.is_reported || !held.is_background() || outcome == Outcome::Denied {
                let report = SendReport { request: held.summary, outcome, reason, approval: None };
                state.report(Arc::downgrade(&held.tab), report);
            }
        });
    }
}

#[async_trait]
impl Tool for HeldSendTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, call: &Call, _: &Arguments) -> ToolResult<CallInspection> {
        call.conversation.network().check_document(&self.url)?;
        Ok(self.subject.clone())
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        let page = url_for_approval(&self.page.tab.url());
        // Two sends that look alike once they are masked are still two requests.
        Ok(ApprovalPreview { page, fingerprint: self.paused.id.clone(), ..ApprovalPreview::default() })
    }

    async fn run(&self, _: &Call, _: &Arguments) -> ToolResult<Output> {
        self.responsible_call.invoker.recheck(&self.responsible_call.authorization).await?;
        if !self.sends.update(|state| state.set_stage(&self.paused, Stage::Leaving)) {
            return Err(ToolError::failed(PAGE_LEFT));
        }
        self.sends.update(|state| state.resumed.push(self.paused.id.clone()));
        self.page.set_held(false);
        if !self.paused.try_resume().await {
            return Err(ToolError::failed(PAGE_LEFT));
        }
        self.finish(Ok(()));
        Ok(Output { text: "Sent.".to_owned(), ..Output::default() })
    }
}
