//! Nothing that was acknowledged is lost, nothing runs unaudited, and service comes back by itself.

use std::{cell::RefCell, collections::BTreeSet, fs, io::Write, process::Command};

use futures::future::join_all;
use guichet_testkit::{eventually, wait_until};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::Team;
use crate::harness::{
    ALLOW_ALL_TYPED, Client, Server, Setup, has, rpc_message, text,
    workers::{await_drained, await_status},
};

/// Puts records and files until one is refused or the server is gone. It adds the name of each that was taken to
/// `acknowledged`.
async fn write_until_refused(client: &Client, prefix: &str, acknowledged: &RefCell<Vec<String>>) {
    let write = async |writer: usize| {
        for number in 0.. {
            let name = format!("{prefix}-{writer}-{number}");
            let (tool, arguments) = match writer {
                0 => ("write_file", json!({"path": format!("work/{name}"), "content": name})),
                _ => ("store_put", json!({"collection": "c", "key": name, "data": name})),
            };
            match client.try_call(tool, arguments).await {
                Some(result) if result["isError"] == false => acknowledged.borrow_mut().push(name),
                _ => return,
            }
        }
    };
    join_all((0..4).map(write)).await;
}

async fn await_writes(acknowledged: &RefCell<Vec<String>>, count: usize) {
    wait_until(&format!("{count} writes"), async || acknowledged.borrow().len() >= count).await;
}

/// Asserts that all that was acknowledged is stored, and that all that is stored was audited.
async fn assert_nothing_lost(server: &Server, acknowledged: &[String]) {
    let client = server.client();
    let mut stored: BTreeSet<String> =
        serde_json::from_str(&client.script("return g.store.list('c').map((it) => it.data)").await).unwrap();
    let files = client.send("GET", "/files", "").await.body;
    stored.extend(files.split("work/").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()));
    assert!(!acknowledged.is_empty());
    assert_eq!(Vec::from_iter(acknowledged.iter().filter(|name| !stored.contains(*name))), [""; 0]);

    let audited = server.audited_calls().await.into_iter().filter(|row| row["kind"] != "refusal");
    let arguments = audited.filter_map(|row| serde_json::from_str::<Value>(text(&row["arguments"])).ok());
    let name_in = |arguments: Value| Some(arguments.get("key").or(arguments.get("content"))?.as_str()?.to_owned());
    let audited = BTreeSet::from_iter(arguments.filter_map(name_in));
    assert_eq!(Vec::from_iter(stored.difference(&audited)), [""; 0]);
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}

async fn await_success(client: &Client, tool: &str) {
    eventually(tool, async || client.try_call(tool, json!({})).await.filter(|result| result["isError"] == false)).await;
}

#[tokio::test]
async fn a_server_that_is_killed_under_writes_loses_nothing() {
    let team = Team::new().await;
    for setup in [Setup::new(ALLOW_ALL_TYPED, &[]), team.admit(Setup::new(ALLOW_ALL_TYPED, &[]))] {
        let mut server = setup.serve().await;
        let acknowledged = RefCell::new(Vec::new());
        for round in 1..=8 {
            let client = server.client();
            await_success(&client, "list_files").await;
            let prefix = round.to_string();
            // Each round is killed at another point, with the next writes in flight.
            let count = acknowledged.borrow().len() + round * round;
            let kill = async {
                await_writes(&acknowledged, count).await;
                server.process.stop(Signal::KILL);
            };
            tokio::join!(write_until_refused(&client, &prefix, &acknowledged), kill);
            // The workspace must come back from the blobs alone.
            if round % 4 == 0 {
                fs::remove_dir_all(server.home.join("workspaces")).unwrap();
            }
            server = server.setup.serve().await;
        }
        assert_nothing_lost(&server, &acknowledged.take()).await;
    }
}

#[tokio::test]
async fn calls_and_workers_wait_for_postgres_to_come_back() {
    let mut team = Team::new().await;
    let [first, second] = team.start_two_nodes(ALLOW_ALL_TYPED, &[]).await;
    let client = first.client();
    client.value("workers_start", json!({"workers": [{"queue": "q", "script": "g.sleep(1)"}]})).await;
    let acknowledged = RefCell::new(Vec::new());
    let crash = async {
        await_writes(&acknowledged, 20).await;
        team.postgres.crash();
    };
    tokio::join!(write_until_refused(&client, "a", &acknowledged), crash);
    let acknowledged = acknowledged.take();
    has(client.error("store_put", json!({"collection": "c", "key": "k", "data": "k"})).await, "Tell the user");
    first.await_log("The database has gone away").await;

    team.postgres.come_back().await;
    for node in [&first, &second] {
        await_success(&node.client(), "store_collections").await;
        assert_nothing_lost(node, &acknowledged).await;
    }
    second.client().script("g.queue.enqueue('q', 1)").await;
    await_status(&client, |status| status["processed"] == 1 && status["remaining"] == 0).await;
    second.set_secret("PASSWORD", "hunter22", &[]).await;
    wait_until("news again", async || client.script("return 'hunter' + 22").await.contains("masked")).await;
}

#[tokio::test]
async fn files_are_refused_while_s3_is_away_and_all_else_goes_on() {
    let mut team = Team::with_s3().await;
    let [first, second] = team.start_two_nodes(ALLOW_ALL_TYPED, &[]).await;
    let client = first.client();
    let file = |name: &str| json!({"path": format!("work/{name}"), "content": name});
    client.value("write_file", file("before")).await;
    team.s3.as_mut().unwrap().crash();
    has(client.error("write_file", file("meanwhile")).await, "the blob store failed");
    client.value("store_put", json!({"collection": "c", "key": "k", "data": "k"})).await;

    team.s3.as_mut().unwrap().come_back().await;
    await_success(&second.client(), "list_files").await;
    client.value("write_file", file("after")).await;
    assert_nothing_lost(&second, &["before", "k", "after"].map(str::to_owned)).await;
}

#[tokio::test]
async fn a_full_disk_refuses_calls_until_there_is_room() {
    let mut setup = Setup::new(ALLOW_ALL_TYPED, &[]);
    fs::create_dir(&setup.home).unwrap();
    let on_a_small_disk = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        "mount -t tmpfs -o size=64m,mode=700 none \"$GUICHET_HOME\" && exec \"$@\"",
        "sh",
    ];
    setup.launcher.splice(..0, on_a_small_disk.map(str::to_owned));
    let mut server = setup.serve().await;
    let client = server.client();
    let disk = format!("/proc/{}/root{}", server.process.0.id(), server.home.display());
    let mut ballast = fs::File::create(format!("{disk}/ballast")).unwrap();
    while ballast.write_all(&[0; 1 << 16]).is_ok() {}
    ballast.set_len(ballast.metadata().unwrap().len() - (1 << 20)).unwrap();

    let acknowledged = RefCell::new(Vec::new());
    write_until_refused(&client, "a", &acknowledged).await;
    let mut acknowledged = acknowledged.take();
    has(
        client.error("store_put", json!({"collection": "c", "key": "k", "data": "k".repeat(1 << 20)})).await,
        "Tell the user",
    );
    ballast.set_len(0).unwrap();
    client.value("store_put", json!({"collection": "c", "key": "after", "data": "after"})).await;
    acknowledged.push("after".to_owned());

    Command::new("cp").arg("-r").arg(format!("{disk}/.")).arg(&server.home).status().unwrap();
    server.setup.launcher.drain(..on_a_small_disk.len());
    assert_nothing_lost(&server.restarted(Signal::KILL).await, &acknowledged).await;
}

#[tokio::test]
async fn slow_and_vanishing_clients_hold_up_nobody_and_leave_nothing_open() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", server.process.0.id())).unwrap().count();
    let call = rpc_message(
        "tools/call",
        json!({"name": "execute_script", "arguments": {"script": "g.queue.enqueue('q', 1); return 'x'.repeat(4e6)"}}),
    );
    let whole = format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{call}", call.len());
    let before = descriptors();
    let mut idlers = Vec::new();
    for sent in (0..whole.len()).step_by(2).chain([whole.len(); 3]) {
        let mut stream = server.client().connect().await.unwrap();
        stream.write_all(&whole.as_bytes()[..sent]).await.unwrap();
        idlers.push(stream);
    }
    let count = async || server.client().script("return g.queue.count('q')").await;
    wait_until("the whole calls", async || count().await == "3").await;
    drop(idlers);
    wait_until("the connections to close", async || descriptors() < before + 30).await;
    assert_eq!(count().await, "3");
}

#[tokio::test]
async fn the_item_of_a_worker_that_is_killed_is_done_again() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let script = "const {data, attempts} = g.worker.getContext().item;
        g.queue.enqueue('runs', data);
        if (data === 2 && attempts === 1) await g.sleep(1e6)";
    client.script("for (const n of [1, 2, 3]) g.queue.enqueue('q', n)").await;
    client.value("workers_start", json!({"workers": [{"queue": "q", "script": script}]})).await;
    let runs = async || client.script("return g.queue.count('runs')").await;
    wait_until("the second item", async || runs().await == "2").await;

    for child in server.process.children() {
        // A child may have ended by itself meanwhile.
        let _ = kill_process(child, Signal::KILL);
    }
    let status = await_drained(&client).await;
    assert_eq!((&status["processed"], &*runs().await), (&json!(3), "4"), "{status}");
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}
