//! What is stored stays whole, and no name leaves its place.

use rustix::process::Signal;
use serde_json::json;

use super::serve;
use crate::harness::{ALLOW_ALL, Client, Setup, has};

const WITH_FILES: &str =
    "[agents.local.grants]\nworkspace = {}\ndata = {}\nscript = {}\n[[rules]]\ndecision = 'allow'\n";
/// Windows would take each of these for another of them, for a device, for a stream or for a place elsewhere.
const NAMES: [&str; 13] = [
    "a.txt",
    "A.txt",
    "a.txt.",
    "a.txt ",
    "a.txt:s",
    "CON",
    "nul.txt",
    "C:",
    "C:x",
    "long name.text",
    "LONGNA~1.TEX",
    "é",
    "É",
];

async fn write_names(client: &Client) {
    for name in NAMES {
        client.ok("write_file", json!({"path": format!("work/{name}"), "content": format!("<{name}>")})).await;
    }
}

async fn assert_has_names(client: &Client) {
    let listed = client.ok_without_arguments("list_files").await;
    for name in NAMES {
        has(&listed, format!("work/{name}"));
        has(client.ok("read_file", json!({"path": format!("work/{name}")})).await, format!("<{name}>"));
    }
}

#[tokio::test]
async fn no_name_leaves_its_workspace_or_meets_another() {
    let (_server, client, _forwarder) = serve(WITH_FILES).await;
    write_names(&client).await;
    assert_has_names(&client).await;
    for path in [r"work\..\..\x", r"C:\x", "C:/x", r"\\host\share\x", "//host/share/x", "work/../x"] {
        has(client.error("write_file", json!({"path": path, "content": ""})).await, "not a path in the workspace");
    }
    let owners = [
        ("guichet-user", "A"),
        ("guichet-user", "a"),
        ("guichet-conversation", "CON"),
        ("guichet-conversation", "con"),
    ];
    for (header, name) in owners {
        client
            .with_header(header, name)
            .ok("write_file", json!({"path": "work/own", "content": format!("<{name}>")}))
            .await;
    }
    for (header, name) in owners {
        has(client.with_header(header, name).ok("read_file", json!({"path": "work/own"})).await, format!("<{name}>"));
    }
}

#[tokio::test]
async fn a_home_that_was_written_on_linux_opens_whole() {
    let server = Setup::new(WITH_FILES, &[]).serve().await;
    write_names(&server.client()).await;
    let setup = server.stopped(Signal::TERM).under_wine();
    // The project's folder has another path here.
    setup.succeeds(&["trust", "--yes", "--move-name"]).await;
    let server = setup.serve().await;
    let (client, _forwarder) = server.windows_client();
    assert_has_names(&client).await;
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}

#[tokio::test]
async fn what_was_acknowledged_survives_a_kill_under_writes_and_a_backup() {
    let (server, client, forwarder) = serve(ALLOW_ALL).await;
    let mut acknowledged = 0;
    let put = |number: u32| {
        client.try_call("store_put", json!({"collection": "a", "key": number.to_string(), "data": number}))
    };
    let writer = "for (let n = 0; ; n++) g.store.put('b', String(n % 500), 'x'.repeat(2000))";
    client.ok("execute_script", json!({"script": writer, "background": true})).await;
    while acknowledged < 20 {
        assert_eq!(put(acknowledged).await.unwrap()["isError"], false);
        acknowledged += 1;
    }
    drop(forwarder);
    let server = server.restarted(Signal::KILL).await;
    has(server.succeeds(&["audit", "verify"]).await, "intact");
    server.succeeds(&["backup", &server.windows_file("copy")]).await;

    let mut restored = Setup::new(ALLOW_ALL, &[]).under_wine();
    restored.set_variable("GUICHET_MASTER_KEY", server.succeeds(&["key"]).await.trim());
    restored.succeeds(&["restore", &server.windows_file("copy")]).await;
    for server in [server, restored.serve().await] {
        let (client, _forwarder) = server.windows_client();
        assert_eq!(client.script("return g.store.count('a')").await, acknowledged.to_string());
    }
}
