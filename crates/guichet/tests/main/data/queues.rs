//! Queues: the order of their items, who holds one, and what happens to one that fails.

use serde_json::{Value, json};

use super::field;
use crate::harness::{ALLOW_ALL_TYPED, Client, Server, Setup, has};

fn jobs() -> Value {
    json!({"queue": "jobs"})
}

/// The queue has `urgent`, which may be tried twice, then `old`, whose dedupe key is `k`, and then `new`.
async fn serve_with_jobs() -> (Server, Client) {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let items = json!([{"data": "old", "dedupe_key": "k"}, {"data": "twin", "dedupe_key": "k"}, {"data": "new"}]);
    let added = client.value("queue_enqueue_many", json!({"queue": "jobs", "items": items})).await;
    assert_eq!(added, json!({"added": 2, "duplicates": 1}));
    client.value("queue_enqueue", json!({"queue": "jobs", "data": "urgent", "priority": 1, "max_retries": 1})).await;
    (server, client)
}

async fn dequeue(client: &Client) -> Value {
    client.value("queue_dequeue", jobs()).await["item"].take()
}

#[tokio::test]
async fn items_are_ordered_by_priority_and_then_by_age() {
    let (_server, client) = serve_with_jobs().await;
    assert_eq!(field(&client.value("queue_list", jobs()).await, "data"), json!(["urgent", "old", "new"]));
}

#[tokio::test]
async fn an_item_that_fails_too_often_is_a_dead_letter_until_it_is_retried() {
    let (_server, client) = serve_with_jobs().await;
    for is_dead in [false, true] {
        let item = dequeue(&client).await;
        assert_eq!(item["data"], "urgent");
        let aborted = client.value("queue_abort", json!({"id": item["id"], "error": "no"})).await;
        assert_eq!(aborted["dead_lettered"], is_dead);
    }
    let next = dequeue(&client).await;
    assert_eq!(client.value("queue_count", jobs()).await, json!({"count": 1, "leased": 1, "dead": 1}));
    client.value("queue_commit", json!({"id": next["id"]})).await;

    let dead = client.value("queue_dead_letters", jobs()).await;
    assert_eq!(field(&dead, "last_error"), json!(["no"]));
    client.value("queue_retry", json!({"id": dead["items"][0]["dead_letter_id"]})).await;
    assert_eq!(client.value("queue_peek", jobs()).await["item"]["data"], "urgent");
    assert_eq!(client.value("queue_names", json!({})).await["counts"], json!({"jobs": 2}));
}

#[tokio::test]
async fn only_its_holder_commits_an_item_and_only_once() {
    let (_server, client) = serve_with_jobs().await;
    let item = json!({"id": dequeue(&client).await["id"]});
    has(client.in_conversation("other").error("queue_commit", item.clone()).await, "does not hold");
    client.value("queue_commit", item.clone()).await;
    has(client.error("queue_commit", item).await, "does not hold");
}

#[tokio::test]
async fn a_dedupe_key_outlasts_its_item() {
    let (_server, client) = serve_with_jobs().await;
    for data in ["urgent", "old"] {
        let item = dequeue(&client).await;
        assert_eq!(item["data"], data);
        client.value("queue_commit", json!({"id": item["id"]})).await;
    }
    let again = client.value("queue_enqueue", json!({"queue": "jobs", "data": 1, "dedupe_key": "k"})).await;
    assert_eq!(again["duplicate"], true);
}

#[tokio::test]
async fn a_cleared_queue_gives_no_item() {
    let (_server, client) = serve_with_jobs().await;
    assert_eq!(client.value("queue_clear", jobs()).await, json!({"cleared": 3}));
    assert_eq!(client.value("queue_wait", json!({"queue": "jobs", "timeout_ms": 1})).await, json!({"item": null}));
}

#[tokio::test]
async fn no_item_goes_to_two_takers() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let first = server.client().in_conversation("a");
    let second = server.client().in_conversation("b");
    first.script("g.queue.enqueueMany('many', Array.from({length: 200}, (_, data) => ({data})))").await;
    let drain = "const all = []; for (let item; (item = g.queue.dequeue('many')); ) all.push(item.data); return all";
    let taken = futures::future::join_all([&first, &second, &first, &second].map(|client| client.script(drain))).await;
    let mut taken = Vec::from_iter(taken.iter().flat_map(|json| serde_json::from_str::<Vec<u32>>(json).unwrap()));
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..200));
}

#[tokio::test]
async fn an_item_has_one_holder_until_its_lease_runs_out() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let first = server.client().in_conversation("a");
    let second = server.client().in_conversation("b");

    let claim = json!({"id": first.value("queue_enqueue", json!({"queue": "one", "data": 1})).await["id"]});
    first.value("queue_dequeue", json!({"queue": "one", "lease_seconds": 1})).await;
    assert_eq!(second.value("queue_wait", json!({"queue": "one"})).await["item"]["attempts"], 2);
    has(first.error("queue_commit", claim.clone()).await, "does not hold");
    second.value("queue_commit", claim).await;
}
