//! `/mcp/compact`: a short list, and every tool behind the same gate.

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{Setup, has, lacks, rpc_message, text};

#[tokio::test]
async fn the_compact_list_is_short_and_the_full_one_is_bounded() {
    let servers = ["browser", "data", "script", "http", "secrets", "workspace", "powershell"];
    let grants = servers.map(|server| format!("{server} = {{}}\n")).concat();
    let server = Setup::new(&format!("[agents.local.grants]\n{grants}"), &[]).serve().await;
    let list = async |path| server.client().send("POST", path, rpc_message("tools/list", json!({}))).await;
    let compact = list("/mcp/compact").await;
    let full = list("/mcp").await;
    let count = compact.json()["result"]["tools"].as_array().unwrap().len();
    assert!(count <= 36 && full.body.len() < 68_000, "{count} tools, {} bytes", full.body.len());
    has(&compact.body, "\"find_tools\"");
    lacks(&compact.body, "\"cookie_list\"");
    lacks(&full.body, "\"call_tool\"");
    for keyword in ["$ref", "oneOf", "anyOf", "allOf"] {
        lacks(&full.body, keyword);
    }
}

#[tokio::test]
async fn call_tool_is_granted_approved_and_audited_as_the_tool_that_it_names() {
    let site = Site::http().await;
    let settings = "[agents.local.grants]\nbrowser = { tools = ['navigate', 'click', 'cookie_list'] }";
    let server = Setup::new(settings, &[&site.pattern()]).serve().await;
    let client = server.client();
    let found = client.ok("find_tools", json!({"query": "cookies"})).await;
    has(&found, "cookie_list: Lists a site's cookies");
    lacks(found, "cookie_set");

    let through = |name, arguments| json!({"name": name, "arguments": arguments});
    client.ok("call_tool", through("navigate", json!({"url": site.url("/")}))).await;
    let (denial, request) =
        tokio::join!(client.error("call_tool", through("cookie_list", json!({}))), server.answer(&["deny"]));
    has(denial, "denied");
    assert_eq!(text(&request["tool"]), "cookie_list");
    let refused =
        client.rpc("tools/call", json!({"name": "call_tool", "arguments": through("evaluate", json!({}))})).await;
    has(refused.body, "no tool named");
    assert_eq!(
        server.steps().await,
        ["find_tools allowed", "navigate allowed", "cookie_list denied", "evaluate not_granted"]
    );
}
