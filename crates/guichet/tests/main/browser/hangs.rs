//! Pages that would hang a call. Each gets a true answer, and the next call works.

use serde_json::json;

use crate::harness::{has, lacks, on_page};

#[tokio::test]
async fn an_endless_script_is_stopped() {
    let (server, site, client) = on_page("<button onclick='for (;;);'>Spin</button>").await;
    let other = server.client().in_conversation("other");
    let elsewhere = async {
        other.go(&site.url("/other")).await;
        other.error("evaluate", json!({"expression": "for (;;);"})).await
    };
    let (clicked, evaluated) = tokio::join!(client.click("button"), elsewhere);
    has(clicked, "A script kept the page from answering, so it was stopped.");
    has(evaluated, "did not end in 20 s");
    has(client.snapshot().await, "Spin");
    assert_eq!(other.evaluate("1 + 1").await, "2");
}

#[tokio::test]
async fn a_page_that_never_finishes_loading_can_be_read_and_left() {
    let (_server, site, client) = on_page("").await;
    has(client.show(&site, "<title>Waits</title><img src=/hang>shown").await, "\"Waits\" (HTTP 200) is still loading");
    assert_eq!(client.ok_without_arguments("get_text").await, "shown");
    has(client.go(&site.url("/endless?type=text/html")).await, "is still loading");
    assert_eq!(client.ok_without_arguments("get_text").await, "begun");
    lacks(client.go(&site.url("/next")).await, "loading");
}

#[tokio::test]
async fn a_server_that_never_answers_leaves_the_old_page_in_place() {
    let (_server, site, client) = on_page("old").await;
    has(client.error("navigate", json!({"url": site.url("/hang")})).await, "did not arrive in 20 s");
    assert_eq!(client.ok_without_arguments("get_text").await, "old");
}

const FILE_AND_PRINT: &str = "<input id=file type=file><button id=print onclick='print()'>Print</button>";

#[tokio::test]
async fn a_file_chooser_a_print_dialog_or_a_login_prompt_holds_nothing_up() {
    let (_server, site, client) = on_page(FILE_AND_PRINT).await;
    has(client.click("#file").await, "The page asked for a file, and was given none.");
    client.click("#print").await;
    has(client.go(&site.url("/header?code=401&www-authenticate=Basic")).await, "(HTTP 401)");
}

#[tokio::test]
async fn an_alert_during_loading_holds_nothing_up() {
    let (_server, site, client) = on_page(FILE_AND_PRINT).await;
    has(client.show(&site, "<script>alert('Hello')</script>after").await, "A dialog is open: alert \"Hello\"");
    client.ok("handle_dialog", json!({"accept": true})).await;
    assert_eq!(client.ok_without_arguments("get_text").await, "after");
}

#[tokio::test]
async fn a_refused_popup_is_told_of_and_leaves_no_tab() {
    let (_server, _site, client) =
        on_page("<button onclick='window.open(`//unlisted.localhost/`)'>Open</button>").await;
    let reply = client.click("button").await;
    has(&reply, "Blocked http://unlisted.localhost/");
    lacks(reply, "New tab");
    lacks(client.ok_without_arguments("tab_list").await, "t2");
}

#[tokio::test]
async fn a_crashed_tab_says_so_and_reloads() {
    let (_server, _site, client) = on_page("<p>alive").await;
    let bomb = "const all = []; for (;;) all.push(new Array(2 ** 25 - 1).fill(0.5))";
    has(client.error("evaluate", json!({"expression": bomb})).await, "The tab has crashed");
    has(client.error("snapshot", json!({})).await, "The tab has crashed");
    client.ok_without_arguments("reload").await;
    assert_eq!(client.ok_without_arguments("get_text").await, "alive");
}

#[tokio::test]
async fn conversations_at_work_at_once_keep_to_their_own_tabs() {
    let (server, site, _client) =
        on_page("<input><button onclick='this.append(previousSibling.value)'>Said:</button>").await;
    let work = async |name: &str| {
        let client = server.client().in_conversation(name);
        client.go(&site.url("/page")).await;
        for _ in 0..5 {
            client.type_text("input", name).await;
            client.click("button").await;
        }
        assert_eq!(client.ok_without_arguments("get_text").await, format!("{name} Said:{}", name.repeat(5)));
        assert_eq!(client.ok_without_arguments("tab_list").await.lines().count(), 1);
        has(client.ok_without_arguments("history_list").await, "1 visit.");
    };
    tokio::join!(work("one"), work("two"), work("three"));
}
