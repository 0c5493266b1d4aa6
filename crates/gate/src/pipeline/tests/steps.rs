//! The order of the steps, and what a call that goes wrong costs.

use serde_json::json;

use super::fixture::{TestGate, no_approval_wait, status};
use crate::{conversations::MAX_CONVERSATIONS_PER_AGENT, output::CallStatus};

#[tokio::test]
async fn each_step_refuses_before_the_next() {
    let fixture = TestGate::new(json!({
        "approvals": {"wait_seconds": 0},
        "limits": {"calls_per_minute": 3},
        "rules": [{"tool": "pull", "decision": "deny"}],
        "servers": {"toy": {"tools": ["echo", "push", "pull"]}},
    }))
    .await;
    let calls = [
        ("nothing", json!({"text": 1}), "unknown_tool"),
        ("wreck", json!({"text": 1}), "not_granted"),
        ("pull", json!({"text": 1}), "invalid"),
        ("pull", json!({}), "denied_by_rule"),
        ("push", json!({}), "pending"),
        ("E-cho", json!({"text": null}), "allowed"),
        ("pull", json!({}), "rate_limited"),
    ];
    for (name, arguments, _) in &calls {
        fixture.call(name, arguments.clone()).await.unwrap();
    }
    assert_eq!(fixture.decisions().await, calls.map(|(.., decision)| decision));
    assert_eq!(fixture.runs(), 1);
}

#[tokio::test]
async fn nothing_runs_when_the_intent_cannot_be_written() {
    let fixture = TestGate::new(json!({})).await;
    fixture.gate.store.audit.close().await;
    assert!(fixture.call("echo", json!({})).await.unwrap().text.contains("audit log cannot be written"));
    assert_eq!(fixture.runs(), 0);
}

#[tokio::test]
async fn a_panic_costs_that_call_only() {
    let fixture = TestGate::new(json!({})).await;
    assert_eq!(status(fixture.call("echo", json!({"text": "panic"}))).await, CallStatus::Failed);
    assert_eq!(status(fixture.call("echo", json!({}))).await, CallStatus::Done);
    assert_eq!(fixture.audit_column(|entry| entry.error.is_some().to_string()).await, ["true", "false"]);
}

#[tokio::test]
async fn a_hang_costs_that_call_only() {
    let fixture = TestGate::new(json!({"servers": {"toy": {"call_timeout_seconds": 1}}})).await;
    let text = fixture.call("echo", json!({"text": "hang"})).await.unwrap().text;
    assert_eq!(text, "echo was stopped after 1 s. It may have done part of its work.");
    assert_eq!(status(fixture.call("echo", json!({}))).await, CallStatus::Done);
    assert_eq!(fixture.audit_column(|entry| entry.error.is_some().to_string()).await, ["true", "false"]);
}

#[tokio::test]
async fn past_the_limit_the_stalest_conversation_ends_with_its_requests() {
    let fixture = TestGate::new(no_approval_wait()).await;
    assert_eq!(status(fixture.call("push", json!({}))).await, CallStatus::Pending);
    let first = fixture.gate.conversations().remove(0);
    let identity = fixture.gate.identify_local().unwrap();
    for number in 0..MAX_CONVERSATIONS_PER_AGENT {
        assert!(!first.ended.is_cancelled());
        fixture.gate.open_conversation(&identity, number.to_string().parse().unwrap());
    }
    assert!(first.ended.is_cancelled());
    assert_eq!(fixture.gate.approvals.list(), []);
}
