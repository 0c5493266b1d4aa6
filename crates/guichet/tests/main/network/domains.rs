//! The three levels of the allowlist, and what changes it.

use guichet_testkit::{Site, free_port, wait_until};
use serde_json::json;

use crate::harness::{ALLOW_ALL, Setup, has, lacks, on_page, text};

const AS_IF_PUBLIC: &str = "[network]\nallow_private = ['127.0.0.0/8']\n[[rules]]\ndecision = 'allow'\n";

#[tokio::test]
async fn the_three_levels_add_up_and_a_session_keeps_its_own() {
    let site = Site::http().await;
    let server = Setup::new(AS_IF_PUBLIC, &["*.project.localhost"]).serve().await;
    let client = server.client();
    let other = server.client().in_conversation("other");
    let to = |host| json!({"url": site.url_on(host, "/")});
    client.ok("navigate", to("a.b.project.localhost")).await;
    for host in ["project.localhost", "global.localhost", "session.localhost"] {
        has(client.error("navigate", to(host)).await, "is not an allowed domain. Call domain_request");
        assert!(site.hits(host).iter().all(|hit| !hit.address.starts_with(host)));
    }

    server.succeeds(&["domain", "add", "--global", "Global.localhost"]).await;
    other.ok("navigate", to("global.localhost")).await;
    let asking = client.ok("domain_request", json!({"domain": "session.localhost"}));
    has(tokio::join!(asking, server.answer(&["allow", "--session"])).0, "for this session: session.localhost");
    client.ok("navigate", to("session.localhost")).await;
    has(other.error("navigate", to("session.localhost")).await, "is not an allowed domain");

    let levels = server.list_as_json(&["domain", "list"]).await;
    assert_eq!(Vec::from_iter(levels.iter().map(|row| text(&row["level"]))), ["global", "project", "session"]);
    // Neither the rule that allows everything nor the answer "for this session" spares the next request.
    let asking = client.error("domain_request", json!({"domain": "localhost:3000"}));
    let (denial, request) = tokio::join!(asking, server.answer(&["deny"]));
    has(denial, "The operator denied");
    has(text(&request["warning"]), "a program on this machine");
}

#[tokio::test]
async fn an_agent_cannot_ask_for_a_private_address_or_a_whole_top_level_domain() {
    let server = Setup::new("", &[]).serve().await;
    for domain in ["localhost", "localhost:*", "127.0.0.1", "127.0.0.2:3000", "10.0.0.1", "[::1]:*", "*.com"] {
        has(server.client().error("domain_request", json!({"domain": domain})).await, "cannot be asked for");
    }
    assert_eq!(server.list_as_json(&["approvals", "list"]).await.len(), 0);
}

#[tokio::test]
async fn only_http_https_and_about_blank_open() {
    let (server, site, client) = on_page("").await;
    let secret = server.root.path().join("secret.html");
    std::fs::write(&secret, "private words").unwrap();
    let file = format!("file://{}", secret.display());
    let inner = format!("view-source:{}", site.url("/"));
    for url in [
        &file,
        &inner,
        "chrome://version",
        "data:text/html,a",
        "javascript:alert(1)",
        "about:version",
        "ftp://a.example",
    ] {
        for tool in ["navigate", "tab_open"] {
            has(client.error(tool, json!({"url": url})).await, "Only http, https and about:blank");
        }
    }
    has(client.go("about:blank").await, "about:blank");

    let blob = "<button onclick=\"location = window.URL.createObjectURL(new Blob(['private words'], {type: 'text/html'}))\">go</button>";
    client.show(&site, &format!("<a href='{file}'>go</a><iframe src='{file}'></iframe>{blob}")).await;
    client.click("a").await;
    lacks(client.snapshot().await, "private words");
    has(client.click("button").await, "\"blob:\" address cannot be opened");
    lacks(client.call("get_text", json!({})).await.to_string(), "private words");
}

#[tokio::test]
async fn a_redirect_to_an_unlisted_host_is_an_error_that_keeps_the_page() {
    let (_server, site, client) = on_page("<title>Kept</title>").await;
    let unlisted = Site::http().await;
    let url = site.url(&format!("/redirect?to={}", unlisted.url("/")));
    has(
        client.error("navigate", json!({"url": url})).await,
        format!("{} is not an allowed domain", unlisted.pattern()),
    );
    has(client.error("tab_open", json!({"url": url})).await, "is not an allowed domain");
    assert_eq!(client.ok("tab_list", json!({})).await, format!("t1: {} \"Kept\" (current)", site.url("/page")));
    assert_eq!(unlisted.connections(), 0);
}

#[tokio::test]
async fn guichets_own_ports_are_not_reached() {
    let site = Site::http().await;
    let console_port = free_port();
    let setup = Setup::new(ALLOW_ALL, &["localhost:*"]);
    let server = setup.serve_with(&["--project", ".", "--console-port", &console_port.to_string()]).await;
    let client = server.client();
    client.go(&site.url("/control")).await;
    for port in [server.port, console_port] {
        let url = format!("http://localhost:{port}/healthz");
        has(client.error("navigate", json!({"url": url})).await, "Guichet's own ports");
    }
}

#[tokio::test]
async fn a_name_that_leads_inward_is_not_reached() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &["localhost:*", "inward.localhost"]).serve().await;
    let client = server.client();
    client.go(&site.url("/control")).await;
    let inward = json!({"url": site.url_on("inward.localhost", "/inward")});
    has(client.error("navigate", inward).await, "leads to a private address");
    assert_eq!(site.hits("/inward").len(), 0);
}

#[tokio::test]
async fn a_resource_host_serves_assets_and_cannot_be_visited() {
    let site = Site::http().await;
    let setup = Setup::new("[network]\nstrict = true\nallow_private = ['127.0.0.0/8']", &[]);
    setup.write("domains.json", json!({"domains": [site.pattern()], "resources": ["cdn.localhost"]}).to_string());
    let server = setup.serve().await;
    let page = format!(
        "<img src='{}'><iframe src='{}'></iframe>",
        site.url_on("cdn.localhost", "/image"),
        site.url_on("cdn.localhost", "/frame")
    );
    has(server.client().show(&site, &page).await, "Blocked a part of the page: cdn.localhost");
    let visit = json!({"url": site.url_on("cdn.localhost", "/frame")});
    has(server.client().error("navigate", visit).await, "is not an allowed domain");
    assert_eq!((site.hits("/image").len(), site.hits("/frame").len()), (1, 0));
}

#[tokio::test]
async fn a_page_whose_domain_is_removed_can_be_left_but_not_read_or_acted_on() {
    let (server, site, client) = on_page("<title>Words</title><button>Words</button>").await;
    server.succeeds(&["domain", "remove", &site.pattern()]).await;
    let button = json!({"selector": "button"});
    let calls = ["snapshot", "get_text", "screenshot", "page_info", "reload"].map(|tool| (tool, json!({})));
    let more = [
        ("click", button.clone()),
        ("get_elements", button.clone()),
        ("wait_for", button),
        ("evaluate", json!({"expression": "1"})),
    ];
    for (tool, arguments) in calls.into_iter().chain(more) {
        has(client.error(tool, arguments).await, "is not an allowed domain");
    }
    has(
        client.rpc("resources/read", json!({"uri": "guichet://tabs/t1/content"})).await.body,
        "is not an allowed domain",
    );
    lacks(client.ok("tab_list", json!({})).await + &client.ok("tab_select", json!({"tab": "t1"})).await, "Words");
    client.go("about:blank").await;
    has(client.error("go_back", json!({})).await, "is not an allowed domain");
}

#[tokio::test]
async fn a_page_from_a_service_worker_is_checked_although_it_makes_no_request() {
    let (server, site, client) = on_page("").await;
    site.put("/worker.js", "onfetch = (event) => event.respondWith(new Response('cached words'))");
    client
        .evaluate("navigator.serviceWorker.register('/worker.js'); (await navigator.serviceWorker.ready).scope")
        .await;
    site.put("/away", format!("<a href='{}'>back</a>", site.url("/cached")));
    for is_listed in [true, false] {
        client.go(&site.url_on("127.0.0.1", "/away")).await;
        if !is_listed {
            server.succeeds(&["domain", "remove", &site.pattern()]).await;
        }
        assert_eq!(client.click("a").await.contains("is not an allowed domain"), !is_listed);
        assert_eq!(client.call("get_text", json!({})).await.to_string().contains("cached words"), is_listed);
    }
}

#[tokio::test]
async fn after_evaluate_no_new_unlisted_host_is_reached_until_the_page_is_gone() {
    let site = Site::http().await;
    let server = Setup::new(AS_IF_PUBLIC, &[&site.pattern()]).serve().await;
    let client = server.client();
    let image = |host| format!("<img src='{}'>", site.url_on(host, "/image"));
    let fetch = |host| {
        format!("fetch('{}', {{mode: 'no-cors'}}).then(() => 'sent', () => 'stopped')", site.url_on(host, "/fetch"))
    };
    client.show(&site, &image("known.localhost")).await;
    has(client.evaluate(&fetch("known.localhost")).await, "sent");
    has(client.evaluate(&fetch("drop.localhost")).await, "while a page that evaluate has touched is open");

    client
        .evaluate(&format!("onpagehide = () => navigator.sendBeacon('{}')", site.url_on("drop.localhost", "/")))
        .await;
    client.show(&site, &image("fresh.localhost")).await;
    site.await_hit("fresh.localhost").await;
    has(client.evaluate(&fetch("drop.localhost")).await, "stopped");
    assert_eq!(site.hits("drop.localhost").len(), 0);
}

#[tokio::test]
async fn a_page_or_a_frame_stops_running_when_its_domain_is_removed() {
    let (server, site, client) = on_page("").await;
    let [kept, removed] = ["127.0.0.1", "localhost"].map(|host| site.url_on(host, ""));
    let last_words =
        |name: &str| format!("<script>onpagehide = () => navigator.sendBeacon('{kept}/gone-{name}')</script>");
    client.show(&site, &last_words("page")).await;
    site.put("/frame", last_words("frame"));
    site.put("/holder", format!("Stays <iframe src='{removed}/frame'></iframe>"));
    client.ok("tab_open", json!({"url": format!("{kept}/holder")})).await;
    assert_eq!(site.hits("/gone").len(), 0);

    server.succeeds(&["domain", "remove", &site.pattern()]).await;
    site.await_hit("/gone-page").await;
    site.await_hit("/gone-frame").await;
    has(client.ok_without_arguments("get_text").await, "Stays");
    has(client.error("get_text", json!({"tab": "t1"})).await, "is not an allowed domain");
}

#[tokio::test]
async fn the_service_worker_of_a_removed_domain_is_unregistered() {
    let (server, site, client) = on_page("").await;
    site.put("/worker.js", "onfetch = (event) => event.respondWith(new Response('cached words'))");
    client.evaluate("navigator.serviceWorker.register('/worker.js'); await navigator.serviceWorker.ready").await;
    client.show(&site, "served words").await;
    has(client.ok_without_arguments("get_text").await, "cached words");

    server.succeeds(&["domain", "remove", &site.pattern()]).await;
    wait_until("the page's end", async || client.ok_without_arguments("tab_list").await.contains("about:blank")).await;
    server.succeeds(&["domain", "add", &site.pattern()]).await;
    client.show(&site, "served words").await;
    has(client.ok_without_arguments("get_text").await, "served words");
}

#[tokio::test]
async fn one_port_of_the_loopback_address_can_be_asked_for_as_one_of_localhost_can() {
    let site = Site::http().await;
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    let url = site.url_on("127.0.0.1", "/");
    has(client.error("navigate", json!({"url": url})).await, "domain_request");
    let asking = client.ok("domain_request", json!({"domain": format!("127.0.0.1:{}", site.port)}));
    let (_, request) = tokio::join!(asking, server.answer(&["allow"]));
    has(text(&request["warning"]), "a program on this machine");
    has(client.go(&url).await, "(HTTP 200)");
}
