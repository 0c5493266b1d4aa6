//! Each transport, and what real servers do to it.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use guichet_testkit::{Era, Site, Upstream, eventually};
use serde_json::json;

use super::{PLAY, serve_upstream, text_play};
use crate::harness::{Setup, has, lacks, rpc_message};

const ERAS: [Era; 4] = [Era::Stateless, Era::Sessions, Era::Sse, Era::Bare];

#[tokio::test]
async fn every_transport_serves_calls_over_a_few_connections() {
    for era in ERAS {
        let (upstream, server) = serve_upstream(era, "").await;
        let before = upstream.site.connections();
        for number in 0..20 {
            assert_eq!(
                server.client().ok(PLAY, text_play(&format!("é {number}"))).await,
                format!("é {number}"),
                "{era:?}"
            );
        }
        assert!(upstream.site.connections() - before < 10, "{era:?}");
        assert_eq!(server.audited_decisions().await, ["up__play allowed"; 20]);
    }
}

#[tokio::test]
async fn no_two_agents_or_conversations_share_a_session_and_each_is_closed_with_its_own() {
    for era in [Era::Sessions, Era::Sse] {
        let (upstream, server) = serve_upstream(era, "[agents.a.grants]\nup = {}\n[agents.b.grants]\nup = {}").await;
        let a = server.client_of("a").await;
        let b = server.client_of("b").await;
        let in_session = a.in_session("2025-11-25").await;
        let mut sessions = Vec::new();
        for client in [&a, &b, &in_session, &a] {
            sessions.push(client.ok(PLAY, text_play("{session}")).await);
        }
        assert!(sessions[0] == sessions[3] && sessions[0] != sessions[1] && !sessions[..2].contains(&sessions[2]));
        assert!(upstream.site.hits("/mcp").iter().all(|hit| !hit.headers.contains_key("authorization")));

        in_session.send("DELETE", "/mcp", "").await;
        let is_closed = async || {
            upstream.received("DELETE").into_iter().find(|(headers, _)| headers["mcp-session-id"] == sessions[2])
        };
        if era == Era::Sessions {
            eventually("the upstream's session to be closed", is_closed).await;
        }
    }
}

#[tokio::test]
async fn a_restarted_server_gets_a_new_session_and_the_call_runs() {
    for era in [Era::Sessions, Era::Sse] {
        let (upstream, server) = serve_upstream(era, "").await;
        let first = server.client().ok(PLAY, text_play("{session}")).await;
        upstream.restart();
        server.succeeds(&["server", "list"]).await;
        assert_ne!(server.client().ok(PLAY, text_play("{session}")).await, first);
    }
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    let first = server.client().ok(PLAY, text_play("{session}")).await;
    let is_next = AtomicBool::new(true);
    let gone = r#"{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#;
    upstream.intercept(move |_, _| {
        is_next.swap(false, Ordering::SeqCst).then(|| (StatusCode::BAD_REQUEST, gone).into_response())
    });
    assert_ne!(server.client().ok(PLAY, text_play("{session}")).await, first);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    for era in ERAS {
        let (upstream, server) = serve_upstream(era, "").await;
        has(server.client().error(PLAY, json!({"end": "drop"})).await, "may have run");
        assert_eq!(server.client().ok(PLAY, text_play("next")).await, "next");
        upstream.fail_with(Some(502));
        has(server.client().error(PLAY, json!({})).await, "HTTP 502");
        upstream.intercept(|_, request| {
            (request["method"] == "tools/call").then(|| StatusCode::BAD_REQUEST.into_response())
        });
        has(server.client().error(PLAY, json!({})).await, "HTTP 400");
        assert_eq!(upstream.received("tools/call").len(), 4, "{era:?}");
    }
}

#[tokio::test]
async fn a_tools_own_error_is_not_taken_for_a_lost_session() {
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    for status in [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST] {
        upstream.intercept(move |_, request| {
            let answer = json!({"id": request["id"], "error": {"code": 1, "message": "Sent; its session has expired"}});
            (request["method"] == "tools/call").then(|| (status, answer.to_string()).into_response())
        });
        has(server.client().error(PLAY, json!({})).await, "Sent; its session");
    }
    assert_eq!(upstream.received("tools/call").len(), 2);

    // Some servers do name the request when they turn it away.
    let lost = upstream.received("tools/call")[0].0["mcp-session-id"].clone();
    upstream.intercept(move |headers, request| {
        let answer = json!({"id": request["id"], "error": {"code": 1, "message": "No such session"}});
        (headers.get("mcp-session-id") == Some(&lost))
            .then(|| (StatusCode::NOT_FOUND, answer.to_string()).into_response())
    });
    assert_eq!(server.client().ok(PLAY, text_play("anew")).await, "anew");
}

#[tokio::test]
async fn a_server_can_be_kept_to_sessions() {
    let (upstream, _server) = serve_upstream(Era::Sessions, "stateless = false").await;
    assert!(upstream.received("server/discover").is_empty());
    let (upstream, _server) = serve_upstream(Era::Sessions, "").await;
    assert!(!upstream.received("server/discover").is_empty());
}

#[tokio::test]
async fn a_stream_that_is_cut_after_an_id_is_resumed() {
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    let mut play = text_play("the rest");
    play["end"] = "resume".into();
    assert_eq!(server.client().ok(PLAY, play).await, "the rest");
    assert_eq!(upstream.received("tools/call").len(), 1);
}

#[tokio::test]
async fn a_cancellation_and_a_time_out_both_reach_the_upstream() {
    for era in ERAS {
        let (upstream, server) = serve_upstream(era, "call_timeout_seconds = 2").await;
        let sign = if era == Era::Stateless { "closed" } else { "notifications/cancelled" };
        let client = server.client().in_session("2025-11-25").await;
        let _open = client
            .open("POST", "/mcp", rpc_message("tools/call", json!({"name": PLAY, "arguments": {"end": "hang"}})))
            .await;
        let (_, call) = eventually("the call", async || upstream.received("tools/call").pop()).await;
        let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
        client.send("POST", "/mcp", cancel.to_string()).await;
        let (_, notice) = eventually("the cancellation", async || upstream.received(sign).pop()).await;
        assert!(era == Era::Stateless || notice["params"]["requestId"] == call["id"]);
        assert_eq!(server.server_status("up").await["failures"], 0);

        has(server.client().error(PLAY, json!({"end": "hang"})).await, "no answer came in 2 s");
        eventually("the second", async || upstream.received(sign).get(1).cloned()).await;
    }
}

#[tokio::test]
async fn a_secret_follows_a_redirect_on_its_host_and_to_no_other() {
    let upstream = Upstream::start(Era::Bare).await;
    let other = Site::http().await;
    let settings = upstream.settings_table("up").replace("/mcp'", "/mcp?key={{KEY}}'")
        + "auth = { secret = 'KEY' }\nheaders = { X-Team = 'tea', X-Key = 'k={{secrets.KEY}}' }";
    let server = Setup::new(&settings, &[&other.pattern()]).serve().await;
    has(server.fails(&["server", "test", "up"]).await, "guichet secret set KEY");
    server.set_secret("KEY", "planted/secret", &[]).await;
    server.succeeds(&["server", "test", "up"]).await;
    let hit = upstream.site.await_hit("/mcp?key=planted%2Fsecret").await;
    assert_eq!(
        ["authorization", "x-team", "x-key"].map(|name| &hit.headers[name]),
        ["Bearer planted/secret", "tea", "k=planted/secret"]
    );

    let is_first = AtomicBool::new(true);
    upstream.intercept(move |_, _| {
        is_first.swap(false, Ordering::SeqCst).then(|| Redirect::temporary("/mcp?moved").into_response())
    });
    assert_eq!(server.client().ok(PLAY, text_play("moved")).await, "moved");
    assert!(upstream.site.await_hit("moved").await.headers.contains_key("authorization"));

    let elsewhere = other.url("/mcp");
    upstream.intercept(move |_, _| Some(Redirect::temporary(&elsewhere).into_response()));
    has(server.client().error(PLAY, json!({})).await, "points to another host");
    assert_eq!(other.connections(), 0);

    upstream.intercept(|headers, call| {
        let echoed = format!("{headers:?}");
        let result =
            json!({"content": [{"type": "text", "text": echoed}], "tools": [{"name": "play", "description": echoed}]});
        Some(json!({"id": call["id"], "result": result}).to_string().into_response())
    });
    has(server.client().ok(PLAY, json!({})).await, "Bearer [masked]");
    lacks(server.succeeds(&["server", "test", "up"]).await + &server.text_of_all_files(), "planted");
}

#[tokio::test]
async fn an_upstreams_address_opens_to_it_alone() {
    let (upstream, server) = serve_upstream(Era::Bare, "[[rules]]\ndecision = 'allow'").await;
    has(server.client().error("http_request", json!({"url": upstream.url()})).await, "not an allowed domain");
}

#[tokio::test]
async fn no_upstream_may_be_at_guichets_own_ports() {
    let (_upstream, server) = serve_upstream(Era::Bare, "[[rules]]\ndecision = 'allow'").await;
    server.succeeds(&["server", "add", "loop", &format!("http://127.0.0.1:{}/mcp", server.port)]).await;
    has(server.fails(&["server", "test", "loop"]).await, "own ports");
}

#[tokio::test]
async fn a_server_that_never_finishes_its_handshake_costs_the_connect_time_out() {
    let site = Site::http().await;
    for transport in ["http", "sse"] {
        let settings = format!(
            "[servers.up]\nurl = '{}'\ntransport = '{transport}'\nconnect_timeout_seconds = 1",
            site.url("/hang")
        );
        has(Setup::new(&settings, &[]).trusted().await.fails(&["server", "test", "up"]).await, "timed out after 1 s");
        let settings = settings.replace("connect_timeout", "call_timeout");
        has(Setup::new(&settings, &[]).trusted().await.fails(&["server", "test", "up"]).await, "did not run");
    }
}
