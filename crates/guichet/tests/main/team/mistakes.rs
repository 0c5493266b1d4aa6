//! A variable that is forgotten or mistyped, and a backup or a move that goes wrong, lose nothing and say so.

use std::{fs, path::Path};

use rustix::process::Signal;
use serde_json::json;

use super::{
    Team,
    storage::{assert_holds_format_1_data, copy, first_release},
};
use crate::harness::{ALLOW_ALL_TYPED, Setup, has};

fn url_of(folder: &Path) -> String {
    format!("file://{}", folder.display())
}

#[tokio::test]
async fn a_command_without_the_servers_database_or_blobs_is_refused() {
    let team = Team::new().await;
    let mut setup = team.admit(Setup::new("", &[])).serve().await.stopped(Signal::TERM);
    let right = setup.variables.clone();
    let backup = setup.root.path().join("backup").display().to_string();
    for wrong in [String::new(), url_of(&setup.root.path().join("unmounted"))] {
        setup.set_variable("GUICHET_BLOB_URL", &wrong);
        for words in [&["serve", "--port", "0"][..], &["backup", &backup], &["prune"]] {
            has(setup.fails(words).await, url_of(team.blobs.path()));
        }
    }
    fs::write(setup.root.path().join("unmounted/guichet-blobs"), "").unwrap();
    setup.succeeds(&["prune"]).await;

    setup.variables = right;
    setup.set_variable("GUICHET_DATABASE_URL", "");
    has(setup.fails(&["agent", "stop", "local"]).await, "GUICHET_DATABASE_URL is not set");
    assert!(!setup.home.join("guichet.db").exists());
}

#[tokio::test]
async fn a_mistyped_address_is_named_and_its_password_is_not() {
    let mut setup = Setup::new("", &[]);
    setup.set_variable("GUICHET_BLOB_URL", "s3://team");
    setup.set_variable("GUICHET_LOG_FORMAT", "json");
    for endpoint in ["127.0.0.1:1", "localhost:1", "http://user:planted@127.0.0.1:1"] {
        setup.set_variable("AWS_ENDPOINT", endpoint);
        let line: serde_json::Value = serde_json::from_str(&setup.fails(&["serve", "--port", "0"]).await).unwrap();
        has(line["message"].to_string(), "write AWS_ENDPOINT as");
        assert!(!line.to_string().contains("planted"));
    }
}

#[tokio::test]
async fn a_move_that_failed_is_run_again_and_takes_the_whole_log() {
    let team = Team::new().await;
    let mut setup = first_release();
    // The blobs have been moved before.
    let elsewhere = setup.root.path().join("elsewhere");
    fs::rename(setup.home.join("blobs"), &elsewhere).unwrap();
    fs::write(team.blobs.path().join("workspaces"), "in the way").unwrap();
    setup.set_variable("GUICHET_BLOB_URL", &url_of(&elsewhere));
    let own = setup.variables.clone();
    let mut setup = team.admit(setup.serve().await.stopped(Signal::TERM));
    has(setup.fails(&["migrate"]).await, "blob store");
    setup.variables = own;
    let server = setup.serve().await;
    server.client().ok_without_arguments("store_collections").await;

    let setup = team.admit(server.stopped(Signal::TERM));
    fs::remove_file(team.blobs.path().join("workspaces")).unwrap();
    setup.succeeds(&["migrate"]).await;
    fs::remove_dir_all(setup.home.join("workspaces")).unwrap();
    let server = setup.serve().await;
    has(server.audited_decisions().await.join(" "), "store_collections allowed");
    assert_holds_format_1_data(&server).await;
}

#[tokio::test]
async fn a_move_to_a_database_whose_log_has_begun_is_refused() {
    let team = Team::new().await;
    let setup = team.admit(first_release());
    setup.succeeds(&["key"]).await;
    has(setup.fails(&["migrate"]).await, "an audit log already");
}

#[tokio::test]
async fn a_backup_that_is_not_whole_changes_nothing() {
    let server = first_release().serve().await;
    let [whole, broken] = ["whole", "broken"].map(|name| server.root.path().join(name));
    server.succeeds(&["backup", whole.to_str().unwrap()]).await;
    let client = server.client();
    client.ok("write_file", json!({"path": "work/notes/a.txt", "content": "newer"})).await;
    client.script("g.store.put('teas', 'later', 1)").await;
    for (part, cause) in [
        ("backup.json", "not a finished one"),
        ("guichet.db", "missing"),
        ("mcp-audit.db", "missing"),
        ("blobs", "missing"),
    ] {
        copy(&whole, &broken);
        fs::remove_file(broken.join(part)).or_else(|_| fs::remove_dir_all(broken.join(part))).unwrap();
        has(server.fails(&["restore", broken.to_str().unwrap(), "--replace"]).await, cause);
        fs::remove_dir_all(&broken).unwrap();
    }
    assert_eq!(client.send("GET", "/files/work/notes/a.txt", "").await.body, "newer");
    assert_eq!(client.script("return g.store.count('teas')").await, "2");

    let profiles = server.home.join("profiles/shop");
    fs::rename(profiles.join("shop"), profiles.join("other")).unwrap();
    server.succeeds(&["restore", whole.to_str().unwrap(), "--replace"]).await;
    assert!(profiles.join("other").exists());
    assert_holds_format_1_data(&server).await;
}

#[tokio::test]
async fn postgres_is_restored_while_its_records_are_written() {
    let team = Team::new().await;
    let server = team.admit(Setup::new(ALLOW_ALL_TYPED, &[])).serve().await;
    let client = server.client();
    let backup = server.root.path().join("backup").display().to_string();
    client.script("g.store.putMany('c', Array.from({length: 5000}, (_, n) => ({key: 'k' + n, data: n})))").await;
    server.succeeds(&["backup", &backup]).await;
    client.script("g.store.clear('c')").await;
    let write = async {
        for key in (0..5000).rev().cycle() {
            client.call("store_put", json!({"collection": "c", "key": format!("k{key}"), "data": 0})).await;
        }
    };
    let words = ["restore", &backup, "--replace"];
    tokio::select! {
        _ = server.succeeds(&words) => {}
        () = write => {}
    }
    assert_eq!(client.script("return g.store.count('c')").await, "5000");
}
