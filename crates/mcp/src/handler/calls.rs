//! Stays with a call until it ends, and passes on what it says to the client or asks of it meanwhile.

use std::{mem, sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all},
    stream::FuturesUnordered,
};
use guichet_core::{
    conversation::ConversationKey,
    names::ConversationId,
    tool::{
        call::Progress,
        relay::{ApprovalPrompt, LinkDelivery, Relayed},
    },
};
use guichet_gate::{
    CallTarget, Gate,
    output::{CallResponse, CallStatus},
};
use rmcp::{
    ErrorData,
    model::{CustomRequest, InputRequiredResult, InputResponses, ServerRequest},
};
use serde_json::{Map, Value, json};
use tokio::{sync::oneshot, time::timeout};

use super::{
    approval_link::{self, APPROVAL_STATE},
    context::{Context, is_stateless, refuse_params, request_info, resolve_conversation},
    notifications::{CallNotifier, LogFilter},
    parked::{ParkedCall, ParkedCalls},
    running_call::{RelayChannel, RunningCall},
};
use crate::request_info::RequestInfo;

/// rmcp closes the stream of a cancelled request a moment before it tells the handler.
const CANCEL_NOTICE_TIMEOUT: Duration = Duration::from_millis(250);
const DIALOG_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// An upstream's requests to the client, or the client's answers, by their keys.
type ByKey = Map<String, Value>;

/// The fields that a stateless client adds when it makes a call again.
#[derive(Default)]
pub(super) struct RetryParams {
    pub(super) answers: Option<InputResponses>,
    pub(super) state: Option<String>,
}

pub(super) enum CallAnswer {
    Ended(CallResponse),
    /// A stateless client must answer these questions, and make the call again.
    InputRequired(InputRequiredResult),
}

/// Runs the call that one request makes.
pub(super) struct CallRunner<'a> {
    pub(super) gate: &'a Arc<Gate>,
    pub(super) parked: &'a ParkedCalls,
    pub(super) log_filter: &'a LogFilter,
    pub(super) context: &'a Context,
}

impl<'a> CallRunner<'a> {
    /// Runs the call in the conversation that the request names.
    pub(super) async fn run(self, target: CallTarget, retry: RetryParams) -> Result<CallAnswer, ErrorData> {
        let conversation = resolve_conversation(self.gate, request_info(self.context)?, self.context).await?;
        self.run_in(conversation, target, retry).await
    }

    /// The future is boxed, or every request's future would be as large as this one, and be copied as often.
    pub(super) fn run_in(
        self,
        conversation: ConversationId,
        target: CallTarget,
        retry: RetryParams,
    ) -> BoxFuture<'a, Result<CallAnswer, ErrorData>> {
        self.start_or_resume(conversation, target, retry).boxed()
    }

    async fn start_or_resume(
        self,
        conversation: ConversationId,
        target: CallTarget,
        retry: RetryParams,
    ) -> Result<CallAnswer, ErrorData> {
        let info = request_info(self.context)?;
        let owner = info.identity.conversation_key(conversation);
        let mut answers = Map::from_iter(retry.answers.unwrap_or_default());
        if !answers.values().all(Value::is_object) {
            return Err(refuse_params(self.gate, "Each of inputResponses must be an object.".to_owned()).await);
        }
        let call = match retry.state.as_deref() {
            None | Some(APPROVAL_STATE) => {
                let mut channel = RelayChannel::open(info, self.context, self.log_filter);
                // A client that comes back from the link to the console is not sent there again.
                if retry.state.is_some()
                    && let Some(channel) = &mut channel
                {
                    channel.relay.link_delivery = LinkDelivery::Unsupported;
                }
                RunningCall::start(self.gate.clone(), target, owner.id.clone(), channel, info, self.context)
            }
            Some(state) => {
                let Some(parked) = self.parked.take(state, &owner, &target) else {
                    let reason = "No such call waits for that requestState. It may have been answered, or have \
                                  waited too long.";
                    return Err(refuse_params(self.gate, reason.to_owned()).await);
                };
                send_answers(parked.answers_sender, mem::take(&mut answers));
                parked.call
            }
        };
        self.follow(call, owner, answers, info).await
    }

    /// `answers` are those that the client gave before it was asked.
    async fn follow(
        &self,
        mut call: RunningCall,
        owner: ConversationKey,
        mut answers: ByKey,
        info: &RequestInfo,
    ) -> Result<CallAnswer, ErrorData> {
        let context = self.context;
        let may_park = call.parkable_target.is_some();
        let mut notifier = CallNotifier::new(context, info, self.log_filter);
        let mut has_awaited_approval = false;
        let mut has_joined = false;
        let mut open_questions = FuturesUnordered::new();
        let mut open_dialogs = FuturesUnordered::new();
        let mut prompt_for_result = None;
        loop {
            tokio::select! {
                biased;
                Some(relayed) = async { call.relayed.as_mut()?.recv().await } => match relayed {
                    Relayed::Step(step) => notifier.send_upstream_step(step).await,
                    Relayed::Log(log) => notifier.send_upstream_log(log).await,
                    Relayed::Updated => {}
                    Relayed::Approval(prompt) if may_park => prompt_for_result = Some(prompt),
                    Relayed::Approval(prompt) => open_dialogs.push(approval_link::show_dialog(prompt, context)),
                    Relayed::Questions(questions, sender) if !may_park => {
                        open_questions.push(ask_in_session(questions, sender, info, context));
                    }
                    Relayed::Questions(questions, sender) if questions.keys().all(|key| answers.contains_key(key)) => {
                        send_answers(sender, mem::take(&mut answers));
                    }
                    Relayed::Questions(questions, answers_sender) => {
                        let Ok(questions) = serde_json::from_value(questions.into()) else {
                            tracing::debug!("An upstream's questions are malformed, and get no answers.");
                            continue;
                        };
                        let state = self.parked.park(ParkedCall { owner, call, answers_sender });
                        return Ok(CallAnswer::InputRequired(InputRequiredResult::new(Some(questions), Some(state))));
                    }
                },
                presented = &mut call.response => {
                    // The client's dialog is closed before the result ends the stream, unless the client is too slow.
                    let _ = timeout(DIALOG_CLOSE_TIMEOUT, open_dialogs.count()).await;
                    let late_prompt = flush_notifications(call, notifier).await;
                    return Ok(conclude(presented, prompt_for_result.or(late_prompt), context));
                }
                Some(progress) = call.progress.recv() => {
                    has_awaited_approval |= matches!(progress, Progress::Waiting(_));
                    has_joined |= matches!(progress, Progress::Joined);
                    notifier.send_progress(progress).await;
                }
                Some(()) = open_questions.next() => {}
                Some(()) = open_dialogs.next() => {}
                () = context.ct.cancelled(), if call.cancel_guard.is_some() => call.cancel_guard = None,
                // A call that needs no approval is finished even so, for a client that has only closed its input.
                () = info.client_left.cancelled(), if has_awaited_approval => {
                    return Err(ErrorData::internal_error("The caller left while the call awaited approval.", None));
                }
                () = info.client_left.cancelled(), if has_joined => {
                    // A cancellation stops the joined call, and a lost connection leaves its result for the next try.
                    let _ = timeout(CANCEL_NOTICE_TIMEOUT, context.ct.cancelled()).await;
                    return Err(ErrorData::internal_error("The caller left before the call had ended.", None));
                }
            }
        }
    }
}

/// A call runs on a task of its own, so its last notifications and its end may arrive together. Returns the approval
/// prompt if there was one among them.
async fn flush_notifications(mut call: RunningCall, mut notifier: CallNotifier<'_>) -> Option<ApprovalPrompt> {
    call.progress.close();
    while let Ok(progress) = call.progress.try_recv() {
        notifier.send_progress(progress).await;
    }
    let receiver = call.relayed.as_mut()?;
    let mut late_prompt = None;
    while let Ok(relayed) = receiver.try_recv() {
        match relayed {
            Relayed::Step(step) => notifier.send_upstream_step(step).await,
            Relayed::Log(log) => notifier.send_upstream_log(log).await,
            Relayed::Approval(prompt) => late_prompt = Some(prompt),
            Relayed::Updated | Relayed::Questions(..) => {}
        }
    }
    late_prompt
}

/// A stateless client gets the link to the console in the place of a result that says that the call is pending.
fn conclude(presented: CallResponse, prompt: Option<ApprovalPrompt>, context: &Context) -> CallAnswer {
    if presented.status == CallStatus::Pending
        && is_stateless(context)
        && let Some(prompt) = prompt
        && let Some(question) = approval_link::input_required(&prompt)
    {
        return CallAnswer::InputRequired(question);
    }
    CallAnswer::Ended(presented)
}

/// Puts an upstream's requests to a client that has a session, and sends back the answers that it gives.
async fn ask_in_session(questions: ByKey, sender: oneshot::Sender<ByKey>, info: &RequestInfo, context: &Context) {
    let asked = join_all(questions.into_iter().map(|(key, question)| ask_question(key, question, context)));
    let answers = info.client_left.run_until_cancelled(asked).await.unwrap_or_default();
    send_answers(sender, answers.into_iter().flatten().collect());
}

async fn ask_question(key: String, mut question: Value, context: &Context) -> Option<(String, Value)> {
    let params = question.get_mut("params").map(Value::take);
    let request = ServerRequest::CustomRequest(CustomRequest::new(question["method"].as_str()?, params));
    let Ok(answer) = context.peer.send_request(request).await else {
        // The client's error may quote the question.
        tracing::debug!("A client did not answer an upstream's question.");
        return None;
    };
    Some((key, json!(answer)))
}

fn send_answers(sender: oneshot::Sender<ByKey>, answers: ByKey) {
    if sender.send(answers).is_err() {
        tracing::debug!("A call ended before its questions were answered.");
    }
}
