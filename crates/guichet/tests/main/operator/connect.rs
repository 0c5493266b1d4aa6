//! What `guichet connect` prints, used as each client uses it.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::harness::{Client, Server, Setup, has, rpc_message, run_to_end, text};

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
async fn two_windows_that_send_no_name_share_no_answer() {
    let server = impatient("").await;
    for client in ["claude", "claude-desktop", "cursor", "gemini"] {
        let entry = &printed(&server, &[client]).await["mcpServers"]["guichet"];
        assert_windows_share_no_answer(&server, entry, [json!({}), json!({})]).await;
    }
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
    let remote = advice.split("instead:").nth(1).unwrap().split("An agent with").next().unwrap();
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
