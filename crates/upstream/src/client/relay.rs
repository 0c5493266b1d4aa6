//! Passes to the client what an upstream says or asks while a request is open.

use std::time::Duration;

use guichet_core::{
    text::cut,
    tool::{call::ProgressStep, relay::Relayed},
};
use guichet_store::random;
use serde_json::{Map, Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout_at},
};

use super::{
    capabilities::required_ability,
    inbox::RESOURCE_UPDATED,
    request::{Downstream, UpstreamRequest},
    session::Session,
};
use crate::{
    error::{UpstreamError, UpstreamResult, missing_ability},
    http::RequestContext,
    transport::{HttpTransport, jsonrpc::default_reply},
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_LOG_LENGTH: usize = 4000;
const MAX_PROGRESS_CHARS: usize = 200;
/// The client takes questions by key, and a request of the server's is a single question under this one.
const QUESTION_KEY: &str = "question";

/// Handles a message that came while `request` is open, and that is not its answer.
pub(super) async fn handle_server_message(
    transport: &HttpTransport,
    session: &Session,
    request: &UpstreamRequest<'_>,
    message: Value,
) -> UpstreamResult<()> {
    let context = &transport.context;
    let Some(default_reply) = default_reply(&message) else {
        relay_notification(context, session, request, message).await;
        return Ok(());
    };
    let reply = clients_reply(context, request, &message).await?.unwrap_or(default_reply);
    session.notify(transport, &reply).await.map_err(|error| {
        context.log_failure("reply to a request of the server's", &error);
        // Whatever has gone wrong, the call has begun.
        UpstreamError::Broken("It took no reply.".to_owned())
    })
}

/// Gives `None` if the client cannot be asked this, or gives no answer to it.
async fn clients_reply(
    context: &RequestContext,
    request: &UpstreamRequest<'_>,
    message: &Value,
) -> UpstreamResult<Option<Value>> {
    if !request.capabilities(context).can_answer(message) {
        return Ok(None);
    }
    let question = json!({"method": message["method"], "params": message.get("params").unwrap_or(&json!({}))});
    let answers = ask_client(context, request, Map::from_iter([(QUESTION_KEY.to_owned(), question)])).await?;
    Ok(answers.get(QUESTION_KEY).map(|answer| json!({"jsonrpc": "2.0", "id": message["id"], "result": answer})))
}

async fn relay_notification(
    context: &RequestContext,
    session: &Session,
    request: &UpstreamRequest<'_>,
    mut message: Value,
) {
    let mut params = message["params"].take();
    context.mask(&mut params);
    let method = message["method"].as_str().unwrap_or_default();
    if method == RESOURCE_UPDATED {
        session.inbox.announce_update(params["uri"].as_str().unwrap_or_default());
        return;
    }
    let Some(relay) = request.relay() else { return };
    let relayed = match method {
        "notifications/progress" if relay.wants_progress => Relayed::Step(ProgressStep {
            done: params["progress"].as_f64().unwrap_or_default(),
            total: params["total"].as_f64(),
            message: params["message"].as_str().map(|message| cut(message, MAX_PROGRESS_CHARS).to_owned()),
        }),
        "notifications/message" if relay.log_level.is_some() => {
            let data = shorten_log_data(&params["data"]);
            Relayed::Log(json!({"level": params["level"], "logger": context.server.name, "data": data}))
        }
        _ => return,
    };
    // A client that has left needs no news.
    let _ = relay.sender.send(relayed).await;
}

fn shorten_log_data(data: &Value) -> Value {
    let json = data.to_string();
    if json.len() > MAX_LOG_LENGTH { cut(data.as_str().unwrap_or(&json), MAX_LOG_LENGTH).into() } else { data.clone() }
}

/// Puts the server's questions to the client, and returns the answers that came.
pub(super) async fn ask_client(
    context: &RequestContext,
    request: &UpstreamRequest<'_>,
    mut questions: Map<String, Value>,
) -> UpstreamResult<Map<String, Value>> {
    let server = &context.server.name;
    for question in questions.values() {
        let Some(ability) = required_ability(question) else {
            return Err(UpstreamError::local(format!("The server {server} asks for something that is not relayed.")));
        };
        if !request.capabilities(context).can_answer(question) {
            return Err(missing_ability(server, ability).into());
        }
    }
    let Some(Downstream { relay, tool }) = request.downstream else { return Ok(Map::new()) };
    for question in questions.values_mut() {
        // The stateless revision has dropped this field, and a client of an earlier one refuses a question without it.
        if question["params"]["mode"] == "url" && question["params"]["elicitationId"].is_null() {
            question["params"]["elicitationId"] = random::name::<16>().into();
        }
    }
    let mut questions = Value::Object(questions);
    context.mask(&mut questions);
    let questions = questions.as_object_mut().map(std::mem::take).unwrap_or_default();

    let _open_in_request = OpenQuestion::count_in(&request.open_questions);
    let _open_in_call = OpenQuestion::count_in(&relay.open_questions);
    let (reply, answers) = oneshot::channel();
    let deadline = Instant::now() + ANSWER_TIMEOUT;
    // If the client has left, `reply` is dropped, and that ends the wait below.
    let _ = relay.sender.send(Relayed::Questions(questions, reply)).await;
    match timeout_at(deadline, answers).await {
        // A late answer can arrive before the timer fires, and the operator may have taken the grant away meanwhile.
        Ok(Ok(answers)) if Instant::now() < deadline && context.is_granted(tool) => Ok(answers),
        _ => Err(UpstreamError::local(format!(
            "The server {server} got no answer to its question. It may have done part of its work."
        ))),
    }
}

/// Shows the user the pages that a server's `error` wants visited. Returns whether the user has agreed to visit all.
pub(super) async fn send_user_to_pages(context: &RequestContext, request: &UpstreamRequest<'_>, error: &Value) -> bool {
    let mut questions = Map::new();
    for (index, params) in error["data"]["elicitations"].as_array().into_iter().flatten().enumerate() {
        questions.insert(format!("page-{index}"), json!({"method": "elicitation/create", "params": params}));
    }
    let page_count = questions.len();
    if page_count == 0 {
        return false;
    }
    // If the client cannot be asked, the agent gets the addresses in the error.
    let answers = ask_client(context, request, questions).await.unwrap_or_default();
    answers.values().filter(|answer| answer["action"] == "accept").count() == page_count
}

/// Counts as an open question until it is dropped.
struct OpenQuestion(watch::Sender<usize>);

impl OpenQuestion {
    fn count_in(counter: &watch::Sender<usize>) -> Self {
        counter.send_modify(|count| *count += 1);
        Self(counter.clone())
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
