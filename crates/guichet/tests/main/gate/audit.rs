//! The audit log and its key, as the operator meets them.

use std::fs;

use guichet_testkit::require;
use serde_json::{Value, json};

use crate::harness::{Client, GUICHET, Server, Setup, has, lacks, on_page, run_to_end, text};

#[tokio::test]
async fn text_typed_into_a_password_field_is_in_no_file() {
    let page = "<form><input id=user name=user><input id=hidden name=hidden type=password><input id=shown name=shown type=password>\
        <input id=code name=code autocomplete=one-time-code><button>Go</button></form><script>shown.type = 'text'</script>";
    let (server, _site, client) = on_page(page).await;
    for (id, text) in
        [("user", "visible-name"), ("hidden", "hunter2 \"one\""), ("shown", "hunter2-two"), ("code", "hunter2-three")]
    {
        client.ok("type_text", json!({"selector": format!("#{id}"), "text": text})).await;
    }
    has(client.error("type_text", json!({"selector": "#absent", "text": "hunter2-four"})).await, "No element matches");
    has(client.error("type_text", json!({"selector": "#hidden", "text": ["hunter2-five"]})).await, "is not of type");
    lacks(client.snapshot().await, "hunter2");
    assert_eq!(client.evaluate("document.forms[0].hidden.value").await, "\"[masked]\"");
    has(client.click("button").await, "hidden=[masked]&shown=[masked]");
    client.ok("press_key", json!({"selector": "#hidden", "key": "§"})).await;

    let rows = server.audited_calls().await;
    assert_eq!(rows[1]["arguments"], r##"{"selector":"#user","text":"visible-name"}"##);
    assert_eq!(rows[2]["arguments"], r##"{"selector":"#hidden","text":"[masked]"}"##);
    lacks(server.succeeds(&["audit", "export"]).await, "§");
    for file in
        fs::read_dir(&server.home).unwrap().map(|entry| entry.unwrap().path()).chain([server.root.path().join("log")])
    {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).contains("hunter2"), "{file:?}");
    }
}

async fn serve_with_four_calls() -> (Server, Client) {
    let (server, _site, client) = on_page("").await;
    client.evaluate(&format!("'{}'", "é".repeat(5000))).await;
    has(client.error("no\u{1b}[2Jtool", json!({})).await, "no tool named");
    client.rpc("resources/read", json!({"uri": format!("file://{}/mcp-audit.db", server.home.display())})).await;
    (server, client)
}

#[tokio::test]
async fn a_row_is_cut_to_size() {
    let (server, _client) = serve_with_four_calls().await;

    let rows = server.audited_calls().await;
    let lengths = ["arguments", "result"].map(|field| text(&rows[1][field]).chars().count());
    assert_eq!(
        (lengths, &rows[1]["agent"], &rows[1]["conversation"]),
        ([4000, 2000], &json!("local"), &json!("default"))
    );
    assert!(rows[1]["duration_ms"].is_u64() && text(&rows[1]["time"]).parse::<jiff::Timestamp>().is_ok());
}

#[tokio::test]
async fn rows_are_listed_by_filter() {
    let (server, _client) = serve_with_four_calls().await;
    let ids = async |flags: &[&str]| {
        let rows = server.list_as_json(&[&["audit", "list"], flags].concat()).await;
        Vec::from_iter(rows.iter().map(|row| row["id"].as_u64().unwrap()))
    };
    assert_eq!(ids(&[]).await, [6, 5, 3, 1]);
    assert_eq!(ids(&["--errors", "--limit", "1"]).await, [6]);
    assert_eq!(ids(&["--search", "NAVIGATE"]).await, [1]);
    has(server.succeeds(&["audit", "list"]).await, "no\\u001b[2Jtool");
}

#[tokio::test]
async fn the_export_has_every_row() {
    let (server, _client) = serve_with_four_calls().await;
    let export = server.succeeds(&["audit", "export"]).await;
    let kinds = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["kind"].take());
    assert_eq!(Vec::from_iter(kinds), ["intent", "outcome", "intent", "outcome", "refusal", "refusal"]);
}

#[tokio::test]
async fn no_tool_reaches_the_audit_log_or_the_approvals() {
    let (_server, client) = serve_with_four_calls().await;
    assert!(client.tool_names().await.iter().all(|name| !name.contains("audit") && !name.contains("approv")));
}

#[tokio::test]
async fn verify_names_a_row_that_was_edited_or_removed() {
    let server = Setup::new("", &[]).serve().await;
    for _ in 0..3 {
        server.client().ok("domain_list", json!({})).await;
    }
    server.succeeds(&["stop"]).await;
    assert_eq!(server.succeeds(&["audit", "verify"]).await, "The audit log is intact: 6 rows.\n");

    let path = server.home.join("mcp-audit.db");
    let tampering = "UPDATE entries SET agent = 'other' WHERE id = 2; DELETE FROM entries WHERE id = 4";
    rusqlite::Connection::open(&path).unwrap().execute_batch(tampering).unwrap();
    has(
        server.fails(&["audit", "verify"]).await,
        "Row 2 was edited, or was not written by Guichet.\nRow 4 was removed.\n",
    );
    for suffix in ["", "-wal", "-shm"] {
        // SQLite may have removed its own two files already.
        let _ = fs::remove_file(format!("{}{suffix}", path.display()));
    }
    has(server.fails(&["audit", "verify"]).await, "Rows 1 to 6 were removed.");
}

#[tokio::test]
async fn a_missing_or_different_master_key_is_an_error_and_never_a_new_key() {
    let mut setup = Setup::new("", &[]);
    setup.succeeds(&["audit", "verify"]).await;
    let file = setup.home.join("master.key");
    let key = fs::read_to_string(&file).unwrap();
    fs::remove_file(&file).unwrap();
    has(setup.fails(&["serve", "--port", "0"]).await, "The master key is kept in the file master.key");
    assert!(!file.exists());

    for (given, cause) in [("short".to_owned(), "not 32 bytes"), (format!("{}=", "A".repeat(43)), "is not the one")] {
        setup.variables.push(("GUICHET_MASTER_KEY", given));
        has(setup.fails(&["audit", "verify"]).await, cause);
    }
    setup.variables.push(("GUICHET_MASTER_KEY", key));
    setup.succeeds(&["audit", "verify"]).await;
}

#[tokio::test]
async fn on_a_desktop_the_master_key_goes_in_the_keyring() {
    require("gnome-keyring-daemon");
    let setup = Setup::new("", &[]);
    // A bus and a keyring of the test's own, which end with the script.
    let script = r#"printf secret | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null 2>&1 &
        until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetNameOwner \
            string:org.freedesktop.secrets >/dev/null 2>&1; do sleep 0.05; done
        "$0" audit verify && "$0" doctor; outcome=$?; kill $!; exit $outcome"#;
    let mut desktop = setup.program("dbus-run-session");
    desktop.args(["--", "sh", "-c", script, GUICHET]).env("HOME", setup.root.path()).env_remove("XDG_DATA_HOME");
    desktop.env("XDG_RUNTIME_DIR", setup.root.path()).env_remove("GNOME_KEYRING_CONTROL");
    has(run_to_end(desktop).await.output, "master key is in the desktop's keyring");
    assert!(!setup.home.join("master.key").exists());
    has(setup.fails(&["audit", "verify"]).await, "The master key is kept in the desktop's keyring");
}
