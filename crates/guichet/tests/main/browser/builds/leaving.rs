//! "Leave this page?" is a dialog like the others.

use guichet_testkit::wait_until;
use serde_json::json;

use super::on_page;
use crate::harness::{has, lacks};

const DRAFT: &str = "<input id=draft><a href=/slow?ms=200>Away</a>\
    <script>onbeforeunload = (event) => { if (draft.value) event.preventDefault() }</script>";

#[tokio::test]
async fn a_draft_is_left_only_once_the_pages_question_is_accepted() {
    let (_server, site, client) = on_page("").await;
    let ways = [
        ("navigate", json!({"url": site.url("/slow?ms=200")}), "\"Slow\""),
        ("click", json!({"selector": "a"}), "\"Slow\""),
        ("go_back", json!({}), "\"Plain\""),
        ("reload", json!({}), "The page went to"),
        ("tab_close", json!({}), "has closed"),
    ];
    for (tool, arguments, arrival) in ways {
        client.go(&site.url("/before")).await;
        client.show(&site, DRAFT).await;
        client.type_text("#draft", "Dear").await;
        has(client.call(tool, arguments.clone()).await.to_string(), "Leave this page?");
        client.ok("handle_dialog", json!({"accept": false})).await;
        assert_eq!(client.evaluate("draft.value").await, r#""Dear""#, "{tool}");
        has(client.call(tool, arguments).await.to_string(), "Leave this page?");
        has(client.ok("handle_dialog", json!({"accept": true})).await, arrival);
    }
}

#[tokio::test]
async fn an_open_question_holds_each_move_but_not_the_tabs_closing() {
    let (_server, site, client) = on_page(DRAFT).await;
    client.type_text("#draft", "Dear").await;
    for _ in 0..2 {
        has(client.error("navigate", json!({"url": site.url("/next")})).await, "Leave this page?");
    }
    assert_eq!(site.hits("/next").len(), 0);
    lacks(client.ok_without_arguments("tab_close").await, "t1");
}

#[tokio::test]
async fn a_page_whose_domain_is_removed_is_unloaded_without_its_say() {
    let (server, site, client) = on_page(DRAFT).await;
    client.type_text("#draft", "Dear").await;
    server.succeeds(&["domain", "remove", &site.pattern()]).await;
    wait_until("a blank page", async || client.ok_without_arguments("tab_list").await.contains("about:blank")).await;
}
