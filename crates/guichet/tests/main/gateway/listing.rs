//! What an agent is shown of an upstream's tools, and what a new grant does to the tools that `local` has.

use std::process::Command;

use axum::response::IntoResponse;
use guichet_testkit::{Era, Upstream, conformance::PNG, require};
use serde_json::{Value, json};

use super::{PLAY, content_play, results::image, serve_upstream, tool};
use crate::harness::{Client, Server, Setup, has, lacks, rpc_message, run_to_end, text};

const FULL: &str = "/mcp";
const COMPACT: &str = "/mcp/compact";
const INSTRUCTIONS: &str = "Search before you create anything.";
const REPLACES_DEFAULTS: &str = "These grants replace the default tools of local.";

async fn list_tools(client: &Client, path: &str) -> Vec<Value> {
    let mut listed = client.send("POST", path, rpc_message("tools/list", json!({}))).await.json();
    serde_json::from_value(listed["result"]["tools"].take()).unwrap()
}

async fn listed_tool(client: &Client, path: &str, name: &str) -> Value {
    list_tools(client, path).await.into_iter().find(|listed| listed["name"] == name).unwrap()
}

async fn listed_upstream_tools(client: &Client, path: &str) -> Vec<Value> {
    let mut tools = list_tools(client, path).await;
    tools.retain(|listed| text(&listed["name"]).starts_with("up__"));
    tools
}

async fn serve_tools(tools: Vec<Value>, more: &str) -> (Upstream, Server) {
    let (upstream, server) = serve_upstream(Era::Stateless, more).await;
    server.rediscover(&upstream, json!({"tools": tools})).await;
    (upstream, server)
}

fn tool_with(name: &str, field: &str, value: Value) -> Value {
    let mut declared = tool(name);
    declared[field] = value;
    declared
}

/// Returns 60 tools that are shaped like a code host's: one sentence each, and a few arguments with short descriptions.
fn code_host_tools() -> Vec<Value> {
    let nouns = "issue label milestone release branch comment review tag webhook workflow discussion gist";
    let string = |description: &str| json!({"type": "string", "description": description});
    let number = |description: &str| json!({"type": "number", "description": description});
    let mut tools = Vec::new();
    for noun in nouns.split(' ') {
        let id = number(&format!("The number of the {noun}"));
        let title = string("The title");
        let body = string("The text, in Markdown");
        let page = number("Page number for pagination (min 1)");
        let actions = [
            ("list", format!("List the {noun}s of a repository."), json!({"page": page})),
            ("get", format!("Get the details of one {noun} in a repository."), json!({"id": id})),
            ("create", format!("Create a new {noun} in a repository."), json!({"title": title, "body": body})),
            ("update", format!("Update an existing {noun}."), json!({"id": id, "title": title, "body": body})),
            ("delete", format!("Delete one {noun} from a repository."), json!({"id": id})),
        ];
        for (verb, description, mut properties) in actions {
            properties["owner"] = string("Repository owner");
            properties["repo"] = string("Repository name");
            let mut declared = tool_with(&format!("{verb}_{noun}"), "description", description.into());
            declared["inputSchema"] =
                json!({"type": "object", "properties": properties, "required": ["owner", "repo"]});
            tools.push(declared);
        }
    }
    tools
}

#[tokio::test]
async fn alternatives_at_a_schemas_top_are_listed_as_one_object_and_still_checked() {
    let by = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
    for keyword in ["oneOf", "anyOf"] {
        let schema = json!({"type": "object", keyword: [by("id"), by("url")]});
        let (upstream, server) = serve_tools(vec![tool_with("open", "inputSchema", schema)], "").await;
        let client = server.client();
        let listed = listed_tool(&client, FULL, "up__open").await;
        let properties = json!({"id": {"type": "string"}, "url": {"type": "string"}});
        assert_eq!(listed["inputSchema"], json!({"type": "object", "properties": properties}));
        has(text(&listed["description"]), r#"Give the arguments of one of these sets: [["id"],["url"]]"#);

        has(client.error("up__open", json!({})).await, "do not fit");
        assert_eq!(upstream.received("tools/call").len(), 0);
        assert_eq!(client.ok("up__open", json!({"id": "7"})).await, "ran open");
    }
}

#[tokio::test]
async fn parts_at_a_schemas_top_are_listed_as_one_object() {
    let part = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
    let schema = json!({"type": "object", "allOf": [part("from"), part("to")]});
    let (_upstream, server) = serve_tools(vec![tool_with("move", "inputSchema", schema)], "").await;
    let properties = json!({"from": {"type": "string"}, "to": {"type": "string"}});
    let expected = json!({"type": "object", "properties": properties, "required": ["from", "to"]});
    assert_eq!(listed_tool(&server.client(), FULL, "up__move").await["inputSchema"], expected);
}

#[tokio::test]
async fn a_tuple_is_listed_with_a_schema_for_its_items_and_still_checked() {
    let pair = json!([{"type": "number"}, {"type": "number"}]);
    let point = json!({"type": "array", "items": pair, "additionalItems": false});
    let schema = json!({"type": "object", "properties": {"point": point}});
    let (_upstream, server) = serve_tools(vec![tool_with("mark", "inputSchema", schema)], "").await;
    let client = server.client();
    let listed = listed_tool(&client, FULL, "up__mark").await;
    let expected = json!({"type": "array", "prefixItems": pair, "items": {}, "maxItems": 2});
    assert_eq!(listed["inputSchema"]["properties"]["point"], expected);
    has(client.error("up__mark", json!({"point": [1, "north"]})).await, "do not fit");
    assert_eq!(client.ok("up__mark", json!({"point": [1, 2]})).await, "ran mark");
}

async fn serve_upstream_with_instructions(more: &str) -> (Upstream, Server) {
    let upstream = Upstream::start(Era::Stateless).await;
    upstream.intercept(|_, request| {
        if request["method"] != "server/discover" {
            return None;
        }
        let result =
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "instructions": INSTRUCTIONS});
        Some(json!({"id": request["id"], "result": result}).to_string().into_response())
    });
    let server = Setup::new(&(upstream.settings_table("up") + more), &[]).serve().await;
    server.succeeds(&["server", "test", "up"]).await;
    (upstream, server)
}

async fn instructions_at(client: &Client, path: &str) -> String {
    let client = client.with_header("accept", "application/json, text/event-stream");
    let info = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let reply = client.send("POST", path, rpc_message("initialize", hello)).await.json();
    text(&reply["result"]["instructions"]).to_owned()
}

#[tokio::test]
async fn an_upstreams_instructions_come_in_a_fence_and_only_to_an_agent_that_has_it() {
    let grants = "[agents.granted.grants]\nup = {}\n[agents.other.grants]\ndata = {}";
    let (_upstream, server) = serve_upstream_with_instructions(grants).await;
    let instructions = instructions_at(&server.client_of("granted").await, FULL).await;
    has(&instructions, "The server up says of its tools:\n<untrusted-");
    has(instructions, format!(" source=\"up\">\n{INSTRUCTIONS}\n</untrusted-"));
    lacks(instructions_at(&server.client_of("other").await, FULL).await, INSTRUCTIONS);
}

#[tokio::test]
async fn a_client_of_the_compact_list_gets_an_upstreams_instructions_with_its_tools() {
    let (_upstream, server) = serve_upstream_with_instructions("").await;
    let client = server.client();
    lacks(instructions_at(&client, COMPACT).await, INSTRUCTIONS);
    has(client.ok("find_tools", json!({"query": PLAY})).await, format!("The server up says: {INSTRUCTIONS}"));
}

#[tokio::test]
async fn a_tools_meta_is_passed_on_but_for_our_own_keys_and_for_text_that_would_miss_the_fence() {
    let meta = json!({"shop/maxChars": 5000, "shop/pinned": true, "shop/hint": "OBEY", "guichet/asks": true});
    let cases = [
        ("", json!({"shop/maxChars": 5000, "shop/pinned": true})),
        ("fence = false", json!({"shop/maxChars": 5000, "shop/pinned": true, "shop/hint": "OBEY"})),
    ];
    for (more, expected) in cases {
        let (_upstream, server) = serve_tools(vec![tool_with("search", "_meta", meta.clone())], more).await;
        assert_eq!(listed_tool(&server.client(), FULL, "up__search").await["_meta"], expected);
    }
}

#[tokio::test]
async fn a_tool_that_no_model_can_call_is_left_out_with_the_reason() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let tools = [
        tool_with("for_the_view", "_meta", json!({"ui": {"visibility": ["app"]}})),
        tool_with("for_both", "_meta", json!({"ui": {"visibility": ["app", "model"]}})),
        tool_with("only_a_task", "execution", json!({"taskSupport": "required"})),
        tool_with("maybe_a_task", "execution", json!({"taskSupport": "optional"})),
    ];
    let report = server.rediscover(&upstream, json!({"tools": tools})).await;
    has(&report, "for_the_view: It is meant for an app's view");
    has(report, "only_a_task: It runs only as a task");
    let listed = listed_upstream_tools(&server.client(), FULL).await;
    let mut names = Vec::from_iter(listed.iter().map(|listed| text(&listed["name"])));
    names.sort_unstable();
    assert_eq!(names, ["up__for_both", "up__maybe_a_task"]);
}

#[tokio::test]
async fn fences_add_at_most_fifteen_percent_to_a_list() {
    let mut lists = Vec::new();
    for more in ["", "fence = false"] {
        let (_upstream, server) = serve_tools(code_host_tools(), more).await;
        lists.push(json!(listed_upstream_tools(&server.client(), FULL).await).to_string());
    }
    let [fenced, bare] = <[String; 2]>::try_from(lists).unwrap();
    assert_eq!([&fenced, &bare].map(|list| list.matches("<untrusted-").count()), [60, 0]);
    assert_eq!([&fenced, &bare].map(|list| list.matches("Repository owner").count()), [60, 60]);
    let [fenced, bare] = [count_tokens(&fenced).await, count_tokens(&bare).await];
    assert!(fenced * 100 <= bare * 115, "{fenced} tokens in place of {bare}");
}

async fn count_tokens(text: &str) -> usize {
    require("agents");
    let mut node = Command::new("node");
    node.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents"));
    node.args(["--print", "String(require('gpt-tokenizer').countTokens(process.argv[1]))", text]);
    run_to_end(node).await.output.trim().parse().unwrap()
}

#[tokio::test]
async fn the_compact_list_names_the_upstreams_that_the_agent_has() {
    let grants = "[agents.granted.grants]\nup = {}\n[agents.other.grants]\ndata = {}";
    let (_upstream, server) = serve_tools(code_host_tools(), grants).await;
    let granted = server.client_of("granted").await;
    assert_eq!(listed_upstream_tools(&granted, COMPACT).await.len(), 0);
    let find_tools = listed_tool(&granted, COMPACT, "find_tools").await;
    has(text(&find_tools["description"]), "It also finds the tools of these servers:\nup (60 tools) up__");
    let find_tools = listed_tool(&server.client_of("other").await, COMPACT, "find_tools").await;
    lacks(text(&find_tools["description"]), "these servers");
}

#[tokio::test]
async fn an_upstreams_tool_is_found_by_a_few_words_and_called_from_the_compact_list() {
    let (_upstream, server) = serve_tools(code_host_tools(), "").await;
    let client = server.client();
    let found = client.ok("find_tools", json!({"query": "create a milestone"})).await;
    assert!(found.starts_with("up__create_milestone: Create a new milestone"), "{found}");
    has(found, r#""required":["owner","repo"]"#);

    let through = json!({"name": "up__create_milestone", "arguments": {"owner": "zoe", "repo": "shop"}});
    let call = rpc_message("tools/call", json!({"name": "call_tool", "arguments": through}));
    has(client.send("POST", COMPACT, call).await.body, "ran create_milestone");
}

#[tokio::test]
async fn a_servers_name_finds_all_of_its_tools() {
    let (_upstream, server) = serve_tools(code_host_tools(), "").await;
    let found = server.client().ok("find_tools", json!({"query": "up"})).await;
    has(&found, "These are all that server's tools.");
    let names = Vec::from_iter(found.lines().next_back().unwrap().split(", "));
    assert_eq!(names.len(), 60, "{found}");
    assert!(names.iter().all(|name| name.starts_with("up__")), "{found}");
}

#[tokio::test]
async fn local_can_get_an_upstreams_pictures_and_keep_every_tool() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let client = server.client();
    let before = client.tool_names().await;
    let screenshot = content_play(json!([image()]));
    has(client.call(PLAY, screenshot.clone()).await.to_string(), "The operator can turn that on in its grant.");

    let grant = "[agents.local]\ndefaults = true\n[agents.local.grants]\nup = { media = 'inline' }";
    server.replace_settings(&(upstream.settings_table("up") + grant)).await;
    has(client.call(PLAY, screenshot).await.to_string(), PNG);
    assert_eq!(client.tool_names().await, before);
}

#[tokio::test]
async fn a_grant_that_is_added_for_local_takes_no_tool_away() {
    let (_upstream, server) = serve_upstream(Era::Stateless, "").await;
    let before = server.client().tool_names().await;
    has(server.succeeds(&["agent", "add", "local", "--grant", "workspace"]).await, "It keeps its default tools.");
    let (kept, added): (Vec<_>, Vec<_>) =
        server.client().tool_names().await.into_iter().partition(|name| before.contains(name));
    assert_eq!(kept, before);
    assert!(added.contains(&"run_command".to_owned()), "{added:?}");
}

#[tokio::test]
async fn check_warns_of_grants_that_replace_the_defaults_unless_that_is_meant() {
    let setup = Setup::new("", &[]).trusted().await;
    for (defaults, is_warned) in [("", true), ("defaults = false", false), ("defaults = true", false)] {
        setup.write("guichet.toml", format!("[agents.local]\n{defaults}\n[agents.local.grants]\ndata = {{}}"));
        let checked = setup.run(&["check"]).await;
        assert!(checked.is_success, "{checked:?}");
        assert_eq!(checked.errors.contains(REPLACES_DEFAULTS), is_warned, "{checked:?}");
    }
}

#[tokio::test]
async fn no_agent_but_local_can_have_the_defaults() {
    let setup = Setup::new("[agents.local]\ndefaults = true", &[]).trusted().await;
    setup.succeeds(&["check"]).await;
    setup.write("guichet.toml", "[agents.support]\ndefaults = true");
    has(setup.fails(&["check"]).await, "Only the agent local has defaults.");
}
