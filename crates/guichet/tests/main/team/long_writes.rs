//! An import is all or nothing and keeps to its time, and no long write keeps the other writers waiting.

use std::fs;

use guichet_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL_TYPED, Client, Clock, Server, Setup, has};

const ROWS: usize = 40_000;

/// Repeats `attempt` with ever more entries, until it says that its other work ended during the long write.
///
/// A fast machine may end the long write too soon. A server that keeps the other work waiting fails at every size.
async fn grow_until_overlap(first_size: usize, attempt: impl AsyncFn(usize) -> bool) {
    for size in [first_size, 2 * first_size, 4 * first_size] {
        if attempt(size).await {
            return;
        }
    }
    panic!("the long write ended first, at every size");
}

/// Uploads a CSV file, and returns the arguments that import it into the collection `c`.
async fn upload(client: &Client, rows: usize) -> Value {
    let lines = (0..rows).map(|row| format!("k{row},Product {row},A green tea from the hills\n"));
    let file = format!("id,name,text\n{}", String::from_iter(lines));
    assert!(client.send("PUT", "/files/uploads/rows.csv", file).await.status < 300);
    json!({"collection": "c", "path": "uploads/rows.csv"})
}

async fn count(client: &Client, tool: &str, arguments: Value) -> usize {
    client.value(tool, arguments).await["count"].as_u64().unwrap() as usize
}

async fn records(client: &Client) -> usize {
    count(client, "store_count", json!({"collection": "c"})).await
}

async fn put_one(client: &Client, collection: &str) {
    client.value("store_put", json!({"collection": collection, "key": "bystander", "data": 1})).await;
}

async fn await_first_rows(server: &Server) {
    let log = server.home.join("guichet.db-wal");
    wait_until("the first rows", async || fs::metadata(&log).unwrap().len() > 1 << 20).await;
}

#[tokio::test]
async fn other_writes_end_while_an_import_still_runs() {
    grow_until_overlap(ROWS, async |rows| {
        let server = Setup::new(&format!("{ALLOW_ALL_TYPED}[agents.other]"), &[]).serve().await;
        let client = server.client();
        let arguments = upload(&client, rows).await;
        let bystanders = async {
            await_first_rows(&server).await;
            put_one(&client, "c").await;
            // A command writes from a process of its own.
            server.succeeds(&["agent", "stop", "other"]).await;
            records(&client).await
        };
        let (_, seen_meanwhile) = tokio::join!(client.value("store_import", arguments), bystanders);
        assert!([1, rows + 1].contains(&seen_meanwhile), "a part of the import was seen: {seen_meanwhile} records");
        assert_eq!(records(&client).await, rows + 1);
        seen_meanwhile == 1
    })
    .await;
}

#[tokio::test]
async fn an_import_that_passes_its_time_out_leaves_nothing() {
    let settings = format!("{ALLOW_ALL_TYPED}[servers.data]\ncall_timeout_seconds = 30");
    let clock = Clock::serve(Setup::new(&settings, &[])).await;
    let client = clock.server.client();
    let arguments = upload(&client, 10 * ROWS).await;
    let begun = await_first_rows(&clock.server);
    let error = clock.after(30, begun, client.error("store_import", arguments)).await;
    has(error, "Nothing was imported. The import was stopped after 30 s.");
    assert_eq!(records(&client).await, 0);

    client.value("store_import", upload(&client, 10).await).await;
    assert_eq!(records(&client).await, 10);
}

#[tokio::test]
async fn an_import_is_all_or_nothing_when_its_server_is_killed() {
    let mut server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let arguments = upload(&client, ROWS).await;
    let kill = async {
        await_first_rows(&server).await;
        server.process.stop(Signal::KILL);
    };
    assert_eq!(tokio::join!(client.try_call("store_import", arguments.clone()), kill).0, None);
    let server = server.setup.serve().await;
    let client = server.client();
    assert_eq!(client.value("store_collections", json!({})).await["names"], json!([]));

    client.value("store_import", arguments).await;
    let server = server.restarted(Signal::KILL).await;
    let client = server.client();
    assert_eq!(records(&client).await, ROWS);
    assert_eq!(client.value("store_search", json!({"collection": "c", "query": "green"})).await["total"], ROWS);
}

/// Tells whether another write ended while some of the `total` entries were gone, and some were still there.
async fn write_during_clear(client: &Client, tool: &str, counter: &str, arguments: Value, total: usize) -> bool {
    let left = async || count(client, counter, arguments.clone()).await;
    let bystander = async {
        wait_until("the first deletions", async || left().await < total).await;
        put_one(client, "other").await;
        left().await
    };
    let (cleared, left_meanwhile) = tokio::join!(client.value(tool, arguments.clone()), bystander);
    assert_eq!(cleared["cleared"], total);
    assert_eq!(left().await, 0);
    left_meanwhile > 0
}

#[tokio::test]
async fn another_write_ends_while_a_collection_is_being_cleared() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    grow_until_overlap(ROWS, async |rows| {
        client.value("store_import", upload(&client, rows).await).await;
        write_during_clear(&client, "store_clear", "store_count", json!({"collection": "c"}), rows).await
    })
    .await;
}

#[tokio::test]
async fn another_write_ends_while_a_queue_is_being_cleared() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let batch = json!({"queue": "q", "items": vec![json!({"data": 1}); 25_000]});
    grow_until_overlap(100_000, async |items| {
        for _ in 0..items / 25_000 {
            client.value("queue_enqueue_many", batch.clone()).await;
        }
        write_during_clear(&client, "queue_clear", "queue_count", json!({"queue": "q"}), items).await
    })
    .await;
}

#[tokio::test]
async fn more_items_than_one_short_transaction_takes_are_refused() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let arguments = json!({"queue": "q", "items": vec![json!({"data": 1}); 25_001]});
    has(server.client().error("queue_enqueue_many", arguments).await, "at most 25000 items. Add them in parts.");
}
