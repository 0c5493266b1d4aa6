//! Rules with a site, and the rule that "always" writes.

use serde_json::json;

use super::{CONFIRM_SENDS, FORM, arrived, serve};
use crate::harness::{ALLOW_ALL, NO_WAIT, has, text};

#[tokio::test]
async fn always_writes_a_rule_that_holds_for_that_site_in_every_session() {
    for settings in ["# Mine.\n", "rules = [{ tool = 'drag', decision = 'deny' }] # Mine.\n"] {
        let (server, site, client) = serve(settings).await;
        client.show(&site, FORM).await;
        let operator = async {
            server.answer(&["allow", "--always"]).await;
            server.answer_send(&["deny"]).await
        };
        has(tokio::join!(client.click("#go"), operator).0, "Denied and not sent");
        let written = server.read("guichet.toml");
        for part in
            ["# Mine.", &format!("site = \"{}\"", site.url("")), "agent = \"local\"", "decision = \"confirm_sends\""]
        {
            has(&written, part);
        }

        let later = client.in_conversation("later");
        later.show(&site, FORM).await;
        later.type_text("input", "rum").await;
        tokio::join!(later.click("#go"), server.answer_send(&["allow"]));
        assert_eq!(arrived(&site, "/order"), ["POST"]);
        let elsewhere = client.in_conversation("elsewhere");
        elsewhere.go(&site.url_on("127.0.0.1", "/page")).await;
        let (denial, _) = tokio::join!(elsewhere.error("click", json!({"selector": "#go"})), server.answer(&["deny"]));
        has(denial, "The operator denied");
    }
}

#[tokio::test]
async fn the_rule_that_always_writes_does_not_lift_the_flow_guard() {
    let (server, site, client) = serve("[[rules]]\ntool = 'navigate'\ndecision = 'allow'\n").await;
    client.show(&site, FORM).await;
    tokio::join!(client.type_text("input", "rum"), server.answer(&["allow", "--always"]));
    client.type_text("input", "gin").await;

    client.go(&site.url_on("127.0.0.1", "/page")).await;
    client.snapshot().await;
    client.go(&site.url("/page")).await;
    let typing = client.error("type_text", json!({"selector": "input", "text": "tea"}));
    let (denial, request) = tokio::join!(typing, server.answer(&["deny"]));
    has(denial, "The operator denied");
    has(text(&request["reason"]), "127.0.0.1");
}

#[tokio::test]
async fn a_rule_that_names_the_site_holds_sends_from_arrival() {
    let page = "<script>fetch('/order', {method: 'POST'})</script>";
    for tool in ["navigate", "tab_open"] {
        let (server, site, client) = serve(&format!("{CONFIRM_SENDS}site = 'localhost:*'\n")).await;
        let arrival = client.ok(tool, json!({"url": site.put("/page", page).url("/page")}));
        tokio::join!(arrival, server.answer_send(&["deny"]));
        assert_eq!(arrived(&site, "/order"), [""; 0]);
    }
}

#[tokio::test]
async fn a_rule_for_every_site_holds_no_send_of_a_page_that_is_only_read() {
    let page = "<script>fetch('/order', {method: 'POST'})</script>";
    let (_server, site, client) = serve(CONFIRM_SENDS).await;
    client.show(&site, page).await;
    site.await_hit("/order").await;
}

#[tokio::test]
async fn a_rule_that_names_a_site_holds_its_sends_when_a_redirect_leads_there() {
    let (server, site, client) = serve(&format!("{CONFIRM_SENDS}site = 'localhost:*'\n")).await;
    site.put("/page", "<script>fetch('/order', {method: 'POST'})</script>");
    let detour = site.url_on("127.0.0.1", &format!("/redirect?to={}", site.url("/page")));
    tokio::join!(client.go(&detour), server.answer_send(&["deny"]));
    assert_eq!(arrived(&site, "/order"), [""; 0]);

    client.go(&site.url_on("127.0.0.1", "/page")).await;
    site.await_hit("/order").await;
}

#[tokio::test]
async fn always_is_refused_where_the_operators_own_rule_would_come_first() {
    let settings = format!("{NO_WAIT}[[rules]]\ntool = 'click'\ndecision = 'ask'\n");
    let (server, site, client) = serve(&settings).await;
    client.show(&site, FORM).await;
    has(client.error("click", json!({"selector": "#go"})).await, "pending");
    let request = server.pending_request().await;
    has(server.fails(&["approvals", "allow", "--always", text(&request["id"])]).await, "would come first");
    has(server.fails(&["approvals", "allow", "--confirm-sends", text(&request["id"])]).await, "--site");
    assert_eq!(server.read("guichet.toml"), settings);
}

#[tokio::test]
async fn a_rule_with_a_site_decides_actions_and_moves_there_only() {
    let rules =
        "[[rules]]\nsite = 'localhost:*'\ndecision = 'allow'\n[[rules]]\nsite = '127.0.0.1:*'\ndecision = 'deny'\n";
    let (_server, site, client) = serve(rules).await;
    let other = site.url_on("127.0.0.1", "/page");
    client.show(&site, &format!("<a href='{other}'>Go</a>")).await;
    has(client.error("navigate", json!({"url": other.trim_start_matches("http://")})).await, "A rule");
    client.click("a").await;
    has(client.error("click", json!({"selector": "a"})).await, "A rule");
}

#[tokio::test]
async fn only_a_rule_that_names_send_request_lets_a_send_go() {
    let named = "[[rules]]\ntool = 'send_request'\nargs = { url = '*/search' }\ndecision = 'allow'\n\
                 [[rules]]\ntool = 'send_request'\nargs = { url = '*/delete' }\ndecision = 'deny'\n";
    let (server, site, client) = serve(&format!("approvals.wait_seconds = 3\n{named}{CONFIRM_SENDS}{ALLOW_ALL}")).await;
    assert!(!server.succeeds(&["check"]).await.contains("matches nothing"));
    for (path, told) in
        [("/search", "Allowed and sent"), ("/delete", "Denied and not sent"), ("/order", "Held for the operator")]
    {
        client.show(&site, &FORM.replace("/order", path)).await;
        has(client.click("#go").await, told);
        assert_eq!(arrived(&site, path).len(), usize::from(path == "/search"));
    }
}
