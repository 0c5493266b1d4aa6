//! The operator's commands.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use guichet_testkit::{Site, require};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::harness::{Setup, has, lacks, rpc_message, run_to_end, text};

#[tokio::test]
async fn a_server_without_any_file_is_started_used_and_stopped() {
    let mut setup = Setup::new("", &[]);
    setup.project = setup.root.path().to_owned();
    // Deeper than a socket's address can be.
    setup.home = setup.root.path().join("deep".repeat(30));
    setup.variables.push(("GUICHET_HOME", setup.home.display().to_string()));
    let server = setup.serve_with(&[]).await;
    server.succeeds(&["domain", "add", "example.com"]).await;
    has(server.client().ok("domain_list", json!({})).await, "example.com");
    let mode = |name| server.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "control.sock", "master.key"].map(mode), [0o700, 0o600, 0o600]);
    assert_eq!(server.list_as_json(&["agent", "list"]).await[0]["name"], "local");

    has(
        server.fails(&["serve", "--port", "0"]).await,
        format!("already running at http://127.0.0.1:{}/mcp", server.port),
    );
    let taken = Setup::new("", &[]).fails(&["serve", "--port", &server.port.to_string()]).await;
    assert_eq!(
        taken,
        format!("Port {} is in use by another program. Stop that one, or choose another with --port.\n", server.port)
    );
    server.succeeds(&["stop"]).await;
    has(server.fails(&["approvals", "list"]).await, "Start one with `guichet serve`");
}

#[tokio::test]
async fn init_writes_a_project_whose_examples_are_valid_and_overwrites_nothing() {
    let mut setup = Setup::new("", &[]);
    setup.succeeds(&["init", "../it's \"new\""]).await;
    setup.project = setup.root.path().join("it's \"new\"");
    let written = setup.read("guichet.toml");
    has(setup.fails(&["init"]).await, "is a project already");
    let is_example = |line: &str| line.starts_with("# [") || line.contains(" = ");
    let lines = written.lines().map(|line| if is_example(line) { line.trim_start_matches("# ") } else { line });
    setup.write("guichet.toml", lines.collect::<Vec<_>>().join("\n"));
    setup.trust().await;
    let checked = setup.run(&["check"]).await;
    has(checked.output + &checked.errors + "$", "0 domains, 3 rules, 2 agents, 0 custom tools, 1 upstream server.\n$");
}

#[tokio::test]
async fn edge_and_brave_are_found_by_their_names() {
    for name in ["microsoft-edge-stable", "brave-browser"] {
        let mut setup = Setup::new("", &[]);
        std::os::unix::fs::symlink("/bin/false", setup.project.join(name)).unwrap();
        setup.variables.extend([("PATH", setup.project.display().to_string()), ("GUICHET_CHROMIUM", String::new())]);
        has(setup.fails(&["doctor"]).await, format!("{name} did not start"));
    }
}

#[tokio::test]
async fn a_missing_chromium_is_named_with_its_remedy() {
    let mut setup = Setup::new("", &[]);
    has(setup.succeeds(&["doctor"]).await, "starts, from /");
    setup.variables.extend([("PATH", String::new()), ("GUICHET_CHROMIUM", String::new())]);
    has(setup.fails(&["doctor"]).await, "No browser was found. Install Chromium");
    let server = setup.serve().await;
    server.await_log("set GUICHET_CHROMIUM").await;
    has(server.client().error("navigate", json!({"url": "about:blank"})).await, "Chromium was not found");
}

#[tokio::test]
async fn a_broken_chromium_is_named_with_its_remedy() {
    let broken = Setup::new("", &[]).with_chromium_script("echo No usable sandbox! >&2");
    has(broken.fails(&["doctor"]).await, "sudo apt install chromium-sandbox");
}

#[tokio::test]
async fn a_chromium_that_is_too_old_for_the_guards_is_refused() {
    require("node");
    // This stand-in for Chromium answers every command with its version.
    let claiming = |version: &str| {
        let script = format!(
            "exec node -e 'fs.createReadStream(null, {{fd: 3}}).on(`data`, (data) => String(data).match(/\"id\":\\d+/g)\
             .forEach((id) => fs.writeSync(4, `{{${{id}},\"result\":{{\"product\":\"{version}\"}}}}\\0`)))'"
        );
        Setup::new("", &[]).with_chromium_script(&script)
    };
    has(claiming("Chrome/140.0.1.2").succeeds(&["doctor"]).await, "Chrome/140.0.1.2");
    has(claiming("Other").fails(&["doctor"]).await, "need Chromium 140 or later");
    let server = claiming("HeadlessChrome/139.0.1.2").serve().await;
    has(server.client().error("navigate", json!({"url": "about:blank"})).await, "too old");
}

#[tokio::test]
async fn the_operator_calls_a_tool_without_approval_but_within_the_domains() {
    let site = Site::http().await;
    let server = Setup::new("", &[&site.pattern()]).serve().await;
    site.put("/", "<button onclick='this.innerText = `Done\u{1b}[2J`'>Go</button>");
    server.succeeds(&["call", "navigate", &json!({"url": site.url("/")}).to_string()]).await;
    server.succeeds(&["call", "click", r#"{"selector": "button"}"#]).await;
    assert_eq!(server.succeeds(&["call", "get_text"]).await, "Done\\u001b[2J\n");
    let typed: Value = serde_json::from_str(&server.succeeds(&["call", "get_text", "--json"]).await).unwrap();
    assert_eq!(typed, json!({"text": "Done\u{1b}[2J"}));
    server.succeeds(&["call", "screenshot", "--output", "page.png"]).await;
    assert_eq!(&std::fs::read(server.project.join("page.png")).unwrap()[1..4], b"PNG");
    has(server.fails(&["call", "navigate", r#"{"url": "http://unlisted.localhost"}"#]).await, "not an allowed domain");
    has(server.fails(&["call", "navigate", "url=a"]).await, "not a JSON object");
    assert!(server.audited_calls().await.iter().all(|row| row["agent"] == "operator"));
}

#[tokio::test]
async fn stdio_starts_the_server_and_answers_every_line() {
    let setup = Setup::new("", &[]).trusted().await;
    let lines = [
        "{".to_owned(),
        format!("\"{}\"", "x".repeat(8 << 20)),
        String::new(),
        rpc_message("tools/call", json!({"name": "tab_list"})),
    ];
    setup.write("input", lines.join("\r\n"));
    let stdio = || {
        let mut command = setup.command(&["stdio"]);
        command.stdin(std::fs::File::open(setup.project.join("input")).unwrap());
        run_to_end(command)
    };
    let both = tokio::join!(stdio(), stdio());
    let audited = setup.audited_calls().await;
    let stopped = setup.run(&["stop"]).await;
    for ran in [both.0, both.1] {
        let replies: Vec<Value> = ran.output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(ran.is_success && replies.len() == 3, "{ran:?}");
        assert_eq!(replies[0]["error"]["code"], -32700);
        has(text(&replies[1]["error"]["message"]), "limit of 8 MiB");
        has(text(&replies[2]["result"]["content"][0]["text"]), "No tab is open.");
    }
    let conversations = audited.iter().filter_map(|row| row["conversation"].as_str());
    assert_eq!(std::collections::HashSet::<_>::from_iter(conversations).len(), 2);
    has(stopped.output, "has stopped");
}

#[tokio::test]
async fn stdio_takes_a_token_and_stops_serving_it_once_it_is_revoked() {
    let server = Setup::new("[agents.bot.grants]\nbrowser = {}", &[]).serve().await;
    has(server.fails(&["stdio"]).await, "GUICHET_TOKEN");
    let mut command = server.command(&["stdio"]);
    command.env("GUICHET_TOKEN", server.succeeds(&["agent", "token", "bot"]).await.trim());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut stdio = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let mut input = stdio.stdin.take().unwrap();
    let mut output = BufReader::new(stdio.stdout.take().unwrap()).lines();
    let mut ask = async || {
        input.write_all((rpc_message("tools/call", json!({"name": "tab_list"})) + "\n").as_bytes()).await.unwrap();
        output.next_line().await.unwrap().unwrap()
    };
    lacks(ask().await, "withdrawn");
    server.succeeds(&["agent", "revoke", "bot"]).await;
    has(ask().await, "withdrawn");
}
