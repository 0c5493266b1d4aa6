//! Lists and grids that draw a part of their rows.

use serde_json::{Value, json};

use crate::harness::{Client, has, lacks, on_page};

const LIST: &str = include_str!("virtual_list.html");

fn all_items() -> Value {
    (0..120).map(|at| json!({"name": format!("Item {}", if at % 10 == 9 { at - 1 } else { at })})).collect()
}

async fn scrolled_items(client: &Client, offset: u32, limit: u32) -> Value {
    let asked = json!({"selector": ".item", "fields": {"name": ""}, "scroll": true, "offset": offset, "limit": limit});
    client.ok("extract", asked).await.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).collect()
}

#[tokio::test]
async fn every_reader_says_that_a_grid_is_drawn_in_part() {
    let page = "<div role=grid aria-rowcount=501 aria-colcount=12>\
        <div role=row aria-rowindex=1><b role=columnheader aria-colindex=2>Price</b><b role=columnheader aria-colindex=1>Name</b></div>\
        <div role=row aria-rowindex=2><i role=gridcell aria-colindex=1>Apple</i></div>\
        <div role=row aria-rowindex=2><i role=gridcell aria-colindex=2>37</i></div></div>";
    let (_server, _site, client) = on_page(page).await;
    let calls = ["snapshot", "get_text", "get_markdown", "get_table"].map(|tool| (tool, json!({})));
    let others = [("find", json!({"text": "Pear"})), ("extract", json!({"selector": "i", "fields": {"all": ""}}))];
    for (tool, arguments) in calls.into_iter().chain(others) {
        has(client.ok(tool, arguments).await, "(1 of 500 rows and 2 of 12 columns are drawn)");
    }
    let table = client.ok_without_arguments("get_table").await;
    has(&table, "Headers: [\"Name\",\"Price\"]\n[\"Apple\",\"37\"]");
    has(&table, "call get_table or extract with scroll");
    has(client.ok("get_table", json!({"scroll": true})).await, "1 row (scrolling reached 1 of the 500 rows");
}

#[tokio::test]
async fn a_virtual_list_says_so_and_is_scrolled_through_with_each_row_once() {
    let (_server, site, client) = on_page("").await;
    let kinds = [
        ("placed", "12 of about 120 rows"),
        ("counted", "12 of 120 items"),
        ("spaced", "12 of about 120 rows"),
        ("fetched", "12 of about 120 rows"),
    ];
    for (kind, note) in kinds {
        client.go(&site.put(&format!("/{kind}"), LIST).url(&format!("/{kind}#{kind}"))).await;
        client.evaluate("view.scrollTop = 900").await;
        client.ok("wait_for", json!({"text": "Item 35"})).await;
        has(client.snapshot().await, note);
        assert_eq!(scrolled_items(&client, 0, 500).await, all_items(), "{kind}");
        assert_eq!(client.evaluate("view.scrollTop").await, "900", "{kind}");
    }
    assert_eq!(scrolled_items(&client, 50, 2).await, json!([{"name": "Item 50"}, {"name": "Item 51"}]));
}

#[tokio::test]
async fn a_script_gets_all_of_a_virtual_table_without_asking() {
    let (_server, site, client) = on_page("").await;
    client.go(&site.put("/list", LIST).url("/list#spaced")).await;
    has(
        client.script("const {rows} = await g.dom.getTable('table'); return [rows.length, rows[118]].join()").await,
        "120,Item 118",
    );
}

#[tokio::test]
async fn a_feed_that_grows_at_its_end_is_scrolled_through() {
    let page = "<div id=feed></div><script>const add = () => { for (let step = 0; step < 20 && feed.children.length < 50; step++)\
        feed.insertAdjacentHTML('beforeend', `<p class=item style='height:60px'>Post ${feed.children.length + 1}`) };\
        add(); onscroll = () => scrollY + innerHeight > document.body.scrollHeight - 50 && setTimeout(add, 100)</script>";
    let (_server, _site, client) = on_page(page).await;
    let posts = Value::from_iter((1..=50).map(|post| json!({"name": format!("Post {post}")})));
    assert_eq!(scrolled_items(&client, 0, 100).await, posts);
}

#[tokio::test]
async fn a_table_that_grows_above_its_footer_is_scrolled_through() {
    let page = "<table><tbody id=rows></tbody><tfoot><tr><td>Total</table><footer style='height:900px'></footer><script>\
        const add = () => { for (let step = 0; step < 20 && rows.rows.length < 41; step++)\
        rows.insertAdjacentHTML('beforeend', `<tr style='height:60px'><td>${rows.rows.length + 1}`) };\
        add(); onscroll = () => scrollY + innerHeight > document.body.scrollHeight - 50 && add()</script>";
    let (_server, _site, client) = on_page(page).await;
    let rows: String = (1..=41).map(|row| format!("[\"{row}\"]\n")).collect();
    assert_eq!(client.ok("get_table", json!({"scroll": true})).await, format!("42 rows.\n{rows}[\"Total\"]"));
}

#[tokio::test]
async fn a_selector_that_matches_no_row_in_view_is_looked_for_in_all() {
    let (_server, site, client) = on_page("").await;
    client.go(&site.put("/list", LIST).url("/list#counted")).await;
    let mut asked = json!({"selector": "[style*='top: 3000px']", "fields": {"name": ""}});
    has(client.ok("extract", asked.clone()).await, "0 items (12 of 120 items are drawn).");
    asked["scroll"] = true.into();
    assert_eq!(client.ok("extract", asked).await, "1 item.\n{\"name\":\"Item 100\"}");
}

#[tokio::test]
async fn a_list_that_is_all_there_is_not_called_a_part() {
    let items = "<li>Item".repeat(60);
    let page = format!(
        "<div style='height:300px;overflow:auto'><ul>{items}</ul><img height=2000></div>\
         <nav style='height:5000px'><ul>{items}</ul></nav>\
         <table aria-rowcount=2 aria-colcount=1><tr><th>Name<tr><td>Ada</table>"
    );
    let (_server, _site, client) = on_page(&page).await;
    lacks(client.snapshot().await, "drawn");
}

#[tokio::test]
async fn a_wait_that_finds_nothing_says_that_some_rows_were_not_searched() {
    let (_server, site, client) = on_page("<p>Item 1").await;
    lacks(client.ok("wait_for", json!({"text": "Item 100", "gone": true})).await, "not searched");
    client.go(&site.put("/list", LIST).url("/list#placed")).await;
    has(client.ok("wait_for", json!({"text": "Item 100", "gone": true})).await, "not searched");
    has(client.error("wait_for", json!({"text": "Item 100", "timeout_ms": 0})).await, "not searched");
    lacks(client.ok("wait_for", json!({"text": "Item 1"})).await, "not searched");
}

#[tokio::test]
async fn a_list_that_changes_during_a_scan_is_scanned_again_and_then_said_to_change() {
    let (_server, site, client) = on_page("").await;
    let asked = json!({"selector": ".item", "fields": {"name": ""}, "scroll": true, "limit": 200});
    for (changes, path) in [(1, "/once"), (1000, "/always")] {
        let change = format!(
            "let round = 0; view.addEventListener('scroll', () => view.scrollTop > 3000 && round < {changes} && round++);"
        );
        let page =
            LIST.replace("`Item ", "`Round ${round}, item ").replace("const TOTAL", &format!("{change} const TOTAL"));
        client.go(&site.put(path, page).url(path)).await;
        let items = client.ok("extract", asked.clone()).await;
        assert_eq!(items.contains("the list changed during the scrolling"), changes > 1, "{items}");
        assert!(changes > 1 || items.matches("Round 1, ").count() == 120, "{items}");
    }
}
