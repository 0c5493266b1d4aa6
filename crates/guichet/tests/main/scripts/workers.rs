//! Workers.

use guichet_testkit::{Site, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{
    ALLOW_ALL_TYPED, Setup, has, lacks,
    workers::{await_drained, await_status},
};

#[tokio::test]
async fn each_worker_has_a_tab_of_its_own_and_leaves_the_agents_alone() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL_TYPED, &[&site.pattern()]).serve().await;
    let script = "const {item, tabId} = g.worker.getContext();
        await g.nav.navigateToUrl(args.url + item.data);
        g.store.put('tabs', tabId, 1);
        while (g.store.count('tabs') < 3) await g.sleep(10);
        if (!(await g.nav.info()).url.endsWith(item.data)) throw new Error('another page');";
    let client = server.client();
    client.script("for (const n of [1, 2, 3, 4, 5, 6]) g.queue.enqueue('q', n)").await;
    let job = json!({"queue": "q", "script": script, "concurrency": 3, "args": {"url": site.url("/")}});
    client.value("workers_start", json!({"workers": [job]})).await;
    let status = await_drained(&client).await;
    assert_eq!(json!([status["processed"], status["failed"]]), json!([6, 0]), "{status}");
    has(client.go(&site.url("/own")).await, "Tab t4");
    assert_eq!(client.value("workers_stop", json!({})).await, json!({"stopped": ["q"]}));
    assert_eq!(client.ok_without_arguments("tab_list").await.lines().count(), 1);
}

#[tokio::test]
async fn workers_keep_their_settings_and_their_pause_over_a_restart() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    server.write("scripts/note.js", "const {item} = g.worker.getContext(); if (item.data === 'bad') throw 'no'; g.store.put('c', item.id, Date.parse(item.lastAttemptAt))");
    has(
        server.client().error("workers_start", json!({"workers": [{"queue": "q", "script": "if ("}]})).await,
        "SyntaxError",
    );
    server
        .client()
        .script("g.workers.start({workers: [{queue: 'q', script: 'scripts/note.js', concurrency: 4, throttle: 50}]})")
        .await;
    server.client().value("workers_pause", json!({})).await;
    server.client().script("for (const data of [1, 2, 'bad', 3]) g.queue.enqueue('q', data, {maxRetries: 1})").await;

    let server = server.restarted(Signal::TERM).await;
    let client = server.client();
    assert_eq!(
        client.script("const [it] = g.workers.status(); return [it.paused, it.remaining, it.activeWorkers]").await,
        "[true,4,0]"
    );
    client.value("workers_resume", json!({"queue": "q"})).await;
    let status = await_drained(&client).await;
    assert_eq!(json!([status["processed"], status["failed"], status["dead"]]), json!([3, 2, 1]));
    let starts: Vec<u64> =
        serde_json::from_str(&client.script("return g.store.list('c').map((it) => it.data)").await).unwrap();
    assert!(starts.array_windows().all(|[first, next]| next - first >= 49), "{starts:?}");

    server.succeeds(&["call", "workers_pause"]).await;
    has(client.error("workers_resume", json!({})).await, "only the operator");
    client.value("workers_stop", json!({})).await;
    lacks(server.restarted(Signal::TERM).await.client().ok_without_arguments("workers_status").await, "note");
}

#[tokio::test]
async fn a_stopped_worker_gives_its_item_back() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    client.script("for (let n = 0; n < 100; n++) g.queue.enqueue('q', n)").await;
    let start =
        async |script| client.value("workers_start", json!({"workers": [{"queue": "q", "script": script}]})).await;
    start("g.workers.stop(); await g.sleep(1e6)").await;
    await_status(&client, Value::is_null).await;
    let attempts = async || {
        Some(client.script("return [g.queue.count('q'), g.queue.peek('q').attempts]").await)
            .filter(|result| result == "[100,0]")
    };
    eventually("the item to be back", attempts).await;
}

#[tokio::test]
async fn workers_that_keep_failing_pause() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    client.script("for (let n = 0; n < 100; n++) g.queue.enqueue('q', n)").await;
    let start =
        async |script| client.value("workers_start", json!({"workers": [{"queue": "q", "script": script}]})).await;

    start("throw new Error('no')").await;
    let status = await_status(&client, |status| status["paused"] == true).await;
    assert_eq!(json!([status["paused_by"], status["remaining"]]), json!(["25 attempts in a row failed.", 94]));
}
