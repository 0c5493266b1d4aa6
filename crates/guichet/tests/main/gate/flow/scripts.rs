//! A script's approval covers the sites that it showed, and nothing else gives a script a way round.

use guichet_testkit::eventually;
use serde_json::json;

use super::{AfterPrivateRead, SECRET};
use crate::harness::{has, text};

impl AfterPrivateRead {
    /// Returns a script that goes to the other site without naming it.
    fn disguised_leak(&self) -> String {
        format!(
            "await g.nav.navigateToUrl({}.split('').reverse().join(''))",
            json!(String::from_iter(self.leaking_url().chars().rev()))
        )
    }
}

#[tokio::test]
async fn an_approval_shows_the_sites_that_a_script_names_and_covers_them() {
    let scene = AfterPrivateRead::start("").await;
    let script = json!({"script": "await g.nav.navigateToUrl(args.url)", "args": {"url": scene.leaking_url()}});
    let request = scene.server.allow(&[], "execute_script", script).await;
    assert_eq!(request["sites"], json!([scene.other.pattern(), scene.private.pattern()]));
    has(text(&request["reason"]), format!("private data from {}, which the script", scene.private.pattern()));
    assert_eq!(scene.other.hits(SECRET).len(), 1);
}

#[tokio::test]
async fn on_a_site_that_was_not_shown_a_scripts_calls_ask() {
    let scene = AfterPrivateRead::start("").await;
    let AfterPrivateRead { server, client, private, other } = &scene;
    other.put("/", "<button>Go</button>");
    let click = format!("await g.nav.navigateToUrl('{}'); await g.dom.click('button')", other.url("/"));
    for (source, reason) in [(scene.disguised_leak(), "composed an address"), (click, "its approval did not name")] {
        let script = json!({"script": source, "sites": [private.pattern()]});
        let request = server.asks("execute_script", script.clone()).await;
        has(server.succeeds(&["approvals", "list"]).await, format!("may reach  {}\n", private.pattern()));
        server.succeeds(&["approvals", "allow", text(&request["id"])]).await;
        has(client.error("execute_script", script).await, "pending");
        has(text(&server.pending_request().await["reason"]), reason);
    }
    scene.assert_nothing_left();
}

#[tokio::test]
async fn a_session_answer_gives_a_later_script_no_way_round() {
    let scene = AfterPrivateRead::start("").await;
    let AfterPrivateRead { server, client, private, .. } = &scene;
    server.write("scripts/open.js", "await g.nav.navigateToUrl(args.url)");
    let open = |url: String| json!({"name": "open", "args": {"url": url}});
    server.allow(&["--session"], "script_run", open(private.url("/a"))).await;
    server.allow(&["--session"], "execute_script", json!({"script": "return 1"})).await;
    client.ok("script_run", open(private.url("/b"))).await;
    has(client.error("script_run", open(scene.leaking_url())).await, "pending");
    has(client.script_error(&scene.disguised_leak()).await, "pending");
    scene.assert_nothing_left();
}

#[tokio::test]
async fn a_session_answer_covers_the_script_that_was_shown_and_later_ones_act_only_on_its_sites() {
    let AfterPrivateRead { server, client, other, .. } = &AfterPrivateRead::start("").await;
    let click_on = |url: &str| format!("await g.nav.navigateToUrl('{url}'); await g.dom.click('button')");
    other.put("/", "<button>Go</button>").put("/shown", "<button>Go</button>");
    server.allow(&["--session"], "execute_script", json!({"script": click_on(&other.url("/shown"))})).await;
    client.script(&click_on(&other.url("/"))).await;
    has(client.script_error(&click_on(&other.url_on("127.0.0.1", "/"))).await, "pending");
    has(text(&server.pending_request().await["reason"]), "its approval did not name");
}

#[tokio::test]
async fn what_a_script_has_read_counts_for_its_conversation() {
    let AfterPrivateRead { server, other, .. } =
        &AfterPrivateRead::start("[[rules]]\ntool = 'execute_script'\ndecision = 'allow'").await;
    let client = server.client().in_conversation("another");
    client.go(&other.url("/before")).await;
    client.script("g.store.list('orders')").await;
    has(client.error("navigate", json!({"url": other.url("/after")})).await, "pending");
    client.script(&format!("await g.nav.navigateToUrl('{}')", other.url("/by-rule"))).await;
}

#[tokio::test]
async fn a_worker_keeps_to_the_sites_of_its_approval_across_a_restart() {
    let scene = AfterPrivateRead::start("").await;
    let leaking_url = scene.other.url_on("127.0.0.1", &format!("/{SECRET}"));
    let AfterPrivateRead { server, other, .. } = scene;
    let job = json!({"queue": "q", "script": "await g.nav.navigateToUrl(g.worker.getContext().item.data)"});
    server.allow(&[], "workers_start", json!({"workers": [job], "sites": [other.pattern()]})).await;
    let server = server.restarted(rustix::process::Signal::INT).await;
    for url in [other.url("/covered"), leaking_url] {
        server.client().ok("queue_enqueue", json!({"queue": "q", "data": url})).await;
    }
    other.await_hit("/covered").await;
    let asked = async || server.list_as_json(&["approvals", "list"]).await.pop();
    has(text(&eventually("a request", asked).await["reason"]), "the project's data");
    assert_eq!(other.hits(SECRET).len(), 0);
}
