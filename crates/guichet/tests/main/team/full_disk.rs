//! On a full disk agents can still read, and the operator can still stop, revoke and delete.

use std::{fs, fs::File, io::Write, path::PathBuf};

use guichet_testkit::{Site, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL_TYPED, ChildGuard, Client, Server, Setup, has};

/// These agents are enough to use up the agents' half of the reserve.
const AGENTS: [&str; 6] = ["writer", "b", "c", "d", "e", "f"];

/// A home of 64 MiB, in a mount namespace that the server and the commands enter.
struct SmallDisk {
    _namespace: ChildGuard,
    filler: PathBuf,
}

impl SmallDisk {
    async fn serve() -> (Self, Server) {
        let agents = AGENTS.map(|name| format!("[agents.{name}.grants]\ndata = {{}}\n")).concat();
        let mut setup = Setup::new(&format!("{ALLOW_ALL_TYPED}{agents}"), &["localhost:*"]);
        fs::create_dir_all(&setup.home).unwrap();
        let namespace = setup.mount_tmpfs(&setup.home.clone(), 64);
        let id = namespace.0.id();
        let filler = format!("/proc/{id}/root{}/filler", setup.home.display()).into();
        let server = setup.serve().await;
        server.client().value("store_put", record("kept", 0)).await;
        (Self { _namespace: namespace, filler }, server)
    }

    /// Fills the disk, as another program would.
    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(&self.filler).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
    }

    /// The headroom of this disk is 8 MiB.
    fn leave_free(&self, megabytes: u64) {
        self.fill();
        let filler = File::options().write(true).open(&self.filler).unwrap();
        filler.set_len(filler.metadata().unwrap().len() - (megabytes << 20)).unwrap();
    }
}

fn record(key: &str, kilobytes: usize) -> Value {
    json!({"collection": "c", "key": key, "data": " ".repeat(kilobytes << 10)})
}

async fn can_read(client: &Client) {
    let found = client.value("store_get", json!({"collection": "c", "key": "kept"})).await;
    assert_eq!(found["record"]["key"], "kept");
}

const OPERATORS_REMEDIES: [&[&str]; 3] =
    [&["agent", "stop", "writer"], &["agent", "revoke", "writer"], &["call", "store_clear", r#"{"collection": "c"}"#]];

#[tokio::test]
async fn an_agent_that_stores_without_end_is_refused_and_stops_nobody_else() {
    let (_disk, server) = SmallDisk::serve().await;
    let writer = server.client_of("writer").await;
    for kilobytes in [3000, 100, 3] {
        let mut stored = 0;
        while writer.call("store_put", record(&format!("{kilobytes}-{stored}"), kilobytes)).await["isError"] == false {
            stored += 1;
        }
    }
    let client = server.client();
    can_read(&client).await;
    has(writer.error("store_put", record("more", 3000)).await, "the disk is full");
    let file = json!({"path": "work/a", "content": " ".repeat(5 << 20)});
    has(client.error("write_file", file.clone()).await, "the disk is full");

    for words in OPERATORS_REMEDIES {
        server.succeeds(words).await;
    }
    client.value("store_put", record("more", 3000)).await;
    let write = async || client.call("write_file", file.clone()).await["isError"] == false;
    wait_until("the database to give its room back", write).await;
}

#[tokio::test]
async fn reads_and_the_operators_remedies_work_while_something_else_keeps_the_disk_full() {
    let (disk, server) = SmallDisk::serve().await;
    let writer = server.client_of("writer").await;
    let client = server.client();
    for key in 0..8 {
        client.value("store_put", record(&key.to_string(), 500)).await;
    }
    server.set_secret("KEY", "hunter22", &[]).await;
    for _ in 0..100 {
        disk.fill();
        can_read(&client).await;
    }
    disk.fill();
    client.in_conversation("new").ok_without_arguments("list_files").await;
    for words in OPERATORS_REMEDIES.into_iter().chain([&["secret", "remove", "KEY"][..]]) {
        disk.fill();
        server.succeeds(words).await;
    }
    assert_eq!(writer.rpc("tools/list", json!({})).await.status, 401);
    assert_eq!(client.value("store_count", json!({"collection": "c"})).await["count"], 0);
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}

async fn read_until_refused(client: &Client) {
    let long_call = json!({"collection": "c".repeat(2000), "key": "k".repeat(2000)});
    loop {
        let result = client.call("store_get", long_call.clone()).await;
        if result["isError"] == true {
            return has(result.to_string(), "the audit log cannot be written: the disk is full");
        }
    }
}

#[tokio::test]
async fn an_agent_that_calls_without_end_on_a_full_disk_leaves_room_for_the_reads_of_others() {
    let (disk, server) = SmallDisk::serve().await;
    let writer = server.client_of("writer").await;
    disk.fill();
    read_until_refused(&writer).await;
    for _ in 0..100 {
        can_read(&server.client()).await;
    }
    fs::remove_file(&disk.filler).unwrap();
    writer.ok("store_put", record("after", 1)).await;
}

#[tokio::test]
async fn agents_cannot_use_up_the_operators_part_of_the_reserve() {
    let (disk, server) = SmallDisk::serve().await;
    let client = server.client();
    let agents = futures::future::join_all(AGENTS.map(|name| server.client_of(name))).await;
    disk.fill();
    // A checkpoint may make room for one more row after a refusal.
    let use_up = async || {
        for agent in &agents {
            read_until_refused(agent).await;
        }
        client.send("GET", "/healthz", "").await.status == 503
    };
    wait_until("the end of the agents' half", use_up).await;
    for words in OPERATORS_REMEDIES {
        disk.fill();
        server.succeeds(words).await;
    }

    fs::remove_file(&disk.filler).unwrap();
    client.value("store_put", record("after", 1)).await;
    assert_eq!(client.send("GET", "/healthz", "").await.status, 200);
}

#[tokio::test]
async fn an_agent_is_stopped_on_a_full_disk_with_no_server_running() {
    let (disk, mut server) = SmallDisk::serve().await;
    server.process.stop(Signal::TERM);
    for words in &OPERATORS_REMEDIES[..2] {
        disk.fill();
        server.succeeds(words).await;
    }
    has(server.succeeds(&["agent", "list"]).await, "writer (stopped)");
}

#[tokio::test]
async fn a_download_is_stopped_at_the_headroom() {
    let (disk, server) = SmallDisk::serve().await;
    let site = Site::http().await;
    let client = server.client();
    client.call("navigate", json!({"url": site.url("/trickle")})).await;
    let shows = async |part| client.ok_without_arguments("download_list").await.contains(part);
    wait_until("the download", async || shows("is running").await).await;
    disk.leave_free(6);
    wait_until("the download's end", async || shows("the disk is full").await).await;
}

#[tokio::test]
async fn a_profile_is_not_sealed_into_the_headroom_and_loses_nothing() {
    let (disk, server) = SmallDisk::serve().await;
    let site = Site::http().await;
    let client = server.client();
    client.ok("profile_use", json!({"name": "shop"})).await;
    client.show(&site, "").await;
    disk.leave_free(6);
    client.evaluate("localStorage.note = 'kept'").await;
    client.ok("profile_use", json!({"name": ""})).await;
    has(client.error("profile_use", json!({"name": "shop"})).await, "because the disk is full");

    fs::remove_file(&disk.filler).unwrap();
    client.ok("profile_use", json!({"name": "shop"})).await;
    client.show(&site, "").await;
    has(client.evaluate("localStorage.note").await, "kept");
}
