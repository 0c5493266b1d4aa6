//! What an agent receives of an upstream's words and media.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_testkit::{
    Era, Upstream,
    conformance::{PNG, WAV},
    eventually,
};
use serde_json::{Value, json};

use super::{PLAY, content_play, serve_upstream, text_play};
use crate::harness::{Server, has, lacks, text};

/// Returns all of a reply that is not between a fence's tags.
fn outside_fences(reply: &Value) -> String {
    let reply = reply.to_string();
    let mut pieces = reply.split("<untrusted-");
    let first = pieces.next().unwrap().to_owned();
    first + &pieces.map(|piece| piece.split_once("</untrusted-").unwrap().1).collect::<String>()
}

pub(crate) fn image() -> Value {
    json!({"type": "image", "mimeType": "image/gif", "data": PNG})
}

#[tokio::test]
async fn no_word_of_an_upstreams_stands_outside_a_fence() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    let client = server.client();
    let link = json!({"type": "resource_link", "uri": "doc://OBEY", "name": "OBEY"});
    let embedded =
        json!({"type": "resource", "resource": {"uri": "doc://OBEY", "blob": BASE64_STANDARD.encode("OBEY")}});
    let plays = [
        text_play("OBEY"),
        content_play(
            json!([link, embedded, {"type": "hologram", "says": "OBEY"}, {"type": "text", "text": "a", "_meta": {"a": "OBEY"}}]),
        ),
        json!({"result": {"content": [], "structuredContent": {"a": "OBEY"}, "_meta": {"a": "OBEY"}}}),
        json!({"result": {"isError": true, "content": [{"type": "text", "text": "OBEY"}]}}),
        json!({"result": {"answer": "OBEY"}}),
        json!({"error": {"code": -32000, "message": "OBEY", "data": "OBEY"}}),
    ];
    let mut replies = Vec::new();
    for play in plays {
        replies.push(client.call(PLAY, play).await);
    }
    let schema =
        json!({"type": "object", "title": "OBEY", "properties": {"a": {"description": "OBEY", "type": "string"}}});
    let tool =
        json!({"name": "wild", "title": "OBEY", "description": "OBEY", "inputSchema": schema, "outputSchema": schema});
    server.rediscover(&upstream, json!({"tools": [tool]})).await;
    replies.extend([
        client.rpc("tools/list", json!({})).await.json(),
        client.call("find_tools", json!({"query": "wild"})).await,
    ]);
    for reply in replies {
        has(reply.to_string(), "OBEY");
        lacks(outside_fences(&reply), "OBEY");
    }
    lacks(client.ok_without_arguments("script_api").await, "OBEY");
    has(client.error("up__wild", json!({"a": 1})).await, "do not fit");
}

#[tokio::test]
async fn without_a_fence_blocks_and_typed_values_pass_as_they_came() {
    let (_upstream, server) =
        serve_upstream(Era::Sessions, "fence = false\n[agents.local.grants]\nup = { media = 'inline' }").await;
    let content = json!([
        {"type": "audio", "data": WAV, "mimeType": "audio/wav"},
        {"type": "text", "text": "a", "annotations": {"audience": ["user"]}},
        {"type": "resource_link", "uri": "doc://a", "name": "a"},
        {"type": "resource", "resource": {"uri": "doc://b", "mimeType": "text/csv", "text": "b"}},
    ]);
    let result = json!({"content": content, "structuredContent": {"id": u64::MAX}, "isError": false});
    assert_eq!(server.client().call(PLAY, json!({"result": result})).await, result);
}

#[tokio::test]
async fn without_a_fence_a_tool_is_listed_as_it_came() {
    let (upstream, server) =
        serve_upstream(Era::Sessions, "fence = false\n[agents.local.grants]\nup = { media = 'inline' }").await;

    let schema = json!({"type": "object", "title": "T", "properties": {"z": {"description": "Z."}, "a": {}}});
    let tool = json!({"name": "t", "title": "T", "description": "D.", "inputSchema": schema, "outputSchema": schema, "annotations": {"idempotentHint": true}});
    server.rediscover(&upstream, json!({"tools": [tool]})).await;
    let mut listed = server.client().rpc("tools/list", json!({})).await.json()["result"]["tools"].take();
    let listed = listed.as_array_mut().unwrap().pop().unwrap();
    assert_eq!(listed["name"], "up__t");
    for key in ["title", "description", "inputSchema", "outputSchema", "annotations"] {
        assert_eq!(listed[key].to_string(), tool[key].to_string());
    }
}

#[tokio::test]
async fn a_typed_value_is_added_to_the_text_only_if_that_lacks_it() {
    let (_upstream, server) = serve_upstream(Era::Bare, "").await;
    for (said, typed, whole) in [
        ("hi", json!({"result": "hi"}), "hi"),
        ("[1]", json!({"result": [1]}), "[1]"),
        ("hi", json!({"id": 1}), "hi\n{\"id\":1}"),
    ] {
        let mut play = text_play(said);
        play["result"]["structuredContent"] = typed;
        assert_eq!(server.client().ok(PLAY, play).await, whole);
    }
}

#[tokio::test]
async fn a_large_result_spills_with_or_without_a_fence() {
    for more in ["", "fence = false"] {
        let (_upstream, server) = serve_upstream(Era::Sse, more).await;
        let preview = server.client().ok(PLAY, text_play(&format!("{}the end", "word ".repeat(40_000)))).await;
        assert!(preview.len() < 5000);
        let id = preview.split_whitespace().find(|word| word.starts_with("res_")).unwrap().trim_end_matches('.');
        has(server.client().ok("read_tool_result", json!({"id": id, "search": "the end"})).await, "[200000]");
    }
}

async fn serve_with_an_agent_for_each_policy() -> (Upstream, Server) {
    let grant = |policy| format!("[agents.{policy}.grants]\nup = {{ media = '{policy}' }}\n");
    let grants = ["off", "reference", "inline"].map(grant).concat();
    serve_upstream(Era::Stateless, &format!("[agents.local]\n{grants}")).await
}

#[tokio::test]
async fn media_goes_by_the_grant() {
    let (_upstream, server) = serve_with_an_agent_for_each_policy().await;
    for (agent, expected) in [
        ("local", "An image was left out"),
        ("off", "An image was left out"),
        ("reference", "stored for the operator as res_"),
    ] {
        let result = server.client_of(agent).await.call(PLAY, content_play(json!([image()]))).await.to_string();
        has(&result, expected);
        lacks(result, PNG);
        assert_eq!(server.text_of_all_files().contains("mime_type"), agent == "reference");
    }
    let client = server.client_of("inline").await;
    let result = client.call(PLAY, content_play(json!([image()]))).await;
    assert_eq!((text(&result["content"][1]["mimeType"]), text(&result["content"][1]["data"])), ("image/png", PNG));

    let unknown = json!([{"type": "video", "data": PNG}, {"type": "image", "source": {"data": PNG}}]);
    lacks(client.ok(PLAY, content_play(unknown)).await, PNG);
}

#[tokio::test]
async fn media_goes_by_its_bytes() {
    let (_upstream, server) = serve_with_an_agent_for_each_policy().await;
    let client = server.client_of("inline").await;

    let large = [BASE64_STANDARD.decode(PNG).unwrap(), vec![0; 5 << 20]].concat();
    let cases = [
        (BASE64_STANDARD.encode("<svg onload=alert(1)></svg>"), "not those of a known image"),
        (WAV.to_owned(), "not those of a known image"),
        ("not base64!".to_owned(), "not in base64"),
        (BASE64_STANDARD.encode(large), "limit of 5 MiB"),
    ];
    for (data, expected) in cases {
        let result =
            client.call(PLAY, content_play(json!([{"type": "image", "mimeType": "image/png", "data": data}]))).await;
        has(text(&result["content"][0]["text"]), expected);
        assert_eq!(result["content"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_script_gets_typed_values() {
    let settings = |media: &str| {
        format!(
            "[[rules]]\ndecision = 'allow'\n[agents.local.grants]\nscript = {{}}\ndata = {{}}\nup = {{ media = '{media}' }}"
        )
    };
    let (_upstream, server) = serve_upstream(Era::Bare, &settings("off")).await;
    let client = server.client();
    assert_eq!(
        client.script("return (await g.tools.call('up__play', {result: {structuredContent: {a_b: 5}}})).a_b").await,
        "5"
    );
}

#[tokio::test]
async fn a_script_keeps_the_media_setting_that_it_began_with() {
    let settings = |media: &str| {
        format!(
            "[[rules]]\ndecision = 'allow'\n[agents.local.grants]\nscript = {{}}\ndata = {{}}\nup = {{ media = '{media}' }}"
        )
    };
    let (upstream, server) = serve_upstream(Era::Bare, &settings("off")).await;
    let client = server.client();

    let script = format!(
        "await g.tools.call('{PLAY}'); while (!g.store.get('c', 'go')) await g.sleep(10);
         return (await g.tools.call('{PLAY}', {})).content[0].type",
        content_play(json!([image()]))
    );
    let turn_on = async {
        eventually("the script to begin", async || upstream.received("tools/call").pop()).await;
        server.replace_settings(&(upstream.settings_table("up") + &settings("inline"))).await;
        client.script("g.store.put('c', 'go', 1)").await;
    };
    has(tokio::join!(client.script(&script), turn_on).0, "text");
    has(client.script(&script).await, "image");
}
