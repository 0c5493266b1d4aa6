//! Probes and breakers. How a breaker's pause grows is tested in the gate, where the clock can be moved.

use guichet_testkit::{Era, eventually, wait_until};
use serde_json::json;

use super::{PLAY, serve_upstream, text_play};
use crate::harness::{Setup, has};

#[tokio::test]
async fn three_failures_in_a_row_open_the_breaker_and_a_tools_own_errors_do_not() {
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    let client = server.client();
    let own_errors = [
        json!({"result": {"isError": true, "content": [{"type": "text", "text": "Oops"}]}}),
        json!({"error": {"code": -32603, "message": "Oops"}}),
    ];
    for play in own_errors.iter().cycle().take(8) {
        has(client.error(PLAY, play.clone()).await, "Oops");
    }
    upstream.fail_with(Some(503));
    for _ in 0..3 {
        has(client.error(PLAY, json!({})).await, "HTTP 503");
    }
    upstream.fail_with(None);
    has(client.error(PLAY, json!({})).await, "breaker is open");
    assert_eq!(
        (upstream.received("tools/call").len(), server.audited_decisions().await.pop().unwrap()),
        (11, "up__play unavailable".to_owned())
    );
    has(server.succeeds(&["server", "list"]).await, "breaker open for");
    client.ok_without_arguments("domain_list").await;

    server.succeeds(&["server", "test", "up"]).await;
    assert_eq!(client.ok(PLAY, text_play("back")).await, "back");
}

#[tokio::test]
async fn a_probe_notes_each_good_contact_finds_an_outage_and_lists_nothing() {
    let probed = async |era| {
        let (upstream, server) = serve_upstream(era, "health_interval_seconds = 1").await;
        let first = server.server_status("up").await["last_good_contact"].take();
        let lists = upstream.received("tools/list").len();
        wait_until("a later contact", async || server.server_status("up").await["last_good_contact"] != first).await;
        upstream.fail_with(Some(500));
        eventually("the breaker", async || server.server_status("up").await["open_seconds"].as_u64()).await;
        assert_eq!((upstream.received("tools/list").len(), server.audited_decisions().await.len()), (lists, 0));
    };
    futures::future::join_all([Era::Stateless, Era::Sessions, Era::Sse, Era::Bare].map(probed)).await;
}

#[tokio::test]
async fn a_built_in_server_has_a_probe_and_a_breaker_too() {
    let setup = Setup::new("[servers.data]\nhealth_interval_seconds = 1", &[]).with_chromium_script("exit 1");
    let server = setup.serve().await;
    let blank = json!({"url": "about:blank"});
    for _ in 0..3 {
        has(server.client().error("navigate", blank.clone()).await, "Chromium did not start");
    }
    has(server.client().error("navigate", blank).await, "breaker is open");
    assert_eq!(server.server_status("browser").await["failures"], 3);
    eventually("a probe", async || server.server_status("data").await["last_good_contact"].as_str().map(drop)).await;
}
