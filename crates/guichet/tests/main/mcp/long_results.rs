//! No result is so long, in bytes or in lines, that a client would cut the end of its fence.

use guichet_testkit::Site;
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, Client, Setup, has, text};

async fn call_within_limits(client: &Client, tool: &str, arguments: Value) -> String {
    let result = text(&client.call(tool, arguments).await["content"][0]["text"]).to_owned();
    let size = (result.len(), result.lines().count());
    assert!(size.0 < 38_000 && size.1 < 1600, "{tool}: {size:?}");
    has(&result, "</untrusted-");
    result
}

#[tokio::test]
async fn many_short_lines_and_wide_characters_come_in_parts() {
    let site = Site::http().await;
    site.put("/lines", "<p>a</p><hr>".repeat(2500));
    site.put("/japanese", format!("<p>{}</p>", "茶".repeat(200)).repeat(100));
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    for path in ["/lines", "/japanese"] {
        client.go(&site.url(path)).await;
        has(call_within_limits(&client, "snapshot", json!({})).await, "cursor");
        let preview = call_within_limits(&client, "get_text", json!({})).await;
        let id = preview.split_once("stored as ").unwrap().1.split('.').next().unwrap();
        has(call_within_limits(&client, "read_tool_result", json!({"id": id})).await, "call again with offset");
    }
}
