//! How a client's user is told where to answer.

use guichet_testkit::wait_until;
use http_body_util::BodyExt;
use hyper::{Response, body::Incoming};
use serde_json::{Value, json};
use url::Position;

use crate::harness::{Client, NO_WAIT, Server, Setup, has, lacks, link_in, read_until, rpc_message, text};

fn url_elicitation() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}})
}

fn script_call(source: &str) -> Value {
    json!({"name": "execute_script", "arguments": {"script": source}})
}

/// The messages of a response's stream, one at a time.
struct Events {
    response: Response<Incoming>,
    unread: String,
}

impl Events {
    async fn of_call(client: &Client, params: Value) -> Self {
        Self { response: client.open("POST", "/mcp", rpc_message("tools/call", params)).await, unread: String::new() }
    }

    async fn next(&mut self) -> Value {
        loop {
            while let Some((line, rest)) = self.unread.split_once('\n') {
                let event = line.strip_prefix("data: ").and_then(|data| serde_json::from_str(data).ok());
                self.unread = rest.to_owned();
                if let Some(event) = event {
                    return event;
                }
            }
            let frame = self.response.frame().await.expect("another event").unwrap();
            self.unread += std::str::from_utf8(frame.data_ref().unwrap()).unwrap();
        }
    }

    async fn result(&mut self) -> String {
        loop {
            if let Some(result) = self.next().await.get("result") {
                return result.to_string();
            }
        }
    }
}

async fn call_stateless(server: &Server, capabilities: Value, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    let client = server.client().with_header("accept", "application/json, text/event-stream");
    let client = client.with_header("mcp-protocol-version", "2026-07-28");
    let client = client.with_header("mcp-method", "tools/call").with_header("mcp-name", text(&params["name"]));
    client.rpc("tools/call", params).await.json()["result"].take()
}

#[tokio::test]
async fn a_pending_reply_has_a_link_that_shows_the_request_only_to_the_operator() {
    let server = Setup::new(NO_WAIT, &[]).serve().await;
    has(server.client().script_error("return 'the earlier one'").await, "pending");
    let link = link_in(&server.client().script_error("return 'the linked one'").await);
    let request = server.pending_request().await;
    assert_eq!(&link[Position::BeforePath..], format!("/approvals?request={}", text(&request["id"])));

    let path = &link[Position::BeforePath..];
    let stranger = Client::new(link.port().unwrap()).with_header("accept", "text/html");
    let refusal = stranger.send("GET", path, "").await;
    assert_eq!((refusal.status, refusal.headers.get("set-cookie")), (401, None));
    has(&refusal.body, "guichet console");
    lacks(&refusal.body, "the linked one");
    let answer_path = format!("/approvals/answer?id={}", text(&request["id"]));
    assert_eq!(stranger.send("POST", &answer_path, r#"{"allow": "once"}"#).await.status, 401);

    let console = server.console().await;
    let page = console.send("GET", path, "").await.body;
    assert!(page.find("the linked one").unwrap() < page.find("the earlier one").unwrap());
    console.post(&answer_path, json!({"allow": "once"})).await;
    has(console.send("GET", path, "").await.body, "no longer waits");
    assert_eq!(server.client().script("return 'the linked one'").await, "the linked one");
}

#[tokio::test]
async fn the_link_follows_console_url_for_all_but_a_public_widget() {
    let agents = "[agents.staff.grants]\ndata = {}\n[agents.public]\nsurface = 'widget'\ngrants = { data = {} }\n";
    let setup = Setup::new(&format!("{NO_WAIT}{agents}[[rules]]\ndecision = 'ask'"), &[]).trusted().await;
    std::fs::write(setup.home.join("config.toml"), "console_url = 'https://console.example/path'").unwrap();
    has(setup.fails(&["serve", "--port", "0"]).await, "not the console's address");
    std::fs::write(setup.home.join("config.toml"), "console_url = 'https://console.example/'").unwrap();
    let server = setup.serve().await;

    let pending = async |agent| server.client_of(agent).await.error("store_collections", json!({})).await;
    has(pending("staff").await, "https://console.example/approvals?request=");
    let for_the_public = pending("public").await;
    has(&for_the_public, "pending");
    lacks(for_the_public, "console.example");
    let behind_the_proxy = server.console().await.with_header("host", "console.example");
    assert_eq!(behind_the_proxy.send("GET", "/approvals", "").await.status, 200);
}

#[tokio::test]
async fn progress_has_the_link_of_a_call_and_of_a_scripts_own_call() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client().in_session("2025-11-25").await;
    let mut params = script_call("g.store.clear('c'); return 'done'");
    params["_meta"] = json!({"progressToken": 1});
    let mut events = Events::of_call(&client, params).await;
    for tool in ["execute_script", "store_clear"] {
        let id = server.waiting_request().await["id"].take();
        let progress = loop {
            let progress = text(&events.next().await["params"]["message"]).to_owned();
            if progress.contains(tool) {
                break progress;
            }
        };
        assert_eq!(link_in(&progress).query().unwrap(), format!("request={}", text(&id)));
        server.answer(&["allow"]).await;
    }
    has(events.result().await, "done");
}

#[tokio::test]
async fn a_session_is_sent_to_the_console_and_its_reaction_decides_nothing() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client().in_session_with("2025-11-25", url_elicitation()).await;
    let mut notices = client.open("GET", "/mcp", "").await;
    let cases = [
        (Some(json!({"result": {"action": "accept"}})), "deny", "The operator denied"),
        (Some(json!({"result": {"action": "decline"}})), "allow", "it ran"),
        (Some(json!({"error": {"code": -32603, "message": "No browser."}})), "allow", "it ran"),
        (None, "allow", "it ran"),
    ];
    for (reaction, decision, outcome) in cases {
        let mut events = Events::of_call(&client, script_call("return 'it ran'")).await;
        let question = events.next().await;
        let id = server.waiting_request().await["id"].take();
        assert_eq!(json!([question["method"], question["params"]["mode"]]), json!(["elicitation/create", "url"]));
        assert_eq!(question["params"]["elicitationId"], id);
        has(text(&question["params"]["url"]), format!("/approvals?request={}", text(&id)));
        if let Some(mut reaction) = reaction {
            reaction["jsonrpc"] = "2.0".into();
            reaction["id"] = question["id"].clone();
            assert_eq!(client.send("POST", "/mcp", reaction.to_string()).await.status, 202);
        }
        server.answer(&[decision]).await;
        has(events.result().await, outcome);
        if decision == "deny" {
            read_until(&mut notices, "notifications/elicitation/complete").await;
        }
    }
    read_until(&mut notices, "notifications/cancelled").await;
}

#[tokio::test]
async fn codex_is_shown_in_a_form_the_http_link_that_it_declines_unseen() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client().with_header("accept", "application/json, text/event-stream");
    let codex = json!({"name": "codex-mcp-client", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": url_elicitation(), "clientInfo": codex});
    let welcome = client.rpc("initialize", hello).await;
    let client = client.with_header("mcp-session-id", welcome.headers["mcp-session-id"].to_str().unwrap());
    let react = async |question: &Value, action: &str| {
        let reaction = json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": action}});
        client.send("POST", "/mcp", reaction.to_string()).await;
    };

    let mut events = Events::of_call(&client, script_call("return 'it ran'")).await;
    let question = events.next().await;
    react(&question, "decline").await;
    let form = events.next().await;
    assert_eq!(link_in(text(&form["params"]["message"])).as_str(), text(&question["params"]["url"]));
    react(&form, "accept").await;
    server.answer(&["deny"]).await;
    has(events.result().await, "The operator denied");
}

#[tokio::test]
async fn a_stateless_client_is_sent_there_once_and_its_retry_joins_the_request() {
    let server = Setup::new("", &[]).serve().await;
    for (action, decision, outcome) in [("accept", "deny", "The operator denied"), ("decline", "allow", "it ran")] {
        let mut params = script_call("return 'it ran'");
        let asked = call_stateless(&server, url_elicitation(), params.clone()).await;
        let (key, question) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
        let id = server.pending_request().await["id"].take();
        assert_eq!(question["params"]["mode"], "url");
        has(text(&question["params"]["url"]), format!("/approvals?request={}", text(&id)));

        params["requestState"] = asked["requestState"].clone();
        params["inputResponses"] = json!({key: {"action": action}});
        let decisions = [decision];
        let (result, request) =
            tokio::join!(call_stateless(&server, url_elicitation(), params), server.answer(&decisions));
        assert_eq!(request["id"], id);
        has(result.to_string(), outcome);
    }
}

#[tokio::test]
async fn an_approval_given_while_a_stateless_clients_dialog_is_open_runs_at_its_retry() {
    let server = Setup::new("", &[]).serve().await;
    let mut params = script_call("return 'it ran'");
    params["requestState"] = call_stateless(&server, url_elicitation(), params.clone()).await["requestState"].take();
    server.allow_pending(&[]).await;
    assert_eq!(server.audited_decisions().await, ["execute_script pending"]);
    has(call_stateless(&server, url_elicitation(), params).await.to_string(), "it ran");
}

#[tokio::test]
async fn no_dialog_opens_without_the_ability_for_a_retry_beside_an_open_console_or_when_turned_off() {
    let server = Setup::new(NO_WAIT, &[]).serve().await;
    let is_asked = async |capabilities, source: &str| {
        let result = call_stateless(&server, capabilities, script_call(source)).await;
        has(result.to_string(), "/approvals?request=");
        result.get("inputRequests").is_some()
    };
    assert!(!is_asked(json!({"elicitation": {}}), "'forms only'").await);
    assert!(is_asked(url_elicitation(), "'new'").await);
    assert!(!is_asked(url_elicitation(), "'new'").await);

    let takeover = call_stateless(&server, url_elicitation(), json!({"name": "request_takeover"})).await;
    has(text(&takeover["content"][0]["text"]), "pending");

    let open_page = server.console().await.open("GET", "/events", "").await;
    assert!(!is_asked(url_elicitation(), "'console open'").await);
    drop(open_page);
    let mut attempts = 0;
    wait_until("a dialog once the console has closed", async || {
        attempts += 1;
        is_asked(url_elicitation(), &attempts.to_string()).await
    })
    .await;

    server.write("guichet.toml", format!("{NO_WAIT}elicit = false"));
    server.await_log("Reloaded").await;
    assert!(!is_asked(url_elicitation(), "'turned off'").await);
}
