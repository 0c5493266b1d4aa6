//! Tables as people write them. `generated_tables.rs` tries the combinations.

use serde_json::json;

use super::outline;
use crate::harness::{has, on_page};

#[tokio::test]
async fn markdown_keeps_a_rows_header_and_pads_nothing() {
    let page = "<table><caption>Orders</caption><tfoot><tr><th scope=row>Sum<td><td>9</tfoot>\
        <thead><tr><th>Ref<th>Customer<th>Total</thead>\
        <tr><th scope=row><a href=/a/1>A-1</a><td><p>Zoe | Pat<p>of Lyon<td>9</table>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(
        client.ok_without_arguments("get_markdown").await,
        "Orders\n\n| Ref | Customer | Total |\n|---|---|---|\n| [A-1](/a/1) | Zoe \\| Pat of Lyon | 9 |\n| Sum |  | 9 |"
    );
}

#[tokio::test]
async fn a_snapshot_tells_a_debit_from_a_credit() {
    let page = "<table><tr><th>Debit<th>Credit<tr><td>500<td><tr><td><td>500<tr><td colspan=9>Closed</table>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(
        outline(&client).await,
        "table\n  row \"Debit | Credit\"\n  row \"500 |\"\n  row \"| 500\"\n  row \"Closed\""
    );
}

#[tokio::test]
async fn a_cell_gives_the_value_of_its_control_or_the_name_of_its_icon() {
    let icon = "display:inline-block;width:9px;height:9px";
    let cells = [
        ("<select><option>New<option selected>Shipped</select>".to_owned(), "Shipped"),
        ("<input value=7> kg".to_owned(), "7 kg"),
        ("<input type=password value=hunter2>".to_owned(), "[masked]"),
        ("<label><input type=checkbox checked hidden>Gift</label>".to_owned(), "[x] Gift"),
        (format!("<span role=switch aria-checked=false style='{icon}'></span>"), "[ ]"),
        ("<svg width=9 height=9><title>Late</title></svg>".to_owned(), "Late"),
        (format!("<i title=Paid style='{icon}'></i>"), "Paid"),
        (format!("<i class='fa fa-check fa-fw' style='{icon}'></i>"), "[icon=fa-check]"),
        ("<pre>a\n  b</pre>".to_owned(), "a\n  b"),
        ("<div style='display:flex'><b>Ada</b><i>admin</i></div>".to_owned(), "Ada admin"),
        ("News <button aria-label=More><svg width=9 height=9></svg></button>".to_owned(), "News"),
        ("<button aria-label=Delete><svg width=9 height=9></svg></button>".to_owned(), "Delete"),
        ("<b>Issues</b><span style='margin-left:6px'>3</span>".to_owned(), "Issues 3"),
    ];
    let row: String = cells.iter().map(|(html, _)| format!("<td>{html}")).collect();
    let (_server, _site, client) = on_page(&format!("<table role=table><tr>{row}</table>")).await;
    assert_eq!(
        client.ok_without_arguments("get_table").await,
        format!("1 row.\n{}", json!(cells.map(|(_, text)| text)))
    );
}

#[tokio::test]
async fn the_main_table_is_taken_and_not_the_first() {
    let page = "<nav><table style='width:900px;height:400px'><tr><th>Menu<tr><td>Users</table></nav>\
        <table><tr><td>Logo</table><table width=500><tr><th>Name<th>Age<tr><td>Ada<td>36</table>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(
        client.ok_without_arguments("get_table").await,
        "1 row. Headers: [\"Name\",\"Age\"]\n[\"Ada\",\"36\"]\nThere are 3 tables, and this is index 2."
    );
}

#[tokio::test]
async fn headers_are_found_over_an_empty_corner_and_in_a_table_of_their_own() {
    let (_server, site, client) = on_page("").await;
    let pages = [
        "<table><tr><td><th>May<tr><th>Tea<td>3</table>",
        "<table width=300><thead><tr><th><th>May</table><div><table width=300 height=90><tr><td>Tea<td>3</table></div>",
        "<table><thead><tr><th><th>May<tr><td><input value=typed><td><select><option>Any</select><tbody><tr><td>Tea<td>3</table>",
    ];
    for page in pages {
        client.show(&site, page).await;
        has(client.ok_without_arguments("get_table").await, "1 row. Headers: [\"\",\"May\"]\n[\"Tea\",\"3\"]");
    }
}

#[tokio::test]
async fn a_table_past_the_limit_is_refused_and_not_cut() {
    let (_server, site, client) = on_page(&format!("<table><tr>{}</table>", "<td>x".repeat(1000))).await;
    assert_eq!(client.ok_without_arguments("get_table").await.matches("\"x\"").count(), 1000);
    client.show(&site, &format!("<table><tr>{}</table>", "<td>x".repeat(1001))).await;
    has(client.error("get_table", json!({})).await, "more than 1000 columns");
    assert_eq!(client.ok_without_arguments("get_text").await.matches('x').count(), 1001);
}

#[tokio::test]
async fn nothing_that_a_table_shows_is_lost_for_standing_outside_a_cell_or_a_body() {
    let (_server, site, client) = on_page("").await;
    let row = "<div role=row><i role=gridcell>A</i><i role=gridcell>1</i></div>";
    let cases = [
        (
            format!("<div role=grid>{row}<div role=row>Failed <button>Retry</button></div>{row}</div>"),
            "A\t1\nFailed Retry\nA\t1",
        ),
        (format!("<div role=grid>{row}<div role=rowgroup>Team</div>{row}</div>"), "A\t1\nTeam\nA\t1"),
        ("<div role=table><div role=row><button>Move</button><i role=cell>A</i></div></div>".to_owned(), "A\tMove"),
        (
            "<table><thead><tr><th>Fruit<tbody><tr><td>Fig<thead><tr><th>Drink<tbody><tr><td>Tea</table>".to_owned(),
            "Fruit\nFig\nDrink\nTea",
        ),
        (
            "<div role=grid><table><tr><th>Name<th>Qty</table><table role=none><tr><td>A<td>1</table></div>".to_owned(),
            "Name\tQty\nA\t1",
        ),
        ("<table><tr><td>2<td style='white-space:pre'>  run()</table>".to_owned(), "2\t  run()"),
    ];
    for (html, text) in cases {
        client.show(&site, &html).await;
        assert_eq!(client.ok_without_arguments("get_text").await, text, "{html}");
    }
}

#[tokio::test]
async fn the_title_of_a_group_of_rows_is_no_header() {
    let page =
        "<table><thead><tr><th>City<th>Qty<tbody><tr><th scope=colgroup colspan=2>Europe<tr><td>Lyon<td>2</table>";
    let (_server, _site, client) = on_page(page).await;
    has(client.ok_without_arguments("get_table").await, "2 rows. Headers: [\"City\",\"Qty\"]");
}
