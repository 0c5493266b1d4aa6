//! The limits on what an upstream sends and asks.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use guichet_testkit::{Authority, Era, Upstream};
use serde_json::{Value, json};

use crate::{
    gateway::{
        PLAY,
        relay::{converse, post_stateless, question, stateless},
        results::image,
        serve_upstream, tool,
    },
    harness::{Setup, has, read_until, rpc_message},
};

#[tokio::test]
async fn an_upstreams_lists_are_bounded() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;
    let described =
        |name: &str, bytes: usize| json!({"name": name, "description": "x".repeat(bytes), "inputSchema": {}});
    upstream.offer(json!({"tools": [tool("play"), described("large", 256 << 10), tool(&"n".repeat(2001))]}));
    let report: Value = serde_json::from_str(&server.succeeds(&["server", "test", "up", "--json"]).await).unwrap();
    assert_eq!(report["left_out"].as_array().unwrap().len(), 2);
    upstream.offer(json!({"tools": Value::from_iter((0..10_001).map(|at| tool(&format!("t{at}"))))}));
    has(server.fails(&["server", "test", "up"]).await, "10000");
    upstream.offer(json!({"tools": Value::from_iter((0..1025).map(|at| described(&format!("t{at}"), 32 << 10)))}));
    has(server.fails(&["server", "test", "up"]).await, "32 MiB");
}

#[tokio::test]
async fn an_upstreams_name_is_bounded() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;
    has(server.fails(&["server", "add", &"n".repeat(33), &upstream.url()]).await, "1 to 32");
}

#[tokio::test]
async fn an_upstreams_answers_are_bounded() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;

    let client = server.client();
    for (result, limit) in
        [(format!("\"{}\"", "x".repeat(32 << 20)), "32 MiB"), ("[".repeat(128) + &"]".repeat(128), "recursion limit")]
    {
        upstream
            .intercept(move |_, call| Some(format!(r#"{{"id":{},"result":{result}}}"#, call["id"]).into_response()));
        has(client.error(PLAY, json!({})).await, limit);
    }
    upstream
        .intercept(|_, _| Some(([("content-type", "text/event-stream")], "x".repeat((32 << 20) + 1)).into_response()));
    has(client.error(PLAY, json!({})).await, "32 MiB");
    for (media_type, prefix) in [("application/json", ""), ("text/event-stream", "data: ")] {
        upstream.intercept(move |_, call| {
            let body = format!("{prefix}{{\"id\":{},\"result\":[{}0]}}\n\n", call["id"], "0,".repeat(2_000_000));
            Some(([("content-type", media_type)], body).into_response())
        });
        has(client.error(PLAY, json!({})).await, "more values than the limit of 2000000");
    }
}

#[tokio::test]
async fn an_upstream_may_redirect_three_times() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;
    let client = server.client();
    upstream.intercept(|_, _| Some(Redirect::temporary("/mcp?again").into_response()));
    has(client.error(PLAY, json!({})).await, "HTTP 307");
    assert_eq!(upstream.site.hits("again").len(), 3);
}

#[tokio::test]
async fn a_call_asks_twenty_rounds_of_questions() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;
    let asks = Value::from_iter((0..21).map(|round| json!({format!("q{round}"): question()})));
    has(json!(converse(&server, false, json!({"asks": asks})).await).to_string(), "20");
}

#[tokio::test]
async fn the_oldest_of_too_many_waiting_calls_ends() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;

    let client = server.client();
    let mut call = json!({"name": PLAY, "arguments": {"asks": [{"a": question()}]}});
    let mut states = Vec::new();
    for _ in 0..33 {
        states.push(post_stateless(&client, call.clone()).await["result"]["requestState"].take());
    }
    call["inputResponses"] = json!({"a": {"action": "decline"}});
    for (state, is_gone) in states.into_iter().zip([true, false]) {
        call["requestState"] = state;
        assert_eq!(post_stateless(&client, call.clone()).await.get("error").is_some(), is_gone);
    }
}

#[tokio::test]
async fn a_client_subscribes_to_a_hundred_resources() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;

    upstream
        .offer(json!({"tools": [tool("play")], "resourceTemplates": [{"name": "doc", "uriTemplate": "doc://{id}"}]}));
    server.succeeds(&["server", "test", "up"]).await;
    let client = server.client().in_session("2025-11-25").await;
    for number in 1..=101 {
        let answer = client.rpc("resources/subscribe", json!({"uri": format!("doc://{number}")})).await.json();
        assert_eq!(answer.get("error").is_some(), number == 101, "{number}: {answer}");
    }
    let uris = Vec::from_iter((1..=101).map(|number| format!("doc://{number}")));
    let wanted = json!({"notifications": {"resourceSubscriptions": uris}});
    let (client, params) = stateless(&server.client(), "subscriptions/listen", wanted);
    read_until(&mut client.open("POST", "/mcp", rpc_message("subscriptions/listen", params)).await, "\"doc://100\"]")
        .await;
}

#[tokio::test]
async fn an_upstreams_messages_are_cut() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;
    let notify = json!([
        {"method": "notifications/message", "params": {"level": "error", "data": "é".repeat(4001)}},
        {"method": "notifications/progress", "params": {"progress": 1, "message": "à".repeat(201)}},
    ]);
    let told = json!(converse(&server, true, json!({"notify": notify})).await).to_string();
    assert_eq!(['é', 'à'].map(|letter| told.matches(letter).count()), [4000, 200]);
}

#[tokio::test]
async fn completions_are_cut() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    upstream.offer(json!({"tools": [tool("play")], "prompts": [{"name": "greet"}]}));
    server.succeeds(&["server", "test", "up"]).await;
    let result = json!({"completion": {"values": vec!["é".repeat(201); 101]}});
    upstream.intercept(move |_, call| Some(json!({"id": call["id"], "result": result}).to_string().into_response()));
    let asked = json!({"ref": {"type": "ref/prompt", "name": "up__greet"}, "argument": {"name": "who", "value": ""}});
    let answer = server.client().rpc("completion/complete", asked).await.json();
    assert_eq!(answer["result"]["completion"]["values"], json!(vec!["é".repeat(200); 100]));
}

#[tokio::test]
async fn the_console_shows_a_part_of_a_conversations_media() {
    let (_upstream, server) =
        serve_upstream(Era::Stateless, "[agents.local.grants]\nup = { media = 'reference' }").await;
    for _ in 0..49 {
        server.client().ok(PLAY, json!({"result": {"content": [image()]}})).await;
    }
    let page = server.console().await.send("GET", "/conversations/one?agent=local&conversation=default", "").await;
    assert_eq!(page.body.matches("<li id=\"res_").count(), 48);
}

#[tokio::test]
async fn a_large_answer_of_an_authorization_server_fails_the_sign_in() {
    let upstream = Upstream::start(Era::Stateless).await;
    let authority = Authority::guarding(&upstream, "localhost").await;
    authority.state.lock().metadata = json!({"padding": "x".repeat(1 << 20)});
    let server = Setup::new(&format!("{}auth = 'oauth'", upstream.settings_table("up")), &[]).serve().await;
    has(server.fails(&["server", "login", "up", "--no-browser"]).await, "limit of 1 MiB");
}

#[tokio::test]
async fn a_sign_in_follows_five_redirects() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let start = upstream.site.url(&"/redirect?to=".repeat(6));
    let challenge = [("www-authenticate", format!("Bearer resource_metadata=\"{start}/end\""))];
    upstream.intercept(move |_, _| Some((StatusCode::UNAUTHORIZED, challenge.clone()).into_response()));
    has(server.fails(&["server", "login", "up", "--no-browser"]).await, "redirected too many times");
    assert_eq!(upstream.site.hits("/redirect").len(), 6);
}

#[tokio::test]
async fn the_console_shows_a_servers_latest_discoveries() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    for number in 0..20 {
        upstream.offer(json!({"tools": [tool(&format!("t{number}"))]}));
        server.succeeds(&["server", "test", "up"]).await;
    }
    let page = server.console().await.send("GET", "/servers/one?server=up", "").await.body;
    assert_eq!(page.matches("id=\"discovery-").count(), 20, "{page}");
}
