//! What real upstreams send and expect, beyond what a tidy one does.

use std::{
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
};

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use guichet_testkit::{Era, Upstream};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::{PLAY, serve_upstream, text_play, tool};
use crate::harness::{Server, has, rpc_message, text};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const PAGE: &str = "https://shop.example/connect";

type Pack = fn(&[u8]) -> Vec<u8>;

/// Answers each call with the JSON string `literal` as its text, in a body that `pack` encodes.
fn answer_calls(upstream: &Upstream, literal: String, content_type: &'static str, encoding: &'static str, pack: Pack) {
    upstream.intercept(move |_, request| {
        if request["method"] != "tools/call" {
            return None;
        }
        let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": text_play("TEXT")["result"]});
        let answer = answer.to_string().replace("\"TEXT\"", &literal);
        let body = if content_type == EVENTS { format!("data: {answer}\n\n") } else { answer };
        let headers = [(header::CONTENT_TYPE, content_type), (header::CONTENT_ENCODING, encoding)];
        Some((headers, pack(body.as_bytes())).into_response())
    });
}

fn unpacked(body: &[u8]) -> Vec<u8> {
    body.to_vec()
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

fn deflate(body: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

/// Writes a short body as one stored block of RFC 7932, followed by an empty last block.
fn brotli(body: &[u8]) -> Vec<u8> {
    let block_header = ((body.len() - 1) << 4) | (1 << 20);
    let mut packed = block_header.to_le_bytes()[..3].to_vec();
    packed.extend(body);
    packed.push(0b11);
    packed
}

async fn serve_tool_with_a_nullable_argument() -> (Upstream, Server) {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let mut assign = tool("assign");
    assign["inputSchema"]["properties"] = json!({"assignee": {"type": ["string", "null"]}, "note": {"type": "string"}});
    server.rediscover(&upstream, json!({"tools": [assign]})).await;
    (upstream, server)
}

#[tokio::test]
async fn a_null_that_fits_reaches_the_upstream() {
    let (upstream, server) = serve_tool_with_a_nullable_argument().await;
    let arguments = json!({"assignee": null, "undeclared": [null, {"a": null}]});
    server.client().ok("up__assign", arguments.clone()).await;
    assert_eq!(upstream.received("tools/call")[0].1["params"]["arguments"], arguments);
}

#[tokio::test]
async fn a_null_that_does_not_fit_is_passed_on_too_and_any_other_misfit_is_refused() {
    let (upstream, server) = serve_tool_with_a_nullable_argument().await;
    has(server.client().error("up__assign", json!({"assignee": 7, "note": null})).await, "do not fit");
    assert!(upstream.received("tools/call").is_empty());
    let arguments = json!({"assignee": null, "note": null});
    server.client().ok("up__assign", arguments.clone()).await;
    assert_eq!(upstream.received("tools/call")[0].1["params"]["arguments"], arguments);
}

#[tokio::test]
async fn half_an_emoji_costs_one_character_of_a_result() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    for content_type in [JSON, EVENTS] {
        answer_calls(&upstream, r#""whole \ud83d\ude00, cut \ud83d""#.to_owned(), content_type, "identity", unpacked);
        assert_eq!(server.client().ok_without_arguments(PLAY).await, "whole \u{1f600}, cut \u{fffd}");
    }
}

#[tokio::test]
async fn a_compressed_answer_is_unpacked() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let encodings: [(&str, Pack); 3] = [("gzip", gzip), ("deflate", deflate), ("br", brotli)];
    for (encoding, pack) in encodings {
        for content_type in [JSON, EVENTS] {
            let said = format!("{content_type} in {encoding}");
            answer_calls(&upstream, json!(said).to_string(), content_type, encoding, pack);
            assert_eq!(server.client().ok_without_arguments(PLAY).await, said);
        }
    }
}

#[tokio::test]
async fn a_compressed_answer_is_held_to_the_limit_once_it_is_unpacked() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;
    let padded = |body: &[u8]| {
        // A gzip body may have many members, so the spaces are compressed only once.
        let spaces = gzip(&vec![b' '; 1 << 20]);
        [spaces.repeat(33), gzip(body)].concat()
    };
    answer_calls(&upstream, json!("small").to_string(), JSON, "gzip", padded);
    has(server.client().error(PLAY, json!({})).await, "more than the limit of 32 MiB");
    answer_calls(&upstream, json!("small").to_string(), JSON, "gzip", gzip);
    assert_eq!(server.client().ok_without_arguments(PLAY).await, "small");
}

#[tokio::test]
async fn an_answer_that_cannot_be_unpacked_is_said_to_be_so() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;
    for (encoding, cause) in [("gzip", "Its compressed answer is damaged"), ("zstd", "compressed with zstd")] {
        answer_calls(&upstream, json!("text").to_string(), JSON, encoding, unpacked);
        let error = server.client().error(PLAY, json!({})).await;
        has(&error, cause);
        has(error, "may have run");
    }
}

#[tokio::test]
async fn the_agent_is_told_how_long_a_busy_upstream_wants_it_to_wait() {
    let (upstream, server) = serve_upstream(Era::Bare, "").await;
    upstream.intercept(|_, _| Some((StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "37")]).into_response()));
    let error = server.client().error(PLAY, json!({})).await;
    has(error, "The server up answered with HTTP 429 Too Many Requests. Wait 37 s before you call it again.");
    assert_eq!(upstream.received("tools/call").len(), 1);
    assert_eq!(server.server_status("up").await["failures"], 0);
}

/// Discovers an upstream whose first page ends with an empty cursor, and that gives `second_reply` for that cursor.
async fn discover_with_an_empty_cursor(second_reply: Value) -> String {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    upstream.intercept(move |_, request| {
        if request["method"] != "tools/list" {
            return None;
        }
        let mut reply = if request["params"]["cursor"] == "" { second_reply.clone() } else { first_page() };
        reply["id"] = request["id"].clone();
        Some(reply.to_string().into_response())
    });
    server.succeeds(&["server", "test", "up"]).await
}

fn first_page() -> Value {
    json!({"result": {"tools": [tool("first")], "nextCursor": ""}})
}

#[tokio::test]
async fn an_empty_cursor_leads_to_the_next_page() {
    let report = discover_with_an_empty_cursor(json!({"result": {"tools": [tool("second")]}})).await;
    has(&report, "up offers 2 tools.");
    has(report, "added   tool second");
}

#[tokio::test]
async fn an_empty_cursor_that_stands_for_none_ends_the_list() {
    for second_reply in [first_page(), json!({"error": {"code": -32602, "message": "Invalid cursor"}})] {
        let report = discover_with_an_empty_cursor(second_reply).await;
        has(&report, "up offers 1 tool.");
        assert!(!report.contains("left out"), "{report}");
    }
}

#[tokio::test]
async fn a_schema_with_empty_lists_for_empty_objects_keeps_its_tool() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let mut status = tool("status");
    status["inputSchema"]["properties"] = json!([]);
    has(server.rediscover(&upstream, json!({"tools": [status]})).await, "up offers 1 tool.");
    assert_eq!(server.client().ok_without_arguments("up__status").await, "ran status");
}

fn url_question() -> Value {
    json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Connect.", "url": PAGE}})
}

/// Makes a call in a session whose client takes those modes of question, and accepts each one that comes. Returns the
/// params of those questions, and the call's result.
async fn call_and_accept(server: &Server, modes: Value, play: Value) -> (Vec<Value>, Value) {
    let client = server.client().in_session_with("2025-11-25", json!({"elicitation": modes})).await;
    let call = rpc_message("tools/call", json!({"name": PLAY, "arguments": play}));
    let mut response = client.open("POST", "/mcp", call).await;
    let mut questions = Vec::new();
    let mut unread = Vec::new();
    loop {
        let Some(line_end) = unread.iter().position(|byte: &u8| *byte == b'\n') else {
            unread.extend(response.frame().await.unwrap().unwrap().into_data().unwrap());
            continue;
        };
        let line = String::from_utf8(unread.drain(..=line_end).collect()).unwrap();
        let Ok(mut message) = serde_json::from_str::<Value>(line.trim_start_matches("data:")) else { continue };
        if message["method"] == "elicitation/create" {
            let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": {"action": "accept"}});
            client.send("POST", "/mcp", answer.to_string()).await;
            questions.push(message["params"].take());
        } else if message.get("method").is_none() {
            return (questions, message["result"].take());
        }
    }
}

#[tokio::test]
async fn a_stateless_upstreams_url_question_gets_the_id_that_an_earlier_client_needs() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;
    let play = json!({"asks": [{"connect": url_question()}]});
    let (questions, result) = call_and_accept(&server, json!({"url": {}}), play).await;
    assert_eq!(questions.len(), 1, "{result}");
    assert_eq!(questions[0]["url"], PAGE);
    assert_ne!(text(&questions[0]["elicitationId"]), "");
    has(result.to_string(), "accept");
}

#[tokio::test]
async fn a_url_question_goes_only_to_a_client_that_takes_those() {
    for (era, refusal) in [(Era::Stateless, "takes none of that kind"), (Era::Sessions, "cannot answer this")] {
        let (_upstream, server) = serve_upstream(era, "").await;
        let play = json!({"asks": [{"connect": url_question()}]});
        for forms_only in [json!({}), json!({"form": {}})] {
            let (questions, result) = call_and_accept(&server, forms_only, play.clone()).await;
            assert_eq!(questions.len(), 0, "{era:?}");
            has(result.to_string(), refusal);
        }
        let (questions, _) = call_and_accept(&server, json!({"form": {}, "url": {}}), play).await;
        assert_eq!(questions.len(), 1, "{era:?}");
    }
}

#[tokio::test]
async fn a_session_declares_only_the_questions_that_its_client_takes() {
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    let both = json!({"elicitation": {"form": {}, "url": {}}});
    let cases = [
        (json!({}), json!({})),
        (json!({"elicitation": {}}), json!({"elicitation": {"form": {}}})),
        (both.clone(), both),
    ];
    for (of_client, declared) in cases {
        let client = server.client().in_session_with("2025-11-25", of_client).await;
        client.ok(PLAY, text_play("done")).await;
        let (_, handshake) = upstream.received("initialize").pop().unwrap();
        assert_eq!(handshake["params"]["capabilities"], declared);
    }
}

/// Starts an upstream that turns its first call away, since the user must visit a page before it.
async fn serve_upstream_that_wants_a_visit() -> (Upstream, Server) {
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    let is_first = AtomicBool::new(true);
    upstream.intercept(move |_, request| {
        if request["method"] != "tools/call" || !is_first.swap(false, Ordering::SeqCst) {
            return None;
        }
        let page = json!({"mode": "url", "elicitationId": "theirs", "message": "Connect.", "url": PAGE});
        let error = json!({"code": -32042, "message": "Connect first.", "data": {"elicitations": [page]}});
        Some(json!({"id": request["id"], "error": error}).to_string().into_response())
    });
    (upstream, server)
}

#[tokio::test]
async fn a_call_that_needs_a_visit_first_runs_once_the_user_has_agreed_to_it() {
    let (upstream, server) = serve_upstream_that_wants_a_visit().await;
    let (questions, result) = call_and_accept(&server, json!({"url": {}}), text_play("connected")).await;
    assert_eq!(questions.len(), 1, "{result}");
    assert_eq!([text(&questions[0]["url"]), text(&questions[0]["elicitationId"])], [PAGE, "theirs"]);
    has(text(&result["content"][0]["text"]), "connected");
    assert_eq!(upstream.received("tools/call").len(), 2);
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_for_a_visit_gets_the_address_in_the_error() {
    let (upstream, server) = serve_upstream_that_wants_a_visit().await;
    let error = server.client().error(PLAY, text_play("connected")).await;
    has(&error, "needs the user to visit a page first, so the call did not run.");
    has(error, PAGE);
    assert_eq!(upstream.received("tools/call").len(), 1);
}

#[tokio::test]
async fn slow_calls_open_the_breaker_only_if_the_upstream_fails_a_ping_too() {
    let settings = "call_timeout_seconds = 2\n[agents.slow.grants]\nup = {}\n[agents.quick.grants]\nup = {}";
    let (upstream, server) = serve_upstream(Era::Sessions, settings).await;
    let slow = server.client_of("slow").await;
    let quick = server.client_of("quick").await;
    let time_out_three_times = async || {
        for _ in 0..3 {
            has(slow.error(PLAY, json!({"end": "hang"})).await, "no answer came in 2 s");
        }
    };
    time_out_three_times().await;
    assert_eq!(quick.ok(PLAY, text_play("served")).await, "served");

    upstream.intercept(
        |_, request| {
            if request["method"] == "ping" { Some(StatusCode::BAD_GATEWAY.into_response()) } else { None }
        },
    );
    time_out_three_times().await;
    has(quick.error(PLAY, text_play("served")).await, "breaker is open");
}
