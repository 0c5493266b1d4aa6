//! What the logs hold of workers, WebSockets and logged objects.

use guichet_testkit::{eventually, websocket_echo};
use serde_json::json;

use super::on_page;
use crate::harness::{has, lacks};

#[tokio::test]
async fn a_workers_script_and_requests_are_logged_to_their_end() {
    let (_server, site, client) = on_page("").await;
    site.put("/outer.js", "new Worker('/inner.js').onmessage = ({data}) => postMessage(data)");
    site.put("/inner.js", "fetch('/data').then((it) => it.text()).then(() => postMessage('Done'))");
    let page = "<body><script>new Worker('/outer.js').onmessage = ({data}) => { document.body.append(data); fetch('/hang') }</script>";
    client.show(&site, page).await;
    client.ok("wait_for", json!({"text": "Done"})).await;
    for (path, kind) in [("/outer.js", "script"), ("/inner.js", "script"), ("/data", "fetch")] {
        has(client.ok_without_arguments("network_list").await, format!("{} ({kind} in t1): 200, ", site.url(path)));
    }
    site.await_hit("/hang").await;
    has(client.ok("network_list", json!({"contains": "/hang"})).await, "under way");
    client.go(&site.url("/next")).await;
    lacks(client.ok("network_list", json!({"contains": "/hang"})).await, "under way");
}

#[tokio::test]
async fn a_websockets_frames_are_read_with_their_secrets_masked() {
    let (server, site, client) = on_page("").await;
    let host = format!("localhost:{}", websocket_echo().await);
    server.succeeds(&["domain", "add", &host]).await;
    server.set_secret("KEY", "kiwi-kiwi", &[]).await;
    let page = format!(
        "<body><script>const socket = new WebSocket('ws://{host}/feed'); socket.onmessage = () => document.body.append('x');
        socket.onopen = () => ['tea kiwi-kiwi', JSON.stringify({{password: 'pear'}}), new Uint8Array([255])].forEach((it) => socket.send(it))</script>"
    );
    client.show(&site, &page).await;
    client.ok("wait_for", json!({"text": "xxx"})).await;
    let listed = client.ok("network_list", json!({"kind": "websocket"})).await;
    has(&listed, format!("GET ws://{host}/feed (websocket in t1): 101, open"));
    let socket = json!({"id": listed.lines().nth(1).unwrap().split(' ').next()});
    let frames = client.ok("network_get", socket.clone()).await;
    for frame in
        ["sent: \"tea [masked]\"", "received: \"tea [masked]\"", "received: \"(1 bytes, not text)\"", "password"]
    {
        has(&frames, frame);
    }
    lacks(frames, "pear");

    server.succeeds(&["domain", "remove", &host]).await;
    let read =
        async || Some(client.ok("network_get", socket.clone()).await).filter(|reply| !reply.contains("received:"));
    has(eventually("the removal", read).await, "sent: ");
}

#[tokio::test]
async fn a_logged_object_is_given_with_its_fields_and_runs_no_getter() {
    let (server, site, client) = on_page("").await;
    server.set_secret("KEY", "kiwi-kiwi", &[]).await;
    let page = "<script>const loop = {}; loop.self = loop; console.log(loop);\
        console.log('order', {a: 1, b: 2, c: 3, d: 4, e: 5, lines: [{item: {name: 'tea'}}], key: 'kiwi-kiwi', user: {password: 'pear'},\
        get total() { document.title = 'Ran' }})</script>";
    client.show(&site, page).await;
    let listed = client.ok("console_list", json!({"contains": "tea"})).await;
    let fields = r#"order {"a":1,"b":2,"c":3,"d":4,"e":5,"lines":[{"item":{"name":"tea"}}],"key":"[masked]","user":{"password":"[masked]"},"total":"(getter)"}"#;
    has(listed, format!("1 message.\nt1 info: {}", json!(fields)));
    has(client.ok_without_arguments("console_list").await, r#"{\"self\":\"…\"}"#);
    lacks(client.ok_without_arguments("page_info").await, "Ran");
    client.go(&site.url("/next")).await;
    has(client.ok_without_arguments("console_list").await, r#"order {\"a\": 1"#);
}
