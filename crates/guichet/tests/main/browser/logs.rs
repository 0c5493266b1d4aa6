//! The network, console and history logs.

use guichet_testkit::Site;
use serde_json::{Value, json};

use crate::harness::{Client, Server, has, lacks, on_page};

async fn after_five_requests() -> (Server, Site, Client) {
    let (server, site, client) = on_page("").await;
    client.go(&site.url("/header?set-cookie=who%3Dme")).await;
    let send = "fetch('/echo', { method: 'POST', body: 'hello', headers: { authorization: 'Bearer abc' } }).then((it) => it.text())";
    client.show(&site, &format!("<script>{send}.then(() => fetch('/status?code=500'))</script>")).await;
    (server, site, client)
}

#[tokio::test]
async fn the_failed_requests_are_listed() {
    let (_server, site, client) = after_five_requests().await;
    has(
        client.ok("network_list", json!({"failed": true})).await,
        format!("1 request.\nn5 GET {} (fetch in t1): 500", site.url("/status?code=500")),
    );
}

#[tokio::test]
async fn a_request_is_read_with_its_credentials_masked() {
    let (_server, _site, client) = after_five_requests().await;
    let detail = client.ok("network_get", json!({"id": "n4"})).await;
    for part in ["authorization: [masked]", "cookie: [masked]", "\n\nhello\n\nResponse\n"] {
        has(&detail, part);
    }
    assert!(detail.ends_with("\n\nhello"), "{detail}");
    has(client.ok("network_get", json!({"id": "n2"})).await, "set-cookie: [masked]");
    has(client.error("network_get", json!({"id": "n99"})).await, "no such request");
}

#[tokio::test]
async fn requests_are_exported_with_their_credentials_masked() {
    let (_server, _site, client) = after_five_requests().await;

    has(client.ok_without_arguments("network_export_har").await, "Saved outputs/network.har");
    let har = client.send("GET", "/files/outputs/network.har", "").await.body;
    lacks(&har, "Bearer abc\"");
    let entries = serde_json::from_str::<Value>(&har).unwrap()["log"]["entries"].take();
    let request = &entries[3]["request"];
    let response = &entries[3]["response"];
    assert_eq!(
        json!([request["method"], request["postData"]["text"], response["status"], response["content"]["text"]]),
        json!(["POST", "hello", 200, "hello"])
    );
}

#[tokio::test]
async fn the_answer_of_a_host_that_only_serves_assets_is_not_readable_once_it_is_unlisted() {
    let (server, site, client) = on_page("").await;
    site.put("/a.js", "console.log('from elsewhere')");
    client.show(&site, &format!("<script src='{}'></script>", site.url_on("127.0.0.1", "/a.js"))).await;
    has(client.ok("network_get", json!({"id": "n3"})).await, "from elsewhere");
    server.succeeds(&["domain", "remove", &format!("127.0.0.1:{}", site.port)]).await;
    has(client.ok("network_get", json!({"id": "n3"})).await, "(Body: not shown: its host is not an allowed domain.)");
}

#[tokio::test]
async fn a_blocked_pattern_holds_in_new_tabs_until_it_is_lifted() {
    let (_server, site, client) = on_page("<img src=/ads/a.png><img src=/logo.png>").await;
    client.ok("network_block", json!({"patterns": ["/ads/"]})).await;
    client.ok_without_arguments("reload").await;
    client.ok("tab_open", json!({"url": site.url("/page")})).await;
    assert_eq!([site.hits("/ads/").len(), site.hits("/logo").len()], [1, 3]);
    has(client.ok("network_list", json!({"tab": "t2", "kind": "image"})).await, "blocked by network_block");
    client.ok("network_block", json!({"patterns": []})).await;
    client.ok_without_arguments("reload").await;
    assert_eq!(site.hits("/ads/").len(), 2);
}

const THREE_MESSAGES: &str = "<script>console.debug('low'); console.warn('odd', {a: 1}, [2]); missing()</script>";

#[tokio::test]
async fn the_console_lists_warnings_and_errors_with_their_places() {
    let (_server, site, client) = on_page(THREE_MESSAGES).await;
    let listed = client.ok_without_arguments("console_list").await;
    has(&listed, "2 messages.\nt1 error: \"Uncaught ReferenceError: missing is not defined");
    has(&listed, format!("t1 warning: \"odd {{\\\"a\\\": 1}} [2]\" at {}:1", site.url("/page")));
}

#[tokio::test]
async fn the_logs_keep_only_the_newest() {
    let (_server, _site, client) = on_page(THREE_MESSAGES).await;
    // One expression for all of them would pass its time-out on a busy machine.
    for start in (0..600).step_by(100) {
        let end = start + 100;
        client
            .evaluate(&format!("for (let n = {start}; n < {end}; n++) {{ console.log(n); await fetch(`/n${{n}}`) }}"))
            .await;
    }
    has(
        client.ok("console_list", json!({"limit": 1})).await,
        "500 messages. The log no longer holds its oldest 103.\nt1 info: \"599\"",
    );
    has(
        client.ok("network_list", json!({"limit": 1})).await,
        "500 requests. The log no longer holds its oldest 101.\nn601 GET",
    );
}

#[tokio::test]
async fn history_is_listed_and_searched_by_address_and_title() {
    let (_server, site, client) = on_page("<title>Green Tea</title>").await;
    client.go(&site.url("/cart")).await;
    let listed = client.ok_without_arguments("history_list").await;
    assert!(listed.starts_with("2 visits.") && listed.ends_with("/page \"Green Tea\""), "{listed}");
    has(client.ok("history_search", json!({"query": "tea PAGE"})).await, "1 visit.");
    assert_eq!(client.ok("history_search", json!({"query": "tea cart"})).await, "0 visits.");
}
