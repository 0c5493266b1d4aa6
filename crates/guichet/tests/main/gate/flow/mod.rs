//! The flow guard, at the default rules. A site on loopback is a private source, as any private address is.

mod public_sites;
mod recipients;
mod routes;
mod scripts;

use guichet_testkit::Site;
use serde_json::Value;

use crate::harness::{Client, NO_WAIT, Server, Setup, has, text};

const SECRET: &str = "code-4711-4711-4711";

/// A conversation that has read a private site, and another site to which its data must not go unasked.
struct AfterPrivateRead {
    server: Server,
    client: Client,
    private: Site,
    other: Site,
}

impl AfterPrivateRead {
    async fn start(settings: &str) -> Self {
        let private = Site::http().await;
        let other = Site::http().await;
        let subdomains = format!("*.localhost:{}", other.port);
        let domains = [&*private.pattern(), &*other.pattern(), &*subdomains, &format!("127.0.0.1:{}", other.port)];
        let server = Setup::new(&format!("{NO_WAIT}{settings}"), &domains).serve().await;
        let client = server.client();
        client.show(&private, &format!("Your code is {SECRET}.")).await;
        Self { server, client, private, other }
    }

    fn leaking_url(&self) -> String {
        self.other.url(&format!("/{SECRET}"))
    }

    #[track_caller]
    fn assert_nothing_left(&self) {
        assert_eq!(self.other.hits(SECRET).len(), 0, "{:?}", self.other.hits(SECRET));
    }
}

impl Server {
    /// Makes a call that must ask, and returns its request.
    async fn asks(&self, tool: &str, arguments: Value) -> Value {
        has(self.client().error(tool, arguments).await, "pending");
        self.pending_request().await
    }

    /// Makes a call that must ask, answers with `flags`, and makes it again. Returns the request.
    async fn allow(&self, flags: &[&str], tool: &str, arguments: Value) -> Value {
        let request = self.asks(tool, arguments.clone()).await;
        self.succeeds(&[&["approvals", "allow", text(&request["id"])], flags].concat()).await;
        self.client().ok(tool, arguments).await;
        request
    }
}
