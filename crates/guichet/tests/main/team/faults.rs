//! Nothing that was acknowledged is lost, nothing runs unaudited, and service comes back by itself.

use std::{collections::BTreeSet, fs, io::Write, process::Command, time::Duration};

use futures::future::join_all;
use guichet_testkit::eventually;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, time::sleep};

use super::Team;
use crate::harness::{Client, FOR_A_PROGRAM, Server, Setup, has, rpc_message, text, workers::drained};

/// Puts records and files until one is refused or the server is gone. Returns the names of those that were taken.
async fn write_until_refused(client: &Client, prefix: &str) -> Vec<String> {
    let writer = async |number: usize| {
        let mut taken = Vec::new();
        loop {
            let name = format!("{prefix}-{number}-{}", taken.len());
            let client = client.clone();
            let (tool, arguments) = match number {
                0 => ("write_file", json!({"path": format!("work/{name}"), "content": name})),
                _ => ("store_put", json!({"collection": "c", "key": name, "data": name})),
            };
            match client.attempt(tool, arguments).await {
                Some(result) if result["isError"] == false => taken.push(name),
                _ => return taken,
            }
        }
    };
    join_all((0..4).map(writer)).await.concat()
}

async fn check(server: &Server, acknowledged: &[String]) {
    let client = server.client();
    let mut stored: BTreeSet<String> =
        serde_json::from_str(&client.script("return g.store.list('c').map((it) => it.data)").await).unwrap();
    let files = client.send("GET", "/files", "").await.body;
    stored.extend(files.split("work/").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()));
    assert!(!acknowledged.is_empty());
    assert_eq!(Vec::from_iter(acknowledged.iter().filter(|name| !stored.contains(*name))), [""; 0]);

    let audited = server.audited().await.into_iter().filter(|row| row["kind"] != "refusal");
    let arguments = audited.filter_map(|row| serde_json::from_str::<Value>(text(&row["arguments"])).ok());
    let audited =
        BTreeSet::from_iter(arguments.filter_map(|it| Some(it.get("key").or(it.get("content"))?.as_str()?.to_owned())));
    assert_eq!(Vec::from_iter(stored.difference(&audited)), [""; 0]);
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}

async fn until_it_serves(client: &Client, tool: &str) {
    eventually(tool, async || client.attempt(tool, json!({})).await.filter(|result| result["isError"] == false)).await;
}

#[tokio::test]
async fn a_server_that_is_killed_under_writes_loses_nothing() {
    let team = Team::new().await;
    for setup in [Setup::new(FOR_A_PROGRAM, &[]), team.admit(Setup::new(FOR_A_PROGRAM, &[]))] {
        let mut server = setup.serve().await;
        let mut acknowledged = Vec::new();
        for round in 1..=8_u64 {
            let client = server.client();
            until_it_serves(&client, "list_files").await;
            let prefix = round.to_string();
            let kill = async {
                sleep(Duration::from_micros(round * 97_531 % 400_000)).await;
                server.process.stop(Signal::KILL);
            };
            acknowledged.extend(tokio::join!(write_until_refused(&client, &prefix), kill).0);
            // The workspace must come back from the blobs alone.
            if round % 4 == 0 {
                fs::remove_dir_all(server.home.join("workspaces")).unwrap();
            }
            server = server.place.serve().await;
        }
        check(&server, &acknowledged).await;
    }
}

#[tokio::test]
async fn calls_and_workers_wait_for_postgres_to_come_back() {
    let mut team = Team::new().await;
    let [first, second] = team.two(FOR_A_PROGRAM, &[]).await;
    let client = first.client();
    client.value("workers_start", json!({"workers": [{"queue": "q", "script": "g.sleep(1)"}]})).await;
    let crash = async {
        eventually("writes", async || (second.audited().await.len() > 20).then_some(())).await;
        team.postgres.crash();
    };
    let acknowledged = tokio::join!(write_until_refused(&client, "a"), crash).0;
    has(client.error("store_put", json!({"collection": "c", "key": "k", "data": "k"})).await, "Tell the user");
    first.await_log("The database has gone away").await;

    team.postgres.come_back().await;
    for node in [&first, &second] {
        until_it_serves(&node.client(), "store_collections").await;
        check(node, &acknowledged).await;
    }
    second.client().script("g.queue.enqueue('q', 1)").await;
    assert_eq!(drained(&client).await["processed"], 1);
    second.set_secret("PASSWORD", "hunter22", &[]).await;
    eventually("news again", async || client.script("return 'hunter' + 22").await.contains("masked").then_some(()))
        .await;
}

#[tokio::test]
async fn files_are_refused_while_s3_is_away_and_all_else_goes_on() {
    let mut team = Team::with_s3().await;
    let [first, second] = team.two(FOR_A_PROGRAM, &[]).await;
    let client = first.client();
    let file = |name: &str| json!({"path": format!("work/{name}"), "content": name});
    client.value("write_file", file("before")).await;
    team.s3.as_mut().unwrap().crash();
    has(client.error("write_file", file("meanwhile")).await, "the blob store failed");
    client.value("store_put", json!({"collection": "c", "key": "k", "data": "k"})).await;

    team.s3.as_mut().unwrap().come_back().await;
    until_it_serves(&second.client(), "list_files").await;
    client.value("write_file", file("after")).await;
    check(&second, &["before", "k", "after"].map(str::to_owned)).await;
}

#[tokio::test]
async fn a_full_disk_refuses_calls_until_there_is_room() {
    let mut setup = Setup::new(FOR_A_PROGRAM, &[]);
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

    let mut acknowledged = write_until_refused(&client, "a").await;
    has(
        client.error("store_put", json!({"collection": "c", "key": "k", "data": "k".repeat(1 << 20)})).await,
        "Tell the user",
    );
    ballast.set_len(0).unwrap();
    client.value("store_put", json!({"collection": "c", "key": "after", "data": "after"})).await;
    acknowledged.push("after".to_owned());

    Command::new("cp").arg("-r").arg(format!("{disk}/.")).arg(&server.home).status().unwrap();
    server.place.launcher.drain(..on_a_small_disk.len());
    check(&server.restarted(Signal::KILL).await, &acknowledged).await;
}

#[tokio::test]
async fn slow_and_vanishing_clients_hold_up_nobody_and_leave_nothing_open() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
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
    eventually("the whole calls", async || (count().await == "3").then_some(())).await;
    drop(idlers);
    eventually("the connections to close", async || (descriptors() < before + 30).then_some(())).await;
    assert_eq!(count().await, "3");
}

#[tokio::test]
async fn the_item_of_a_worker_that_is_killed_is_done_again() {
    let server = Setup::new(FOR_A_PROGRAM, &[]).serve().await;
    let client = server.client();
    let script = "const {data, attempts} = g.worker.getContext().item;
        g.queue.enqueue('runs', data);
        if (data === 2 && attempts === 1) await g.sleep(1e6)";
    client.script("for (const n of [1, 2, 3]) g.queue.enqueue('q', n)").await;
    client.value("workers_start", json!({"workers": [{"queue": "q", "script": script}]})).await;
    let runs = async || client.script("return g.queue.count('runs')").await;
    eventually("the second item", async || (runs().await == "2").then_some(())).await;

    for child in server.process.children() {
        // A child may have ended by itself meanwhile.
        let _ = kill_process(child, Signal::KILL);
    }
    let status = drained(&client).await;
    assert_eq!((&status["processed"], &*runs().await), (&json!(3), "4"), "{status}");
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}
