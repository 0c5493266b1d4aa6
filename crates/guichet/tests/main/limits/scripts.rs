//! The limits of scripts, tasks, workers and commands.

use futures::future::join_all;
use guichet_testkit::{Site, wait_until};
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, ALLOW_ALL_TYPED, Setup, has, lacks};

#[tokio::test]
async fn a_scripts_source_and_values_are_bounded() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    has(client.script_error(&" ".repeat((4 << 20) + 1)).await, "4 MiB");
    has(client.script_error("let deep = 1; for (let n = 0; n < 128; n++) deep = [deep]; return deep").await, "127");
    has(client.script_error("g.store.put('c', 'k', 'x'.repeat(64 << 20))").await, "64 MiB");
}

#[tokio::test]
async fn a_time_out_past_its_maximum_is_refused() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    has(client.error("execute_script", json!({"script": "1", "timeout_seconds": 604_801})).await, "604800");
    has(client.error("http_request", json!({"url": "http://localhost", "timeout_seconds": 601})).await, "600");
}

#[tokio::test]
async fn scripts_nest_to_a_depth() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    server.write(
        "scripts/deep.js",
        "g.store.put('depths', args.n, 1); await g.tools.call('script_run', {name: 'deep.js', args: {n: args.n + 1}})",
    );
    has(client.error("script_run", json!({"name": "deep.js", "args": {"n": 1}})).await, "to a depth of 8");
    assert_eq!(client.script("return g.store.count('depths')").await, "8");
}

#[tokio::test]
async fn a_scripts_log_is_bounded() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();

    let log = client.script("for (let n = 1; n <= 1001; n++) console.log(`<${n}>`)").await;
    has(&log, "<2>");
    lacks(log, "<1>");
    assert!((9_990..10_001).contains(&client.script("console.log('é'.repeat(10001))").await.matches('é').count()));
    let log = client.script("for (let n = 0; n < 106; n++) console.log('é'.repeat(5000))").await;
    assert!((1_000_000..=1 << 20).contains(&(2 * log.matches('é').count())));
}

#[tokio::test]
async fn a_scripts_thirty_third_call_waits() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let url = site.url("/hang");
    // A call that the script waits for goes at once, so a thirty-third request would have been sent before it.
    let source =
        format!("for (let n = 0; n < 33; n++) g.http.get('{url}'); g.store.put('c', 'k', 1); await g.sleep(1e6)");
    client.ok("execute_script", json!({"script": source, "background": true})).await;
    let are_made = async || {
        let is_stored = server.audited_decisions().await.iter().any(|step| step.starts_with("store_put"));
        is_stored && site.hits("/hang").len() >= 32
    };
    wait_until("the calls", are_made).await;
    assert_eq!(server.audited_decisions().await.iter().filter(|step| step.starts_with("http_request")).count(), 32);
}

#[tokio::test]
async fn an_agents_workers_are_bounded() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let job = |queue: usize, concurrency: u8| json!({"queue": queue.to_string(), "script": "console.log(1)", "concurrency": concurrency});
    has(client.error("workers_start", json!({"workers": [job(0, 17)]})).await, "16");
    client.value("workers_start", json!({"workers": Value::from_iter((0..32).map(|queue| job(queue, 1)))})).await;
    has(client.error("workers_start", json!({"workers": [job(32, 1)]})).await, "32 queues");
}

#[tokio::test]
async fn an_agents_ended_tasks_are_kept_in_part() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let task = |source: &str| json!({"script": source, "background": true});

    for _ in 0..51 {
        let id = client.value("execute_script", task("1")).await["task_id"].take();
        client.value("task_get", json!({"id": id, "wait_seconds": 30})).await;
    }
    assert_eq!(client.value("task_list", json!({})).await["tasks"].as_array().unwrap().len(), 50);
}

#[tokio::test]
async fn an_agents_running_scripts_are_bounded() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let task = |source: &str| json!({"script": source, "background": true});
    for _ in 0..32 {
        client.value("execute_script", task("await g.sleep(1e6)")).await;
    }
    has(client.error("execute_script", task("1")).await, "32 scripts");
    has(client.error("execute_script", json!({"script": "1", "timeout_seconds": 0.2})).await, "32 scripts");
}

#[tokio::test]
async fn the_scripts_that_scripts_start_are_bounded() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    server.write("scripts/rest.js", "g.store.put('resting', args.n, 1); await g.sleep(1e6)");
    let client = server.client();
    let many =
        "await Promise.all(Array.from({length: 32}, (_, n) => g.tools.call('script_run', {name: 'rest', args: {n}})))";
    client.value("execute_script", json!({"script": many, "background": true})).await;
    wait_until("32 of them", async || client.script("return g.store.count('resting')").await == "32").await;
    has(client.script_error("await g.script.run('rest')").await, "32 scripts");
}

#[tokio::test]
async fn saved_scripts_are_listed_to_a_depth() {
    let server = Setup::new("", &[]).serve().await;
    server.write("scripts/1/2/3/4/near.js", "");
    server.write("scripts/1/2/3/4/5/far.js", "");
    let listed = server.client().ok_without_arguments("script_list").await;
    has(&listed, "near");
    lacks(listed, "far");
}

#[tokio::test]
async fn an_agents_seventeenth_command_waits() {
    let server = Setup::for_programs("").serve().await;
    let sleep = async |number: usize| {
        let client = server.client().in_conversation(number.to_string());
        client.run_program("run_command", json!({"command": "touch work/begun; sleep 600"})).await
    };
    let has_begun = |number: &usize| server.home.join(format!("workspaces/shop/local/{number}/work/begun")).exists();
    let look = async {
        let begun = || (0..17).filter(has_begun).count();
        wait_until("every call", async || server.audited_calls().await.len() == 17 && begun() >= 16).await;
        assert_eq!(begun(), 16);
    };
    tokio::select! {
        _ = join_all((0..17).map(sleep)) => panic!("they sleep"),
        () = look => {}
    }
}
