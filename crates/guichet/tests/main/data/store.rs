//! The store, the queues and the search.

use std::collections::BTreeSet;

use guichet_testkit::eventually;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{FOR_A_PROGRAM, Setup, has};

fn field(list: &Value, name: &str) -> Value {
    list["items"].as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[tokio::test]
async fn records_are_put_sorted_paged_searched_and_deleted() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
    let store = async |tool, mut arguments: Value| {
        arguments["collection"] = "teas'; --".into();
        server.client().value(tool, arguments).await
    };
    let records = json!([{"key": "b", "data": 0}, {"key": "c", "data": {"price": 10}}, {"key": "b", "data": {"price": 9.5, "name": "Thé vert"}}]);
    store("store_put_many", json!({"records": records})).await;
    store("store_put", json!({"key": "a", "data": null})).await;
    assert_eq!(
        store("store_get", json!({"key": "b"})).await["record"]["data"],
        json!({"price": 9.5, "name": "Thé vert"})
    );
    assert_eq!(store("store_get", json!({"key": "B"})).await, json!({"record": null}));

    let keys = async |arguments| field(&store("store_list", arguments).await, "key");
    assert_eq!(keys(json!({})).await, json!(["a", "b", "c"]));
    assert_eq!(keys(json!({"sort": "price", "order": "desc"})).await, json!(["c", "b", "a"]));
    assert_eq!(keys(json!({"sort": "created_at", "offset": 2})).await, json!(["a"]));
    assert_eq!(keys(json!({"sort": "a\"b.') --"})).await, json!(["a", "b", "c"]));
    assert_eq!(store("store_list", json!({"limit": 2})).await["next_offset"], 2);
    assert_eq!(field(&store("store_search", json!({"query": "THE ver"})).await, "key"), json!(["b"]));
    assert_eq!(server.client().value("store_collections", json!({})).await["counts"], json!({"teas'; --": 3}));

    assert_eq!(store("store_delete", json!({"key": "b"})).await, json!({"deleted": true}));
    assert_eq!(store("store_search", json!({"query": "vert"})).await["total"], 0);
    assert_eq!(store("store_clear", json!({})).await, json!({"cleared": 2}));
    assert_eq!(store("store_count", json!({})).await, json!({"count": 0}));

    let too_large = json!([{"key": "a", "data": 1}, {"key": "b", "data": "x".repeat(4 << 20)}]);
    has(
        server.client().error("store_put_many", json!({"collection": "c", "records": too_large})).await,
        "limit of 4 MiB",
    );
    has(server.client().error("store_put", json!({"collection": "c", "key": "", "data": 1})).await, "1 to 2048 bytes");
    assert_eq!(server.client().value("store_collections", json!({})).await["names"], json!([]));
}

#[tokio::test]
async fn a_queue_orders_dedupes_retries_and_buries_its_items() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
    let client = server.client();
    let jobs = json!({"queue": "jobs"});
    let items = json!([{"data": "old", "dedupe_key": "k"}, {"data": "twin", "dedupe_key": "k"}, {"data": "new"}]);
    assert_eq!(
        client.value("queue_enqueue_many", json!({"queue": "jobs", "items": items})).await,
        json!({"added": 2, "duplicates": 1})
    );
    client.value("queue_enqueue", json!({"queue": "jobs", "data": "urgent", "priority": 1, "max_retries": 1})).await;
    assert_eq!(field(&client.value("queue_list", jobs.clone()).await, "data"), json!(["urgent", "old", "new"]));

    let take = async || client.value("queue_dequeue", jobs.clone()).await["item"].take();
    for is_dead in [false, true] {
        let item = take().await;
        assert_eq!(item["data"], "urgent");
        has(client.in_conversation("other").error("queue_commit", json!({"id": item["id"]})).await, "does not hold");
        assert_eq!(
            client.value("queue_abort", json!({"id": item["id"], "error": "no"})).await["dead_lettered"],
            is_dead
        );
    }
    let done = json!({"id": take().await["id"]});
    assert_eq!(client.value("queue_count", jobs.clone()).await, json!({"count": 1, "leased": 1, "dead": 1}));
    client.value("queue_commit", done.clone()).await;
    has(client.error("queue_commit", done).await, "does not hold");
    assert_eq!(
        client.value("queue_enqueue", json!({"queue": "jobs", "data": 1, "dedupe_key": "k"})).await["duplicate"],
        true
    );

    let dead = client.value("queue_dead_letters", jobs.clone()).await;
    assert_eq!(field(&dead, "last_error"), json!(["no"]));
    client.value("queue_retry", json!({"id": dead["items"][0]["dead_letter_id"]})).await;
    assert_eq!(client.value("queue_peek", jobs.clone()).await["item"]["data"], "urgent");
    assert_eq!(client.value("queue_names", json!({})).await["counts"], json!({"jobs": 2}));
    assert_eq!(client.value("queue_clear", jobs.clone()).await, json!({"cleared": 2}));
    assert_eq!(client.value("queue_wait", json!({"queue": "jobs", "timeout_ms": 1})).await, json!({"item": null}));
}

#[tokio::test]
async fn an_item_has_one_holder_until_its_lease_runs_out() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
    let [first, second] = ["a", "b"].map(|name| server.client().in_conversation(name));
    first.script("g.queue.enqueueMany('many', Array.from({length: 200}, (_, data) => ({data})))").await;
    let drain = "const all = []; for (let item; (item = g.queue.dequeue('many')); ) all.push(item.data); return all";
    let taken = futures::future::join_all([&first, &second, &first, &second].map(|client| client.script(drain))).await;
    let mut taken = Vec::from_iter(taken.iter().flat_map(|json| serde_json::from_str::<Vec<u32>>(json).unwrap()));
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..200));

    let claim = json!({"id": first.value("queue_enqueue", json!({"queue": "one", "data": 1})).await["id"]});
    first.value("queue_dequeue", json!({"queue": "one", "lease_seconds": 1})).await;
    assert_eq!(second.value("queue_wait", json!({"queue": "one"})).await["item"]["attempts"], 2);
    has(first.error("queue_commit", claim.clone()).await, "does not hold");
    second.value("queue_commit", claim).await;
}

#[tokio::test]
async fn a_search_is_ranked_and_takes_whatever_is_typed() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
    let client = server.client();
    let documents = [
        ("text", "Desserts", "On sert la crème brûlée froide."),
        ("title", "Crème", "Un produit du lait."),
        ("zh", "城市", "北京是中国的首都。"),
        ("ja", "旅行", "東京タワーに行きました。"),
    ];
    for (id, title, text) in documents {
        client
            .value("search_index", json!({"id": id, "title": title, "text": text, "scope": id.len().to_string()}))
            .await;
    }
    let find = async |query: &str| client.value("search_query", json!({"query": query})).await;
    for (query, ids) in
        [("CREME", json!(["title", "text"])), ("首都", json!(["zh"])), ("タワー", json!(["ja"])), ("京都", json!([]))]
    {
        assert_eq!(field(&find(query).await, "id"), ids, "{query}");
    }
    assert_eq!(find("brul").await["items"][0]["summary"], "On sert la crème brûlée froide.");
    for query in ["", "\"", "a AND", "NEAR(", "title:x", "-*^", "\0", "'; --", "🙂", &"a ".repeat(5000)] {
        assert_eq!(find(query).await["total_count"], 0, "{query}");
    }
    assert_eq!(client.value("search_query", json!({"query": "creme", "scope": "4"})).await["total_count"], 1);
    assert_eq!(client.value("search_get", json!({"id": "zh"})).await["document"]["title"], "城市");
    client.value("search_delete", json!({"id": "zh"})).await;
    assert_eq!(find("首都").await["total_count"], 0);
    assert_eq!(
        client.value("search_stats", json!({})).await,
        json!({"documents": 3, "scopes": {"2": 1, "4": 1, "5": 1}})
    );
}

#[tokio::test]
async fn an_acknowledged_write_survives_a_kill() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
    server.write(
        "write.js",
        "for (let n = 0; ; n++) { g.store.put('c', n, n); g.queue.enqueue('q', n); console.log(n) }",
    );
    let mut writer = server.command(&["run", "write.js"]);
    let output = server.project.join("acknowledged");
    let mut writer = writer.stdout(std::fs::File::create(output).unwrap()).spawn().unwrap();
    eventually("some writes", async || server.read("acknowledged").contains("\n200\n").then_some(())).await;
    let server = server.restarted(Signal::KILL).await;
    assert!(!writer.wait().unwrap().success());

    let acknowledged =
        BTreeSet::from_iter(server.read("acknowledged").lines().map(|line| line.parse::<u32>().unwrap()));
    for list in ["g.store.list('c')", "g.queue.list('q')"] {
        let kept = server.client().script(&format!("return {list}.map((it) => it.data)")).await;
        assert!(acknowledged.is_subset(&serde_json::from_str(&kept).unwrap()));
    }
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}

#[tokio::test]
async fn a_project_does_not_see_another_projects_data() {
    let setup = Setup::new("", &[]);
    setup.write("other/domains.json", "[]");
    let server = setup.serve_with(&["--project", ".", "--project", "other"]).await;
    server.write("look.js", "return [g.store.get('c', 'k'), g.queue.peek('q'), g.search.get('d'), g.secrets.listSecrets()[0]].filter(Boolean).length");
    server.set_secret("KEY", "value", &[]).await;
    server.write(
        "fill.js",
        "g.store.put('c', 'k', 1); g.queue.enqueue('q', 1); g.search.index({id: 'd', title: '', text: ''})",
    );
    server.succeeds(&["run", "fill.js"]).await;
    assert_eq!(server.succeeds(&["run", "look.js"]).await, "4\n");
    assert_eq!(server.succeeds(&["run", "look.js", "--project", "other"]).await, "0\n");
}
