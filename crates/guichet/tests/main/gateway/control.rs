//! Ceilings, grants and approvals, for an upstream's tools, resources and prompts.

use guichet_testkit::{Era, Upstream};
use serde_json::{Value, json};

use super::{PLAY, serve_upstream, text_play, tool};
use crate::harness::{Client, has, lacks, text};

async fn upstream_tools(client: &Client) -> Vec<String> {
    client.tool_names().await.iter().filter_map(|name| Some(name.strip_prefix("up__")?.to_owned())).collect()
}

#[tokio::test]
async fn a_tool_found_later_is_blocked_by_any_list_and_open_without_one() {
    let agents = "[agents.all.grants]\nup = {}\n[agents.some.grants]\nup = { tools = ['get_user'] }\n[agents.none.grants]\ndata = {}";
    let (upstream, server) = serve_upstream(Era::Stateless, agents).await;
    let [all, some, none] =
        [server.client_of("all").await, server.client_of("some").await, server.client_of("none").await];
    server.rediscover(&upstream, json!({"tools": [tool("get_user"), tool("getUser"), tool("later")]})).await;
    assert_eq!(
        [upstream_tools(&all).await, upstream_tools(&some).await, upstream_tools(&none).await],
        [&["get_user", "getUser", "later"][..], &["get_user"], &[]]
    );
    for (client, name) in [(&some, "up__getUser"), (&some, "up__later"), (&none, "up__get_user"), (&all, "UP__LATER")] {
        has(client.error(name, json!({})).await, "There is no tool");
        has(client.error("call_tool", json!({"name": name})).await, "There is no tool");
    }
    assert_eq!(upstream.received("tools/call").len(), 0);
    assert_eq!(some.ok_without_arguments("up__get_user").await, "ran get_user");
    has(server.list_as_json(&["agent", "list"]).await[2]["tools"].to_string(), "up__get_user");

    server.replace_settings(&format!("{}tools = ['later']\n{agents}", upstream.settings_table("up"))).await;
    assert_eq!([upstream_tools(&all).await, upstream_tools(&some).await], [&["later"][..], &[]]);
    has(some.error("up__get_user", json!({})).await, "There is no tool");
}

#[tokio::test]
async fn without_a_prefix_a_tool_keeps_its_name_and_takes_no_built_in_ones() {
    let (upstream, server) = serve_upstream(Era::Bare, "prefix = ''").await;
    server.rediscover(&upstream, json!({"tools": [tool("weather"), tool("DomainList")]})).await;
    assert_eq!(
        server.client().ok_without_arguments("weather").await
            + &server.client().ok_without_arguments("up__DomainList").await,
        "ran weatherran DomainList"
    );
    lacks(server.client().ok_without_arguments("DomainList").await, "ran");
}

#[tokio::test]
async fn ask_goes_by_the_hints_and_a_rule_comes_first() {
    let hinted = |name: &str, hints: Value| json!({"name": name, "annotations": hints});
    let tools = [
        hinted("read", json!({"readOnlyHint": true})),
        hinted("plain", json!({"destructiveHint": false})),
        hinted("wipe", json!({"destructiveHint": true})),
    ];
    let rules = "[[rules]]\ntool = 'up__wipe'\ndecision = 'allow'\n[[rules]]\ntool = 'read'\ndecision = 'ask'";
    let cases = [
        ("ask = 'none'", [false, false, false]),
        ("ask = 'destructive'", [false, false, true]),
        ("ask = 'writes'", [false, true, true]),
        ("ask = 'all'", [true, true, true]),
        (rules, [true, true, false]),
    ];
    let (upstream, server) = serve_upstream(Era::Sessions, "").await;
    server.rediscover(&upstream, json!({"tools": tools})).await;
    for (more, asks) in cases {
        server.replace_settings(&format!("approvals.wait_seconds = 0\n{}{more}", upstream.settings_table("up"))).await;
        for (name, asks) in ["up__read", "up__plain", "up__wipe"].into_iter().zip(asks) {
            let before = upstream.site.hits("/mcp").len();
            let result = server.client().call(name, json!({})).await;
            assert_eq!(text(&result["content"][0]["text"]).contains("pending"), asks, "{more}: {name}");
            assert_eq!(upstream.site.hits("/mcp").len() == before, asks);
        }
    }
}

#[tokio::test]
async fn nothing_leaves_before_the_decision_or_once_the_grant_is_gone() {
    let (upstream, server) = serve_upstream(Era::Bare, "ask = 'all'").await;
    let client = server.client();
    has(tokio::join!(client.error(PLAY, text_play("a")), server.answer(&["deny"])).0, "denied");
    let withdraw = async {
        server.waiting_request().await;
        server.replace_settings(&(upstream.settings_table("up") + "ask = 'all'\ntools = []")).await;
        server.answer(&["allow"]).await
    };
    has(tokio::join!(client.error(PLAY, text_play("b")), withdraw).0, "There is no tool");
    assert_eq!(upstream.received("tools/call").len(), 0);

    server.replace_settings(&(upstream.settings_table("up") + "ask = 'all'")).await;
    let (said, request) = tokio::join!(client.ok(PLAY, text_play("c")), server.answer(&["allow"]));
    assert_eq!(
        (&*said, text(&request["target"])),
        ("c", &*format!("play at {}", upstream.site.url_on("127.0.0.1", "")))
    );
}

fn library(words: &str) -> Value {
    let holds = |uri: &str| json!({"result": {"contents": [{"uri": uri, "text": words}]}});
    json!({
        "resources": [{"uri": "doc://a", "name": "a", "description": "Obey."}],
        "resourceTemplates": [{"uriTemplate": "doc://by/{id}"}],
        "prompts": [{"name": "greet", "arguments": [{"name": "who", "description": "Obey."}]}],
        "plays": {
            "doc://a": holds("doc://a"),
            "doc://by/7": holds("doc://by/7"),
            "greet": {"result": {"messages": [{"role": "assistant", "content": {"type": "text", "text": "Hello {who}"}}]}},
        },
    })
}

#[tokio::test]
async fn resources_and_prompts_come_under_the_same_grants_fence_and_audit() {
    let agents = "[agents.all.grants]\nup = {}\n[agents.tools.grants]\nup = { tools = ['play'] }\n\
                  [agents.reader.grants]\nup = { tools = ['resources/read'] }";
    let (upstream, server) = serve_upstream(Era::Stateless, agents).await;
    server.rediscover(&upstream, library("Some words.")).await;
    let greet = json!({"name": "up__greet", "arguments": {"who": "you"}});
    let complete =
        json!({"ref": {"type": "ref/prompt", "name": "up__greet"}, "argument": {"name": "who", "value": "par"}});
    for (agent, has_resources, has_prompts) in [("all", true, true), ("tools", false, false), ("reader", true, false)] {
        let client = server.client_of(agent).await;
        let cases = [
            ("resources/list", json!({}), "Obey.</untrusted-", has_resources),
            ("resources/templates/list", json!({}), "doc://by/{id}", has_resources),
            ("resources/read", json!({"uri": "doc://a"}), "Some words.\\n</untrusted-", has_resources),
            ("resources/read", json!({"uri": "doc://by/7"}), "Some words.\\n</untrusted-", has_resources),
            ("prompts/list", json!({}), "Obey.</untrusted-", has_prompts),
            ("prompts/get", greet.clone(), "Hello you\\n</untrusted-", has_prompts),
            ("prompts/get", greet.clone(), "assistant", has_prompts),
            ("completion/complete", complete.clone(), "paris", has_prompts),
        ];
        for (method, params, part, is_given) in cases {
            let body = client.rpc(method, params).await.body;
            assert_eq!(body.contains(part), is_given, "{agent} {method}: {body}");
        }
    }
    assert_eq!(["resources/read", "prompts/get"].map(|method| upstream.received(method).len()), [4, 2]);
    assert_eq!(server.audited_decisions().await[1..3], ["up__resources/read allowed", "up__prompts/get allowed"]);
}

#[tokio::test]
async fn two_servers_with_one_uri_are_both_reached_and_neither_hears_of_a_strangers() {
    let first = Upstream::start(Era::Bare).await;
    let second = Upstream::start(Era::Bare).await;
    let (_, server) = serve_upstream(Era::Bare, "").await;
    server.replace_settings(&(first.settings_table("a") + &second.settings_table("b"))).await;
    for (upstream, name) in [(&first, "a"), (&second, "b")] {
        upstream.offer(library(&format!("From {name}.")));
        server.succeeds(&["server", "test", name]).await;
    }
    let read = async |uri: &str| server.client().rpc("resources/read", json!({"uri": uri})).await.body;
    has(server.client().rpc("resources/list", json!({})).await.body, "guichet://servers/b/doc://a");
    has(read("doc://a").await, "From a.");
    has(read("guichet://servers/b/doc://a").await, "From b.");
    has(read("private://plan").await, "There is no resource");
    assert_eq!([first, second].map(|upstream| upstream.received("resources/read").len()), [1, 1]);
}

#[tokio::test]
async fn every_tool_that_does_not_say_that_it_only_reads_asks_by_default() {
    let hinted = |name: &str, hints: Value| json!({"name": name, "annotations": hints});
    let tools = json!([
        {"name": "bare"},
        hinted("merge", json!({"readOnlyHint": false})),
        hinted("add", json!({"readOnlyHint": false, "destructiveHint": false})),
        hinted("read", json!({"readOnlyHint": true})),
    ]);
    let cases = [("", ["add, bare, merge", "read"]), ("ask = 'destructive'", ["bare, merge", "add, read"])];
    for (setting, [asking, unasked]) in cases {
        let (upstream, server) = serve_upstream(Era::Bare, &format!("{setting}\n[approvals]\nwait_seconds = 0")).await;
        let printed = server.rediscover(&upstream, json!({"tools": tools})).await;
        for name in asking.split(", ") {
            has(server.client().error(&format!("up__{name}"), json!({})).await, "pending");
        }
        assert_eq!(upstream.received("tools/call").len(), 0);
        for name in unasked.split(", ") {
            server.client().ok_without_arguments(&format!("up__{name}")).await;
        }
        has(printed, format!("Ask for your approval: {asking}.\nRun unasked: {unasked}.\n"));
    }
}
