//! Whole tasks on software that we did not write, each checked in that software's own data.

mod ag_grid;
mod django;
mod editors;
mod gitea;

use serde_json::Value;

use crate::harness::{Server, text};

/// Does `task` while the operator gives each request the answer that the console suggests. Returns those requests.
async fn with_operator(server: &Server, task: impl Future<Output = ()>) -> Vec<Value> {
    let mut asked = Vec::new();
    let answer_all = async {
        loop {
            let request = server.waiting_request().await;
            let flags: &[&str] = if request["widest"] == "site" { &["--site", "--confirm-sends"] } else { &[] };
            asked.push(request.clone());
            server.succeeds(&[&["approvals", "allow", text(&request["id"])], flags].concat()).await;
        }
    };
    tokio::select! {
        () = task => {}
        () = answer_all => {}
    }
    asked
}
