//! What an approval covers, and for how long.

use std::time::Duration;

use guichet_core::names::ConversationId;
use serde_json::json;

use super::fixture::{TestGate, advance_clock, no_approval_wait, project, status};
use crate::{approval::ApprovalScope, output::CallStatus};

#[tokio::test]
async fn a_late_approval_serves_one_identical_call_for_five_minutes() {
    let fixture = TestGate::new(no_approval_wait()).await;
    let push = || fixture.call("push", json!({"text": "a"}));
    push().await.unwrap();
    fixture.allow(false, ApprovalScope::Once).await;
    fixture.call("push", json!({"text": "b"})).await.unwrap();
    fixture.call("pull", json!({"text": "a"})).await.unwrap();
    fixture.call_in("other", "push", json!({"text": "a"})).await.unwrap();
    fixture.go_to("https://b.example");
    push().await.unwrap();
    assert_eq!(fixture.runs(), 0);

    fixture.go_to("https://a.example");
    advance_clock(Duration::from_secs(290)).await;
    assert_eq!([status(push()).await, status(push()).await], [CallStatus::Done, CallStatus::Pending]);
    fixture.allow(false, ApprovalScope::Once).await;
    advance_clock(Duration::from_secs(301)).await;
    assert_eq!(status(push()).await, CallStatus::Pending);
    assert_eq!(fixture.runs(), 1);
}

#[tokio::test]
async fn one_approval_runs_the_latest_of_identical_calls() {
    let fixture = TestGate::new(json!({})).await;
    let first = fixture.call("push", json!({}));
    fixture.next_request(true).await;
    let mut changes = fixture.gate.approvals.changes();
    let second = fixture.call("push", json!({}));
    changes.changed().await.unwrap();
    assert_eq!(fixture.gate.approvals.list().len(), 1);
    fixture.allow(true, ApprovalScope::Once).await;
    assert_eq!(status(first).await, CallStatus::Failed);
    assert_eq!(status(second).await, CallStatus::Done);
    assert_eq!(fixture.runs(), 1);
}

#[tokio::test]
async fn a_session_approval_stops_at_its_tool_site_conversation_and_end() {
    for (scope, covers_pull) in [(ApprovalScope::Session, CallStatus::Pending), (ApprovalScope::Site, CallStatus::Done)]
    {
        let fixture = TestGate::new(no_approval_wait()).await;
        fixture.call("push", json!({})).await.unwrap();
        fixture.allow(false, scope).await;
        assert_eq!(status(fixture.call("push", json!({"text": "other"}))).await, CallStatus::Done);
        assert_eq!(status(fixture.call("pull", json!({}))).await, covers_pull);
        assert_eq!(status(fixture.call("wreck", json!({}))).await, CallStatus::Pending);
        assert_eq!(status(fixture.call_in("other", "push", json!({}))).await, CallStatus::Pending);
        fixture.go_to("https://a.example:8443");
        assert_eq!(status(fixture.call("push", json!({}))).await, CallStatus::Pending);
        fixture.go_to("https://a.example");
        fixture
            .gate
            .end_conversation(&fixture.gate.identify_local().unwrap().conversation_key(ConversationId::default()));
        assert_eq!(status(fixture.call("push", json!({}))).await, CallStatus::Pending);
    }
}

#[tokio::test]
async fn what_changes_during_the_wait_is_checked_again() {
    let changes: [fn(&TestGate); 4] = [
        |fixture| fixture.go_to("https://b.example"),
        |fixture| drop(fixture.project.send_replace(project(json!({"rules": [{"decision": "deny"}]})))),
        |fixture| drop(fixture.project.send_replace(project(json!({"servers": {"toy": {"tools": []}}})))),
        |fixture| drop(fixture.project.send_replace(project(json!({"agents": {"other": {}}})))),
    ];
    for change in changes {
        let fixture = TestGate::new(json!({})).await;
        let call = fixture.call("push", json!({}));
        fixture.next_request(true).await;
        change(&fixture);
        fixture.allow(true, ApprovalScope::Once).await;
        assert_ne!(status(call).await, CallStatus::Done);
        assert_eq!(fixture.runs(), 0);
    }
}

#[tokio::test]
async fn a_caller_that_has_left_runs_nothing() {
    let fixture = TestGate::new(json!({})).await;
    let call = fixture.call("push", json!({}));
    fixture.next_request(true).await;
    call.abort();
    fixture.allow(false, ApprovalScope::Once).await;
    fixture.gate.close().await;
    assert_eq!(fixture.runs(), 0);
    assert_eq!(fixture.decisions().await, ["cancelled"]);
}

#[tokio::test]
async fn an_agent_has_a_bounded_number_of_open_requests() {
    let fixture = TestGate::new(no_approval_wait()).await;
    for number in 0..=100 {
        let text = fixture.call("push", json!({"text": number.to_string()})).await.unwrap().text;
        assert_eq!(text.contains("pending"), number < 100, "{text}");
    }
}
