//! Other people's servers behind the gate.

mod commands;
mod control;
mod health;
mod import;
mod listing;
pub(crate) mod oauth;
mod providers;
mod quirks;
pub(crate) mod relay;
pub(crate) mod results;
mod transports;

use guichet_testkit::{Era, Upstream};
use serde_json::{Value, json};

use crate::harness::{Server, Setup};

/// The tool of the fixture upstream, whose arguments say what it does.
pub(crate) const PLAY: &str = "up__play";

/// Starts an upstream named `up`, and a server that has discovered it. `more` follows its table in `guichet.toml`.
pub(crate) async fn serve_upstream(era: Era, more: &str) -> (Upstream, Server) {
    let upstream = Upstream::start(era).await;
    let server = Setup::new(&(upstream.settings_table("up") + more), &[]).serve().await;
    server.succeeds(&["server", "test", "up"]).await;
    (upstream, server)
}

/// Returns the arguments that make `play` answer with that text.
pub(crate) fn text_play(text: &str) -> Value {
    content_play(json!([{"type": "text", "text": text}]))
}

/// Returns the arguments that make `play` answer with those blocks.
fn content_play(content: Value) -> Value {
    json!({"result": {"content": content}})
}

pub(crate) fn tool(name: &str) -> Value {
    json!({"name": name, "description": "A tool.", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}

impl Server {
    async fn rediscover(&self, upstream: &Upstream, offers: Value) -> String {
        upstream.offer(offers);
        self.succeeds(&["server", "test", "up"]).await
    }

    async fn server_status(&self, name: &str) -> Value {
        self.list_as_json(&["server", "list", "--all"]).await.into_iter().find(|row| row["name"] == name).unwrap()
    }
}
