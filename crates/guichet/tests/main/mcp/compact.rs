//! `/mcp/compact`: a short list, and every tool behind the same gate.

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{HttpResponse, Setup, has, lacks, rpc_message, text};

/// Lists the tools at `path`, for an agent that is granted every built-in server.
async fn list_tools(path: &str) -> HttpResponse {
    let servers = ["browser", "data", "script", "http", "secrets", "workspace", "powershell"];
    let grants = servers.map(|server| format!("{server} = {{}}\n")).concat();
    let server = Setup::new(&format!("[agents.local.grants]\n{grants}"), &[]).serve().await;
    server.client().send("POST", path, rpc_message("tools/list", json!({}))).await
}

#[tokio::test]
async fn the_compact_list_is_short() {
    let compact = list_tools("/mcp/compact").await;
    let count = compact.json()["result"]["tools"].as_array().unwrap().len();
    assert!(count <= 36, "{count} tools");
    has(&compact.body, "\"find_tools\"");
    lacks(&compact.body, "\"cookie_list\"");
}

#[tokio::test]
async fn the_full_list_is_small_and_plain_enough_for_every_client() {
    let full = list_tools("/mcp").await.body;
    assert!(full.len() < 70_000, "{} bytes", full.len());
    lacks(&full, "\"call_tool\"");
    for keyword in ["$ref", "oneOf", "anyOf", "allOf"] {
        lacks(&full, keyword);
    }
}

#[tokio::test]
async fn call_tool_passes_the_gate_as_the_tool_that_it_names() {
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
        server.audited_decisions().await,
        ["find_tools allowed", "navigate allowed", "cookie_list denied", "evaluate not_granted"]
    );
}

#[tokio::test]
async fn the_flag_that_gemini_cli_adds_to_every_schema_is_no_argument() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    client.ok("tab_list", json!({"wait_for_previous": true})).await;
    has(client.ok("call_tool", json!({"name": "tab_list", "wait_for_previous": false})).await, "No tab is open");
    has(client.error("tab_list", json!({"wait_for_next": true})).await, "has no argument");
}

#[tokio::test]
async fn codex_gets_instructions_that_match_no_search_for_a_topic() {
    let server = Setup::new("", &[]).serve().await;
    for (name, names_topics) in [("codex-mcp-client", false), ("other", true)] {
        let client = json!({"name": name, "version": "1"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let reply = server.client().rpc("initialize", params).await.body;
        has(&reply, "untrusted-TAG");
        assert_eq!(["browser", "script", "domain"].map(|topic| reply.contains(topic)), [names_topics; 3]);
    }
}
