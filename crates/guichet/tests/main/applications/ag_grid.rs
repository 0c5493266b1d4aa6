//! AG Grid, which draws only the rows and the columns that are in view.

use serde_json::{Value, json};

use crate::harness::{Client, has, lacks, on_page, ref_of};

const ORDERS: &str = "<script src=/modules/ag-grid-community/dist/ag-grid-community.min.js></script>\
    <div id=orders style='height:600px;width:900px'></div><script>\
    const months = ['jan', 'feb', 'mar', 'apr', 'may', 'jun'];\
    const order = (_, at) => ({ref: `A-${at + 1}`, paid: at % 3 == 0,\
      ...Object.fromEntries(months.map((month, column) => [month, (at + column) % 7 ? at * 10 + column : null]))});\
    grid = agGrid.createGrid(orders, {rowData: Array.from({length: 150}, order), defaultColDef: {editable: true},\
      columnDefs: [{field: 'ref', pinned: 'left'}, {field: 'paid'}, ...months.map((field) => ({field}))]})</script>";

/// The grid's own rows, in the order that it shows them.
async fn own_rows(client: &Client) -> Value {
    let read = "Array.from({length: grid.getDisplayedRowCount()}, (_, at) => Object.values(grid.getDisplayedRowAtIndex(at).data)\
        .map((value) => typeof value == 'boolean' ? (value ? '[x]' : '[ ]') : String(value ?? '')))";
    serde_json::from_str(&client.evaluate(read).await).unwrap()
}

#[tokio::test]
async fn a_real_grid_is_edited_sorted_and_read_whole() {
    let (_server, _site, client) = on_page(ORDERS).await;
    client.ok("wait_for", json!({"text": "A-12"})).await;
    let outline = client.snapshot().await;
    has(&outline, " of 150 rows and ");

    client.ok("click", json!({"ref": ref_of(&outline, "gridcell \"21\"")})).await;
    client.ok("press_key", json!({"key": "Enter"})).await;
    client.ok("type_text", json!({"selector": ".ag-cell-inline-editing input", "text": "9999", "submit": true})).await;
    assert_eq!(client.evaluate("grid.getRowNode('2').data.feb").await, "9999");
    for _ in 0..2 {
        client.ok("click", json!({"ref": ref_of(&client.snapshot().await, "columnheader \"Feb\"")})).await;
    }
    has(client.snapshot().await, "[descending]");

    let table = client.ok("get_table", json!({"scroll": true, "limit": 200})).await;
    let (head, rows) = table.split_once('\n').unwrap();
    assert_eq!(head, r#"150 rows. Headers: ["Ref","Paid","Jan","Feb","Mar","Apr","May","Jun"]"#);
    let rows = Value::from_iter(rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()));
    assert_eq!(rows[0][0], "A-3");
    assert_eq!(rows, own_rows(&client).await);
}

#[tokio::test]
async fn rows_that_are_still_moving_after_a_sort_are_not_taken_for_the_next_ones() {
    let (_server, _site, client) = on_page(ORDERS).await;
    client.ok("wait_for", json!({"text": "A-12"})).await;
    client.evaluate("grid.applyColumnState({state: [{colId: 'jan', sort: 'desc'}]})").await;
    let table = client.ok("get_table", json!({"scroll": true, "limit": 30})).await;
    let rows = Vec::from_iter(table.lines().filter_map(|row| serde_json::from_str::<Value>(row).ok()));
    assert_eq!(rows, own_rows(&client).await.as_array().unwrap()[..30]);
}

#[tokio::test]
async fn rows_that_are_leaving_after_two_quick_sorts_lend_no_value_to_the_rows_in_their_places() {
    let (_server, _site, client) = on_page(ORDERS).await;
    client.ok("wait_for", json!({"text": "A-12"})).await;
    let sort_twice = "(async () => { for (const sort of ['asc', 'desc']) {\
        grid.applyColumnState({state: [{colId: 'feb', sort}]}); await new Promise(requestAnimationFrame) } })()";
    client.evaluate(sort_twice).await;
    let table = client.ok("get_table", json!({"scroll": true, "limit": 200})).await;
    let rows = Value::from_iter(table.lines().filter_map(|row| serde_json::from_str::<Value>(row).ok()));
    assert_eq!(rows, own_rows(&client).await);
}

#[tokio::test]
async fn no_reader_shows_a_row_that_is_leaving() {
    let (_server, _site, client) = on_page(ORDERS).await;
    let readings = [
        ("snapshot", json!({})),
        ("find", json!({"text": "A-"})),
        ("get_text", json!({})),
        ("get_markdown", json!({})),
        ("get_table", json!({})),
        ("extract", json!({"selector": "[col-id=ref]", "fields": {"ref": ""}})),
    ];
    for (tool, arguments) in readings {
        client.evaluate("grid.setGridOption('quickFilterText', '')").await;
        client.ok("wait_for", json!({"text": "A-12"})).await;
        client.evaluate("grid.setGridOption('quickFilterText', 'A-150')").await;
        let reading = client.ok(tool, arguments).await;
        has(&reading, "A-150");
        lacks(&reading, "A-12");
    }
}

#[tokio::test]
async fn a_grid_in_a_shadow_root_is_waited_for_too() {
    let in_shadow = "createGrid(orders.attachShadow({mode: 'open'}).appendChild(orders.cloneNode()),";
    let (_server, _site, client) = on_page(&ORDERS.replace("createGrid(orders,", in_shadow)).await;
    client.ok("wait_for", json!({"text": "A-12"})).await;
    client.evaluate("grid.setGridOption('quickFilterText', 'A-150')").await;
    let text = client.ok_without_arguments("get_text").await;
    has(&text, "A-150");
    lacks(&text, "A-12");
}

#[tokio::test]
async fn a_filter_that_comes_during_a_scan_is_not_mixed_with_the_rows_before_it() {
    for filter in ["A-1", "A-14", "none"] {
        let (_server, _site, client) = on_page(ORDERS).await;
        client.ok("wait_for", json!({"text": "A-12"})).await;
        let filter_midway = format!(
            "void grid.addEventListener('bodyScroll', ({{top}}) => top > 1000 && grid.setGridOption('quickFilterText', '{filter}'))"
        );
        client.evaluate(&filter_midway).await;
        let table = client.ok("get_table", json!({"scroll": true, "limit": 200})).await;
        let rows = Value::from_iter(table.lines().filter_map(|row| serde_json::from_str::<Value>(row).ok()));
        assert_eq!(rows, own_rows(&client).await, "{filter}");
        lacks(table, "changed");
    }
}

#[tokio::test]
async fn the_filter_fields_of_an_empty_grid_are_no_row() {
    let (_server, _site, client) =
        on_page(&ORDERS.replace("editable: true", "filter: true, floatingFilter: true")).await;
    client.ok("wait_for", json!({"text": "A-12"})).await;
    client.ok("type_text", json!({"selector": "[aria-label='Ref Filter Input']", "text": "none"})).await;
    client.ok("wait_for", json!({"text": "A-12", "gone": true})).await;
    assert!(client.ok_without_arguments("get_table").await.starts_with("0 rows"));
}
