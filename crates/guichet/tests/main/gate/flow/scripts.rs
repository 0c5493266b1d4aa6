//! A script's approval covers the sites that it showed, and nothing else gives a script a way round.

use serde_json::json;

use super::{Fooled, SECRET};
use crate::harness::{has, text};

impl Fooled {
    /// It goes to the other site without naming it.
    fn disguised_leak(&self) -> String {
        format!(
            "await g.nav.navigateToUrl({}.split('').reverse().join(''))",
            json!(String::from_iter(self.leaking_url().chars().rev()))
        )
    }
}

#[tokio::test]
async fn an_approval_shows_the_sites_that_a_script_names_and_covers_them() {
    let fooled = Fooled::start("").await;
    let script = json!({"script": "await g.nav.navigateToUrl(args.url)", "args": {"url": fooled.leaking_url()}});
    let request = fooled.server.allow(&[], "execute_script", script).await;
    assert_eq!(request["sites"], json!([fooled.other.pattern(), fooled.private.pattern()]));
    has(text(&request["reason"]), format!("private data from {}, which the script", fooled.private.pattern()));
    assert_eq!(fooled.other.hits(SECRET).len(), 1);
}

#[tokio::test]
async fn on_a_site_that_was_not_shown_a_scripts_calls_ask() {
    let fooled = Fooled::start("").await;
    let Fooled { server, client, private, other } = &fooled;
    other.put("/", "<button>Go</button>");
    let click = format!("await g.nav.navigateToUrl('{}'); await g.dom.click('button')", other.url("/"));
    for (source, reason) in [(fooled.disguised_leak(), "composed an address"), (click, "its approval did not name")] {
        let script = json!({"script": source, "sites": [private.pattern()]});
        let request = server.asks("execute_script", script.clone()).await;
        has(server.succeeds(&["approvals", "list"]).await, format!("may reach  {}\n", private.pattern()));
        server.succeeds(&["approvals", "allow", text(&request["id"])]).await;
        has(client.error("execute_script", script).await, "pending");
        has(text(&server.request(false).await["reason"]), reason);
    }
    fooled.assert_nothing_left();
}

#[tokio::test]
async fn a_session_answer_gives_a_later_script_no_way_round() {
    let fooled = Fooled::start("").await;
    let Fooled { server, client, private, .. } = &fooled;
    server.write("scripts/open.js", "await g.nav.navigateToUrl(args.url)");
    let open = |url: String| json!({"name": "open", "args": {"url": url}});
    server.allow(&["--session"], "script_run", open(private.url("/a"))).await;
    server.allow(&["--session"], "execute_script", json!({"script": "return 1"})).await;
    client.ok("script_run", open(private.url("/b"))).await;
    has(client.error("script_run", open(fooled.leaking_url())).await, "pending");
    has(client.script_error(&fooled.disguised_leak()).await, "pending");
    fooled.assert_nothing_left();
}

#[tokio::test]
async fn a_session_answer_covers_the_script_that_was_shown_and_later_ones_act_only_on_its_sites() {
    let Fooled { server, client, other, .. } = &Fooled::start("").await;
    let click_on = |url: &str| format!("await g.nav.navigateToUrl('{url}'); await g.dom.click('button')");
    other.put("/", "<button>Go</button>").put("/shown", "<button>Go</button>");
    server.allow(&["--session"], "execute_script", json!({"script": click_on(&other.url("/shown"))})).await;
    client.script(&click_on(&other.url("/"))).await;
    has(client.script_error(&click_on(&other.url_on("127.0.0.1", "/"))).await, "pending");
    has(text(&server.request(false).await["reason"]), "its approval did not name");
}

#[tokio::test]
async fn what_a_script_has_read_counts_for_its_conversation() {
    let Fooled { server, other, .. } = &Fooled::start("[[rules]]\ntool = 'execute_script'\ndecision = 'allow'").await;
    let client = server.client().with("guichet-conversation", "another");
    client.go(&other.url("/before")).await;
    client.script("g.store.list('orders')").await;
    has(client.error("navigate", json!({"url": other.url("/after")})).await, "pending");
    client.script(&format!("await g.nav.navigateToUrl('{}')", other.url("/by-rule"))).await;
}

#[tokio::test]
async fn a_worker_keeps_to_the_sites_of_its_approval_across_a_restart() {
    let fooled = Fooled::start("").await;
    let leaking_url = fooled.other.url_on("127.0.0.1", &format!("/{SECRET}"));
    let Fooled { server, other, .. } = fooled;
    let job = json!({"queue": "q", "script": "await g.nav.navigateToUrl(g.worker.getContext().item.data)"});
    server.allow(&[], "workers_start", json!({"workers": [job], "sites": [other.pattern()]})).await;
    let server = server.restarted(rustix::process::Signal::INT).await;
    for url in [other.url("/covered"), leaking_url] {
        server.client().ok("queue_enqueue", json!({"queue": "q", "data": url})).await;
    }
    other.await_hit("/covered").await;
    let asked = async || server.listing(&["approvals", "list"]).await.pop();
    has(text(&guichet_testkit::eventually("a request", asked).await["reason"]), "the project's data");
    assert_eq!(other.hits(SECRET).len(), 0);
}
