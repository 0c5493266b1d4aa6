//! What the audit log keeps of a call's arguments.

use std::time::Duration;

use serde_json::{Value, json};

use super::fixture::{TestGate, advance_clock, no_approval_wait};
use crate::approval::ApprovalAnswer;

#[tokio::test]
async fn a_sensitive_argument_is_masked_even_when_a_name_is_mistyped() {
    let fixture = TestGate::new(no_approval_wait()).await;
    for (name, arguments) in
        [("pull", json!({"text": "a"})), ("pull", json!({"txt": "a"})), ("pul", json!({"text": "a"}))]
    {
        fixture.call(name, arguments).await.unwrap();
    }
    let masked = [r#"{"text":"[masked]"}"#, r#"{"txt":"[masked]"}"#, r#"{"text":"[masked]"}"#];
    assert_eq!(fixture.audit_column(|entry| entry.arguments).await, masked);
}

/// Four of these use up an agent's budget for unanswered requests.
fn large_arguments(letter: &str) -> Value {
    json!({"text": letter.repeat(4 << 20)})
}

#[tokio::test]
async fn past_its_budget_for_unanswered_requests_an_agent_is_refused_large_ones_for_an_hour() {
    let fixture = TestGate::new(no_approval_wait()).await;
    for arguments in
        ["a", "b", "c", "d", "e", "a"].map(large_arguments).into_iter().chain([json!({"text": "f".repeat(60_000)})])
    {
        fixture.call("push", arguments).await.unwrap();
    }
    let decisions = ["pending", "pending", "pending", "pending", "rate_limited", "pending", "pending"];
    assert_eq!(fixture.decisions().await, decisions);
    let megabytes = fixture.audit_column(|entry| (entry.details.unwrap_or_default().len() >> 20).to_string()).await;
    assert_eq!(megabytes, ["4", "4", "4", "4", "0", "0", "0"]);
    assert_eq!(fixture.gate.approvals.list().len(), 5, "the refused request was never shown");

    advance_clock(Duration::from_secs(3601)).await;
    assert!(fixture.call("push", large_arguments("e")).await.unwrap().text.contains("pending"));
}

#[tokio::test]
async fn requests_that_are_answered_use_up_no_budget() {
    let fixture = TestGate::new(json!({})).await;
    for letter in ["a", "b", "c", "d", "e"] {
        let call = fixture.call("push", large_arguments(letter));
        fixture
            .gate
            .approvals
            .decide(&fixture.next_request(true).await.id, ApprovalAnswer::Deny { reason: None })
            .unwrap();
        call.await.unwrap();
    }
    assert_eq!(fixture.decisions().await, ["denied"; 5]);
}

#[tokio::test]
async fn of_identical_requests_that_end_at_once_one_is_kept_whole() {
    let fixture = TestGate::new(no_approval_wait()).await;
    for call in Vec::from_iter((0..10).map(|_| fixture.call("push", json!({"text": "a".repeat(9000)})))) {
        call.await.unwrap();
    }
    let details = fixture.audit_column(|entry| entry.details.unwrap()).await;
    let (retries, whole): (Vec<_>, Vec<_>) = details.iter().partition(|details| details.contains("first_row"));
    assert_eq!([retries.len(), whole.len()], [9, 1]);
}
