//! The tools of `tools.json`.

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Setup, has, lacks, read_until, text};

#[tokio::test]
async fn an_argument_stays_text_and_the_endpoint_is_that_tools_alone() {
    let site = Site::http().await;
    let setup = Setup::new(ALLOW_ALL, &[]);
    let headers = json!({"Authorization": "Bearer {{secrets.KEY}}", "X-Note": "{note}"});
    let text = json!({"type": "string"});
    let tools = json!({"tools": [
        {"name": "GetItem", "description": "Reads", "endpoint": site.url("/mirror/{id}/x?v=1"), "method": "GET", "headers": headers,
         "parameters": {"id": {"type": "string", "required": true}, "note": text, "type": text}},
        {"name": "put-item", "endpoint": site.url("/mirror/put"), "method": "post",
         "parameters": {"type": "object", "properties": {"name": text}, "required": ["name"]}},
        {"name": "fails", "endpoint": site.url("/status?code=503")},
    ]});
    setup.write("tools.json", tools.to_string());
    setup.trust().await;
    let server = setup.serve().await;
    let client = server.client();
    let trap = "{{secrets.KEY}}/../?a=b&c#{note}";
    client.ok("secret_set", json!({"name": "KEY", "value": "the agent's"})).await;
    has(client.error("GetItem", json!({"id": "1"})).await, "needs the secret KEY from the operator");
    server.set_secret("KEY", "kiwi-42", &[]).await;

    client.ok("get_item", json!({"id": trap, "note": trap, "type": trap})).await;
    let hit = &site.hits("/mirror")[0];
    let encoded = "%7B%7Bsecrets.KEY%7D%7D%2F..%2F%3Fa%3Db%26c%23%7Bnote%7D";
    assert_eq!(hit.address, format!("{}/mirror/{encoded}/x?v=1&type={encoded}", site.pattern()));
    assert_eq!([&hit.headers["x-note"], &hit.headers["authorization"]], [trap, "Bearer kiwi-42"]);
    has(client.ok("put-item", json!({"name": trap})).await, json!({"name": trap}).to_string());
    let refusals = [
        (json!({"id": ".."}), "only dots"),
        (json!({}), "required"),
        (json!({"id": "1", "v": "2"}), "no argument"),
        (json!({"id": "1", "note": "\r\n"}), "line break"),
    ];
    for (arguments, cause) in refusals {
        has(client.error("GetItem", arguments).await, cause);
    }
    has(client.error("fails", json!({})).await, "HTTP 503");
    has(client.error("http_request", json!({"url": site.url("/")})).await, "not an allowed domain");
    assert_eq!(site.hits("").len(), 3);
}

#[tokio::test]
async fn an_edit_brings_its_good_tools_and_names_its_bad_ones() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client().in_session("2025-06-18").await;
    let mut events = client.open("GET", "/mcp", "").await;
    server.write("scripts/double.js", "return args.n * 2");
    let file = "\u{feff}// Ours\r\n{\"Tools\": [\r\n{\"Name\": \"double\", \"script\": \"scripts/double.js\"},\r\n\
        {\"name\": \"Navigate\", \"script\": \"a.js\"},\r\n{\"name\": \"b\", \"endpoint\": \"https://{host}/\"},\r\n\
        {\"name\": \"c\", \"endpiont\": \"\"},\r\n{\"name\": \"d\", \"script\": \"a.js\", \"parameters\": {\"a\": {\"type\": \"text\"}}}, 7,]}";
    server.write("tools.json", file);
    read_until(&mut events, "notifications/tools/list_changed").await;
    let (doubled, request) = tokio::join!(client.ok("double", json!({"n": 4})), server.answer(&["allow"]));
    assert_eq!((&*doubled, text(&request["tool"])), ("8", "double"));
    let report = server.fails(&["check"]).await;
    for part in [
        "line 4: The tool Navigate is left out. Another tool",
        "not in its host",
        "Did you mean \"endpoint\"?",
        "not a valid schema",
        "an object",
    ] {
        has(&report, part);
        server.await_log(part).await;
    }
    lacks(report, "double");

    server.write("tools.json", "{\"tools\": [");
    server.await_log("The last good version stays in force").await;
    assert_eq!(server.succeeds(&["call", "double", "{\"n\": 1}"]).await, "2\n");
}
