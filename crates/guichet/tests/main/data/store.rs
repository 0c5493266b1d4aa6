//! Records, and what holds for all of a project's data.

use std::collections::BTreeSet;

use guichet_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::field;
use crate::harness::{ALLOW_ALL_TYPED, Server, Setup, has};

/// The name would end a statement of SQL, if it were not passed as a value.
const COLLECTION: &str = "teas'; --";

/// Calls `tool` on [`COLLECTION`].
async fn on_teas(server: &Server, tool: &str, mut arguments: Value) -> Value {
    arguments["collection"] = COLLECTION.into();
    server.client().value(tool, arguments).await
}

async fn serve_with_teas() -> Server {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let records = json!([
        {"key": "b", "data": 0},
        {"key": "c", "data": {"price": 10}},
        {"key": "b", "data": {"price": 9.5, "name": "Thé vert"}},
    ]);
    on_teas(&server, "store_put_many", json!({"records": records})).await;
    on_teas(&server, "store_put", json!({"key": "a", "data": null})).await;
    server
}

#[tokio::test]
async fn a_key_gives_the_last_record_that_was_put_under_it() {
    let server = serve_with_teas().await;
    let found = on_teas(&server, "store_get", json!({"key": "b"})).await;
    assert_eq!(found["record"]["data"], json!({"price": 9.5, "name": "Thé vert"}));
    assert_eq!(on_teas(&server, "store_get", json!({"key": "B"})).await, json!({"record": null}));
    assert_eq!(server.client().value("store_collections", json!({})).await["counts"], json!({COLLECTION: 3}));
}

#[tokio::test]
async fn records_are_listed_in_sorted_pages() {
    let server = serve_with_teas().await;
    let keys = async |arguments| field(&on_teas(&server, "store_list", arguments).await, "key");
    assert_eq!(keys(json!({})).await, json!(["a", "b", "c"]));
    assert_eq!(keys(json!({"sort": "price", "order": "desc"})).await, json!(["c", "b", "a"]));
    assert_eq!(keys(json!({"sort": "created_at", "offset": 2})).await, json!(["a"]));
    assert_eq!(keys(json!({"sort": "a\"b.') --"})).await, json!(["a", "b", "c"]));
    assert_eq!(on_teas(&server, "store_list", json!({"limit": 2})).await["next_offset"], 2);
}

#[tokio::test]
async fn a_record_is_found_by_its_words_until_it_is_deleted() {
    let server = serve_with_teas().await;
    assert_eq!(field(&on_teas(&server, "store_search", json!({"query": "THE ver"})).await, "key"), json!(["b"]));
    assert_eq!(on_teas(&server, "store_delete", json!({"key": "b"})).await, json!({"deleted": true}));
    assert_eq!(on_teas(&server, "store_search", json!({"query": "vert"})).await["total"], 0);
    assert_eq!(on_teas(&server, "store_count", json!({})).await, json!({"count": 2}));
}

#[tokio::test]
async fn clearing_a_collection_removes_it() {
    let server = serve_with_teas().await;
    assert_eq!(on_teas(&server, "store_clear", json!({})).await, json!({"cleared": 3}));
    assert_eq!(on_teas(&server, "store_count", json!({})).await, json!({"count": 0}));
    assert_eq!(server.client().value("store_collections", json!({})).await["names"], json!([]));
}

#[tokio::test]
async fn a_put_that_is_refused_stores_nothing() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let too_large = json!([{"key": "a", "data": 1}, {"key": "b", "data": "x".repeat(4 << 20)}]);
    has(client.error("store_put_many", json!({"collection": "c", "records": too_large})).await, "limit of 4 MiB");
    has(client.error("store_put", json!({"collection": "c", "key": "", "data": 1})).await, "1 to 2048 bytes");
    assert_eq!(client.value("store_collections", json!({})).await["names"], json!([]));
}

#[tokio::test]
async fn an_acknowledged_write_survives_a_kill() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    server.write(
        "write.js",
        "for (let n = 0; ; n++) { g.store.put('c', n, n); g.queue.enqueue('q', n); console.log(n) }",
    );
    let mut writer = server.command(&["run", "write.js"]);
    let output = server.project.join("acknowledged");
    let mut writer = writer.stdout(std::fs::File::create(output).unwrap()).spawn().unwrap();
    wait_until("some writes", async || server.read("acknowledged").contains("\n200\n")).await;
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
