//! `guichet stdio` outlives the server.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::harness::{Setup, StopAtEnd, has, lacks, rpc_message};

struct Relay {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Relay {
    async fn start(setup: &Setup) -> Self {
        let mut command = Command::from(setup.command(&["stdio"]));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut relay = Self { process, output };
        let client = json!({"name": "test", "version": "1"});
        relay
            .ask("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}))
            .await;
        relay
    }

    async fn send(&mut self, method: &str, params: Value) {
        let line = rpc_message(method, params) + "\n";
        self.process.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    }

    /// Passes over notifications.
    async fn next_reply(&mut self) -> String {
        loop {
            let line = self.output.next_line().await.unwrap().unwrap();
            if serde_json::from_str::<Value>(&line).unwrap().get("id").is_some() {
                return line;
            }
        }
    }

    async fn ask(&mut self, method: &str, params: Value) -> String {
        self.send(method, params).await;
        self.next_reply().await
    }

    async fn list_tabs(&mut self) -> String {
        self.ask("tools/call", json!({"name": "tab_list"})).await
    }

    /// Makes a call that waits for approval. Its failure shows that the relay has seen the server go.
    async fn start_waiting_call(&mut self) {
        self.send("tools/call", json!({"name": "execute_script", "arguments": {"script": "return 1"}})).await;
    }
}

#[tokio::test]
async fn after_a_crash_the_conversation_goes_on_and_is_told_once_what_it_lost() {
    let server = Setup::new("", &[]).serve().await;
    let mut relay = Relay::start(&server).await;
    lacks(relay.list_tabs().await, "restarted");
    relay.start_waiting_call().await;
    server.waiting_request().await;
    let setup = server.stopped(Signal::KILL);
    let _stop = StopAtEnd(&setup);
    has(relay.next_reply().await, "may or may not have taken effect");

    has(relay.ask("ping", json!({})).await, r#""result":{}"#);
    has(setup.fails(&["approvals", "list"]).await, "running");

    has(relay.list_tabs().await, "Guichet has restarted");
    lacks(relay.list_tabs().await, "restarted");
    let calls = setup.audited_calls().await;
    assert_eq!(calls.first().unwrap()["conversation"], calls.last().unwrap()["conversation"]);
}

#[tokio::test]
async fn a_relay_does_not_undo_a_stop_and_goes_on_after_a_start() {
    let server = Setup::new("", &[]).serve().await;
    let mut relay = Relay::start(&server).await;
    let _stop = StopAtEnd(&server);
    server.succeeds(&["stop"]).await;
    // The first call may come before the relay has seen the server go.
    has(relay.list_tabs().await, "stopped");
    has(relay.list_tabs().await, "The operator has stopped Guichet");
    server.succeeds(&["start"]).await;
    has(relay.list_tabs().await, "No tab is open");
}
