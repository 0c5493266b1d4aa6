//! A held send ends with its page, and with the agent's access.

use rustix::process::Signal;
use serde_json::json;

use super::{CONFIRM_SENDS, FETCH, FORM, arrived, serve, serve_on};
use crate::harness::{Build, NO_WAIT, has, text};

/// This request would outlive the page, as would the one that it sends on leaving.
const KEEPALIVE: &str = "<button id=go onclick=\"fetch('/order', {method: 'POST', keepalive: true});
    onpagehide = () => navigator.sendBeacon('/order')\">Order</button>";

async fn a_held_send_ends_with_its_page(build: Build) {
    let (server, site, client) = serve_on(build, &format!("{NO_WAIT}{CONFIRM_SENDS}")).await;
    let elsewhere = json!({"url": site.url_on("127.0.0.1", "/away")});
    for page in [FORM, FETCH, KEEPALIVE] {
        for (tool, arguments) in [("navigate", &elsewhere), ("reload", &json!({})), ("tab_close", &json!({}))] {
            client.show(&site, page).await;
            client.click("#go").await;
            let request = server.held_send().await;
            client.ok(tool, arguments.clone()).await;
            server.await_no_held_send().await;
            has(server.fails(&["approvals", "allow", text(&request["id"])]).await, "No request has that id");
        }
    }
    assert_eq!(arrived(&site, "/order"), [""; 0]);
    client.show(&site, KEEPALIVE).await;
    client.click("#go").await;
    server.answer_send(&["allow"]).await;
    site.await_hit("/order").await;
}

#[tokio::test]
async fn a_held_send_ends_with_its_page_in_the_headless_shell() {
    a_held_send_ends_with_its_page(Build::Headless).await;
}

#[tokio::test]
async fn a_held_send_ends_with_its_page_in_full_chromium() {
    a_held_send_ends_with_its_page(Build::Full).await;
}

/// Chromium pauses the last of these requests only once the next page has arrived.
#[tokio::test]
async fn what_a_page_sends_on_leaving_is_not_taken_for_the_next_page_s() {
    let page = "<button id=leave onclick=\"onpagehide = () => {
            for (let n = 0; n < 30; n++) fetch(`/bye/${n}`, {method: 'POST', keepalive: true});
        }\">Prepare</button>";
    for build in Build::BOTH {
        let (server, site, client) = serve_on(build, &format!("{NO_WAIT}{CONFIRM_SENDS}")).await;
        client.show(&site, &format!("{page}{FETCH}")).await;
        client.click("#leave").await;
        client.ok("reload", json!({})).await;
        client.click("#go").await;
        has(server.answer_send(&["allow"]).await.to_string(), "/order");
        site.await_hit("/order").await;
        server.await_no_held_send().await;
        assert!(site.hits("/bye/").is_empty());
    }
}

#[tokio::test]
async fn a_send_that_its_page_gives_up_is_no_longer_asked_about() {
    let (server, site, client) = serve(&format!("{NO_WAIT}{CONFIRM_SENDS}")).await;
    let page =
        "<script>const ending = new AbortController()</script><button id=end onclick='ending.abort()'>End</button>
        <button id=go onclick=\"fetch('/order', {method: 'POST', signal: ending.signal})\">Order</button>";
    client.show(&site, page).await;
    client.click("#go").await;
    server.held_send().await;
    let told = client.click("#end").await;
    server.await_no_held_send().await;
    has(told + &client.await_answer().await, "Dropped and not sent");
    assert_eq!(server.send_decisions(1).await, ["cancelled"]);
}

#[tokio::test]
async fn a_held_send_ends_when_the_agent_loses_its_access() {
    let settings = format!("{NO_WAIT}[agents.shopper.grants]\nbrowser = {{}}\n{CONFIRM_SENDS}");
    let (server, site, _) = serve(&settings).await;
    for withdrawal in ["revoke", "grant", "stop"] {
        let client = server.client_of("shopper").await.in_conversation(withdrawal);
        client.show(&site, KEEPALIVE).await;
        client.click("#go").await;
        server.held_send().await;
        if withdrawal == "grant" {
            server.write("guichet.toml", settings.replace("{}", "{ tools = ['snapshot'] }"));
        } else {
            server.succeeds(&["agent", withdrawal, "shopper"]).await;
        }
        server.await_no_held_send().await;
        server.write("guichet.toml", &settings);
    }
    // The gate and the browser both look out for a revocation, and either may be first.
    let decisions = server.send_decisions(3).await;
    assert!(
        decisions.iter().all(|decision| ["cancelled", "not_granted"].contains(&decision.as_str())),
        "{decisions:?}"
    );
    assert_eq!(arrived(&site, "/order"), [""; 0]);
}

#[tokio::test]
async fn a_held_send_does_not_leave_as_its_browser_closes() {
    for build in Build::BOTH {
        let (mut server, site, client) =
            serve_on(build, &format!("{NO_WAIT}[[rules]]\ntool = 'profile_use'\ndecision = 'allow'\n{CONFIRM_SENDS}"))
                .await;
        for profile in ["shop", "", "other"] {
            client.show(&site, KEEPALIVE).await;
            client.click("#go").await;
            server.held_send().await;
            client.ok("profile_use", json!({"name": profile})).await;
            server.await_no_held_send().await;
        }
        client.show(&site, KEEPALIVE).await;
        client.click("#go").await;
        server.held_send().await;
        server.process.stop(Signal::TERM);
        assert_eq!(arrived(&site, "/order"), [""; 0]);
    }
}
