//! Tasks and workers wait for the operator as long as it takes.

use guichet_testkit::{Site, eventually, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{
    ALLOW_ALL_TYPED, Build, Client, Clock, Server, Setup, has, text,
    workers::{await_drained, await_status},
};

const A_DAY: u64 = 24 * 3600;
const CLEAR: &str = "g.store.clear('c')";

/// Only `tool` asks, and a client's own call to it would be pending at once.
fn asking_for(tool: &str) -> String {
    format!("[approvals]\nwait_seconds = 0\n[[rules]]\ntool = '{tool}'\ndecision = 'ask'\n{ALLOW_ALL_TYPED}")
}

async fn start_task(client: &Client, script: &str) -> Value {
    let arguments = json!({"script": script, "background": true, "timeout_seconds": 600});
    json!({"id": client.value("execute_script", arguments).await["task_id"], "wait_seconds": 30})
}

async fn await_requests(server: &Server, count: usize) -> Vec<Value> {
    let list = async || Some(server.list_as_json(&["approvals", "list"]).await).filter(|all| all.len() == count);
    eventually(&format!("{count} requests"), list).await
}

#[tokio::test]
async fn a_task_waits_a_day_and_keeps_its_time_and_its_tab() {
    let site = Site::http().await;
    // Chromium's own clock must not jump.
    let launch = format!(r#"unset LD_PRELOAD; exec {} "$@""#, Build::Headless.program());
    let setup = Setup::new(&asking_for("store_clear"), &[&site.pattern()]).with_chromium_script(&launch);
    let clock = Clock::serve(setup).await;
    let server = &clock.server;
    let client = server.client();
    client.show(&site, "<title>Kept</title>").await;
    has(client.script_error(CLEAR).await, "pending");

    let nested = json!(format!("{CLEAR}; return (await g.nav.info()).title"));
    let task = start_task(&client, &format!("return (await g.script.execute({nested})).result")).await;
    let request = server.waiting_request().await;
    let waiting = client.value("task_get", json!({"id": task["id"]})).await;
    assert_eq!(json!([waiting["status"], waiting["waiting_for"][0]["tool"]]), json!(["waiting", "store_clear"]));
    has(text(&waiting["waiting_for"][0]["link"]), text(&request["id"]));
    has(client.ok("task_get", json!({"id": task["id"]})).await, "Tell the user to answer it at http");

    clock.skip(A_DAY);
    // The request of the script that was not in the background has expired.
    assert_eq!(await_requests(server, 1).await[0]["id"], request["id"]);
    server.answer(&["allow"]).await;
    let ended = client.value("task_get", task).await;
    assert_eq!(json!([ended["status"], ended["result"]]), json!(["completed", "Kept"]), "{ended}");
}

#[tokio::test]
async fn task_get_returns_as_soon_as_its_task_needs_approval() {
    let server = Setup::new(&asking_for("store_clear"), &[]).serve().await;
    let client = server.client();
    let mut task = start_task(&client, &format!("while (!g.store.count('go')) await g.sleep(10); {CLEAR}")).await;
    task["wait_seconds"] = 50.into();
    let release = async {
        let has_begun = async || server.succeeds(&["audit", "export"]).await.contains("task_get");
        wait_until("task_get to begin", has_begun).await;
        client.script("g.store.put('go', 'now', 1)").await;
    };
    let (waiting, ()) = tokio::join!(client.value("task_get", task), release);
    assert_eq!(waiting["status"], "waiting");
    assert!(waiting["elapsed_ms"].as_u64().unwrap() < 50_000);
}

#[tokio::test]
async fn workers_wait_a_day_and_keep_their_items() {
    let clock = Clock::serve(Setup::new(&asking_for("store_clear"), &[])).await;
    let server = &clock.server;
    let client = server.client();
    client.script("for (const n of [1, 2]) g.queue.enqueue('q', n, {maxRetries: 0})").await;
    client.value("workers_start", json!({"workers": [{"queue": "q", "script": CLEAR, "concurrency": 3}]})).await;
    // The two calls are identical, and each has a request of its own.
    await_requests(server, 2).await;
    await_status(&client, |status| status["waiting_for"].as_array().unwrap().len() == 2).await;
    has(client.ok_without_arguments("workers_status").await, "A worker waits for the operator's approval");
    server.console().await.page_with("/conversations", "needs approval").await;

    clock.skip(A_DAY);
    let status = await_status(&client, |_| true).await;
    assert_eq!(json!([status["remaining"], status["dead"], status["active_workers"]]), json!([2, 0, 2]));
    for request in await_requests(server, 2).await {
        server.succeeds(&["approvals", "allow", text(&request["id"])]).await;
    }
    let status = await_drained(&client).await;
    assert_eq!(json!([status["processed"], status["failed"]]), json!([2, 0]), "{status}");
}

#[tokio::test]
async fn a_waiting_worker_asks_again_after_a_restart_and_has_lost_no_attempt() {
    let mut server = Setup::new(&asking_for("store_clear"), &[]).serve().await;
    server.client().script("g.queue.enqueue('q', 1, {maxRetries: 0})").await;
    server.client().value("workers_start", json!({"workers": [{"queue": "q", "script": CLEAR}]})).await;
    for signal in [Signal::TERM, Signal::KILL] {
        server.waiting_request().await;
        server = server.restarted(signal).await;
    }
    server.answer(&["allow"]).await;
    let status = await_drained(&server.client()).await;
    assert_eq!(json!([status["processed"], status["failed"], status["dead"]]), json!([1, 0, 0]), "{status}");
}

#[tokio::test]
async fn cancelling_stopping_denying_and_revoking_each_end_the_wait() {
    let settings =
        format!("{}[agents.bot]\nfence = false\ngrants = {{ script = {{}}, data = {{}} }}", asking_for("store_clear"));
    let server = Setup::new(&settings, &[]).serve().await;
    let bot = server.client_of("bot").await;
    server.client().script("g.store.put('c', 'kept', 1); g.queue.enqueue('q', 1)").await;
    let start_waiting = async || {
        let task = start_task(&bot, CLEAR).await;
        await_requests(&server, 1).await;
        task
    };

    let task = start_waiting().await;
    assert_eq!(bot.value("task_cancel", json!({"id": task["id"]})).await["status"], "cancelled");
    await_requests(&server, 0).await;

    bot.value("workers_start", json!({"workers": [{"queue": "q", "script": CLEAR}]})).await;
    await_requests(&server, 1).await;
    bot.value("workers_stop", json!({})).await;
    await_requests(&server, 0).await;

    let task = start_waiting().await;
    server.answer(&["deny"]).await;
    has(text(&bot.value("task_get", task).await["error"]), "The operator denied");

    let task = start_waiting().await;
    server.write("guichet.toml", settings.replace("'ask'", "'deny'"));
    has(text(&bot.value("task_get", task).await["error"]), "A rule of the operator's denies");
    await_requests(&server, 0).await;
    server.write("guichet.toml", &settings);

    for command in ["stop", "revoke"] {
        server.succeeds(&["agent", "resume", "bot"]).await;
        start_waiting().await;
        server.succeeds(&["agent", command, "bot"]).await;
        await_requests(&server, 0).await;
    }
    assert_eq!(
        server.client().value("execute_script", json!({"script": "return g.store.count('c')"})).await["result"],
        1
    );
}
