//! A project's storage quota.

use guichet_testkit::wait_until;
use serde_json::{Value, json};

use super::Team;
use crate::harness::{ALLOW_ALL, Client, Setup, has, lacks};

const REFUSAL: &str = "That would pass the project's storage quota of 1 MiB";

fn small_project() -> Setup {
    Setup::new(&format!("[limits]\nstorage_mb = 1\n{ALLOW_ALL}"), &[])
}

fn text(kilobytes: usize) -> String {
    " ".repeat(kilobytes << 10)
}

/// Each kind of storage: the call that adds 600 KiB under a name, and the call that deletes it.
fn kinds(name: &str) -> [[(&'static str, Value); 2]; 6] {
    let text = text(600);
    let path = format!("work/{name}");
    let halves = [1, 2].map(|key| json!({"key": key.to_string(), "data": text[..300 << 10]}));
    [
        [
            ("store_put", json!({"collection": "c", "key": name, "data": text})),
            ("store_delete", json!({"collection": "c", "key": name})),
        ],
        [
            ("store_put_many", json!({"collection": name, "records": halves})),
            ("store_clear", json!({"collection": name})),
        ],
        [("queue_enqueue", json!({"queue": name, "data": text})), ("queue_clear", json!({"queue": name}))],
        [
            ("queue_enqueue_many", json!({"queue": name, "items": [{"data": text}]})),
            ("queue_clear", json!({"queue": name})),
        ],
        [("search_index", json!({"id": name, "title": "", "text": text})), ("search_delete", json!({"id": name}))],
        [("write_file", json!({"path": path, "content": text})), ("delete_file", json!({"path": path}))],
    ]
}

async fn put_record(client: &Client, kilobytes: usize) -> Value {
    client.call("store_put", json!({"collection": "c", "key": "k", "data": text(kilobytes)})).await
}

#[tokio::test]
async fn each_kind_of_storage_is_refused_at_the_quota_until_something_is_deleted() {
    let team = Team::new().await;
    for setup in [small_project(), team.admit(small_project())] {
        let server = setup.serve().await;
        // Each has a workspace of its own.
        let first = server.client().in_conversation("first");
        let second = server.client().in_conversation("second");
        for ([add, delete], [add_more, delete_more]) in kinds("a").into_iter().zip(kinds("b")) {
            first.ok(add.0, add.1).await;
            let error = second.error(add_more.0, add_more.1.clone()).await;
            has(&error, REFUSAL);
            has(error, "ask the user to raise storage_mb");
            first.ok(delete.0, delete.1).await;
            second.ok(add_more.0, add_more.1).await;
            second.ok(delete_more.0, delete_more.1).await;
        }
    }
}

#[tokio::test]
async fn an_import_that_would_pass_the_quota_leaves_nothing() {
    let server = small_project().serve().await;
    let client = server.client();
    let file = format!("name\n{}", "tea\n".repeat(20_000));
    assert!(client.send("PUT", "/files/uploads/a.csv", file).await.status < 300);
    let error = client.error("store_import", json!({"collection": "c", "path": "uploads/a.csv"})).await;
    has(error, format!("Nothing was imported. {REFUSAL}"));
    let has_room = async || put_record(&client, 800).await["isError"] == false;
    wait_until("the room that the import had taken", has_room).await;
}

#[tokio::test]
async fn stored_results_count_until_they_are_pruned() {
    let server = small_project().serve().await;
    let client = server.client();
    let long_result = async || client.script("return 'x'.repeat(600 << 10)").await;
    has(long_result().await, "The whole is stored as");
    has(long_result().await, "The rest could not be stored");

    let mut age = server.program("find");
    age.arg(server.home.join("blobs/results")).args("-type f -exec touch -d 2020-01-01 {} +".split(' '));
    assert!(age.status().unwrap().success());
    has(server.succeeds(&["prune"]).await, "1 stored result");
    has(long_result().await, "The whole is stored as");
}

#[tokio::test]
async fn a_run_leaves_no_more_than_its_project_has_room_for() {
    let server = Setup::for_programs("[limits]\nstorage_mb = 1").serve().await;
    let client = server.client();
    client.call("run_command", json!({"command": "head -c 600000 /dev/zero > work/first"})).await;
    let result = client.call("run_command", json!({"command": "head -c 600000 /dev/zero > work/second"})).await;
    has(result.to_string(), "storage_mb");
    let files = client.ok_without_arguments("list_files").await;
    has(&files, "work/first");
    lacks(files, "work/second");
}

#[tokio::test]
async fn a_project_has_a_quota_of_20_gib_unless_it_sets_another() {
    let team = Team::new().await;
    let server = team.admit(Setup::new("name = 'shop'", &[])).serve().await;
    let nearly_all = "INSERT INTO blob_sizes VALUES ('earlier', 'shop', 20479 * 1048576::BIGINT)";
    assert!(team.postgres.psql().args(["--command", nearly_all]).status().unwrap().success());
    has(put_record(&server.client(), 1100).await.to_string(), "storage quota of 20480 MiB");
    assert_eq!(put_record(&server.client(), 900).await["isError"], false);
}
