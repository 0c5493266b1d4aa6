//! Waits for a queue's workers, through a client that gets typed results.

use guichet_testkit::eventually;
use serde_json::{Value, json};

use super::client::Client;

/// Waits until the status of the first queue's workers meets `condition`, and returns that status.
pub(crate) async fn await_status(client: &Client, condition: impl Fn(&Value) -> bool) -> Value {
    let status = async || client.value("workers_status", json!({})).await["workers"][0].clone();
    eventually("the workers' status", async || Some(status().await).filter(&condition)).await
}

/// Waits until the workers have emptied their queue, and returns their status.
pub(crate) async fn await_drained(client: &Client) -> Value {
    await_status(client, |status| status["remaining"] == 0 && status["active_workers"] == 0).await
}
