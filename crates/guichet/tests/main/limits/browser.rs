//! The limits of the browser and of its logs.

use std::fs;

use guichet_testkit::{Site, eventually};
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, Client, Server, Setup, has, lacks, on_page};

#[tokio::test]
async fn the_fifty_first_tab_is_refused() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    for _ in 0..50 {
        client.ok_without_arguments("tab_open").await;
    }
    has(client.error("tab_open", json!({})).await, "50 tabs are open");
}

#[tokio::test]
async fn a_wait_of_more_than_fifty_seconds_is_refused() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    client.ok_without_arguments("tab_open").await;
    has(client.error("wait_for", json!({"text": "a", "timeout_ms": 50_001})).await, "50000");
    has(client.error("download_wait", json!({"timeout_ms": 50_001})).await, "50000");
}

#[tokio::test]
async fn the_hundred_and_first_profile_is_refused() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    for name in 0..100 {
        fs::create_dir_all(server.home.join(format!("profiles/shop/p{name}"))).unwrap();
    }
    has(client.error("profile_use", json!({"name": "more"})).await, "100 profiles");
}

#[tokio::test]
async fn the_hundred_and_first_conversation_gets_no_browser() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let of = |number: usize| server.client().in_conversation(number.to_string());
    for number in 0..100 {
        of(number).ok_without_arguments("tab_open").await;
        of(number).ok_without_arguments("tab_close").await;
    }
    has(of(100).error("tab_open", json!({})).await, "100 conversations have a browser open");
}

async fn serve_with_site() -> (Server, Site, Client) {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    (server, site, client)
}

#[tokio::test]
async fn a_picture_of_a_tall_page_is_cut() {
    let (_server, site, client) = serve_with_site().await;
    client.show(&site, "<p style='height: 7901px; margin: 0'>").await;
    has(client.ok("screenshot", json!({"full_page": true})).await, "7900");
}

#[tokio::test]
async fn a_page_too_large_for_markdown_is_refused() {
    let (_server, site, client) = serve_with_site().await;
    client.show(&site, "").await;
    client.evaluate("void (document.body.innerHTML = `<p>${'x '.repeat(1 << 10)}</p>`.repeat(1 << 12))").await;
    has(client.error("get_markdown", json!({})).await, "more than 8 MiB");
}

#[tokio::test]
async fn a_large_body_is_not_kept() {
    let (_server, site, client) = serve_with_site().await;

    client.show(&site, "").await;
    client.evaluate("(await (await fetch('/gzip?kb=32769')).text()).length").await;
    let id = client.ok("network_list", json!({"contains": "gzip"})).await;
    has(client.ok("network_get", json!({"id": id.lines().nth(1).unwrap().split(' ').next()})).await, "not kept");
}

#[tokio::test]
async fn the_history_keeps_a_thousand_visits() {
    let (_server, site, client) = serve_with_site().await;
    client.show(&site, "").await;
    for number in 0..1001 {
        client.go(&site.url(&format!("/page#{number}"))).await;
    }
    has(client.ok("history_list", json!({"limit": 1})).await, "1000 visits");
}

#[tokio::test]
async fn the_twenty_first_download_at_once_fails() {
    // Chromium makes six connections to a host.
    let sites = [Site::http().await, Site::http().await, Site::http().await, Site::http().await];
    let server = Setup::new(ALLOW_ALL, &["localhost:*"]).serve().await;
    let client = server.client();
    for site in sites.iter().cycle().take(21) {
        client.call("navigate", json!({"url": site.url("/endless?type=application/octet-stream")})).await;
    }
    let listed =
        async || Some(client.ok_without_arguments("download_list").await).filter(|list| list.contains("21 downloads"));
    assert_eq!(eventually("the downloads", listed).await.matches("20 downloads are running").count(), 1);
}

#[tokio::test]
async fn the_console_log_keeps_a_part_of_a_long_message() {
    let (_server, _site, client) = on_page("<script>console.log('é'.repeat(2001))</script>").await;
    assert_eq!(client.ok_without_arguments("console_list").await.matches('é').count(), 2000);
}

#[tokio::test]
async fn the_network_log_keeps_a_part_of_many_headers() {
    let (_server, _site, client) = on_page("").await;

    let headers =
        String::from_iter((0..58).map(|at| format!("&a-{at}={}", if at == 0 { "~".repeat(501) } else { "1".into() })));
    client.evaluate(&format!("void await fetch('/header?a=1{headers}')")).await;
    let detail = client.ok("network_get", json!({"id": "n2"})).await;
    let response = detail.split_once("\nResponse\n").unwrap().1;
    let kept = response.split("\n\n").next().unwrap();
    assert_eq!((kept.lines().count(), kept.matches('~').count()), (60, 500), "{kept}");
}

#[tokio::test]
async fn the_list_of_downloads_keeps_two_hundred() {
    let (_server, site, client) = on_page("").await;

    for _ in 0..201 {
        client.go(&site.url("/download")).await;
    }
    has(client.ok_without_arguments("download_list").await, "200 downloads");
}

#[tokio::test]
async fn a_har_file_leaves_out_the_bodies_past_its_limit() {
    let (server, site, client) = on_page("").await;
    for _ in 0..9 {
        client.ok("tab_open", json!({"url": site.url("/page")})).await;
        client.evaluate("void await (await fetch('/gzip?kb=4096')).text()").await;
    }
    client.ok("network_export_har", json!({"contains": "gzip"})).await;
    let har = fs::read(server.home.join("workspaces/shop/local/default/outputs/network.har")).unwrap();
    let entries = serde_json::from_slice::<Value>(&har).unwrap()["log"]["entries"].take();
    let has_body = |at: usize| entries[at]["response"]["content"]["text"].is_string();
    assert_eq!((has_body(7), has_body(8)), (true, false));
}

#[tokio::test]
async fn closed_shadow_roots_are_read_to_a_depth() {
    let nest = "for (let depth = 1, host = document.body; depth <= 33; depth++) { \
                  const root = host.appendChild(document.createElement('div')).attachShadow({mode: 'closed'}); \
                  root.innerHTML = `<p>[${depth}]</p>`; host = root }";
    let (_server, _site, client) = on_page(&format!("<body><script>{nest}</script>")).await;
    let read = client.ok_without_arguments("get_text").await;
    has(&read, "[32]");
    lacks(read, "[33]");
}

#[tokio::test]
async fn a_long_label_is_given_in_part() {
    let (_server, site, client) = on_page("").await;
    client.show(&site, &format!("<input aria-label={}>", "é".repeat(301))).await;
    assert_eq!(client.snapshot().await.matches('é').count(), 300);
}

#[tokio::test]
async fn deep_markup_is_given_in_part() {
    let (_server, site, client) = on_page("").await;
    // With html and body, the markup is 61 elements deep.
    client.show(&site, &format!("{}deepest", "<blockquote>".repeat(59))).await;
    let markdown = client.ok_without_arguments("get_markdown").await;
    assert_eq!(markdown.lines().find(|line| line.contains("deepest")).unwrap().matches('>').count(), 58, "{markdown}");
}

#[tokio::test]
async fn a_long_outline_is_compared_in_its_first_part() {
    let paragraphs = String::from_iter((0..4400).map(|number| format!("<p>{number} {}", "x ".repeat(125))));
    let (_server, _site, client) = on_page(&paragraphs).await;
    let mut part = client.snapshot().await;
    while let Some((_, cursor)) = part.split_once("with cursor \"") {
        part = client.ok("snapshot", json!({"cursor": cursor.split('"').next()})).await;
    }
    client.evaluate("for (const at of [0, 4399]) document.querySelectorAll('p')[at].textContent = 'new' + at").await;
    let changes = client.ok("snapshot", json!({"changed": true})).await;
    has(&changes, "new0");
    has(&changes, "Only the part of the page");
    lacks(changes, "new4399");
}

#[tokio::test]
async fn a_result_of_millions_of_values_is_refused() {
    let (_server, _site, client) = on_page("").await;
    let expression = "Array(2001).fill(0).map(() => Array(1000).fill(0))";
    has(client.error("evaluate", json!({"expression": expression})).await, "more values than the limit of 2000000");
}
