//! What `guichet connect` prints, used as each client uses it.

use std::process::{Command, Stdio};

use guichet_testkit::Site;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::harness::{
    ALLOW_ALL, Client, Server, Setup, StopAtEnd, has, issued_chat_key, lacks, rpc_message, run_to_end, text,
};

/// One window of a client, which sends what its configuration tells it to and nothing else.
enum Window {
    Stdio(Box<Child>, Lines<BufReader<ChildStdout>>),
    Http(Client),
}

impl Window {
    async fn open(server: &Server, entry: &Value) -> Self {
        if let Some(program) = entry["command"].as_str() {
            let mut command = tokio::process::Command::new(program);
            command.env_clear().current_dir("/").args(entry["args"].as_array().unwrap().iter().map(text));
            command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
            let output = BufReader::new(child.stdout.take().unwrap()).lines();
            return Self::Stdio(Box::new(child), output);
        }
        let mut headers = entry["headers"].as_object().cloned().unwrap_or_default();
        if let Some(helper) = entry["headersHelper"].as_str() {
            // The outer shell stands for the window's process.
            let mut window = Command::new("sh");
            window.args(["-c", "sh -c \"$0\"; true", helper]);
            headers.extend(serde_json::from_str::<serde_json::Map<_, _>>(&run_to_end(window).await.output).unwrap());
        }
        let add = |client: Client, (name, value): (String, Value)| client.with_header(name.leak(), text(&value));
        Self::Http(headers.into_iter().fold(server.client(), add))
    }

    async fn run_script(&mut self, meta: &Value) -> String {
        self.call(json!({"name": "execute_script", "arguments": {"script": "return 'it ran'"}, "_meta": meta})).await
    }

    async fn start_chat(&mut self) -> String {
        issued_chat_key(&self.call(json!({"name": "tab_list"})).await).unwrap()
    }

    async fn call_in_chat(&mut self, chat_key: &str, tool: &str, mut arguments: Value) -> String {
        arguments["chat_key"] = json!(chat_key);
        self.call(json!({"name": tool, "arguments": arguments})).await
    }

    async fn call(&mut self, call: Value) -> String {
        match self {
            Self::Http(client) => client.rpc("tools/call", call).await.body,
            Self::Stdio(child, output) => {
                let line = rpc_message("tools/call", call) + "\n";
                child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
                output.next_line().await.unwrap().unwrap()
            }
        }
    }
}

#[tokio::test]
async fn a_remote_window_whose_helper_did_not_run_is_refused() {
    let server = Setup::new("[agents.far]", &[]).serve().await;
    let printed = server.succeeds(&["connect", "claude", "--agent", "far"]).await;
    let remote = printed.split("\n\n").find(|block| block.contains("headersHelper")).unwrap();
    let mut entry = serde_json::from_str::<Value>(remote).unwrap()["mcpServers"]["guichet"].take();
    entry["headersHelper"].take();
    has(Window::open(&server, &entry).await.run_script(&json!({})).await, "trust this folder in Claude Code");
}

async fn assert_windows_share_no_answer(server: &Server, entry: &Value, metas: [Value; 2]) {
    let mut first = Window::open(server, entry).await;
    let mut second = Window::open(server, entry).await;
    has(first.run_script(&metas[0]).await, "pending");
    server.allow_pending(&["--session"]).await;
    has(first.run_script(&metas[0]).await, "it ran");
    has(second.run_script(&metas[1]).await, "pending");
}

async fn impatient(agents: &str) -> Server {
    Setup::new(&format!("[approvals]\nwait_seconds = 0\n{agents}"), &[]).serve().await
}

async fn printed(server: &Server, words: &[&str]) -> Value {
    serde_json::from_str(&server.succeeds(&[&["connect", "--config-only"], words].concat()).await).unwrap()
}

#[tokio::test]
async fn two_windows_of_claude_code_share_no_answer() {
    let server = impatient("").await;
    let entry = &printed(&server, &["claude"]).await["mcpServers"]["guichet"];
    assert_windows_share_no_answer(&server, entry, [json!({}), json!({})]).await;
}

#[tokio::test]
async fn two_chats_of_a_client_that_names_none_share_no_tab_and_no_answer() {
    let site = Site::http().await;
    let settings = "[approvals]\nwait_seconds = 0\n[agents.bot.grants]\nscript = {}\nbrowser = {}";
    let server = Setup::new(settings, &[&site.pattern()]).serve().await;
    let mut entries = Vec::new();
    for client in ["claude-desktop", "cursor", "gemini"] {
        let advice = server.succeeds(&["connect", client, "--agent", "bot"]).await;
        let files = advice.split("\n\n").filter_map(|block| serde_json::from_str::<Value>(block).ok());
        entries.extend(files.filter_map(|file| file["mcpServers"].get("guichet").cloned()));
    }
    assert_eq!(entries.len(), 5);
    let script = json!({"script": "return 'it ran'"});
    for entry in &entries {
        let mut window = Window::open(&server, entry).await;
        let [first, second] = [window.start_chat().await, window.start_chat().await];
        has(window.call_in_chat(&first, "execute_script", script.clone()).await, "pending");
        server.allow_pending(&["--session"]).await;
        has(window.call_in_chat(&first, "execute_script", script.clone()).await, "it ran");
        has(window.call_in_chat(&second, "execute_script", script.clone()).await, "pending");
        server.allow_pending(&[]).await;

        window.call_in_chat(&first, "navigate", json!({"url": site.url("/mine")})).await;
        has(window.call_in_chat(&first, "tab_list", json!({})).await, "/mine");
        has(window.call_in_chat(&second, "tab_list", json!({})).await, "No tab is open");
    }
}

#[tokio::test]
async fn a_chat_key_that_was_made_up_or_issued_to_another_window_runs_nothing() {
    let server = impatient("").await;
    let entry = &printed(&server, &["cursor"]).await["mcpServers"]["guichet"];
    let mut window = Window::open(&server, entry).await;
    let foreign = Window::open(&server, entry).await.start_chat().await;
    for key in ["", "new", "0000000000", "茶茶茶茶", &foreign] {
        has(window.call_in_chat(key, "tab_list", json!({})).await, "has not run yet");
    }
    let own = window.start_chat().await;
    has(window.call_in_chat(&own, "tab_list", json!({})).await, "No tab is open");
}

#[tokio::test]
async fn the_next_chat_takes_a_profile_from_the_last_and_another_window_does_not() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let entry = &printed(&server, &["cursor"]).await["mcpServers"]["guichet"];
    let mut window = Window::open(&server, entry).await;
    let [first, second] = [window.start_chat().await, window.start_chat().await];
    for chat in [&first, &second] {
        has(window.call_in_chat(chat, "profile_use", json!({"name": "work"})).await, r#""isError":false"#);
    }
    has(window.call_in_chat(&first, "profile_list", json!({})).await, "work (in use elsewhere)");
    let mut other_window = Window::open(&server, entry).await;
    let stranger = other_window.start_chat().await;
    has(other_window.call_in_chat(&stranger, "profile_use", json!({"name": "work"})).await, "in use");
}

#[tokio::test]
async fn each_chat_from_before_a_restart_is_told_of_it_once() {
    let server = impatient("").await;
    let mut window = Window::open(&server, &printed(&server, &["cursor"]).await["mcpServers"]["guichet"]).await;
    let chats = [window.start_chat().await, window.start_chat().await];
    let server = server.restarted(Signal::TERM).await;
    let _stop = StopAtEnd(&server);
    let new_chat = window.start_chat().await;
    lacks(window.call_in_chat(&new_chat, "tab_list", json!({})).await, "restarted");
    for chat in &chats {
        has(window.call_in_chat(chat, "tab_list", json!({})).await, "restarted");
        lacks(window.call_in_chat(chat, "tab_list", json!({})).await, "restarted");
    }
}

#[tokio::test]
async fn turning_to_another_chat_does_not_shed_what_the_flow_guard_knows() {
    let [private, other] = [Site::http().await, Site::http().await];
    private.put("/", "Your code is 4711.");
    let server = Setup::new("[approvals]\nwait_seconds = 0", &[&private.pattern(), &other.pattern()]).serve().await;
    let entry = &printed(&server, &["cursor"]).await["mcpServers"]["guichet"];
    let mut window = Window::open(&server, entry).await;
    let [reader, earlier] = [window.start_chat().await, window.start_chat().await];
    let leak = json!({"url": other.url("/?code=4711")});
    window.call_in_chat(&earlier, "tab_list", json!({})).await;
    lacks(window.call_in_chat(&reader, "navigate", json!({"url": private.url("/")})).await, "pending");
    let later = window.start_chat().await;
    for chat in [earlier, later] {
        has(window.call_in_chat(&chat, "navigate", leak.clone()).await, "pending");
    }

    let mut other_window = Window::open(&server, entry).await;
    let unrelated = other_window.start_chat().await;
    lacks(other_window.call_in_chat(&unrelated, "navigate", leak).await, "pending");
}

#[tokio::test]
async fn two_chats_of_vs_code_share_no_answer() {
    let server = impatient("").await;
    let entry = &printed(&server, &["vscode"]).await["servers"]["guichet"];
    assert_eq!(entry["args"][1], "--compact");
    assert_windows_share_no_answer(&server, entry, ["a", "b"].map(|id| json!({"vscode.conversationId": id}))).await;
}

#[tokio::test]
async fn two_threads_of_codex_share_no_answer() {
    let server = impatient("[agents.bot.grants]\nscript = {}").await;
    has(server.fails(&["connect", "codex"]).await, "--agent NAME");
    let advice = server.succeeds(&["connect", "codex", "--agent", "bot"]).await;
    let remote = advice.split("instead:").nth(1).unwrap().split("So that Codex waits").next().unwrap();
    has(&advice, "\nmcp_optional_startup_grace_ms = 10000\n");
    let printed: Value = toml_edit::de::from_str(remote).unwrap();
    let entry = json!({"headers": printed["mcp_servers"]["guichet"]["http_headers"]});
    assert_windows_share_no_answer(&server, &entry, ["a", "b"].map(|id| json!({"threadId": id}))).await;
}

#[tokio::test]
async fn two_chats_on_one_stdio_stream_share_no_answer() {
    let server = impatient("").await;
    let mut window = Window::open(&server, &printed(&server, &["claude"]).await["mcpServers"]["guichet"]).await;
    let [first, second] = ["a", "b"].map(|id| json!({"threadId": id}));
    has(window.run_script(&first).await, "pending");
    server.allow_pending(&["--session"]).await;
    has(window.run_script(&first).await, "it ran");
    has(window.run_script(&second).await, "pending");
}

#[tokio::test]
async fn two_windows_of_a_named_agent_share_no_answer_here_or_from_elsewhere() {
    let server = impatient("[agents.bot.grants]\nscript = {}").await;
    let advice = server.succeeds(&["connect", "claude", "--agent", "bot"]).await;
    has(&advice, "\"Bash(guichet:*)\"");
    let files = advice.split("\n\n").filter_map(|block| serde_json::from_str::<Value>(block).ok());
    let entries = Vec::from_iter(files.filter_map(|file| file["mcpServers"].get("guichet").cloned()));
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| text(&entry["type"]))), ["stdio", "http"]);
    for entry in &entries {
        assert_windows_share_no_answer(&server, entry, [json!({}), json!({})]).await;
    }
}

#[tokio::test]
async fn the_next_chat_in_a_window_of_claude_code_gets_no_answer_of_the_last() {
    let server = impatient("[agents.bot.grants]\nscript = {}").await;
    let advice = server.succeeds(&["connect", "claude", "--agent", "bot"]).await;
    let files = Vec::from_iter(advice.split("\n\n").filter_map(|block| serde_json::from_str::<Value>(block).ok()));
    let hook = files.iter().find_map(|file| file.pointer("/hooks/SessionStart/0/hooks/0")).unwrap();
    let no_meta = json!({});
    for entry in files.iter().filter_map(|file| file["mcpServers"].get(text(&hook["server"]))) {
        let mut windows = [Window::open(&server, entry).await, Window::open(&server, entry).await];
        for window in &mut windows {
            has(window.run_script(&no_meta).await, "pending");
            server.allow_pending(&["--session"]).await;
            has(window.run_script(&no_meta).await, "it ran");
        }
        has(windows[0].call(json!({"name": hook["tool"]})).await, r#""isError":false"#);
        has(windows[0].run_script(&no_meta).await, "pending");
        has(windows[1].run_script(&no_meta).await, "it ran");
    }
    assert_eq!(server.audited_decisions().await.iter().filter(|step| step.ends_with("pending")).count(), 6);
}

#[tokio::test]
async fn a_client_that_tries_oauth_for_want_of_a_token_is_told_how_to_get_one() {
    let server = impatient("[agents.bot]").await;
    let response = server.client().send("POST", "/register", "{}".to_owned()).await;
    has(text(&response.json()["error_description"]), "guichet connect CLIENT --agent NAME");
}
