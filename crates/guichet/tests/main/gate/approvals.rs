//! Approvals, answered with the commands and in the server's terminal.

use std::{
    fs::File,
    io::{Read, Write},
    sync::{Arc, Mutex},
};

use guichet_testkit::{Site, eventually, wait_until};
use rustix::pty;
use serde_json::{Value, json};

use crate::harness::{
    ChildGuard, NO_WAIT, Server, Setup, has, lacks, port_in_greeting, read_until, ref_of, rpc_message, text,
};

const PAGE: &str = "<button onclick=\"fetch('/clicked')\">Delete account</button><input>";

async fn on_button(settings: &str) -> (Server, Site) {
    let site = Site::http().await;
    let server = Setup::allowing(settings, &site).serve().await;
    server.client().show(&site, PAGE).await;
    (server, site)
}

fn button() -> Value {
    json!({"selector": "button"})
}

#[tokio::test]
async fn a_click_runs_once_when_allowed_and_not_when_denied() {
    let (server, site) = on_button("").await;
    let client = server.client();
    let target = json!({"ref": ref_of(&client.snapshot().await, "Delete")});
    let (_, request) = tokio::join!(client.ok("Click", target.clone()), server.answer(&["allow"]));
    let shown = ["agent", "conversation", "tool", "arguments", "site", "target"].map(|field| request[field].clone());
    assert_eq!(json!(shown), json!(["local", "default", "click", target, site.url(""), "button \"Delete account\""]));

    let (denial, _) = tokio::join!(client.error("click", target), server.answer(&["deny", "--reason", "Not today."]));
    has(denial, "Not today.");
    assert_eq!(site.hits("/clicked").len(), 1);
    assert_eq!(server.audited_decisions().await[2..], ["click allowed_once", "click denied"]);
    has(server.fails(&["approvals", "allow", text(&request["id"])]).await, "No request has that id");
}

#[tokio::test]
async fn a_pending_call_runs_nothing_until_it_is_made_again() {
    let (server, site) = on_button(NO_WAIT).await;
    let client = server.client();
    let pending = client.error("click", button()).await;
    has(&pending, "pending");
    lacks(pending, "guichet");
    let request = server.pending_request().await;
    has(server.succeeds(&["approvals", "allow", "--session", text(&request["id"])]).await, "when it tries again");
    assert_eq!(site.hits("/clicked").len(), 0);

    client.click("button").await;
    client.click("input").await;
    has(client.error("press_key", json!({"key": "Enter"})).await, "pending");
    client.go(&site.put("/", PAGE).url_on("127.0.0.1", "/")).await;
    has(client.error("click", button()).await, "pending");
    assert_eq!(site.hits("/clicked").len(), 1);
}

#[tokio::test]
async fn an_approval_does_not_follow_the_tab_to_another_site() {
    let (server, site) = on_button("").await;
    let client = server.client();
    let operator = async {
        server.waiting_request().await;
        client.go(&site.put("/", PAGE).url_on("127.0.0.1", "/")).await;
        server.answer(&["allow"]).await
    };
    has(tokio::join!(client.error("click", button()), operator).0, "another site");
    assert_eq!(site.hits("/clicked").len(), 0);
}

#[tokio::test]
async fn a_caller_that_leaves_or_cancels_runs_nothing() {
    let (server, site) = on_button("").await;
    let bare = server.client().in_conversation("default");
    let streaming = bare.with_header("accept", "application/json, text/event-stream");
    let in_session = bare.in_session("2025-06-18").await;
    let call = |number: usize| {
        rpc_message(
            "tools/call",
            json!({"name": "click", "arguments": {"selector": " ".repeat(number) + "button"}, "_meta": {"progressToken": number}}),
        )
    };

    tokio::select! {
        _ = bare.open("POST", "/mcp", call(0)) => panic!("answered without approval"),
        _ = server.waiting_request() => {}
    }
    for (number, client) in [(1, &streaming), (2, &in_session)] {
        read_until(&mut client.open("POST", "/mcp", call(number)).await, "Waiting for the operator to approve click")
            .await;
    }
    let mut kept_open = in_session.open("POST", "/mcp", call(3).replace("\"id\":1", "\"id\":2")).await;
    read_until(&mut kept_open, "notifications/progress").await;
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}});
    in_session.send("POST", "/mcp", cancel.to_string()).await;

    wait_until("four cancelled calls", async || server.audited_decisions().await[1..] == ["click cancelled"; 4]).await;
    for request in server.list_as_json(&["approvals", "list"]).await {
        server.succeeds(&["approvals", "allow", text(&request["id"])]).await;
    }
    bare.snapshot().await;
    assert_eq!(site.hits("/clicked").len(), 0);
    bare.click("button").await;
    assert_eq!(site.hits("/clicked").len(), 1);
}

#[tokio::test]
async fn the_servers_terminal_shows_hidden_characters_and_takes_the_answers() {
    let site = Site::http().await;
    let setup = Setup::new("", &[&site.pattern()]);
    let mut keyboard = File::from(pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap());
    pty::unlockpt(&keyboard).unwrap();
    let terminal =
        || File::from(pty::ioctl_tiocgptpeer(&keyboard, pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap());
    let mut command = setup.command(&["serve", "--port", "0", "--project", "."]);
    let process = ChildGuard(command.stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap());
    let screen = Arc::new(Mutex::new(Vec::new()));
    let mut output = keyboard.try_clone().unwrap();
    std::thread::spawn({
        let screen = screen.clone();
        let mut bytes = [0; 1024];
        move || {
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().extend(&bytes[..length]);
            }
        }
    });
    let see = async |part: &str| {
        let shown = || String::from_utf8_lossy(&screen.lock().unwrap()).into_owned();
        let shown = eventually(part, async || Some(shown()).filter(|shown| shown.contains(part))).await;
        screen.lock().unwrap().clear();
        shown
    };
    let server = Server { process, port: port_in_greeting(&see("Ctrl-C").await), setup };
    let client = server.client();
    client.show(&site, PAGE).await;
    // What was typed before the question is no answer to it.
    keyboard.write_all(b"y\ny").unwrap();
    see("y\r\ny").await;

    let sly = json!({"selector": "input", "text": "a\u{1b}[2K\u{202e}b\u{200b}\u{9b}"});
    let operator = async {
        let shown = see("then Enter: ").await;
        has(&shown, r#"text = "a\u001b[2K\u202eb\u200b\u009b""#);
        assert!(!shown.contains(['\u{1b}', '\u{202e}', '\u{200b}', '\u{9b}']));
        has(server.succeeds(&["approvals", "list"]).await, r#""a\u001b[2K\u202eb\u200b\u009b""#);
        keyboard.write_all(b"\nn\n").unwrap();
    };
    has(tokio::join!(client.error("type_text", sly), operator).0, "denied");
    let operator = async {
        see("Allow click?").await;
        keyboard.write_all(b"a\n").unwrap();
    };
    tokio::join!(client.click("button"), operator);
    client.ok("press_key", json!({"key": "Escape"})).await;
    assert_eq!(
        server.audited_decisions().await[1..],
        ["type_text denied", "click allowed_for_session", "press_key allowed_for_session"]
    );
}

#[tokio::test]
async fn allow_once_is_for_the_page_and_the_element_that_were_shown() {
    let (server, site) = on_button("").await;
    let client = server.client();
    let rename = json!({"expression": "document.querySelector('button').textContent = 'Other'"}).to_string();
    for is_reloaded in [true, false] {
        client.go(&site.url("/page?secret=1")).await;
        let meanwhile = async {
            assert_eq!(server.waiting_request().await["page"], site.url("/page"));
            if is_reloaded {
                client.ok_without_arguments("reload").await;
            } else {
                let allow = async {
                    let is_evaluate = |request: &Value| request["tool"] == "evaluate";
                    let find = async || server.list_as_json(&["approvals", "list"]).await.into_iter().find(is_evaluate);
                    server.succeeds(&["approvals", "allow", text(&eventually("its request", find).await["id"])]).await
                };
                tokio::join!(client.ok("evaluate", serde_json::from_str(&rename).unwrap()), allow);
            }
            server.answer(&["allow"]).await
        };
        has(tokio::join!(client.error("click", button()), meanwhile).0, "changed while the call awaited approval");
    }
    assert_eq!(site.hits("/clicked").len(), 0);
}

#[tokio::test]
async fn the_operator_is_not_asked_about_what_cannot_be_done() {
    let (server, _site) = on_button("").await;
    for (selector, cause) in [("button, input", "matches 2 elements"), ("a:has-text('x')", "not valid CSS")] {
        has(server.client().error("click", json!({"selector": selector})).await, cause);
    }
    assert_eq!(server.list_as_json(&["approvals", "list"]).await, [Value::Null; 0]);
}

#[tokio::test]
async fn deleting_a_record_or_a_document_asks_unless_an_approved_script_does_it() {
    let server = Setup::new(NO_WAIT, &[]).serve().await;
    let client = server.client();
    client.ok("store_put", json!({"collection": "orders", "key": "a", "data": 1})).await;
    client.ok("search_index", json!({"id": "a", "title": "Tea", "text": "Green tea"})).await;
    has(client.error("store_delete", json!({"collection": "orders", "key": "a"})).await, "pending");
    has(client.error("search_delete", json!({"id": "a"})).await, "pending");

    let script = "return [g.store.delete('orders', 'a'), g.search.delete('a')]";
    has(client.script_error(script).await, "pending");
    server.allow_pending(&[]).await;
    assert_eq!(client.script(script).await, "[true,true]");
}

#[tokio::test]
async fn answered_requests_do_not_count_as_waiting() {
    let server = Setup::new(NO_WAIT, &[]).serve().await;
    let client = server.client();
    for number in 0..100 {
        has(client.script_error(&format!("return {number}")).await, "pending");
    }
    has(client.script_error("return 100").await, "100 calls await the operator");
    for request in server.list_as_json(&["approvals", "list"]).await {
        server.succeeds(&["approvals", "allow", text(&request["id"])]).await;
    }
    has(client.script_error("return 100").await, "pending");
    assert_eq!(client.script("return 0").await, "0");
}
