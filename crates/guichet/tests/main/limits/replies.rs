//! A call is answered before its client gives up, and one that goes on is joined by the identical call.

use axum::{http::StatusCode, response::IntoResponse};
use guichet_testkit::{Era, Site, Upstream, eventually, wait_until};
use serde_json::{Value, json};

use crate::{
    gateway::PLAY,
    harness::{ALLOW_ALL, Client, Clock, Server, Setup, has, read_until, rpc_message},
};

const STILL_RUNNING: &str = "This call is still running";

/// A script that tells `site` that it has begun, and ends with the first item of the queue `go`. A jump of the clock
/// may make its request fail.
fn held_script(site: &Site) -> Value {
    let script = format!(
        "await g.http.get('{}').catch(() => {{}}); while (!g.queue.peek('go')) await g.sleep(50); return 'the result'",
        site.url("/begun")
    );
    json!({"script": script, "timeout_seconds": 600})
}

async fn release(client: &Client) {
    client.ok("queue_enqueue", json!({"queue": "go", "data": 1})).await;
}

async fn quick_to_answer(site: &Site) -> Server {
    Setup::new(&format!("limits.reply_seconds = 2\n{ALLOW_ALL}"), &[&site.pattern()]).serve().await
}

async fn steps_of_scripts(server: &Server) -> Vec<String> {
    server
        .audited_decisions()
        .await
        .iter()
        .filter_map(|step| Some(step.strip_prefix("execute_script ")?.to_owned()))
        .collect()
}

#[tokio::test]
async fn a_call_that_is_approved_late_is_answered_within_the_minute_and_runs_once() {
    let site = Site::http().await;
    let clock = Clock::serve(Setup::new("", &[&site.pattern()])).await;
    let server = &clock.server;
    let client = server.client();
    let approve_late = async {
        server.waiting_request().await;
        clock.skip(35);
        server.answer(&["allow"]).await;
        site.await_hit("/begun").await;
    };
    has(clock.after(55, approve_late, client.error("execute_script", held_script(&site))).await, STILL_RUNNING);

    release(&client).await;
    assert_eq!(client.ok("execute_script", held_script(&site)).await, "the result");
    assert_eq!(site.hits("/begun").len(), 1);
    assert_eq!(steps_of_scripts(server).await, ["allowed_once", "joined"]);
}

#[tokio::test]
async fn an_operator_who_has_set_longer_times_gets_the_result_in_one_reply() {
    let site = Site::http().await;
    let settings =
        format!("servers.script.call_timeout_seconds = 300\nservers.data.call_timeout_seconds = 300\n{ALLOW_ALL}");
    let clock = Clock::serve(Setup::new(&settings, &[&site.pattern()])).await;
    let client = clock.server.client();
    let later = async {
        site.await_hit("/begun").await;
        clock.skip(120);
        release(&client).await;
    };
    assert_eq!(tokio::join!(client.ok("execute_script", held_script(&site)), later).0, "the result");
}

#[tokio::test]
async fn an_upstream_that_hangs_past_the_reply_still_counts_against_its_breaker() {
    let upstream = Upstream::start(Era::Stateless).await;
    let clock = Clock::serve(Setup::new(&upstream.settings_table("up"), &[])).await;
    let server = &clock.server;
    server.succeeds(&["server", "test", "up"]).await;
    let client = server.client();
    client.ok(PLAY, json!({})).await;
    upstream.intercept(|_, message| {
        (message["method"] == "server/discover").then(|| StatusCode::BAD_GATEWAY.into_response())
    });
    let calls = futures::future::join_all((0..3).map(|_| client.error(PLAY, json!({"end": "hang"}))));
    let begun = wait_until("three calls", async || upstream.received("tools/call").len() == 4);
    for reply in clock.after(55, begun, calls).await {
        has(reply, STILL_RUNNING);
    }
    clock.skip(5);
    let is_open = async || server.list_as_json(&["server", "list"]).await[0]["open_seconds"].as_u64();
    eventually("the breaker to open", is_open).await;
}

#[tokio::test]
async fn a_call_is_joined_until_its_result_is_delivered_and_then_runs_anew() {
    let site = Site::http().await;
    let server = quick_to_answer(&site).await;
    let client = server.client();
    for _ in 0..2 {
        has(client.error("execute_script", held_script(&site)).await, STILL_RUNNING);
    }
    release(&client).await;
    for runs in [1, 2] {
        let result = async || {
            Some(client.call("execute_script", held_script(&site)).await).filter(|result| result["isError"] == false)
        };
        has(eventually("the result", result).await.to_string(), "the result");
        assert_eq!(site.hits("/begun").len(), runs);
    }
}

#[tokio::test]
async fn identical_calls_each_run_in_other_conversations_or_if_none_was_answered_as_running() {
    let site = Site::http().await;
    let server = quick_to_answer(&site).await;
    let client = server.client();
    let call = async || has(client.error("execute_script", held_script(&site)).await, STILL_RUNNING);
    tokio::join!(call(), call());
    has(client.in_conversation("other").error("execute_script", held_script(&site)).await, STILL_RUNNING);
    wait_until("three runs", async || site.hits("/begun").len() == 3).await;
    assert_eq!(steps_of_scripts(&server).await, ["allowed"; 3]);
}

#[tokio::test]
async fn a_joined_call_outlives_a_lost_connection_and_ends_when_it_is_cancelled() {
    let site = Site::http().await;
    let settings = format!("limits.reply_seconds = 5\n{ALLOW_ALL}");
    let server = Setup::new(&settings, &[&site.pattern()]).serve().await;
    let bare = server.client().in_conversation("one");
    let in_session = bare.in_session("2025-06-18").await;
    has(bare.error("execute_script", held_script(&site)).await, STILL_RUNNING);
    let call = json!({"name": "execute_script", "arguments": held_script(&site), "_meta": {"progressToken": 1}});
    let join = async |client: &Client| {
        let mut response = client.open("POST", "/mcp", rpc_message("tools/call", call.clone())).await;
        read_until(&mut response, "is still running").await;
        response
    };
    let script_row =
        async || server.audited_calls().await.into_iter().find(|row| row["tool"] == "execute_script").unwrap();

    drop(join(&bare.with_header("accept", "application/json, text/event-stream")).await);
    wait_until("the join's row", async || steps_of_scripts(&server).await.len() == 2).await;
    assert_eq!(script_row().await["kind"], "intent");

    let _open = join(&in_session).await;
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    in_session.send("POST", "/mcp", cancel.to_string()).await;
    has(eventually("the end", async || script_row().await["error"].as_str().map(str::to_owned)).await, "cancelled");
}
