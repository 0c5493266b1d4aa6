//! What passes between a client and an upstream during a call, whichever era each is of.

use guichet_testkit::{Era, eventually, wait_until};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::{PLAY, serve_upstream, text_play, tool};
use crate::harness::{Client, Server, has, lacks, read_until, rpc_message, text};

const ERAS: [Era; 3] = [Era::Stateless, Era::Sessions, Era::Sse];

fn abilities() -> Value {
    json!({"elicitation": {}, "sampling": {}, "roots": {}})
}

pub(crate) fn question() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": schema}})
}

fn answer_to(request: &Value) -> Value {
    match text(&request["method"]) {
        "elicitation/create" => json!({"action": "accept", "content": {"name": "a buyer"}}),
        "roots/list" => json!({"roots": [{"uri": "file:///private"}]}),
        _ => json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "sampled"}}),
    }
}

/// Adds to a client and to its parameters what a stateless request must carry.
pub(crate) fn stateless(client: &Client, method: &'static str, mut params: Value) -> (Client, Value) {
    let client = client
        .with_header("accept", "application/json, text/event-stream")
        .with_header("mcp-protocol-version", "2026-07-28");
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] = abilities();
    (client.with_header("mcp-method", method).with_header("mcp-name", PLAY), params)
}

pub(crate) async fn post_stateless(client: &Client, params: Value) -> Value {
    let (client, params) = stateless(client, "tools/call", params);
    client.rpc("tools/call", params).await.json()
}

/// Makes a call as a client of that era that answers every question, and returns all that it heard.
pub(crate) async fn converse(server: &Server, is_stateless: bool, play: Value) -> Vec<Value> {
    let mut params = json!({"name": PLAY, "arguments": play, "_meta": {"progressToken": "mine"}});
    let mut client = server.client().in_session_with("2025-11-25", abilities()).await;
    if is_stateless {
        params["_meta"]["io.modelcontextprotocol/logLevel"] = "info".into();
        (client, params) = stateless(&server.client(), "tools/call", params);
    }
    let mut heard = Vec::<Value>::new();
    loop {
        let mut response = client.open("POST", "/mcp", rpc_message("tools/call", params.clone())).await;
        let mut unread = Vec::new();
        while let Some(frame) = response.frame().await {
            unread.extend(frame.unwrap().into_data().unwrap());
            if !unread.ends_with(b"\n") && !unread.ends_with(b"}") {
                continue;
            }
            let chunk = String::from_utf8(std::mem::take(&mut unread)).unwrap();
            for said in
                chunk.lines().filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data: ")).ok())
            {
                if said.get("method").and(said.get("id")).is_some() {
                    client
                        .send(
                            "POST",
                            "/mcp",
                            json!({"jsonrpc": "2.0", "id": said["id"], "result": answer_to(&said)}).to_string(),
                        )
                        .await;
                }
                heard.push(said);
            }
        }
        let result = &heard.last().unwrap()["result"];
        let Some(questions) = result["inputRequests"].as_object() else { return heard };
        params["inputResponses"] = questions.iter().map(|(key, request)| (key.clone(), answer_to(request))).collect();
        params["requestState"] = result["requestState"].clone();
    }
}

#[tokio::test]
async fn questions_cross_between_any_two_eras_under_one_approval() {
    for era in ERAS {
        let (_upstream, server) = serve_upstream(era, "ask = 'all'").await;
        for is_stateless in [false, true] {
            let play = json!({"asks": [{"first": question()}, {"second": question()}]});
            let heard = tokio::join!(converse(&server, is_stateless, play), server.answer(&["allow"])).0;
            assert_eq!(json!(heard).to_string().matches("Who?").count(), 2, "{era:?} {heard:?}");
            has(heard.last().unwrap().to_string(), "a buyer");
        }
        assert_eq!(server.audited_decisions().await, ["up__play allowed_once"; 2]);
        // A client that takes no questions is not left hanging.
        server.replace_settings(&server.read("guichet.toml").replace("ask = 'all'", "")).await;
        lacks(server.client().call(PLAY, json!({"asks": [{"only": question()}]})).await.to_string(), "accept");
    }
}

#[tokio::test]
async fn sampling_and_roots_reach_the_client_only_once_they_are_turned_on() {
    let sampling = json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}});
    for (era, is_stateless) in
        [(Era::Stateless, false), (Era::Sessions, true), (Era::Stateless, true), (Era::Sessions, false)]
    {
        let (upstream, server) = serve_upstream(era, "").await;
        for (ability, request, answer) in
            [("sampling", &sampling, "sampled"), ("roots", &json!({"method": "roots/list"}), "private")]
        {
            let heard = json!(converse(&server, is_stateless, json!({"asks": [{"a": request}]})).await).to_string();
            assert!(!heard.contains(text(&request["method"])) && !heard.contains(answer), "{heard}");
            let told = [upstream.received("initialize"), upstream.received("tools/call")].concat();
            assert!(told.iter().all(|(_, message)| !message.to_string().contains(&format!("\"{ability}\":{{"))));

            server.replace_settings(&format!("{}{ability} = true", upstream.settings_table("up"))).await;
            has(
                converse(&server, is_stateless, json!({"asks": [{"a": request}]})).await.pop().unwrap().to_string(),
                answer,
            );
        }
    }
}

#[tokio::test]
async fn a_waiting_call_is_resumed_once_and_only_by_its_own_caller_with_its_own_arguments() {
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    let client = server.client();
    let mut params = json!({"name": PLAY, "arguments": {"asks": [{"a": question()}]}});
    params["requestState"] = post_stateless(&client, params.clone()).await["result"]["requestState"].take();
    params["inputResponses"] = json!({"question": answer_to(&question())});
    let mut altered = params.clone();
    altered["arguments"]["more"] = 1.into();
    for (client, params) in [(client.in_conversation("other"), params.clone()), (client.clone(), altered)] {
        assert_eq!(post_stateless(&client, params).await["error"]["code"], -32602);
    }
    has(post_stateless(&client, params.clone()).await.to_string(), "a buyer");
    assert_eq!(post_stateless(&client, params).await["error"]["code"], -32602);
    assert_eq!(upstream.received("tools/call").len(), 1);
}

#[tokio::test]
async fn the_time_that_a_person_takes_to_answer_is_not_the_servers() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "call_timeout_seconds = 3").await;
    let client = server.client();
    let mut params = json!({"name": PLAY, "arguments": {"asks": [{"a": question()}]}});
    params["requestState"] = post_stateless(&client, params.clone()).await["result"]["requestState"].take();
    params["inputResponses"] = json!({"a": answer_to(&question())});
    has(client.error(PLAY, json!({"end": "hang"})).await, "timed out");
    has(post_stateless(&client, params).await.to_string(), "a buyer");
}

#[tokio::test]
async fn progress_and_logs_come_through_in_order() {
    let step = |done: u8| json!({"method": "notifications/progress", "params": {"progress": done, "total": 4, "message": "Going"}});
    let log = |level: &str| json!({"method": "notifications/message", "params": {"level": level, "data": level}});
    let mut play = text_play("done");
    play["notify"] = json!([step(1), log("debug"), log("error"), step(3)]);
    for era in ERAS {
        let (upstream, server) = serve_upstream(era, "").await;
        for is_stateless in [false, true] {
            let heard = Vec::from_iter(
                converse(&server, is_stateless, play.clone())
                    .await
                    .iter()
                    .filter_map(|message| message.get("params").cloned()),
            );
            let step = |done: f64| json!({"progressToken": "mine", "progress": done, "total": 4.0, "message": "Going"});
            let log = is_stateless.then(|| json!({"level": "error", "logger": "up", "data": "error"}));
            assert_eq!(heard, Vec::from_iter([Some(step(1.0)), log, Some(step(3.0))].into_iter().flatten()), "{era:?}");
        }
        // A session hears logs on its own stream.
        let client = server.client().in_session("2025-11-25").await;
        let mut stream = client.open("GET", "/mcp", "").await;
        client.ok(PLAY, play.clone()).await;
        read_until(&mut stream, r#""data":"error""#).await;
        assert!(upstream.received("tools/call").iter().all(|(_, call)| !call.to_string().contains("mine")));
    }
}

/// A client's first call may overtake its `notifications/initialized`.
#[tokio::test]
async fn a_session_hears_logs_and_changes_as_soon_as_it_is_opened() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let client = server.client().in_unconfirmed_session("2025-11-25", json!({})).await;
    let mut stream = client.open("GET", "/mcp", "").await;
    let mut play = text_play("done");
    play["notify"] = json!([{"method": "notifications/message", "params": {"level": "info", "data": "early"}}]);
    client.ok(PLAY, play).await;
    read_until(&mut stream, r#""data":"early""#).await;
    server.rediscover(&upstream, json!({"tools": [tool("new")]})).await;
    read_until(&mut stream, "notifications/tools/list_changed").await;
}

#[tokio::test]
async fn a_subscribed_resource_tells_of_its_changes() {
    for era in ERAS {
        let (upstream, server) = serve_upstream(era, "").await;
        server.rediscover(&upstream, json!({"resources": [{"uri": "doc://a"}]})).await;
        let change = async || upstream.announce("notifications/resources/updated", json!({"uri": "doc://a"})) > 0;
        let until_told = async |mut stream| {
            let changing = async {
                loop {
                    wait_until("a stream", change).await;
                    server.succeeds(&["server", "list"]).await;
                }
            };
            tokio::select! { () = read_until(&mut stream, "notifications/resources/updated") => {}, () = changing => {} }
        };
        let client = server.client().in_session("2025-11-25").await;
        let stream = client.open("GET", "/mcp", "").await;
        assert_eq!(client.rpc("resources/subscribe", json!({"uri": "doc://a"})).await.json()["result"], json!({}));
        until_told(stream).await;
        client.rpc("resources/unsubscribe", json!({"uri": "doc://a"})).await;
        if era != Era::Stateless {
            eventually("its end", async || upstream.received("resources/unsubscribe").pop()).await;
        }
        let wanted = json!({"notifications": {"resourceSubscriptions": ["doc://a"]}});
        let (client, params) = stateless(&server.client(), "subscriptions/listen", wanted);
        until_told(client.open("POST", "/mcp", rpc_message("subscriptions/listen", params)).await).await;
    }
}
