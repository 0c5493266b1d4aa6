//! Stays with a call until it ends, and passes on what it says to the client or asks of it meanwhile.
#![expect(deprecated, reason = "logging, sampling and roots are on their way out of MCP, and still in use")]

use std::time::Duration;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all},
    stream::FuturesUnordered,
};
use guichet_core::{
    ability::Ability,
    names::ConversationId,
    tool::{
        call::{Progress, Step},
        relay::{ApprovalPrompt, LinkDelivery, Relay, Relayed},
    },
    trace::{TRACEPARENT, Trace},
};
use guichet_gate::{
    Request, Target,
    output::{Presented, Status},
};
use rmcp::{
    ErrorData,
    model::{
        CustomRequest, InputRequiredResult, InputResponses, LoggingLevel, LoggingMessageNotificationParam,
        ProgressNotificationParam, ProgressToken, ProtocolVersion, ServerRequest,
    },
};
use serde_json::{Map, Value, json};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::handler::{
    approval_link,
    approval_link::APPROVAL_STATE,
    methods::{Context, Handler, Visit, visit},
    parked::Parked,
};

/// The keys of `_meta` under which clients name a conversation. The last is Codex's.
const HINTS: [&str; 3] = ["guichet/conversation", "vscode.conversationId", "threadId"];

/// rmcp closes the stream of a cancelled request a moment before it tells the handler.
const CANCEL_NOTICE_DELAY: Duration = Duration::from_millis(250);
const DIALOG_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Running {
    call: BoxFuture<'static, Presented>,
    news: mpsc::Receiver<Progress>,
    relayed: Option<mpsc::Receiver<Relayed>>,
    /// For a call that may outlive the request that began it.
    cancelling: Option<DropGuard>,
}

/// What a stateless client brings when it makes a call again.
#[derive(Default)]
pub(crate) struct Retry {
    pub(crate) answers: Option<InputResponses>,
    pub(crate) state: Option<String>,
}

pub(crate) enum Outcome {
    Ended(Presented),
    Asks(InputRequiredResult),
}

pub(crate) fn is_stateless(context: &Context) -> bool {
    context.meta.protocol_version().is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

impl Handler {
    pub(crate) async fn conversation(&self, visit: &Visit, context: &Context) -> Result<ConversationId, ErrorData> {
        match (&visit.conversation, HINTS.iter().find_map(|key| context.meta.get(*key)?.as_str())) {
            (Some(named), _) => Ok(named.clone()),
            (None, Some(hint)) => match hint.parse() {
                Ok(hinted) => Ok(hinted),
                Err(error) => Err(self.refuse(format!("{error}")).await),
            },
            (None, None) => Ok(visit.session.clone().unwrap_or_default()),
        }
    }

    /// Boxed, or every request's future would be as large as this one, and be copied as often.
    pub(crate) fn run_call<'a>(
        &'a self,
        target: Target,
        retry: Retry,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Outcome, ErrorData>> {
        self.see_through(target, retry, context).boxed()
    }

    async fn see_through(&self, target: Target, mut retry: Retry, context: &Context) -> Result<Outcome, ErrorData> {
        let visit = visit(&context.extensions)?;
        let owner = visit.identity.conversation(self.conversation(visit, context).await?);
        let mut answers = Map::from_iter(retry.answers.unwrap_or_default());
        if !answers.values().all(Value::is_object) {
            return Err(self.refuse("Each of inputResponses must be an object.".to_owned()).await);
        }
        let has_seen_link = retry.state.take_if(|state| state == APPROVAL_STATE).is_some();
        let (mut running, target) = match retry.state.map(|state| self.parking.take(&state, &owner, &target)) {
            None => self.begin(target, owner.id.clone(), has_seen_link, visit, context),
            Some(Some(Parked { running, reply, .. })) => {
                let _ = reply.send(std::mem::take(&mut answers));
                (running, Some(target))
            }
            Some(None) => {
                let reason =
                    "No such call waits for that requestState. It may have been answered, or have waited too long.";
                return Err(self.refuse(reason.to_owned()).await);
            }
        };
        let token = context.meta.get_progress_token().filter(|_| visit.takes_events);
        let mut teller = Teller { context, token, offset: 0.0, last: None };
        let mut has_waited = false;
        let mut has_joined = false;
        let mut asking = FuturesUnordered::new();
        let mut eliciting = FuturesUnordered::new();
        let mut prompt_for_result = None;
        loop {
            tokio::select! {
                biased;
                Some(relayed) = async { running.relayed.as_mut()?.recv().await } => match (relayed, &target) {
                    (Relayed::Step(step), _) => teller.relay(step).await,
                    (Relayed::Log(log), _) => self.log(log, context).await,
                    (Relayed::Updated, _) => {}
                    (Relayed::Approval(prompt), None) => eliciting.push(approval_link::elicit(prompt, context)),
                    (Relayed::Approval(prompt), Some(_)) => prompt_for_result = Some(prompt),
                    (Relayed::Questions(questions, reply), None) => {
                        asking.push(async move { drop(reply.send(ask(questions, visit, context).await)) });
                    }
                    // A client may answer before it is asked.
                    (Relayed::Questions(questions, reply), _) if questions.keys().all(|key| answers.contains_key(key)) => {
                        let _ = reply.send(std::mem::take(&mut answers));
                    }
                    (Relayed::Questions(questions, reply), Some(target)) => {
                        let Ok(questions) = serde_json::from_value(questions.into()) else { continue };
                        let state = self.parking.park(Parked { owner, target: target.clone(), running, reply });
                        return Ok(Outcome::Asks(InputRequiredResult::new(Some(questions), Some(state))));
                    }
                },
                presented = &mut running.call => {
                    // The client's dialog is closed before the result ends the stream.
                    let _ = timeout(DIALOG_CLOSE_TIMEOUT, eliciting.count()).await;
                    let late_prompt = self.pass_on_the_rest(running, teller).await;
                    if presented.status == Status::Pending
                        && is_stateless(context)
                        && let Some(prompt) = prompt_for_result.or(late_prompt)
                        && let Some(question) = approval_link::input_required(&prompt)
                    {
                        return Ok(Outcome::Asks(question));
                    }
                    return Ok(Outcome::Ended(presented));
                }
                Some(progress) = running.news.recv() => {
                    has_waited |= matches!(progress, Progress::Waiting(_));
                    has_joined |= matches!(progress, Progress::Joined);
                    teller.report(progress).await;
                }
                Some(()) = asking.next() => {}
                Some(()) = eliciting.next() => {}
                () = context.ct.cancelled(), if running.cancelling.is_some() => running.cancelling = None,
                // A call that needs no approval is finished even so, for a client that has only closed its input.
                () = visit.left.cancelled(), if has_waited => {
                    return Err(ErrorData::internal_error("The caller left while the call awaited approval.", None));
                }
                () = visit.left.cancelled(), if has_joined => {
                    // A cancellation stops the joined call, and a lost connection leaves its result for the next try.
                    let _ = timeout(CANCEL_NOTICE_DELAY, context.ct.cancelled()).await;
                    return Err(ErrorData::internal_error("The caller left before the call had ended.", None));
                }
            }
        }
    }

    /// A call runs on a task of its own, so its last words and its end may arrive together. Returns the prompt if
    /// there was one among them.
    async fn pass_on_the_rest(
        &self,
        Running { mut news, mut relayed, .. }: Running,
        mut teller: Teller<'_>,
    ) -> Option<ApprovalPrompt> {
        let mut late_prompt = None;
        news.close();
        while let Ok(progress) = news.try_recv() {
            teller.report(progress).await;
        }
        while let Some(Ok(relayed)) = relayed.as_mut().map(mpsc::Receiver::try_recv) {
            match relayed {
                Relayed::Step(step) => teller.relay(step).await,
                Relayed::Log(log) => self.log(log, teller.context).await,
                Relayed::Approval(prompt) => late_prompt = Some(prompt),
                Relayed::Updated | Relayed::Questions(..) => {}
            }
        }
        late_prompt
    }

    /// Gives the target back if the call may have to be parked.
    fn begin(
        &self,
        target: Target,
        conversation: ConversationId,
        has_seen_link: bool,
        visit: &Visit,
        context: &Context,
    ) -> (Running, Option<Target>) {
        let (mut relay, relayed) = self.relay(visit, context).unzip();
        if has_seen_link && let Some(relay) = &mut relay {
            relay.link_delivery = LinkDelivery::Unsupported;
        }
        let may_park = is_stateless(context) && relay.as_ref().is_some_and(|relay| !relay.abilities.is_empty());
        let cancel = if may_park { CancellationToken::new() } else { context.ct.clone() };
        let (cancelling, kept) = may_park.then(|| (cancel.clone().drop_guard(), target.clone())).unzip();
        let (progress, news) = mpsc::channel(16);
        let identity = visit.identity.clone();
        let gate = self.gate.clone();
        let trace = context.meta.get(TRACEPARENT).and_then(|it| Trace::read(it.as_str()?)).or(visit.trace);
        let is_cancel_explicit = visit.session.is_some();
        let request = Request {
            identity,
            conversation,
            target,
            cancel,
            is_cancel_explicit,
            progress: Some(progress),
            relay,
            trace,
        };
        (Running { call: async move { gate.call(request).await }.boxed(), news, relayed, cancelling }, kept)
    }

    fn relay(&self, visit: &Visit, context: &Context) -> Option<(Relay, mpsc::Receiver<Relayed>)> {
        let can_be_asked = visit.takes_events || is_stateless(context);
        let declared = context.client_capabilities().filter(|_| can_be_asked).map_or(Value::Null, |it| json!(it));
        let ability = |it: Ability| Some((it.name().to_owned(), declared.get(it.name())?.clone()));
        let abilities = Map::from_iter(Ability::ALL.into_iter().filter_map(ability));
        let wants_progress = visit.takes_events && context.meta.get_progress_token().is_some();
        let log_level = self
            .least_level(context)
            .filter(|_| visit.takes_events)
            .and_then(|it| Some(json!(it).as_str()?.to_owned()));
        (!abilities.is_empty() || wants_progress || log_level.is_some()).then(|| {
            let (sender, relayed) = mpsc::channel(16);
            let link_delivery = approval_link::delivery_for(&abilities, context);
            let open_questions = Default::default();
            (Relay { abilities, wants_progress, log_level, sender, open_questions, link_delivery }, relayed)
        })
    }

    fn least_level(&self, context: &Context) -> Option<LoggingLevel> {
        if is_stateless(context) { context.meta.log_level() } else { *self.log_level.lock() }
    }

    async fn log(&self, log: Value, context: &Context) {
        if let Ok(log) = serde_json::from_value::<LoggingMessageNotificationParam>(log)
            && self.least_level(context).is_some_and(|least| least as u8 <= log.level as u8)
        {
            let _ = context.peer.notify_logging_message(log).await;
        }
    }
}

/// Puts an upstream's requests to a client that has a session.
async fn ask(questions: Map<String, Value>, visit: &Visit, context: &Context) -> Map<String, Value> {
    let ask = async |(key, mut question): (String, Value)| {
        let params = question.get_mut("params").map(Value::take);
        let request = ServerRequest::CustomRequest(CustomRequest::new(question["method"].as_str()?, params));
        Some((key, json!(context.peer.send_request(request).await.ok()?)))
    };
    let answers = visit.left.run_until_cancelled(join_all(questions.into_iter().map(ask))).await;
    answers.into_iter().flatten().flatten().collect()
}

/// Tells a client of progress, whose number must grow from each report to the next.
struct Teller<'a> {
    context: &'a Context,
    token: Option<ProgressToken>,
    /// Where an upstream's own numbers begin, after the reports of the wait for approval.
    offset: f64,
    last: Option<f64>,
}

impl Teller<'_> {
    async fn report(&mut self, progress: Progress) {
        match progress {
            Progress::Waiting(why) => self.count(why).await,
            Progress::Joined => self.count("The call is still running.".to_owned()).await,
            Progress::Step(step) => self.count(step.to_string()).await,
            Progress::Log(_) => {}
        }
    }

    async fn count(&mut self, message: String) {
        let done = self.last.unwrap_or_default() + 1.0;
        self.offset = done + 1.0;
        self.tell(Step { done, total: None, message: Some(message) }).await;
    }

    async fn relay(&mut self, Step { done, total, message }: Step) {
        self.tell(Step { done: done + self.offset, total: total.map(|total| total + self.offset), message }).await;
    }

    async fn tell(&mut self, Step { done, total, message }: Step) {
        if let Some(token) = self.token.clone().filter(|_| self.last < Some(done)) {
            let mut report = ProgressNotificationParam::new(token, done);
            (report.total, report.message, self.last) = (total, message, Some(done));
            let _ = self.context.peer.notify_progress(report).await;
        }
    }
}
