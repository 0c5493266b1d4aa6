//! Confirming what pages send, in real Chromium.

mod answers;
mod background;
mod lifetime;
mod routes;
mod rules;

use guichet_testkit::{Hit, Site, eventually, wait_until};
use serde_json::{Value, json};

use crate::harness::{Build, Client, Server, Setup, text};

/// The flow guard would ask about a move from one loopback site to another.
const CONFIRM_SENDS: &str = "[[rules]]\ntool = 'navigate'\ndecision = 'allow'\n[[rules]]\ndecision = 'confirm_sends'\n";
const FORM: &str = "<form method=post action=/order><input name=item value=tea><button id=go>Order</button></form>";
const FETCH: &str = "<button id=go onclick=\"fetch('/order', {method: 'POST', body: 'tea'})\">Order</button>";

/// The site is allowed as `localhost` and, as another site, as `127.0.0.1`.
async fn serve_on(build: Build, settings: &str) -> (Server, Site, Client) {
    let site = Site::http().await;
    let setup = Setup::allowing(settings, &site);
    let server = setup.with_chromium(build).serve().await;
    let client = server.client();
    (server, site, client)
}

async fn serve(settings: &str) -> (Server, Site, Client) {
    serve_on(Build::Headless, settings).await
}

/// Lists the methods of the requests for `path` that reached the site, but for preflights.
fn arrived(site: &Site, path: &str) -> Vec<String> {
    let is_for_the_path = |hit: &Hit| hit.address.trim_start_matches(|c| c != '/').starts_with(path);
    let hits = site.hits(path).into_iter().filter(is_for_the_path);
    hits.map(|hit| hit.method).filter(|method| method != "OPTIONS").collect()
}

impl Server {
    async fn held_sends(&self) -> Vec<Value> {
        self.list_as_json(&["approvals", "list"])
            .await
            .into_iter()
            .filter(|request| request["tool"] == "send_request")
            .collect()
    }

    async fn held_send(&self) -> Value {
        eventually("a held send", async || self.held_sends().await.into_iter().next()).await
    }

    /// Answers the oldest held send, and returns it.
    async fn answer_send(&self, words: &[&str]) -> Value {
        let request = self.held_send().await;
        self.succeeds(&[&["approvals"], words, &[text(&request["id"])]].concat()).await;
        request
    }

    async fn await_no_held_send(&self) {
        wait_until("the end of the request", async || self.held_sends().await.is_empty()).await;
    }

    /// Returns the rows of the sends that have ended, once there are at least `count`.
    async fn send_rows(&self, count: usize) -> Vec<Value> {
        let has_ended =
            |row: &Value| row["tool"] == "send_request" && !(row["result"].is_null() && row["error"].is_null());
        let rows = async || Vec::from_iter(self.audited_calls().await.into_iter().filter(has_ended));
        eventually("the rows of the sends", async || Some(rows().await).filter(|rows| rows.len() >= count)).await
    }

    async fn send_decisions(&self, count: usize) -> Vec<String> {
        self.send_rows(count).await.iter().map(|row| text(&row["decision"]).to_owned()).collect()
    }
}

impl Client {
    async fn await_answer(&self) -> String {
        self.ok("wait_for", json!({"timeout_ms": 1000})).await
    }
}
