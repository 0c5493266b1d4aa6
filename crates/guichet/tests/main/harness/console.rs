//! Uses the operator's console over HTTP, as its own script does.

use guichet_testkit::eventually;
use serde_json::{Value, json};
use url::{Position, Url};

use super::{client::Client, server::Server};

impl Server {
    pub(crate) async fn sign_in_link(&self) -> Url {
        self.succeeds(&["console", "--print"]).await.trim().parse().unwrap()
    }

    /// Signs in, and returns a client of the console's port that sends the cookie and the key.
    pub(crate) async fn console(&self) -> Client {
        let link = self.sign_in_link().await;
        let client = Client::new(link.port().unwrap());
        let response = client.send("GET", &link[Position::BeforePath..], "").await;
        let cookie = response.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
        let key = response.body.split("data-key=\"").nth(1).unwrap().split('"').next().unwrap();
        client
            .with_header("cookie", cookie)
            .with_header("guichet-key", key)
            .with_header("content-type", "application/json")
    }
}

impl Client {
    /// Submits a form, which must be accepted.
    pub(crate) async fn post(&self, path: &str, fields: Value) {
        let response = self.send("POST", path, fields.to_string()).await;
        assert_eq!(response.status, 200, "{path}: {}", response.body);
    }

    /// Presses a button, which is a form without fields.
    pub(crate) async fn press(&self, path: &str) {
        self.post(path, json!({})).await;
    }

    /// Waits until the page at `path` holds `part`, and returns the page.
    pub(crate) async fn page_with(&self, path: &str, part: &str) -> String {
        eventually(part, async || Some(self.send("GET", path, "").await.body).filter(|page| page.contains(part))).await
    }
}
