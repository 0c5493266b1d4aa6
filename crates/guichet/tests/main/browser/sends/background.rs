//! What pages send by themselves.

use guichet_testkit::wait_until;
use serde_json::json;

use super::{CONFIRM_SENDS, arrived, serve};
use crate::harness::{NO_WAIT, has, text};

/// The page sends to `TO` every 20 ms, once `/go` says so. `#count` shows how many have ended.
const TICKER: &str = "<button id=go>Go</button><p id=count></p><script>let ended = 0, sent = 0;
    const send = () => fetch(`TO`, {method: 'POST', mode: 'no-cors'}).catch(() => {}).then(() => count.textContent = ++ended >= 20 ? 'many' : '');
    const start = () => fetch('/go').then((answer) => answer.text()).then((text) => text.includes('now') ? setInterval(send, 20) : setTimeout(start, 500));
    start()</script>";

#[tokio::test]
async fn a_background_send_to_another_site_is_dropped_and_logged_once() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    let page = TICKER.replace("TO", &site.url_on("127.0.0.1", "/track"));
    client.show(&site, &page).await;
    client.click("#go").await;
    site.put("/go", "now");
    let told = client.ok("wait_for", json!({"text": "many"})).await;
    assert_eq!(told.matches("Dropped and not sent").count(), 1, "{told}");
    assert_eq!(arrived(&site, "/track"), [""; 0]);
    assert_eq!(server.held_sends().await.len(), 0);
    assert_eq!(server.send_decisions(1).await, ["blocked"]);
    has(server.send_rows(1).await[0].to_string(), "/track");

    // Where the agent has only read, nothing is held or dropped.
    client.in_conversation("reader").show(&site, &page).await;
    site.await_hit("/track").await;
}

#[tokio::test]
async fn a_page_that_keeps_sending_asks_once_and_is_not_asked_about_again_after_a_denial() {
    for (answer, arrives) in [(&["deny"][..], false), (&["allow", "--session"], true)] {
        let (server, site, client) = serve(CONFIRM_SENDS).await;
        client.show(&site, &TICKER.replace("TO", "/poll")).await;
        client.click("#go").await;
        site.put("/go", "now");
        // Sends beyond the limit are dropped, so by now many wait.
        client.ok("wait_for", json!({"text": "many", "timeout_ms": 30_000})).await;
        assert_eq!(server.held_sends().await.len(), 1);
        server.answer_send(answer).await;
        let is_over = async || {
            !client.ok("page_info", json!({})).await.contains("Held for") || arrived(&site, "/poll").len() > 60
        };
        wait_until("the end of the queue", async || is_over().await).await;
        server.await_no_held_send().await;
        assert_eq!(!arrived(&site, "/poll").is_empty(), arrives);
    }
}

#[tokio::test]
async fn a_page_that_sends_to_ever_new_addresses_is_silenced_by_three_denials() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    client.show(&site, &TICKER.replace("TO", "/poll/${sent++}")).await;
    client.click("#go").await;
    site.put("/go", "now");
    client.ok("wait_for", json!({"text": "many", "timeout_ms": 30_000})).await;
    assert_eq!(server.held_sends().await.len(), 3);
    for _ in 0..3 {
        server.answer_send(&["deny"]).await;
    }
    server.await_no_held_send().await;
    assert_eq!(arrived(&site, "/poll"), [""; 0]);
}

#[tokio::test]
async fn a_page_that_retries_a_denied_send_asks_nothing_until_the_next_click() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    let page = "<button id=go onclick='send(3)'>Go</button><p id=said></p><script>const send = (tries) =>
        fetch('/order', {method: 'POST'}).catch(() => tries > 1 ? send(tries - 1) : said.textContent = 'gave up')</script>";
    client.show(&site, page).await;
    tokio::join!(client.click("#go"), server.answer_send(&["deny"]));
    client.ok("wait_for", json!({"text": "gave up"})).await;
    assert_eq!(arrived(&site, "/order"), [""; 0]);
    tokio::join!(client.click("#go"), server.answer_send(&["allow"]));
    assert_eq!(arrived(&site, "/order"), ["POST"]);
}

#[tokio::test]
async fn a_click_that_reports_to_an_unlisted_host_asks_nothing() {
    let (server, site, client) = serve(&format!("[network]\nallow_private = ['127.0.0.0/8']\n{CONFIRM_SENDS}")).await;
    let track = site.url_on("tracker.localhost", "/track");
    let page = format!(
        "<button id=go onclick=\"fetch('{track}', {{method: 'POST', mode: 'no-cors'}}); fetch('{track}-read')\">Go</button>"
    );
    client.show(&site, &page).await;
    has(client.click("#go").await, "its host is not an allowed domain");
    site.await_hit("/track-read").await;
    assert_eq!(arrived(&site, "/track"), ["GET"]);
    assert_eq!(server.send_decisions(1).await, ["blocked"]);
}

#[tokio::test]
async fn the_watch_follows_a_click_to_another_site_and_ends_when_the_agent_moves_on() {
    let rule = format!("{NO_WAIT}{CONFIRM_SENDS}site = 'localhost:*'\n");
    let (server, site, client) = serve(&rule).await;
    let other = site.put("/other", "<script>fetch('/order', {method: 'POST'})</script>").url_on("127.0.0.1", "/other");
    client.show(&site, &format!("<a id=go href='{other}'>Go</a>")).await;
    client.click("#go").await;
    assert_eq!(text(&server.held_send().await["arguments"]["url"]), site.url_on("127.0.0.1", "/order"));
    assert_eq!(arrived(&site, "/order"), [""; 0]);
    client.go(&other).await;
    site.await_hit("/order").await;
    server.await_no_held_send().await;
}
