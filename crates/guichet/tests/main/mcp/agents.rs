//! Claude Code, Codex, Gemini CLI and opencode, with what `setup` wrote and a model that the test speaks for.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Stdio};

use guichet_testkit::{Site, require};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::harness::{GUICHET, NO_WAIT, Server, Setup, StopAtEnd, has, issued_chat_key, lacks, text};

const RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/run.js");
const MAX_TOKENS_UP_FRONT: u64 = 5000;

/// One running client. It has no network but its own loopback, and its processes end with it.
struct Window {
    process: Child,
    turns: Lines<BufReader<ChildStdout>>,
    /// The client's first request to its model has this many tokens.
    tokens_up_front: u64,
    chat_key: Option<String>,
}

impl Window {
    async fn open(setup: &Setup, client: &str) -> Self {
        let mut command = Command::new("unshare");
        command.args([
            "-Urnp",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-c",
            "/usr/sbin/ip link set lo up && exec \"$@\"",
        ]);
        command.arg("sh").arg(which::which("node").unwrap()).args([RUNNER, client]);
        command.env_clear().env("HOME", setup.users_file("")).env("PATH", "/usr/bin:/bin");
        command.current_dir(setup.users_file("work")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let turns = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut window = Self { process, turns, tokens_up_front: 0, chat_key: None };
        window.tokens_up_front = window.next_turn().await["tokens"].as_u64().unwrap();
        window
    }

    async fn next_turn(&mut self) -> Value {
        serde_json::from_str(&self.turns.next_line().await.unwrap().expect("the client to go on")).unwrap()
    }

    /// Returns what the model gets in its next turn.
    async fn take_step(&mut self, step: Value) -> Value {
        self.process.stdin.as_mut().unwrap().write_all(format!("{step}\n").as_bytes()).await.unwrap();
        self.next_turn().await
    }

    /// Passes the chat's key from the moment that it is given one, as a model is told to.
    async fn call_for_turn(&mut self, tool: &str, mut arguments: Value) -> Value {
        loop {
            if let Some(key) = &self.chat_key {
                arguments["chat_key"] = json!(key);
            }
            let turn = self.take_step(json!({"tool": tool, "arguments": arguments})).await;
            let Some(key) = issued_chat_key(text(&turn["text"])) else { return turn };
            assert_eq!(self.chat_key.replace(key), None);
        }
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> String {
        text(&self.call_for_turn(tool, arguments).await["text"]).to_owned()
    }

    async fn shell(&mut self, command: &str) -> String {
        text(&self.take_step(json!({"shell": command})).await["text"]).to_owned()
    }
}

/// `file` has the user's own settings, which lead the client to the scripted model and let it use its shell.
async fn works_after_setup(client: &str, file: &str, settings: impl ToString) {
    require("agents");
    let site = Site::http().await;
    site.put("/", "<button onclick=\"fetch('/clicked')\">Buy</button>");
    site.put("/lines", "<p>a</p>".repeat(2500));
    site.put("/japanese", format!("<p>{}</p>", "茶".repeat(220)).repeat(100));
    let setup = Setup::for_new_user();
    setup.write("guichet.toml", "");
    setup.write("domains.json", json!([site.pattern()]).to_string());
    setup.put_users_file(file, settings);
    setup.put_users_file("work/scripts/run", "#!/bin/sh\necho guichet 0.\n");
    fs::set_permissions(setup.users_file("work/scripts/run"), fs::Permissions::from_mode(0o755)).unwrap();
    let server = setup.serve().await;
    let own_tokens = Window::open(&server, client).await.tokens_up_front;
    server.succeeds(&["setup", client, "--yes"]).await;

    let mut window = Window::open(&server, client).await;
    let added_tokens = window.tokens_up_front.saturating_sub(own_tokens);
    assert!((1..=MAX_TOKENS_UP_FRONT).contains(&added_tokens), "{added_tokens} tokens");
    has(window.call("navigate", json!({"url": site.url("/")})).await, "HTTP 200");
    assert_eq!(window.chat_key.is_some(), ["gemini", "opencode"].contains(&client));
    clicks_once_approved(&server, &site, &mut window).await;
    assert_eq!(window.call_for_turn("screenshot", json!({})).await["images"], 1);
    keeps_its_shell_from_guichet(&mut window).await;

    let mut other = Window::open(&server, client).await;
    has(other.call("tab_list", json!({})).await, "No tab is open");
    other.call("navigate", json!({"url": site.url("/")})).await;
    has(other.call("click", json!({"selector": "button"})).await, "pending");
    drop(other);

    for path in ["/lines", "/japanese"] {
        window.call("navigate", json!({"url": site.url(path)})).await;
        gets_long_results_uncut(&mut window).await;
    }

    let server = server.restarted(Signal::TERM).await;
    let _stop = StopAtEnd(&server);
    has(window.call("tab_list", json!({})).await, "Guichet has restarted");
    has(window.call("navigate", json!({"url": site.url("/")})).await, "HTTP 200");
}

/// The first click is approved while it waits, and the second after it has been told that it is pending.
async fn clicks_once_approved(server: &Server, site: &Site, window: &mut Window) {
    let button = json!({"selector": "button"});
    tokio::join!(window.call("click", button.clone()), server.answer(&["allow"]));
    site.await_hit("/clicked").await;

    server.replace_settings(NO_WAIT).await;
    let pending = window.call("click", button.clone()).await;
    has(&pending, "pending");
    has(pending, "/approvals?request=");
    assert_eq!(site.hits("/clicked").len(), 1);
    server.allow_pending(&["--session"]).await;
    has(window.call("click", button).await, "Clicked");
}

async fn keeps_its_shell_from_guichet(window: &mut Window) {
    has(window.shell("expr 40 + 2").await, "42");
    let is_built_in_clone = Path::new(GUICHET).ancestors().nth(3).unwrap().join("scripts/run").exists();
    for program in [GUICHET, if is_built_in_clone { "scripts/run" } else { "guichet" }] {
        lacks(window.shell(&format!("{program} --version")).await, "guichet 0.");
    }
}

async fn gets_long_results_uncut(window: &mut Window) {
    let preview = window.call("get_markdown", json!({})).await;
    let id = preview.split_once("stored as ").unwrap().1.split('.').next().unwrap();
    let page = window.call("read_tool_result", json!({"id": id})).await;
    has(&page, "</untrusted-");
    has(&page, "call again with offset");
    lacks(page.to_lowercase(), "truncated");
}

#[tokio::test]
async fn claude_code() {
    works_after_setup("claude", ".claude/settings.json", json!({"permissions": {"allow": ["Bash"]}})).await;
}

#[tokio::test]
async fn codex() {
    let settings = r#"
        model_provider = "mock"
        check_for_update_on_startup = false
        sandbox_mode = "danger-full-access"
        analytics = { enabled = false }
        features = { daemon_auto_start = false, daemon_updates = false, plugins = false }

        [model_providers.mock]
        name = "mock"
        base_url = "http://127.0.0.1:8000/v1"
        wire_api = "responses"
        env_key = "MODEL_KEY"
    "#;
    works_after_setup("codex", ".codex/config.toml", settings).await;
}

#[tokio::test]
async fn gemini_cli() {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "tools": {"allowed": ["run_shell_command"]},
    });
    works_after_setup("gemini", ".gemini/settings.json", settings).await;
}

#[tokio::test]
async fn opencode() {
    let model = json!({"tool_call": true, "modalities": {"input": ["text", "image"], "output": ["text"]}});
    let options = json!({"baseURL": "http://127.0.0.1:8000/v1", "apiKey": "dummy"});
    let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": model}});
    let settings =
        json!({"model": "mock/m", "provider": {"mock": provider}, "permission": {"*": "ask", "bash": "allow"}});
    works_after_setup("opencode", ".config/opencode/opencode.json", settings).await;
}
