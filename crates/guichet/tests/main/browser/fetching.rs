//! `fetch_page`, which reads a page without the browser.

use std::time::{Duration, Instant};

use futures::future::join_all;
use guichet_testkit::{Site, wait_until};
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, Client, Server, Setup, has, lacks, on_page};

const STATIC_PAGE: &str = include_str!("pages/static.html");

/// The server has no Chromium, so no test can pass by using it.
async fn serve_without_browser(settings: &str) -> (Server, Site, Client) {
    let site = Site::http().await;
    let mut setup = Setup::allowing(settings, &site);
    setup.set_variable("GUICHET_CHROMIUM", "/nonexistent");
    let server = setup.serve().await;
    let client = server.client();
    (server, site, client)
}

/// Reads the current page both ways in a script, which gets whole values, and compares `field` of the two results.
pub(super) async fn assert_same_both_ways(client: &Client, url: &str, read: &str, arguments: Value, field: &str) {
    let script = "const plain = (value) => JSON.parse(JSON.stringify(value), (key, inner) => \
                      key === 'ref' || key === 'visible' ? undefined : inner);
                  const rendered = plain(await g.tools.call(args.tool, args.arguments));
                  const fetched = await g.tools.call('fetch_page', {url: args.url, read: args.read, ...args.arguments});
                  return [rendered[args.field] ?? rendered.items, fetched[args.field]];";
    let tool = if read == "extract" { read.to_owned() } else { format!("get_{read}") };
    let args = json!({"tool": tool, "url": url, "read": read, "arguments": arguments, "field": field});
    let reply = client.ok("execute_script", json!({"script": script, "args": args})).await;
    let [rendered, fetched]: [Value; 2] = serde_json::from_str(&reply).unwrap();
    assert!(!rendered.is_null(), "{args}");
    assert_eq!(fetched, rendered, "{args}");
}

#[tokio::test]
async fn every_reader_gives_what_the_browser_gives_for_a_static_page() {
    let (_server, site, client) = on_page(STATIC_PAGE).await;
    let fields = json!({
        "name": "h2", "price": ".price", "link": "a@href", "id": "@id", "all": "", "own": "> p", "typed": "input@value",
    });
    let readings = [
        ("text", json!({}), "text"),
        ("text", json!({"selector": "p, li"}), "text"),
        ("markdown", json!({}), "text"),
        ("markdown", json!({"selector": "#prices"}), "text"),
        ("links", json!({}), "links"),
        ("links", json!({"selector": "nav"}), "links"),
        ("table", json!({}), "headers"),
        ("table", json!({}), "rows"),
        ("table", json!({"index": 0}), "rows"),
        ("extract", json!({"selector": ".item", "fields": fields}), "items"),
        ("extract", json!({"selector": "#three", "fields": fields}), "items"),
    ];
    for (read, arguments, field) in readings {
        assert_same_both_ways(&client, &site.url("/page"), read, arguments, field).await;
    }
}

#[tokio::test]
async fn an_agent_gets_items_a_page_at_a_time_with_the_pagers_links_and_is_not_asked() {
    let (_server, site, client) = serve_without_browser("").await;
    let url = site.put("/list", STATIC_PAGE).url("/list");
    let request = json!({"url": url, "selector": ".item", "fields": {"name": "h2"}, "limit": 2, "links_in": ".pager"});
    let reply = client.call("fetch_page", request).await.to_string();
    has(&reply, r#"\"Tea shop\"\n3 found.\n{\"name\":\"Sencha\"}\n{\"name\":\"Assam\"}\n\"Next\" -> "#);
    has(&reply, site.url("/shop/?page=2"));
    has(&reply, "call again with offset 2");
    lacks(client.ok("fetch_page", json!({"url": url})).await, "planted-password");
}

#[tokio::test]
async fn a_page_that_is_empty_without_javascript_says_so() {
    let (_server, site, client) = serve_without_browser("").await;
    let shell = "<title>App</title><noscript>Turn it on</noscript><div id=root></div><script src=app.js></script>";
    let url = site.put("/shell", shell).url("/shell");
    for read in ["markdown", "text", "links", "table"] {
        has(client.error("fetch_page", json!({"url": url, "read": read})).await, "empty without JavaScript");
    }
    let note_for = async |html: &str| {
        let request = json!({"url": site.put("/list", html).url("/list"), "selector": "li", "fields": {"name": ""}});
        client.call("fetch_page", request).await.to_string()
    };
    has(note_for("<h1>Shop</h1><script src=app.js></script>").await, "scripts, which did not run");
    lacks(note_for("<h1>Shop</h1>").await, "did not run");
    lacks(note_for("<li>Tea</li><script src=app.js></script>").await, "did not run");
}

#[tokio::test]
async fn the_domains_hold_for_the_page_and_for_its_redirects_and_each_fetch_is_audited() {
    let (server, site, client) = serve_without_browser("").await;
    let unlisted = Site::http().await;
    for url in [unlisted.url("/"), site.url(&format!("/redirect?to={}", unlisted.url("/")))] {
        has(client.error("fetch_page", json!({"url": url})).await, "is not an allowed domain");
    }
    assert_eq!(unlisted.connections(), 0);
    has(client.ok("fetch_page", json!({"url": site.url("/redirect?to=/moved")})).await, site.url("/moved"));
    assert_eq!(server.audited_decisions().await, ["fetch_page blocked", "fetch_page blocked", "fetch_page allowed"]);
}

#[tokio::test]
async fn what_cannot_be_read_is_refused_with_its_cause_and_the_next_page_is_read() {
    let (_server, site, client) = serve_without_browser("").await;
    let deep = site.put("/deep", "<div>".repeat(600)).url("/deep");
    let refresh = site.put("/old", "<meta http-equiv=Refresh content=\"0; URL='new?a=1'\">Moved").url("/old");
    let plain = site.url("/plain");
    let refusals = [
        (json!({"url": site.url("/status?code=404")}), "HTTP 404"),
        (json!({"url": site.url("/latin1?body=%25PDF-1.7")}), "a file, and not a page"),
        (json!({"url": site.url("/download"), "read": "table"}), "not HTML"),
        (json!({"url": deep}), "deeper than the limit of 512"),
        (json!({"url": site.url("/latin1?body=Crème")}), "names no encoding"),
        (json!({"url": refresh}), &site.url("/new?a=1")),
        (json!({"url": site.put("/frames", "<frameset><frame src=/a></frameset>").url("/frames")}), "made of frames"),
        (json!({"url": site.url("/header?content-type=application/xhtml%2Bxml")}), "XHTML"),
        (json!({"url": plain, "selector": "a["}), "is not valid CSS"),
        (json!({"url": plain, "selector": "article"}), "Nothing in the page's HTML matches"),
        (json!({"url": plain, "read": "table"}), "no such table"),
        (json!({"url": plain, "read": "extract"}), "needs selector and fields"),
    ];
    for (request, cause) in refusals {
        has(client.error("fetch_page", request).await, cause);
    }
    has(client.ok("fetch_page", json!({"url": site.url("/download")})).await, "a,b\n1,2");
    has(client.ok("fetch_page", json!({"url": site.url("/latin1?body=<meta charset=latin1>Crème")})).await, "Crème");
}

#[tokio::test]
async fn a_host_gets_six_requests_at_once_and_another_host_does_not_wait_for_it() {
    let (server, site, client) = serve_without_browser(ALLOW_ALL).await;
    server.succeeds(&["domain", "add", &format!("other.localhost:{}", site.port)]).await;
    let hanging = (0..9).map(|number| client.call("fetch_page", json!({"url": site.url(&format!("/hang?{number}"))})));
    let checking = async {
        wait_until("six requests", async || site.hits("/hang").len() >= 6).await;
        let other = json!({"url": site.url_on("other.localhost", "/")});
        wait_until("the other host", async || client.call("fetch_page", other.clone()).await["isError"] == false).await;
        assert_eq!(site.hits("/hang").len(), 6);
    };
    tokio::select! {
        replies = join_all(hanging) => panic!("{replies:?}"),
        () = checking => {}
    }
}

#[tokio::test]
async fn requests_keep_the_delay_that_was_asked_for() {
    let (_server, site, client) = serve_without_browser(ALLOW_ALL).await;
    let began = Instant::now();
    let script = format!(
        "await Promise.all([1, 2, 3].map((n) => g.nav.fetchPage(`{}${{n}}`, {{delayMs: 400}})))",
        site.url("/")
    );
    client.script(&script).await;
    assert!(began.elapsed() >= Duration::from_millis(800));
}

#[tokio::test]
async fn a_host_that_asks_for_a_pause_gets_it_and_two_more_tries() {
    let (_server, site, client) = serve_without_browser("").await;
    let began = Instant::now();
    let request = json!({"url": site.url("/header?code=429&retry-after=1")});
    has(client.error("fetch_page", request).await, "asks for fewer requests");
    assert_eq!(site.hits("/header").len(), 3);
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_page_is_fetched_while_the_browsers_breaker_is_open() {
    let (_server, site, client) = serve_without_browser("").await;
    let request = json!({"url": site.url("/")});
    let first_error = client.error("navigate", request.clone()).await;
    wait_until("an open breaker", async || client.error("navigate", request.clone()).await != first_error).await;
    has(client.ok("fetch_page", request).await, "plain");
}
