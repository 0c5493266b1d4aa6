//! What the fixture upstream answers. A play is a JSON object with any of these keys, which take effect in this order:
//!
//! - `needs` names a capability without which the call is refused.
//! - `notify` lists notifications, each a `method` and its `params`.
//! - `asks` lists rounds of requests to the client, each by key. With `optional`, the requests that the client has no
//!   capability for are left out.
//! - `end` is `hang`, `drop` to end the stream unanswered, or `resume` to go on in another stream.
//! - `error` or `result` is the answer.
//!
//! In `result` and `asks`, `{NAME}` stands for an argument, and so do `{answers}` and `{session}`.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::{Era, EventStream, UpstreamState, event};

const PAGE_SIZE: usize = 500;

/// Answers one request on `stream`.
pub(crate) async fn answer(state: Arc<UpstreamState>, session: String, request: Value, stream: EventStream) {
    if request["method"] == "subscriptions/listen" && state.era == Era::Stateless {
        state.sessions.lock().insert(state.new_id(), Some(stream));
        return;
    }
    let play = choose_play(&state, &request);
    let params = &request["params"];
    let mut placeholders = params["arguments"].as_object().cloned().unwrap_or_default();
    placeholders.insert("session".to_owned(), session.into());

    let mut reply = Player { state: &state, stream: &stream, params, placeholders }.perform(&play).await;
    reply["jsonrpc"] = "2.0".into();
    reply["id"] = request["id"].clone();
    match play["end"].as_str() {
        Some("hang") => {
            stream.closed().await;
            state.received.lock().push((HeaderMap::new(), json!({"method": "closed"})));
        }
        // Over SSE the session holds the stream open. Elsewhere it ends as this function returns.
        Some("drop") if state.era == Era::Sse => state.sessions.lock().clear(),
        Some("drop") => {}
        Some("resume") => {
            *state.held_back.lock() = Some(event(&reply));
            stream.send("id: 1\nretry: 10\ndata:\n\n".to_owned());
        }
        _ => stream.send(event(&reply)),
    }
}

fn choose_play(state: &UpstreamState, request: &Value) -> Value {
    let params = &request["params"];
    let offers = state.offers.lock();
    let capabilities =
        json!({"tools": {}, "resources": {"subscribe": true}, "prompts": {}, "completions": {}, "logging": {}});
    match (request["method"].as_str().unwrap_or_default(), state.era) {
        ("initialize", Era::Sessions | Era::Sse) => {
            let info = json!({"name": "fixture", "version": "1"});
            json!({"result": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}})
        }
        ("server/discover", Era::Stateless) => {
            json!({"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}})
        }
        ("ping" | "resources/subscribe" | "resources/unsubscribe", _) => json!({"result": {}}),
        ("tools/list", _) => list_page(&offers, "tools", params),
        ("resources/list", _) => list_page(&offers, "resources", params),
        ("resources/templates/list", _) => list_page(&offers, "resourceTemplates", params),
        ("prompts/list", _) => list_page(&offers, "prompts", params),
        ("completion/complete", _) => {
            let prefix = params["argument"]["value"].as_str().unwrap_or_default();
            json!({"result": {"completion": {"values": [format!("{prefix}is")]}}})
        }
        ("tools/call", _) if params["name"] == "play" => params["arguments"].clone(),
        (method @ ("tools/call" | "prompts/get" | "resources/read"), _) => {
            let name = params["name"].as_str().or(params["uri"].as_str()).unwrap_or_default();
            match offers["plays"].get(name) {
                Some(play) => play.clone(),
                None if method == "tools/call" => text_result(&format!("ran {name}")),
                None => json!({"error": {"code": -32602, "message": "There is none."}}),
            }
        }
        _ => json!({"error": {"code": -32601, "message": "Method not found"}}),
    }
}

fn list_page(offers: &Value, field: &str, params: &Value) -> Value {
    let entries = offers[field].as_array().map_or(&[][..], Vec::as_slice);
    let start = params["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    let end = entries.len().min(start + PAGE_SIZE);
    let next_cursor = if end < entries.len() { Some(end.to_string()) } else { None };
    json!({"result": {field: entries[start..end], "nextCursor": next_cursor}})
}

fn text_result(text: &str) -> Value {
    json!({"result": {"content": [{"type": "text", "text": text}]}})
}

/// Carries out one play.
struct Player<'a> {
    state: &'a UpstreamState,
    stream: &'a EventStream,
    params: &'a Value,
    /// What each `{NAME}` stands for.
    placeholders: Map<String, Value>,
}

impl Player<'_> {
    /// Returns the reply, without its `jsonrpc` and `id`.
    async fn perform(&mut self, play: &Value) -> Value {
        if let Some(capability) = play["needs"].as_str()
            && !self.client_has(capability)
        {
            let data = json!({"requiredCapabilities": {capability: {}}});
            return json!({"error": {"code": -32021, "message": "Missing", "data": data}});
        }
        for notification in play["notify"].as_array().into_iter().flatten() {
            self.notify(notification.clone());
        }

        let mut answers = self.params["inputResponses"].as_object().cloned().unwrap_or_default();
        let first_round = self.params["requestState"].as_str().and_then(|state| state.parse().ok()).unwrap_or(0);
        for (round, questions) in play["asks"].as_array().into_iter().flatten().enumerate().skip(first_round) {
            let mut questions = self.fill_placeholders(questions).as_object().cloned().unwrap_or_default();
            questions.retain(|key, _| !answers.contains_key(key));
            if play["optional"] == true {
                questions.retain(|_, question| self.client_can_answer(question));
            }
            if self.state.era == Era::Stateless && !questions.is_empty() {
                let state = round.to_string();
                let result = json!({"resultType": "input_required", "inputRequests": questions, "requestState": state});
                return json!({"result": result});
            }
            for (key, question) in questions {
                answers.insert(key, self.ask(question).await);
            }
        }
        self.placeholders.insert("answers".to_owned(), answers.into());

        match (play.get("error"), play.get("result")) {
            (Some(error), _) => json!({"error": error}),
            (None, Some(result)) => json!({"result": self.fill_placeholders(result)}),
            (None, None) => self.fill_placeholders(&text_result("{answers}")),
        }
    }

    /// Only a stateless request says what its client can do. Any other client is taken to have every capability.
    fn client_has(&self, capability: &str) -> bool {
        let capabilities = &self.params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
        self.state.era != Era::Stateless || capabilities.get(capability).is_some()
    }

    fn client_can_answer(&self, question: &Value) -> bool {
        let method = question["method"].as_str().unwrap_or_default();
        self.client_has(method.split('/').next().unwrap_or_default())
    }

    fn notify(&self, mut notification: Value) {
        notification["jsonrpc"] = "2.0".into();
        notification["params"]["progressToken"] = self.params["_meta"]["progressToken"].clone();
        if let Some(params) = notification["params"].as_object_mut() {
            params.retain(|_, value| !value.is_null());
        }
        self.stream.send(event(&notification));
    }

    /// Sends a request to the client, and returns its result or its error.
    async fn ask(&self, mut question: Value) -> Value {
        let id = self.state.new_id();
        question["jsonrpc"] = "2.0".into();
        question["id"] = id.clone().into();
        let (sender, receiver) = oneshot::channel();
        self.state.open_questions.lock().insert(id, sender);
        self.stream.send(event(&question));
        let reply = receiver.await.unwrap_or_default();
        reply.get("result").unwrap_or(&reply["error"]).clone()
    }

    fn fill_placeholders(&self, template: &Value) -> Value {
        let mut json = template.to_string();
        for (name, value) in &self.placeholders {
            let placeholder = format!("{{{name}}}");
            if json.contains(&placeholder) {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let quoted = Value::from(text).to_string();
                json = json.replace(&placeholder, &quoted[1..quoted.len() - 1]);
            }
        }
        serde_json::from_str(&json).expect("JSON")
    }
}
