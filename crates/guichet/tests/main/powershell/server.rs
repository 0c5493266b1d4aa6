//! `guichet powershell`, as the original's clients meet it.

use serde_json::{Value, json};

use super::serve_standalone;
use crate::harness::{Setup, has, rpc_message, text};

#[tokio::test]
async fn the_handshake_is_the_originals() {
    let server = serve_standalone(Setup::new("", &[]), json!({})).await;
    let client = server.client().with_header("content-type", "text/plain");
    let hello = client.send("POST", "/any/path", rpc_message("initialize", Value::Null)).await.json()["result"].take();
    assert_eq!(json!([hello["protocolVersion"], hello["capabilities"]]), json!(["2024-11-05", {"tools": {}}]));
    assert_eq!(client.tool_names().await, ["run-script"]);
    assert_eq!(client.rpc("ping", json!({})).await.json()["result"], json!({}));
}

#[tokio::test]
async fn results_have_the_originals_form() {
    let server = serve_standalone(Setup::new("", &[]), json!({})).await;
    let client = server.client().with_header("content-type", "text/plain");

    let mut result =
        client.call("run-script", json!({"script": "Write-Warning w; Write-Error e; '```'", "other": 1})).await;
    text(&result["_meta"]["executionTime"].take()).parse::<jiff::civil::DateTime>().unwrap();
    assert!(result["_meta"]["executionDuration"].take().is_f64());
    let blocks = ["Output:\n````powershell\n```\n````", "Errors:\n```text\ne\n```", "Warnings:\n```text\nw\n```"];
    let meta =
        json!({"executionTime": null, "executionDuration": null, "success": false, "errorCount": 1, "warningCount": 1});
    assert_eq!(
        result,
        json!({"content": blocks.map(|block| json!({"type": "text", "text": block})), "isError": true, "_meta": meta})
    );
    assert_eq!(client.call("run-script", json!({"script": "exit 7"})).await["_meta"]["exitCode"], 7);

    let (is_error, long) = client.run_script(json!({"script": "1..100000", "timeoutSeconds": "99999"})).await;
    assert!(!is_error && (10_000..10_100).contains(&long.len()) && long.contains("truncated"), "{}", long.len());
    has(
        client.run_script(json!({"script": "[pscustomobject]@{A = 'a' * 200} | Format-Table"})).await.1,
        format!("\n{}…\n", "a".repeat(119)),
    );
    has(client.run_script(json!({"script": "Start-Sleep 30", "timeoutSeconds": -5})).await.1, "time limit of 1 s");
    server.write("it's here/a.txt", "found");
    let within = |folder: &str| json!({"script": "Get-Content a.txt", "workingDirectory": server.project.join(folder)});
    assert_eq!(client.run_script(within("it's here")).await, (false, "Output:\n```powershell\nfound\n```".to_owned()));
    has(client.run_script(within("none")).await.1, "does not exist");
}

#[tokio::test]
async fn faults_of_the_protocol_get_the_originals_answers() {
    let server = serve_standalone(Setup::new("", &[]), json!({})).await;
    let client = server.client().with_header("content-type", "text/plain");

    let call = |params| rpc_message("tools/call", params);
    for (body, status, code) in [
        ("{".to_owned(), 400, -32700),
        (String::new(), 400, -32600),
        (r#"{"jsonrpc": "1.0", "id": 1, "method": "ping"}"#.to_owned(), 400, -32600),
        (r#"{"jsonrpc": "2.0", "id": 1}"#.to_owned(), 400, -32600),
        (rpc_message("resources/list", json!({})), 200, -32601),
        (call(json!({"name": "read_tool_result", "arguments": {"script": "1"}})), 200, -32601),
        (call(json!({"arguments": {"script": "1"}})), 200, -32602),
        (call(json!({"name": "run-script"})), 200, -32602),
    ] {
        let answer = client.send("POST", "/", body.clone()).await;
        assert_eq!((answer.status, &answer.json()["error"]["code"]), (status, &json!(code)), "{body}");
    }
    let notice = client.send("POST", "/", r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#).await;
    assert_eq!((notice.status, notice.body.as_str()), (202, ""));
    assert_eq!([client.send("OPTIONS", "/", "").await.status, client.send("GET", "/", "").await.status], [200, 405]);
}

#[tokio::test]
async fn only_a_listed_web_page_may_call() {
    let server = serve_standalone(Setup::new("", &[]), json!({"AllowedOrigins": ["https://App.example/"]})).await;
    for (origin, is_listed) in [("https://app.example", true), ("https://other.example", false), ("null", false)] {
        let client = server.client().with_header("origin", origin);
        for answer in [client.send("OPTIONS", "/", "").await, client.rpc("ping", json!({})).await] {
            assert_eq!(
                answer.headers.get("access-control-allow-origin").is_some_and(|allowed| allowed == origin),
                is_listed
            );
        }
        assert_eq!(client.rpc("ping", json!({})).await.status, if is_listed { 200 } else { 403 });
    }
    assert_eq!(server.client().with_header("host", "rebound.example").rpc("ping", json!({})).await.status, 403);
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_token_to_start_and_with_agents_a_token_to_call() {
    let setup = Setup::new("", &[]).trusted().await;
    has(setup.fails(&["powershell", "-port:0", "-Server", "0.0.0.0"]).await, "--grant powershell");
    setup.succeeds(&["agent", "add", "tool", "--grant", "powershell"]).await;
    setup.succeeds(&["agent", "add", "reader", "--grant", "browser"]).await;
    let server = serve_standalone(setup, json!({})).await;
    assert_eq!(server.client().rpc("ping", json!({})).await.status, 401);
    assert!(!server.client_of("tool").await.run_script(json!({"script": "1"})).await.0);
    has(server.client_of("reader").await.run_script(json!({"script": "1"})).await.1, "no tool named");
}

#[tokio::test]
async fn it_asks_where_that_is_configured_and_shares_the_audit_log_with_serve() {
    let first = Setup::new("", &[]).serve().await;
    let mut setup = Setup::new("", &[]);
    setup.variables.clone_from(&first.variables);
    setup.project.clone_from(&first.project);
    let server = serve_standalone(setup, json!({"Security": {"RequireApproval": true}})).await;
    for (answer, is_error) in [("allow", false), ("deny", true)] {
        first.client().ok_without_arguments("list_files").await;
        let client = server.client();
        let words = [answer];
        let (ran, _) = tokio::join!(client.run_script(json!({"script": "1"})), first.answer(&words));
        assert_eq!(ran.0, is_error);
    }
    let steps = ["list_files allowed", "run_powershell allowed_once", "list_files allowed", "run_powershell denied"];
    assert_eq!(first.audited_decisions().await, steps);
    first.succeeds(&["audit", "verify"]).await;
}
