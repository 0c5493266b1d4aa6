//! What the fixture upstream answers. A play is an object with any of these, which happen in this order:
//!
//! - `needs`: an ability without which the call is refused.
//! - `notify`: notifications, each a `method` and its `params`.
//! - `asks`: rounds of requests to the client, each by key. With `optional`, those that it cannot take are left out.
//! - `end`: `hang`, `drop` to end the stream unanswered, or `resume` to go on in another.
//! - `error` or `result`. In these and in `asks`, `{NAME}` stands for an argument, and so do `{answers}` and `{session}`.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use crate::upstream::{Era, Outlet, Shared, event};

const PAGE: usize = 500;

pub(crate) async fn answer(shared: Arc<Shared>, session: String, request: Value, outlet: Outlet) {
    let params = &request["params"];
    let offers = shared.offers.lock().clone();
    let page = |field: &str| {
        let all = offers[field].as_array().map_or(&[][..], Vec::as_slice);
        let start = params["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
        let end = all.len().min(start + PAGE);
        json!({"result": {field: all[start..end], "nextCursor": (end < all.len()).then(|| end.to_string())}})
    };
    let capabilities =
        json!({"tools": {}, "resources": {"subscribe": true}, "prompts": {}, "completions": {}, "logging": {}});
    let play = match (request["method"].as_str().unwrap_or_default(), shared.era) {
        ("initialize", Era::Sessions | Era::Sse) => {
            let info = json!({"name": "fixture", "version": "1"});
            json!({"result": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}})
        }
        ("server/discover", Era::Stateless) => {
            json!({"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}})
        }
        ("subscriptions/listen", Era::Stateless) => {
            return drop(shared.sessions.lock().insert(shared.new_id(), Some(outlet)));
        }
        ("ping" | "resources/subscribe" | "resources/unsubscribe", _) => json!({"result": {}}),
        ("tools/list", _) => page("tools"),
        ("resources/list", _) => page("resources"),
        ("resources/templates/list", _) => page("resourceTemplates"),
        ("prompts/list", _) => page("prompts"),
        ("completion/complete", _) => {
            json!({"result": {"completion": {"values": [format!("{}is", params["argument"]["value"].as_str().unwrap_or_default())]}}})
        }
        ("tools/call", _) if params["name"] == "play" => params["arguments"].clone(),
        (method @ ("tools/call" | "prompts/get" | "resources/read"), _) => {
            let named = params["name"].as_str().or(params["uri"].as_str()).unwrap_or_default();
            offers["plays"].get(named).cloned().unwrap_or_else(|| match method {
                "tools/call" => json!({"result": {"content": [{"type": "text", "text": format!("ran {named}")}]}}),
                _ => json!({"error": {"code": -32602, "message": "There is none."}}),
            })
        }
        _ => json!({"error": {"code": -32601, "message": "Method not found"}}),
    };
    let mut stage = Stage {
        shared: &shared,
        outlet: &outlet,
        params,
        known: params["arguments"].as_object().cloned().unwrap_or_default(),
    };
    stage.known.insert("session".to_owned(), session.into());
    let mut reply = stage.perform(&play).await;
    (reply["jsonrpc"], reply["id"]) = ("2.0".into(), request["id"].clone());
    match play["end"].as_str() {
        Some("hang") => {
            outlet.closed().await;
            shared.received.lock().push((HeaderMap::new(), json!({"method": "closed"})));
        }
        Some("drop") => shared.sessions.lock().retain(|_, _| shared.era != Era::Sse),
        Some("resume") => {
            *shared.held_back.lock() = Some(event(&reply));
            let _ = outlet.send("id: 1\nretry: 10\ndata:\n\n".to_owned());
        }
        _ => drop(outlet.send(event(&reply))),
    }
}

struct Stage<'a> {
    shared: &'a Shared,
    outlet: &'a Outlet,
    params: &'a Value,
    known: Map<String, Value>,
}

impl Stage<'_> {
    async fn perform(&mut self, play: &Value) -> Value {
        let meta = &self.params["_meta"];
        let is_stateless = self.shared.era == Era::Stateless;
        let can =
            |ability: &str| !is_stateless || meta["io.modelcontextprotocol/clientCapabilities"].get(ability).is_some();
        if let Some(ability) = play["needs"].as_str().filter(|ability| !can(ability)) {
            return json!({"error": {"code": -32021, "message": "Missing", "data": {"requiredCapabilities": {ability: {}}}}});
        }
        for mut notice in play["notify"].as_array().cloned().unwrap_or_default() {
            (notice["jsonrpc"], notice["params"]["progressToken"]) = ("2.0".into(), meta["progressToken"].clone());
            notice["params"].as_object_mut().into_iter().for_each(|params| params.retain(|_, value| !value.is_null()));
            let _ = self.outlet.send(event(&notice));
        }
        let mut answers = self.params["inputResponses"].as_object().cloned().unwrap_or_default();
        let first = self.params["requestState"].as_str().and_then(|state| state.parse().ok()).unwrap_or(0);
        for (round, questions) in play["asks"].as_array().into_iter().flatten().enumerate().skip(first) {
            let mut questions = self.filled(questions).as_object().cloned().unwrap_or_default();
            let ability =
                |question: &Value| question["method"].as_str().unwrap_or_default().split('/').next().map(str::to_owned);
            questions.retain(|key, it| {
                !answers.contains_key(key) && (play["optional"] != true || ability(it).is_some_and(|it| can(&it)))
            });
            if is_stateless && !questions.is_empty() {
                return json!({"result": {"resultType": "input_required", "inputRequests": questions, "requestState": round.to_string()}});
            }
            for (key, question) in questions {
                answers.insert(key, self.ask(question).await);
            }
        }
        self.known.insert("answers".to_owned(), answers.into());
        match play.get("error") {
            Some(error) => json!({"error": error}),
            None => {
                json!({"result": self.filled(play.get("result").unwrap_or(&json!({"content": [{"type": "text", "text": "{answers}"}]})))})
            }
        }
    }

    async fn ask(&self, mut question: Value) -> Value {
        let id = self.shared.new_id();
        let (reply, replied) = oneshot::channel();
        (question["jsonrpc"], question["id"]) = ("2.0".into(), id.clone().into());
        self.shared.asked.lock().insert(id, reply);
        let _ = self.outlet.send(event(&question));
        let reply = replied.await.unwrap_or_default();
        reply.get("result").unwrap_or(&reply["error"]).clone()
    }

    fn filled(&self, value: &Value) -> Value {
        let fill = |json: String, (name, given): (&String, &Value)| match format!("{{{name}}}") {
            place if json.contains(&place) => {
                let quoted = Value::from(given.as_str().map_or_else(|| given.to_string(), str::to_owned)).to_string();
                json.replace(&place, &quoted[1..quoted.len() - 1])
            }
            _ => json,
        };
        serde_json::from_str(&self.known.iter().fold(value.to_string(), fill)).expect("JSON")
    }
}
