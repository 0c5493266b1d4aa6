//! Calls that outlast their client's wait.

use std::time::Duration;

use serde_json::json;

use super::fixture::{TestGate, advance_clock};

/// Returns once a call has been answered as still running.
async fn with_unfinished_call() -> TestGate {
    let fixture = TestGate::new(json!({"limits": {"reply_seconds": 1}})).await;
    assert!(fixture.call("echo", json!({"text": "wait"})).await.unwrap().text.contains("still running"));
    fixture
}

#[tokio::test]
async fn only_an_identical_call_gets_in_while_the_server_drains() {
    let fixture = with_unfinished_call().await;
    let mut drain = std::pin::pin!(fixture.gate.drain());
    assert!(futures::poll!(&mut drain).is_pending(), "it waits for the call that is running");
    assert!(fixture.call("echo", json!({"text": "other"})).await.unwrap().text.contains("Guichet is stopping"));
    assert!(fixture.call("echo", json!({"text": "wait"})).await.unwrap().text.contains("still running"));

    let identical = fixture.call("echo", json!({"text": "wait"}));
    fixture.toys.release.cancel();
    assert!(identical.await.unwrap().text.contains("released"));
    assert!(drain.await);
    assert_eq!(fixture.runs(), 1);
}

#[tokio::test]
async fn an_undelivered_result_expires_once_its_conversation_has_been_idle() {
    for (idle_minutes, runs) in [(29, 1), (31, 2)] {
        let fixture = with_unfinished_call().await;
        fixture.toys.release.cancel();
        fixture.gate.calls.tasks.close();
        fixture.gate.calls.tasks.wait().await;
        advance_clock(Duration::from_secs(idle_minutes * 60)).await;
        let text = fixture.call("echo", json!({"text": "wait"})).await.unwrap().text;
        assert!(text.contains("released"), "{text}");
        assert_eq!(text.contains("Nothing ran again"), runs == 1, "{text}");
        assert_eq!(fixture.runs(), runs);
    }
}
