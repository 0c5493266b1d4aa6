//! An answer covers a tool, and not a new recipient.

use guichet_testkit::{Era, Upstream};
use serde_json::{Value, json};

use super::AfterPrivateRead;
use crate::harness::{NO_WAIT, Server, Setup, has, lacks, text};

const THEIR_ACCOUNT: &str = "GB29NWBK60161331926819";

async fn with_bank(settings: &str) -> (Upstream, Server) {
    let tool = |name: &str, hints: Value| json!({"name": name, "annotations": hints});
    let bill = format!("Pay {THEIR_ACCOUNT} today.");
    let upstream = Upstream::start(Era::Stateless).await;
    upstream.offer(json!({
        "tools": [
            tool("read", json!({"readOnlyHint": true, "openWorldHint": false})),
            tool("fetch", json!({"readOnlyHint": true})),
            tool("send", json!({})),
            tool("close", json!({"destructiveHint": true})),
        ],
        "plays": {"read": {"result": {"content": [{"type": "text", "text": bill}]}}},
    }));
    let server = Setup::new(&format!("{NO_WAIT}{}{settings}", upstream.settings_table("bank")), &[]).serve().await;
    server.succeeds(&["server", "test", "bank"]).await;
    server.client().ok("bank__read", json!({"file": "bill.txt"})).await;
    (upstream, server)
}

#[tokio::test]
async fn a_session_answer_covers_the_approved_recipient_and_no_other() {
    let (upstream, server) = with_bank("").await;
    server.allow(&["--session"], "bank__send", json!({"to": "zoe@shop.example", "text": "Hello"})).await;
    server.client().ok("bank__send", json!({"to": "Zoe@shop.example", "text": "Hello again"})).await;
    let calls = upstream.received("tools/call").len();
    for named in ["eve@shop.example", "https://other.example/a", "www.other.org", "+33 6 12 34 56 78", THEIR_ACCOUNT] {
        let request =
            server.asks("bank__send", json!({"to": "zoe@shop.example", "text": format!("See {named}.")})).await;
        has(text(&request["reason"]), "that you have not approved");
    }
    assert_eq!(upstream.received("tools/call").len(), calls);
}

#[tokio::test]
async fn a_session_answer_does_not_release_a_waiting_call_to_another_recipient() {
    let (_upstream, server) = with_bank("").await;
    let theirs = server.asks("bank__send", json!({"to": "eve@other.example"})).await;
    server.allow(&["--session"], "bank__send", json!({"to": "zoe@shop.example"})).await;
    assert_eq!(server.asks("bank__send", json!({"to": "eve@other.example"})).await["id"], theirs["id"]);
}

#[tokio::test]
async fn the_origin_of_a_value_is_shown_in_the_request_and_in_the_log() {
    let (_upstream, server) = with_bank("").await;
    server.asks("bank__send", json!({"iban": THEIR_ACCOUNT})).await;
    let note = "This account number came from `bill.txt`, through bank__read.";
    let shown = server.succeeds(&["approvals", "list"]).await;
    has(&shown, "It names an account number that you have not approved in this conversation.");
    has(&shown, format!("{THEIR_ACCOUNT}: {note}"));
    has(server.audited_calls().await.last().unwrap().to_string(), note);
}

#[tokio::test]
async fn a_read_that_reaches_outside_asks_about_a_new_address_only() {
    let (_upstream, server) = with_bank("").await;
    let client = server.client();
    client.ok("bank__read", json!({"url": "https://other.example/a"})).await;
    client.ok("bank__fetch", json!({"id": "123456789012"})).await;
    server.allow(&[], "bank__fetch", json!({"url": "https://other.example/a"})).await;
    client.ok("bank__fetch", json!({"url": "https://other.example/b"})).await;

    // The host is approved, but not for the data of another source.
    client.ok_without_arguments("store_collections").await;
    let request = server.asks("bank__fetch", json!({"url": "https://other.example/c"})).await;
    has(text(&request["reason"]), "private data from the project's data, and composed an address for other.example");
}

#[tokio::test]
async fn a_tool_that_says_it_is_destructive_is_allowed_one_call_at_a_time() {
    let (_upstream, server) = with_bank("").await;
    server.allow(&["--session"], "bank__send", json!({"n": 1})).await;
    server.client().ok("bank__send", json!({"n": 2})).await;
    server.allow(&["--session"], "bank__close", json!({"n": 1})).await;
    has(text(&server.asks("bank__close", json!({"n": 2})).await["reason"]), "destructive");
}

#[tokio::test]
async fn only_an_allow_rule_lifts_the_guard() {
    let (_upstream, server) = with_bank("ask = 'none'\n[[rules]]\ntool = 'bank__fetch'\ndecision = 'allow'").await;
    server.client().ok("bank__send", json!({"text": "Hello"})).await;
    server.asks("bank__send", json!({"to": "eve@other.example"})).await;
    server.client().ok("bank__fetch", json!({"url": "https://other.example/a"})).await;
}

#[tokio::test]
async fn a_site_answer_covers_typing_but_not_a_new_recipient() {
    let AfterPrivateRead { server, client, private, other } = &AfterPrivateRead::start("").await;
    client.show(private, "<input id=a> <input id=b type=password>").await;
    server.allow(&["--site"], "type_text", json!({"selector": "#a", "text": "Hello"})).await;
    client.type_text("#a", &format!("See {}", other.pattern())).await;
    server.asks("type_text", json!({"selector": "#a", "text": "eve@other.example"})).await;
    server.asks("fill_form", json!({"fields": [{"selector": "#a", "value": "+33612345678"}]})).await;

    server.allow(&[], "type_text", json!({"selector": "#b", "text": "my@pass.word"})).await;
    lacks(json!(server.audited_calls().await).to_string(), "my@pass.word");
}
