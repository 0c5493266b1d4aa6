//! Reading, importing and exporting workbooks.

use serde_json::{Value, json};

use super::{OFFICE, archive, relationships, serve, upload, with};
use crate::harness::{ALLOW_ALL_TYPED, Client, Setup, has, lacks, text};

/// The style 1 is a date, and 2 has five digits.
const STYLES: &str = "<styleSheet><numFmts><numFmt numFmtId='164' formatCode='00000'/></numFmts>\
    <cellXfs><xf numFmtId='0'/><xf numFmtId='14'/><xf numFmtId='164'/></cellXfs></styleSheet>";

pub(super) fn sheet(rows: &str, after: &str) -> String {
    format!("<worksheet><sheetData>{rows}</sheetData>{after}</worksheet>")
}

/// Each sheet has a name, a state and its XML. There is one shared string.
pub(super) fn workbook(sheets: &[(&str, &str, &str)], shared: &str) -> Vec<u8> {
    let paths = Vec::from_iter((0..sheets.len()).map(|place| format!("xl/worksheets/{place}.xml")));
    let listed = sheets.iter().enumerate().map(|(place, (name, state, _))| {
        format!("<sheet name='{name}' state='{state}' sheetId='{}' r:id='r{place}'/>", place + 1)
    });
    let listed = String::from_iter(listed);
    let main = format!("<workbook xmlns:r='{OFFICE}'><sheets>{listed}</sheets><calcPr fullCalcOnLoad='1'/></workbook>");
    let related = relationships(&Vec::from_iter(paths.iter().map(|path| ("worksheet", &path[3..]))));
    let root = relationships(&[("officeDocument", "xl/workbook.xml")]);
    let strings = format!("<sst><si><t>{shared}</t></si></sst>");
    let mut parts = vec![
        ("_rels/.rels", root.as_str()),
        ("xl/workbook.xml", &main),
        ("xl/_rels/workbook.xml.rels", &related),
        ("xl/styles.xml", STYLES),
        ("xl/sharedStrings.xml", &strings),
    ];
    parts.extend(paths.iter().zip(sheets).map(|(path, (_, _, xml))| (path.as_str(), *xml)));
    archive(&parts)
}

fn words(number: u32, words: &[&str]) -> String {
    let cells = words.iter().map(|word| format!("<c t='inlineStr'><is><t>{word}</t></is></c>"));
    format!("<row r='{number}'>{}</row>", String::from_iter(cells))
}

fn stock() -> String {
    let rows = [
        &words(1, &["Stock, March"]),
        &words(3, &["city", "id", "zip", "since", "total"]),
        "<row r='4'><c r='A4' t='s'><v>0</v></c><c r='B4'><v>89014103211118510720</v></c><c r='C4' s='2'><v>1234</v></c>\
         <c r='D4' s='1'><v>45351</v></c><c r='E4'><f>1+0.1</f><v>1.1000000000000001</v></c></row>",
        "<row r='5' hidden='1'><c r='B5'><v>7</v></c><c r='C5' t='b'><v>1</v></c><c r='D5' t='e'><v>#DIV/0!</v></c>\
         <c r='E5'><f>IF(B5&lt;9,1,2)</f><v>0</v></c></row>",
        "<row r='6'><c r='B6'><v>8</v></c></row>",
    ];
    sheet(&rows.concat(), "<mergeCells><mergeCell ref='A1:E1'/><mergeCell ref='A4:A5'/></mergeCells>")
}

async fn data(client: &Client, collection: &str) -> String {
    let listed = client.value("store_list", json!({"collection": collection, "sort": "created_at"})).await;
    Value::from_iter(listed["items"].as_array().unwrap().iter().map(|item| item["data"].clone())).to_string()
}

#[tokio::test]
async fn a_workbook_is_read_by_sheet() {
    let (_server, client) = serve().await;
    let secret = sheet(&words(2, &["margin"]), "");
    let file = workbook(&[("Stock", "visible", &stock()), ("Costs", "hidden", &secret)], "Lyon");
    let file = upload(&client, "stock.xlsx", file).await;
    let read = client.value("read_file", file.clone()).await;
    let expected = [
        "--- Sheet \"Stock\" ---",
        "1 | Stock, March |",
        "3 | city | id | zip | since | total |",
        "4 | Lyon | 89014103211118510720 | 01234 | 2024-02-29 | 1.1 |",
        "5 | Lyon | 7 | true | #DIV/0! | =IF(B5<9,1,2) |",
        "6 |  | 8 |",
        "--- Sheet \"Costs\", hidden ---",
    ];
    assert_eq!(Vec::from_iter(text(&read["content"]).lines()), expected);
    for note in [
        "filtered out are included",
        "merged across rows",
        "without their results",
        "more than 15 digits",
        "Hidden sheets",
    ] {
        has(read["notes"].to_string(), note);
    }
    has(client.ok("read_file", with(&file, "sheet", "costs")).await, "2 | margin |");
    has(client.error("read_file", with(&file, "sheet", "Sales")).await, r#"["Stock","Costs"]"#);
}

#[tokio::test]
async fn a_sheet_imports_with_the_values_that_it_shows() {
    let (_server, client) = serve().await;
    let other = sheet(&(words(1, &["name"]) + &words(2, &["Ada"])), "");
    let sheets = [("Empty", "visible", &*sheet("", "")), ("Stock", "visible", &stock()), ("Old", "hidden", &other)];
    let file = with(&upload(&client, "stock.xlsx", workbook(&sheets, "Lyon")).await, "collection", "c");
    let imported = client.value("store_import", file).await;
    assert_eq!([&imported["sheet"]["name"], &imported["key_field"]], ["Stock", "id"]);
    has(imported["sheet"]["notes"].to_string(), "without their results");
    let expected = [
        r#"{"city":"Lyon","id":89014103211118510720,"zip":"01234","since":"2024-02-29","total":1.1}"#,
        r##"{"city":"Lyon","id":7,"zip":true,"since":"#DIV/0!","total":"=IF(B5<9,1,2)"}"##,
        r#"{"city":null,"id":8,"zip":null,"since":null,"total":null}"#,
    ];
    assert_eq!(data(&client, "c").await, format!("[{}]", expected.join(",")));
}

#[tokio::test]
async fn of_several_sheets_none_is_imported_unless_it_is_named() {
    let (_server, client) = serve().await;
    let [north, south] = ["Ada", "Ben"].map(|name| sheet(&(words(1, &["name"]) + &words(2, &[name])), ""));
    let file = workbook(&[("North", "visible", &north), ("South", "visible", &south)], "");
    let file = with(&upload(&client, "staff.xlsx", file).await, "collection", "c");
    has(client.error("store_import", file.clone()).await, "Give one of these as sheet.\n[\"North\",\"South\"]");
    for name in ["North", "South"] {
        assert_eq!(client.value("store_import", with(&file, "sheet", name)).await["replaced"], 0);
    }
    assert_eq!(data(&client, "c").await, r#"[{"name":"Ada"},{"name":"Ben"}]"#);

    has(client.error("store_import", with(&file, "format", "csv")).await, "set format to xlsx");
    let page = upload(&client, "page.xlsx", b"<html>Sign in</html>".to_vec()).await;
    has(client.error("store_import", with(&page, "collection", "c")).await, "not an .xlsx workbook");
}

#[tokio::test]
async fn an_exported_workbook_keeps_text_and_digits_and_holds_no_formula() {
    let server = Setup::new(&format!("{ALLOW_ALL_TYPED}[servers.workspace]\nquota_mb = 1"), &[]).serve().await;
    let client = server.client();
    let record = "{zip: '01234', sum: -1.5, ok: true, card: 4111111111111111n, '=h': '=1+1', tags: ['a']}";
    client.script(&format!("g.store.put('c', '@k', {record})")).await;
    let export = json!({"collection": "c", "path": "outputs/all.xlsx"});
    assert_eq!(client.value("store_export", export.clone()).await["exported"], 1);
    let imported = client.ok("store_import", with(&export, "collection", "back")).await;
    // A formula would have no result, and the import would say so.
    lacks(imported, "formulas");
    assert_eq!(
        data(&client, "back").await,
        r#"[{"zip":"01234","sum":-1.5,"ok":true,"card":"4111111111111111","=h":"=1+1","tags":"[\"a\"]"}]"#
    );

    client.script("g.store.put('c', 'long', {zip: 'x'.repeat(32768)})").await;
    has(client.error("store_export", export).await, "at most 32767 characters, and B3 has more");
}

#[tokio::test]
async fn an_exported_workbook_keeps_to_the_quota() {
    let server = Setup::new(&format!("{ALLOW_ALL_TYPED}[servers.workspace]\nquota_mb = 1"), &[]).serve().await;
    let client = server.client();
    let noise = "Array.from({length: 3000}, () => Math.random().toString(36).slice(2, 12)).join('')";
    client.script(&format!("for (let n = 0; n < 80; n++) g.store.put('large', 'k' + n, {noise})")).await;
    has(client.error("store_export", json!({"collection": "large", "path": "outputs/large.xlsx"})).await, "quota");
}
