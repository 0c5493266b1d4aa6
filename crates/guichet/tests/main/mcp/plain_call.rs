//! A call that has only a name and arguments takes a short path to the gate, and nobody can tell from the outcome.

use guichet_testkit::{Era, eventually};
use serde_json::{Value, json};

use crate::{
    gateway::{PLAY, relay::question, results::image, serve_upstream, text_play},
    harness::{Client, HttpResponse, NO_WAIT, has, text},
};

#[derive(Clone, Copy, Debug)]
enum Path {
    Plain,
    Ordinary,
}

const PATHS: [Path; 2] = [Path::Plain, Path::Ordinary];

impl Path {
    /// Spells a call that takes this path. Any further field of the params sends a call along the ordinary one.
    fn message(self, id: Value, mut params: Value) -> Value {
        if matches!(self, Self::Ordinary) {
            params["_meta"] = json!({});
        }
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
    }

    async fn post(self, client: &Client, params: Value) -> HttpResponse {
        client.send("POST", "/mcp", self.message(json!("one"), params).to_string()).await
    }

    async fn text_of(self, client: &Client, params: Value) -> String {
        text(&self.post(client, params).await.json()["result"]["content"][0]["text"]).to_owned()
    }
}

fn play(arguments: Value) -> Value {
    json!({"name": PLAY, "arguments": arguments})
}

/// Lists calls of every outcome, each with a part of what its answer says.
fn calls() -> Vec<(Value, &'static str)> {
    vec![
        (play(text_play("é, said")), "é, said"),
        (play(json!({"result": {"content": [], "structuredContent": {"id": u64::MAX}}})), "18446744073709551615"),
        (play(json!({"result": {"content": [image()]}})), "image"),
        (play(json!({"result": {"isError": true, "content": [{"type": "text", "text": "Oops"}]}})), "Oops"),
        (play(json!({"error": {"code": -32000, "message": "Oops"}})), "answered with the error -32000"),
        (play(json!({"asks": [{"who": question()}]})), "has a question for the user"),
        (json!({"name": "domain_list"}), r#""isError":false"#),
        (json!({"name": "domain_list", "arguments": null}), r#""isError":false"#),
        (json!({"name": "domain_list", "arguments": {"unknown": 1}}), "has no argument"),
        (json!({"name": "call_tool", "arguments": play(text_play("through"))}), "through"),
        (json!({"name": "no_such_tool"}), "There is no tool named"),
    ]
}

#[tokio::test]
async fn both_paths_give_the_same_answer() {
    let typed = "[agents.local]\nfence = false\ndefaults = true\n[agents.local.grants]\nup = { media = 'inline' }";
    for settings in ["", typed] {
        let (_upstream, server) = serve_upstream(Era::Stateless, settings).await;
        let takes_events = server.client().with_header("accept", "application/json, text/event-stream");
        for client in [server.client(), takes_events] {
            for (params, expected) in calls() {
                let plain = Path::Plain.post(&client, params.clone()).await;
                let ordinary = Path::Ordinary.post(&client, params.clone()).await;
                has(&plain.body, expected);
                assert_eq!((plain.status, plain.json()), (ordinary.status, ordinary.json()), "{params}");
                assert_eq!(plain.headers["content-type"], ordinary.headers["content-type"], "{params}");
            }
        }
    }
}

#[tokio::test]
async fn both_paths_leave_the_same_decisions_in_the_audit_log() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;
    for path in PATHS {
        for (params, _) in calls() {
            path.post(&server.client(), params).await;
        }
    }
    let decisions = server.audited_decisions().await;
    assert_eq!(decisions.len(), 2 * calls().len(), "{decisions:?}");
    let (plain, ordinary) = decisions.split_at(calls().len());
    assert_eq!(plain, ordinary);
}

#[tokio::test]
async fn a_batch_may_hold_calls_of_both_paths() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;
    let params = json!({"name": "domain_list"});
    let batch = json!([Path::Plain.message(json!(1), params.clone()), Path::Ordinary.message(json!(2), params)]);
    let replies = server.client().send("POST", "/mcp", batch.to_string()).await.json();
    assert_eq!([&replies[0]["id"], &replies[1]["id"]], [&json!(1), &json!(2)]);
    assert_eq!(replies[0]["result"]["isError"], false);
    assert_eq!(replies[0]["result"], replies[1]["result"]);
}

#[tokio::test]
async fn both_paths_hold_an_agent_to_its_grants() {
    let grants = "[agents.granted.grants]\nup = {}\n[agents.other.grants]\ndata = {}";
    let (upstream, server) = serve_upstream(Era::Stateless, grants).await;
    let other = server.client_of("other").await;
    let granted = server.client_of("granted").await;
    for path in PATHS {
        has(path.text_of(&other, play(text_play("served"))).await, "There is no tool named");
        has(path.text_of(&granted, play(text_play("served"))).await, "served");
    }
    assert_eq!(upstream.received("tools/call").len(), 2);
}

#[tokio::test]
async fn both_paths_run_nothing_before_its_approval() {
    for path in PATHS {
        let (upstream, server) = serve_upstream(Era::Stateless, &format!("ask = 'all'\n{NO_WAIT}")).await;
        has(path.text_of(&server.client(), play(text_play("served"))).await, "pending");
        assert_eq!(upstream.received("tools/call").len(), 0, "{path:?}");
        server.allow_pending(&[]).await;
        has(path.text_of(&server.client(), play(text_play("served"))).await, "served");
        assert_eq!(upstream.received("tools/call").len(), 1, "{path:?}");
    }
}

#[tokio::test]
async fn both_paths_lead_to_the_same_conversation() {
    let (_upstream, server) = serve_upstream(Era::Sessions, "").await;
    let mut sessions = Vec::new();
    for client in [server.client(), server.client().in_conversation("named")] {
        let session = Path::Plain.text_of(&client, play(text_play("{session}"))).await;
        assert_eq!(Path::Ordinary.text_of(&client, play(text_play("{session}"))).await, session);
        sessions.push(session);
    }
    assert_ne!(sessions[0], sessions[1]);
}

#[tokio::test]
async fn on_both_paths_a_caller_that_hangs_up_cancels_its_call() {
    for path in PATHS {
        let (upstream, server) = serve_upstream(Era::Stateless, "call_timeout_seconds = 300").await;
        let client = server.client();
        tokio::select! {
            response = path.post(&client, play(json!({"end": "hang"}))) => panic!("{response:?}"),
            _ = eventually("the call", async || upstream.received("tools/call").pop()) => {}
        }
        eventually(&format!("the end of the {path:?} call"), async || upstream.received("closed").pop()).await;
    }
}
