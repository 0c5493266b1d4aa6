//! The agents' port: who is let in, as whom, and in which revision.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{Setup, has, lacks, read_until, rpc_message, text};

#[tokio::test]
async fn a_bare_post_gets_plain_json_whatever_its_headers() {
    let server = Setup::new("", &[]).serve().await;
    let bare = server.client();
    let clients = [
        bare.with_header("accept", "*/*").with_header("content-type", "application/x-www-form-urlencoded"),
        bare.with_header("accept", "application/json"),
        bare.clone(),
    ];
    for (client, path) in clients.iter().zip(["/", "/mcp", "/mcp"]) {
        let answer = client.send("POST", path, r#"{"jsonrpc":"2.0","id":"a","method":"tools/list"}"#).await;
        assert_eq!((answer.status, answer.headers["content-type"].to_str().unwrap()), (200, "application/json"));
        assert_eq!(answer.json()["id"], "a");
        assert!(answer.body.len() < 68_000);
        for keyword in ["$ref", "oneOf", "anyOf", "outputSchema"] {
            lacks(&answer.body, keyword);
        }
    }
}

#[tokio::test]
async fn each_message_of_a_batch_gets_its_own_reply() {
    let server = Setup::new("", &[]).serve().await;
    let bare = server.client();
    let batch =
        format!(r#"[{}, {{"jsonrpc":"2.0","method":"notifications/initialized"}}, 7]"#, rpc_message("ping", json!({})));
    let replies = bare.send("POST", "/mcp", batch).await.json();
    assert_eq!(
        (&replies[0]["result"], &replies[1]["error"]["code"], &replies[2]),
        (&json!({}), &json!(-32600), &Value::Null)
    );
}

#[tokio::test]
async fn a_bare_get_reaches_only_the_health_check() {
    let server = Setup::new("", &[]).serve().await;
    let bare = server.client();
    assert_eq!(bare.send("GET", "/healthz", "").await.status, 200);
    assert_eq!(bare.send("GET", "/mcp", "").await.status, 405);
}

#[tokio::test]
async fn the_four_revisions_with_sessions_are_served() {
    let server = Setup::new("", &[]).serve().await;
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let client = server.client().in_session(revision).await.with_header("mcp-protocol-version", revision);
        has(client.ok("DomainList", json!({})).await, "No domain is allowed");
        assert_eq!(client.send("DELETE", "/mcp", "").await.status, 200);
        assert_eq!(client.rpc("tools/list", json!({})).await.status, 404);
    }
}

#[tokio::test]
async fn the_stateless_revision_is_served() {
    let server = Setup::new("", &[]).serve().await;
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let ask = async |method: &str| {
        let client =
            server.client().with_header("mcp-protocol-version", "2026-07-28").with_header("mcp-method", method);
        client.rpc(method, json!({"_meta": meta})).await.json()["result"].take()
    };
    assert_eq!(ask("server/discover").await["supportedVersions"].as_array().unwrap().len(), 5);
    let listed = ask("tools/list").await;
    assert_eq!((&listed["resultType"], &listed["cacheScope"]), (&json!("complete"), &json!("private")));
    assert_eq!(ask("resources/list").await["resources"][0]["uri"], "guichet://tabs");
    assert_eq!(
        ask("resources/templates/list").await["resourceTemplates"][0]["uriTemplate"],
        "guichet://tabs/{id}/content"
    );
}

#[tokio::test]
async fn a_foreign_origin_or_host_is_forbidden_and_a_proxy_is_not_local() {
    let server = Setup::new("", &[]).serve().await;
    let port = server.port;
    let cases = [
        ("origin", format!("http://127.0.0.1:{port}"), 200),
        ("origin", format!("http://localhost:{port}"), 200),
        ("host", format!("LOCALHOST:{port}"), 200),
        ("host", format!("[::1]:{port}"), 200),
        ("origin", "https://evil.example".to_owned(), 403),
        ("origin", "http://localhost:3000".to_owned(), 403),
        ("origin", format!("http://127.0.0.1.evil.example:{port}"), 403),
        ("origin", "null".to_owned(), 403),
        ("host", format!("evil.example:{port}"), 403),
        ("host", format!("localhost.evil.example:{port}"), 403),
        ("host", format!("192.0.2.1:{port}"), 403),
        ("x-forwarded-for", "192.0.2.1".to_owned(), 401),
        ("authorization", "Bearer wrong".to_owned(), 401),
        ("authorization", "Basic YTpi".to_owned(), 401),
        ("guichet-conversation", "x".repeat(201), 400),
    ];
    for (name, value, status) in &cases {
        assert_eq!(
            server.client().with_header(name, value).rpc("ping", json!({})).await.status,
            *status,
            "{name}: {value}"
        );
    }
    assert_eq!(
        server.audited_decisions().await,
        [&["(request) forbidden"; 7][..], &["(request) unauthorized"; 3]].concat()
    );
}

#[tokio::test]
async fn a_listed_host_is_let_in_with_a_token_only() {
    let setup = Setup::new("[agents.local]", &[]).trusted().await;
    let token = setup.succeeds(&["agent", "token", "local"]).await;
    std::fs::write(setup.home.join("config.toml"), "allowed_hosts = ['Guichet.example']").unwrap();
    let server = setup.serve().await;
    let client = server.client().with_header("host", "guichet.example");
    assert_eq!(client.rpc("ping", json!({})).await.status, 401);
    assert_eq!(client.with_token(&token).rpc("ping", json!({})).await.status, 200);
}

#[tokio::test]
async fn json_that_is_bad_or_too_deep_gets_a_clear_refusal() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    let nested = |depth: usize| {
        rpc_message("ping", json!({"a": 0}))
            .replace("0}", &format!("{}{}}}", "[".repeat(depth - 2), "]".repeat(depth - 2)))
    };
    assert_eq!(client.send("POST", "/mcp", nested(64)).await.status, 200);
    assert_eq!(client.rpc("ping", json!({"a": "x".repeat((8 << 20) - 100)})).await.status, 200);
    let cases = [
        (nested(65), -32600, "limit of 64"),
        (nested(1_000_000), -32600, "limit of 64"),
        (rpc_message("ping", json!({"a": vec![0; 500_000]})), -32600, "more values than the limit of 500000"),
        ("{".to_owned(), -32700, "not JSON"),
        (String::new(), -32700, "not JSON"),
        ("[]".to_owned(), -32600, "from 1 to 100"),
        (r#"{"id":1,"method":"ping"}"#.to_owned(), -32600, "not a JSON-RPC message"),
        (rpc_message("tools/call", json!({"arguments": {}})), -32602, "\"name\""),
        (rpc_message("tools/call", json!({"name": "tab_list", "arguments": "a"})), -32602, "\"arguments\""),
        (rpc_message("nothing", json!({})), -32601, "nothing"),
    ];
    for (body, code, cause) in cases {
        let error = client.send("POST", "/mcp", body).await.json()["error"].take();
        has(text(&error["message"]), cause);
        assert_eq!(error["code"], code);
    }
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_unread() {
    let server = Setup::new("", &[]).serve().await;

    // The refusal comes before any of the body has been sent.
    let mut stream = server.client().connect().await.unwrap();
    stream.write_all(b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: 8388609\r\n\r\n").await.unwrap();
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_mistaken_call_is_told_how_to_mend_it() {
    let server = Setup::new("[limits]\ncalls_per_minute = 1", &[]).serve().await;
    let client = server.client();
    has(client.error("navigat", json!({})).await, "The nearest is navigate.");
    has(client.error("navigate", json!({"uri": "a"})).await, "Did you mean url?");
    has(client.error("navigate", json!({})).await, "\"url\" is a required property");
    has(client.error("navigate", json!({"url": 7})).await, "url is not of type \"string\"");
    has(client.error("click", json!({"selector": "a", "ref": null})).await, "Call navigate first");
    has(client.error("tab_list", json!({})).await, "the limit is 1 a minute");
}

#[tokio::test]
async fn a_token_names_an_agent_who_has_only_its_grants() {
    let server = Setup::new("", &[]).serve().await;
    let local = server.client();
    let unknown = local.error("no_such", json!({})).await;
    has(&unknown, "no tool named");
    has(server.succeeds(&["agent", "add", "reader"]).await, "a request without a token is refused");
    assert_eq!(local.rpc("ping", json!({})).await.status, 401);
    let token = server.succeeds(&["agent", "token", "reader"]).await;
    let reader = local.with_token(&token).in_session("2025-11-25").await;
    assert_eq!(reader.tool_names().await, [""; 0]);

    let mut events = reader.open("GET", "/mcp", "").await;
    server.write("guichet.toml", "[agents.local]\n[agents.reader.grants]\nbrowser = { tools = ['domain_list'] }");
    read_until(&mut events, "notifications/tools/list_changed").await;
    assert_eq!(reader.tool_names().await, ["domain_list", "read_tool_result"]);
    assert_eq!(reader.error("tab_list", json!({})).await, unknown.replace("no_such", "tab_list"));
    has(reader.rpc("resources/read", json!({"uri": "guichet://tabs"})).await.body, "There is no resource");
    lacks(reader.rpc("resources/list", json!({})).await.body, "tabs");

    // A session is its agent's alone.
    let local_token = server.succeeds(&["agent", "token", "local"]).await;
    assert_eq!(
        reader
            .with_header("authorization", format!("Bearer {}", local_token.trim()))
            .rpc("ping", json!({}))
            .await
            .status,
        404
    );
    lacks(String::from_utf8_lossy(&std::fs::read(server.home.join("guichet.db-wal")).unwrap()), token.trim());
    has(server.succeeds(&["agent", "revoke", "reader"]).await, "Revoked 1 token");
    assert_eq!(reader.rpc("ping", json!({})).await.status, 401);
}

#[tokio::test]
async fn the_conversation_is_the_header_then_the_hint_then_the_session() {
    let server = Setup::new("", &[]).serve().await;
    let in_session = server.client().in_session("2025-06-18").await;
    let hinted = json!({"name": "tab_list", "_meta": {"vscode.conversationId": "hint"}});
    in_session.in_conversation("header").rpc("tools/call", hinted.clone()).await;
    in_session.rpc("tools/call", hinted).await;
    in_session.ok("tab_list", json!({})).await;
    server.client().ok("tab_list", json!({})).await;
    let rows = server.audited_calls().await;
    let [header, hint, session, default] = [0, 1, 2, 3].map(|row| text(&rows[row]["conversation"]));
    assert_eq!((header, hint, session.len(), default), ("header", "hint", 36, "default"));
}

#[tokio::test]
async fn each_project_has_its_own_agents_and_domains() {
    let setup = Setup::new("[agents.bot.grants]\nbrowser = {}", &["first.example"]);
    setup.succeeds(&["init", "../second"]).await;
    setup.succeeds(&["--project", "../second", "domain", "add", "second.example"]).await;
    setup.succeeds(&["--project", "../second", "agent", "add", "bot", "--grant", "browser"]).await;
    let server = setup.serve_with(&["--project", ".", "--project", "../second"]).await;
    for (project, domain) in [(".", "first.example"), ("../second", "second.example")] {
        let token = server.succeeds(&["agent", "token", "bot", "--project", project]).await;
        let client = server.client().with_header("authorization", format!("bearer {}", token.trim()));
        assert_eq!(client.ok("domain_list", json!({})).await, format!("Allowed in this project: {domain}"));
        assert_eq!(
            server.list_as_json(&["audit", "list", "--search", "domain_list", "--project", project]).await.len(),
            1
        );
    }
}

#[tokio::test]
async fn null_stands_for_an_argument_that_is_left_out() {
    let server = Setup::new("", &[]).serve().await;
    has(server.client().ok("tab_list", serde_json::Value::Null).await, "No tab is open");
    has(server.client().ok("list_files", json!({"path": null})).await, "There is no file");
}
