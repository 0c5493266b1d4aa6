//! A request on its way to an upstream, and what the upstream says or asks of the client meanwhile.

use std::time::Duration;

use guichet_core::{
    ability::Ability,
    policy::grant::access,
    spec::ToolSpec,
    text::cut,
    tool::{
        call::Step,
        relay::{Relay, Relayed},
    },
    trace::{TRACEPARENT, Trace},
};
use serde_json::{Map, Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use crate::{
    exchange::unanswerable,
    failure::{Attempt, Failure, incapable},
    headers::Mirrored,
    link::{Caller, Lasting},
    session::{Era, STATELESS_REVISION, Session, introduction},
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_LOG_LENGTH: usize = 4000;

pub(crate) struct UpstreamRequest<'a> {
    pub(crate) method: &'a str,
    pub(crate) params: Map<String, Value>,
    pub(crate) mirrored: &'a [Mirrored],
    pub(crate) lasting: Lasting,
    pub(crate) trace: Option<Trace>,
    /// The client, and the tool that it called.
    pub(crate) client: Option<(&'a Relay, &'a ToolSpec)>,
    /// How many await a person, which is not the server's time.
    pub(crate) questions: watch::Sender<usize>,
    /// False until the handshake is over.
    pub(crate) has_left: bool,
}

/// Counts as an open question.
struct Asking(watch::Sender<usize>);

impl Asking {
    fn begin(open: &watch::Sender<usize>) -> Self {
        open.send_modify(|open| *open += 1);
        Self(open.clone())
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        self.0.send_modify(|open| *open -= 1);
    }
}

fn ability_for(request: &Value) -> Option<Ability> {
    match request["method"].as_str()? {
        "elicitation/create" => Some(Ability::Elicitation),
        "sampling/createMessage" => Some(Ability::Sampling),
        "roots/list" => Some(Ability::Roots),
        _ => None,
    }
}

impl<'a> UpstreamRequest<'a> {
    pub(crate) fn new(method: &'a str, params: Map<String, Value>) -> Self {
        Self {
            method,
            params,
            mirrored: &[],
            lasting: Lasting::No,
            trace: None,
            client: None,
            questions: watch::Sender::new(0),
            has_left: false,
        }
    }

    /// What the client has declared of `ability`, if the operator lets this server ask for it.
    fn offered(&self, caller: &Caller, ability: Ability) -> Option<&Value> {
        let declared = self.client?.0.abilities.get(ability.name())?;
        caller.conversation.project().settings.server(&caller.link.name).may_ask_for(ability).then_some(declared)
    }

    /// Nothing of the client's own `_meta` goes upstream.
    pub(crate) fn meta(&self, caller: &Caller, era: Era, id: u64) -> Map<String, Value> {
        let mut meta = Map::new();
        let relay = self.client.map(|(relay, _)| relay);
        if relay.is_some_and(|relay| relay.wants_progress) {
            meta.insert("progressToken".to_owned(), id.into());
        }
        meta.extend(self.trace.map(|trace| (TRACEPARENT.to_owned(), trace.to_string().into())));
        if era == Era::Stateless {
            let offered = |it: Ability| Some((it.name().to_owned(), self.offered(caller, it)?.clone()));
            let known = [
                ("io.modelcontextprotocol/protocolVersion", Some(STATELESS_REVISION.into())),
                ("io.modelcontextprotocol/clientInfo", Some(introduction())),
                (
                    "io.modelcontextprotocol/clientCapabilities",
                    Some(Ability::ALL.into_iter().filter_map(offered).collect()),
                ),
                ("io.modelcontextprotocol/logLevel", relay.and_then(|relay| relay.log_level.clone()).map(Value::from)),
            ];
            meta.extend(known.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        }
        meta
    }

    /// Takes a message that is not the answer.
    pub(crate) async fn hear(&self, caller: &Caller, session: &Session, mut message: Value) -> Attempt<()> {
        if let Some(mut reply) = unanswerable(&message) {
            if ability_for(&message).is_some_and(|ability| self.offered(caller, ability).is_some()) {
                let question =
                    json!({"method": message["method"], "params": message.get("params").unwrap_or(&json!({}))});
                let answers = self.ask(caller, Map::from_iter([("question".to_owned(), question)])).await?;
                if let Some(answer) = answers.get("question") {
                    reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": answer});
                }
            }
            // Whatever goes wrong now, the call has begun.
            return caller.tell(session, reply).await.map_err(|_| Failure::Broken("It took no reply.".to_owned()));
        }
        let mut params = message["params"].take();
        let relay = self.client.map(|(relay, _)| relay);
        caller.mask(&mut params);
        let relayed = match (message["method"].as_str().unwrap_or_default(), relay) {
            ("notifications/resources/updated", _) => {
                let _ = session.inbox.updates.send(params["uri"].as_str().unwrap_or_default().to_owned());
                return Ok(());
            }
            ("notifications/progress", Some(Relay { wants_progress: true, .. })) => Relayed::Step(Step {
                done: params["progress"].as_f64().unwrap_or_default(),
                total: params["total"].as_f64(),
                message: params["message"].as_str().map(|message| cut(message, 200).to_owned()),
            }),
            ("notifications/message", Some(Relay { log_level: Some(_), .. })) => {
                let (data, json) = (&params["data"], params["data"].to_string());
                let data = if json.len() > MAX_LOG_LENGTH {
                    cut(data.as_str().unwrap_or(&json), MAX_LOG_LENGTH).into()
                } else {
                    data.clone()
                };
                Relayed::Log(json!({"level": params["level"], "logger": caller.link.name, "data": data}))
            }
            _ => return Ok(()),
        };
        if let Some(relay) = relay {
            let _ = relay.sender.send(relayed).await;
        }
        Ok(())
    }

    /// Puts the server's requests to the client, and returns the answers that came.
    pub(crate) async fn ask(&self, caller: &Caller, questions: Map<String, Value>) -> Attempt<Map<String, Value>> {
        let server = &caller.link.name;
        for question in questions.values() {
            let unknown = || Failure::ours(format!("The server {server} asks for something that is not relayed."));
            let ability = ability_for(question).ok_or_else(unknown)?;
            self.offered(caller, ability).ok_or_else(|| incapable(server, ability))?;
        }
        let Some((relay, tool)) = self.client.filter(|_| !questions.is_empty()) else { return Ok(Map::new()) };
        let mut questions = Value::Object(questions);
        let (reply, answers) = oneshot::channel();
        caller.mask(&mut questions);
        let _asking = [&self.questions, &relay.open_questions].map(Asking::begin);
        let questions = questions.as_object_mut().map(std::mem::take).unwrap_or_default();
        let _ = relay.sender.send(Relayed::Questions(questions, reply)).await;
        let answers = timeout(ANSWER_TIMEOUT, answers).await.ok().and_then(Result::ok);
        let is_granted = access(&caller.conversation.project().settings, caller.conversation.key.who(), tool).is_some();
        answers.filter(|_| is_granted).ok_or_else(|| {
            Failure::ours(format!(
                "The server {server} got no answer to its question. It may have done part of its work."
            ))
        })
    }
}
