//! Scripts, local servers and PowerShell: their limits, their ends, and what is refused for want of a sandbox.

use guichet_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::serve;
use crate::harness::{ALLOW_ALL, Setup, has, is_running};

/// Answers as the simplest MCP server would, on each connection.
async fn play_server(listener: TcpListener) {
    while let Ok((connection, _)) = listener.accept().await {
        tokio::spawn(async move {
            let (input, mut output) = connection.into_split();
            let mut lines = BufReader::new(input).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let request: Value = serde_json::from_str(&line).unwrap();
                let mut reply = match request["method"].as_str().unwrap() {
                    "initialize" => json!({"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}),
                    "tools/list" => json!({"result": {"tools": [crate::gateway::tool("greet")]}}),
                    "tools/call" => json!({"result": {"content": [{"type": "text", "text": "Hello"}]}}),
                    _ if request["id"].is_null() => continue,
                    _ => json!({"error": {"code": -32601, "message": "No such method."}}),
                };
                reply["jsonrpc"] = json!("2.0");
                reply["id"] = request["id"].clone();
                output.write_all(format!("{reply}\n").as_bytes()).await.unwrap();
            }
        });
    }
}

#[tokio::test]
async fn a_script_has_its_timers_and_its_limits() {
    let (_server, client, _forwarder) = serve(ALLOW_ALL).await;
    assert_eq!(
        client.script("await g.sleep(50); g.store.put('a', 'b', 7); return g.store.get('a', 'b').data").await,
        "7"
    );
    has(client.script_error("const all = []; for (;;) all.push('x'.repeat(1 << 20) + all.length)").await, "memory");
    has(client.script_error("const deeper = () => deeper() + 1; deeper()").await, "stack");
    has(client.error("execute_script", json!({"script": "for (;;);", "timeout_seconds": 1})).await, "1 s");
}

#[tokio::test]
async fn a_script_ends_when_guichet_is_killed() {
    let (server, client, _forwarder) = serve(ALLOW_ALL).await;
    let script = format!("{}\0{}", server.windows_file("guichet.exe"), guichet_script::engine::ARGUMENT);
    client
        .ok("execute_script", json!({"script": "g.store.put('runs', 'first', 1); for (;;);", "background": true}))
        .await;
    wait_until("the script's start", async || client.ok_without_arguments("store_collections").await.contains("runs"))
        .await;
    assert!(is_running(&script));
    let _setup = server.stopped(Signal::KILL);
    wait_until("the end of the script's process", async || !is_running(&script)).await;
}

#[tokio::test]
async fn a_local_server_runs_only_unconfined_and_all_that_it_started_ends_with_guichet() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = format!("BRIDGE_PORT={}", listener.local_addr().unwrap().port());
    tokio::spawn(play_server(listener));
    let setup = Setup::new("", &[]).under_wine().trusted().await;
    let program = setup.windows_file("bridge.exe");
    has(setup.fails(&["server", "add", "own", "--", &program, "server"]).await, "sandbox only on Linux");
    setup.succeeds(&["server", "add", "own", "--unconfined", "--env", &port, "--", &program, "server"]).await;
    let server = setup.serve().await;
    server.succeeds(&["server", "test", "own"]).await;
    let (client, _forwarder) = server.windows_client();
    has(client.ok_without_arguments("own__greet").await, "Hello");

    let grandchild = format!("{program}\0linger");
    wait_until("the server's own child", async || is_running(&grandchild)).await;
    let _setup = server.stopped(Signal::KILL);
    wait_until("the end of the server's own child", async || !is_running(&grandchild)).await;
}

#[tokio::test]
async fn code_that_needs_the_sandbox_is_refused_with_the_reason() {
    let (server, client, _forwarder) =
        serve(&format!("[agents.local.grants]\nworkspace = {{}}\npowershell = {{}}\n{ALLOW_ALL}")).await;
    let mark = server.windows_file("ran");
    for (tool, arguments) in [
        ("run_python", json!({"code": format!("open(r'{mark}', 'w')")})),
        ("run_command", json!({"command": format!("echo > {mark}")})),
        ("run_powershell", json!({"script": format!("echo > {mark}")})),
    ] {
        has(client.error(tool, arguments).await, "sandbox only on Linux");
    }
    assert!(!server.root.path().join("ran").exists());
    let findings = server.run(&["doctor"]).await.output;
    assert!(findings.lines().any(|line| line.starts_with("ok") && line.contains("Sandbox")), "{findings}");
}
