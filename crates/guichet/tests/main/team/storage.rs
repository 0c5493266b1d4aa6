//! The stored format, and moving, backing up and pruning what is stored.

use std::{fs, path::Path, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{KEY, Team};
use crate::harness::{Client, Server, Setup, has, lacks};

/// This home was written by the first release, and must never be written again.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

pub(super) fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-rT").arg(from).arg(to).status().unwrap().success());
}

fn empty_shop() -> Setup {
    let setup = Setup::new("", &[]);
    copy(&Path::new(FORMAT_1).join("shop"), &setup.project);
    setup
}

pub(super) fn first_release() -> Setup {
    let setup = empty_shop();
    copy(&Path::new(FORMAT_1).join("home"), &setup.home);
    setup
}

fn notes() -> Value {
    serde_json::from_str(include_str!("../../format-1/notes.json")).unwrap()
}

pub(super) async fn assert_holds_format_1_data(server: &Server) {
    let client = server.client();
    let notes = notes();
    let data = "return [g.store.get('teas', 'sencha').data, g.store.search('teas', 'vert').length,
        (await g.search.query('infuser')).items.map((it) => it.id), g.queue.peek('jobs').data,
        g.queue.deadLetter('jobs').map((it) => it.lastError), g.queue.enqueue('jobs', 0, {dedupeKey: 'done'}),
        g.workers.status().map((it) => [it.queue, it.paused])]";
    let expected =
        json!([{"name": "Thé vert", "price": 4.5}, 1, ["guide"], "ready", ["no luck"], null, [["jobs", true]]]);
    assert_eq!(client.script(data).await, expected.to_string());
    assert_eq!(client.script("return 'a-secret' + '-value'").await, "[masked]");
    has(client.ok("read_tool_result", json!({"id": notes["result"], "offset": 1000})).await, "the end");
    assert_eq!(client.send("GET", "/files/work/notes/a.txt", "").await.body, "kept");
    has(server.console().await.page_with("/conversations/one?agent=local&conversation=default", "<img").await, "res_");

    let buyer =
        Client::new(server.port).with_header("authorization", format!("Bearer {}", notes["token"].as_str().unwrap()));
    has(buyer.error("store_collections", json!({})).await, "has stopped this agent");
    let upstream = &server.list_as_json(&["server", "list"]).await[0];
    assert_eq!((&upstream["signed_in"], &upstream["tools"]), (&json!(true), &json!({"play": "up__play"})));
    assert_eq!(server.list_as_json(&["server", "history", "up"]).await.len(), 1);
    has(server.succeeds(&["domain", "list"]).await, "global.example");

    client.ok("profile_use", json!({"name": "shop"})).await;
    has(client.ok("cookie_list", json!({"url": "https://shop.example/"})).await, "signed-in");
    has(server.audited_decisions().await.join(" "), "store_put allowed");
    has(server.succeeds(&["audit", "verify"]).await, "intact");
    client.script("g.store.put('teas', 'new', 1); g.queue.enqueue('jobs', 1); g.search.index({id: 'new', title: 'New', text: 'new'})").await;
}

#[tokio::test]
async fn a_home_in_format_1_opens_whole() {
    assert_holds_format_1_data(&first_release().serve().await).await;
}

#[tokio::test]
async fn names_of_format_1_that_differ_only_in_case_keep_their_own_files_and_logins() {
    let setup = Setup::new("", &[]);
    // It is an archive because such folders cannot be checked out on Windows or macOS.
    let archive = format!("{FORMAT_1}/names-in-both-cases.tar.gz");
    let unpacked = Command::new("tar")
        .args(["--extract", "--no-same-owner", "--file", &archive])
        .current_dir(setup.root.path())
        .status();
    assert!(unpacked.unwrap().success());
    let server = setup.serve().await;
    for name in ["A", "a", "CON"] {
        let client = server.client().in_conversation(name);
        has(client.ok("read_file", json!({"path": "work/own"})).await, format!("<{name}>"));
        client.ok("profile_use", json!({"name": name})).await;
        has(client.ok("cookie_list", json!({"url": "https://shop.example/"})).await, format!("is-{name}"));
    }
    for folder in ["workspaces/^shop/local", "profiles/^shop"] {
        let names =
            server.home.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names = Vec::from_iter(names);
        names.sort();
        assert_eq!(names, ["^a", "^c^o^n", "a"]);
    }
}

#[tokio::test]
async fn a_home_is_not_migrated_under_the_release_that_serves_it() {
    let setup = first_release();
    let claim = fs::File::create(setup.home.join("serve.lock")).unwrap();
    claim.lock().unwrap();
    fs::write(setup.home.join("control.sock"), "").unwrap();
    has(setup.fails(&["audit", "verify"]).await, "An earlier Guichet is running");
    drop(claim);
    assert_holds_format_1_data(&setup.serve().await).await;
}

#[tokio::test]
async fn a_postgres_database_in_format_1_opens_whole() {
    let team = Team::new().await;
    // The first release moved the home of format 1 into it.
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1-postgres.sql");
    assert!(team.postgres.psql().args(["--file", dump]).output().unwrap().status.success());
    let setup = team.admit(first_release());
    copy(&setup.home.join("blobs"), team.blobs.path());
    fs::write(team.blobs.path().join("guichet-blobs"), "").unwrap();
    assert_holds_format_1_data(&setup.serve().await).await;
}

#[tokio::test]
async fn a_backup_in_format_1_is_restored_and_stays_in_that_format() {
    let team = Team::new().await;
    let backup = first_release();
    fs::remove_file(backup.home.join("master.key")).unwrap();
    fs::write(backup.home.join("backup.json"), r#"{"rows": 1, "audit_rows": 1, "blobs": 5}"#).unwrap();
    let databases = || ["guichet.db", "mcp-audit.db"].map(|name| fs::read(backup.home.join(name)).unwrap());
    let before = databases();
    for mut setup in [empty_shop(), team.admit(empty_shop())] {
        setup.set_variable("GUICHET_MASTER_KEY", KEY);
        setup.succeeds(&["restore", backup.home.to_str().unwrap()]).await;
        assert_holds_format_1_data(&setup.serve().await).await;
    }
    assert!(databases() == before, "the release that made it could no longer restore it");
}

#[test]
fn the_migrations_of_format_1_never_change() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../store/migrations");
    let check = Command::new("sha256sum")
        .arg("--check")
        .arg(format!("{FORMAT_1}/migrations.sha256"))
        .current_dir(folder)
        .status();
    assert!(check.unwrap().success(), "add a migration instead");
}

#[tokio::test]
async fn everything_survives_a_round_trip_through_postgres_and_s3() {
    let team = Team::with_s3().await;
    let server = first_release().serve().await;
    assert_eq!(server.succeeds(&["key"]).await.trim(), KEY);
    has(server.fails(&["migrate"]).await, "GUICHET_DATABASE_URL");
    let Server { mut process, setup, .. } = server;
    let setup = team.admit(setup);
    has(setup.fails(&["migrate"]).await, "guichet stop");
    process.stop(Signal::TERM);
    let moved = setup.run(&["migrate"]).await;
    has(moved.errors + &moved.output, "records: 1\n");
    has(setup.fails(&["migrate"]).await, "has data");
    for stored in ["blobs", "workspaces"] {
        fs::remove_dir_all(setup.home.join(stored)).unwrap();
    }

    let server = setup.serve().await;
    let backup = server.root.path().join("backups/first").display().to_string();
    has(server.succeeds(&["backup", &backup]).await, "and the audit log");
    assert_holds_format_1_data(&server).await;

    let laptop = empty_shop();
    has(laptop.fails(&["restore", &backup]).await, "only with its master key");
    fs::write(laptop.home.join("master.key"), KEY).unwrap();
    laptop.succeeds(&["restore", &backup]).await;
    assert_holds_format_1_data(&laptop.serve().await).await;
}

#[tokio::test]
async fn a_backup_taken_under_writes_restores_all_but_the_log() {
    let server = first_release().serve().await;
    let client = server.client();
    let backup = server.root.path().join("backup").display().to_string();
    let busy = client.in_conversation("busy");
    let write = async {
        for turn in 0.. {
            busy.ok("write_file", json!({"path": "work/turn", "content": format!("turn {turn}")})).await;
        }
    };
    busy.ok("write_file", json!({"path": "work/turn", "content": "turn"})).await;
    let words = ["backup", &backup];
    tokio::select! {
        _ = server.succeeds(&words) => {}
        () = write => {}
    }
    has(server.fails(&words).await, "exists already");
    assert!(!Path::new(&backup).join("master.key").exists());

    client.script("g.store.clear('teas'); g.queue.clear('jobs'); g.workers.stop(); g.store.put('later', 'k', 1)").await;
    client.ok("write_file", json!({"path": "work/notes/a.txt", "content": "spoilt"})).await;
    for words in [&["secret", "remove", "KEY"][..], &["agent", "revoke", "buyer"], &["server", "logout", "up"]] {
        server.succeeds(words).await;
    }
    has(server.fails(&["restore", &backup]).await, "--replace");
    has(server.fails(&["restore", "."]).await, "not a backup");
    has(server.succeeds(&["restore", &backup, "--replace"]).await, "stays as it is");
    assert_holds_format_1_data(&server).await;
    lacks(client.ok_without_arguments("store_collections").await, "later");
    has(busy.send("GET", "/files/work/turn", "").await.body, "turn");
    has(server.audited_decisions().await.join(" "), "store_clear");

    let stranger = empty_shop();
    stranger.succeeds(&["audit", "verify"]).await;
    has(stranger.fails(&["restore", &backup]).await, "another master key");
}

#[tokio::test]
async fn what_is_old_is_pruned_and_the_log_still_verifies() {
    let server = first_release().serve().await;
    let client = server.client();
    let other = server.client().in_conversation("young");
    let age = "find blobs workspaces -type f -exec touch -d '40 days ago' {} +";
    assert!(Command::new("sh").args(["-c", age]).current_dir(&server.home).status().unwrap().success());
    other.ok("write_file", json!({"path": "work/young", "content": "young"})).await;
    has(server.succeeds(&["prune"]).await, "2 stored results, 0 workspaces and 0 audit rows");
    has(client.error("read_tool_result", json!({"id": notes()["result"]})).await, "no stored result");

    fs::write(server.home.join("config.toml"), "[retention]\nworkspaces_days = 30\naudit_days = 1").unwrap();
    has(server.succeeds(&["prune"]).await, "0 stored results, 1 workspace and");
    lacks(client.ok_without_arguments("list_files").await, "a.txt");
    has(other.ok_without_arguments("list_files").await, "young");
    assert_eq!(server.audited_decisions().await[0], "write_file allowed");
    assert_eq!(server.audited_changes().await[0]["tool"], "audit_prune");
    has(server.succeeds(&["audit", "verify"]).await, "intact");
    has(server.succeeds(&["prune"]).await, "0 workspaces and 0 audit rows");
}
