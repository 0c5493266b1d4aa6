//! `read_file` of a PDF.

use serde_json::json;

use super::{serve, upload, with};
use crate::harness::{has, lacks, on_page};

const PICTURE: &str = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q";

/// Each page has its drawing and the rest of its dictionary.
fn pdf(pages: &[(&str, &str)], trailer: &str) -> Vec<u8> {
    let kids = String::from_iter((0..pages.len()).map(|place| format!("{} 0 R ", 4 + 2 * place)));
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 600 800] >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".to_owned(),
    ];
    for (drawing, more) in pages {
        let contents = objects.len() + 2;
        let resources = "/Resources << /Font << /F 3 0 R >> >>";
        objects.push(format!("<< /Type /Page /Parent 2 0 R {resources} /Contents {contents} 0 R {more} >>"));
        objects.push(format!("<< /Length {} >>\nstream\n{drawing}\nendstream", drawing.len()));
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (place, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", place + 1);
    }
    let size = objects.len() + 1;
    format!("{file}{table}trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{}\n%%EOF\n", file.len()).into()
}

fn says(text: &str) -> String {
    format!("BT /F 12 Tf 50 700 Td ({text}) Tj ET")
}

#[tokio::test]
async fn a_pdf_is_read_by_page() {
    let (_server, client) = serve().await;
    let pages = [(&*says(r"Cr\350me, 12 \200"), ""), (&says("Second"), "/Rotate 90"), (&says("Third"), "")];
    let file = upload(&client, "download", pdf(&pages, "")).await;
    assert_eq!(
        client.ok("read_file", file.clone()).await,
        "--- Page 1 of 3 ---\nCrème, 12 €\n--- Page 2 of 3 ---\nSecond\n--- Page 3 of 3 ---\nThird"
    );
    assert_eq!(client.ok("read_file", with(&file, "pages", "3-9")).await, "--- Page 3 of 3 ---\nThird");
    has(client.ok("read_file", with(&file, "limit", 5)).await, "call again with offset 5");
    has(client.error("read_file", with(&file, "pages", "4")).await, "last page is 3");
    has(client.error("read_file", with(&file, "pages", "2-1")).await, "such as 3-5");
    has(client.ok("search_files", json!({"query": "Catalog"})).await, "uploads/download was not searched");
}

#[tokio::test]
async fn a_scan_says_so_unless_its_text_was_recognised() {
    let (_server, client) = serve().await;
    let stamped = format!("{PICTURE} {}", says("Received"));
    let recognised = format!("{PICTURE} 3 Tr {}", says(&"word ".repeat(21)));
    let file = pdf(&[(PICTURE, ""), (&stamped, ""), (&recognised, "")], "");
    let read = client.value("read_file", upload(&client, "scan.pdf", file).await).await;
    let notes =
        ["A picture, probably a scan, fills pages 1, 2. Text in a picture is not read.", "There is no text on page 1."];
    assert_eq!(read["notes"], json!(notes));
    has(read["content"].to_string(), "word word");
}

#[tokio::test]
async fn a_forms_values_and_comments_are_read_and_what_lies_off_the_page_is_not() {
    let (_server, client) = serve().await;
    let field = "<< /Subtype /Widget /FT /Tx /V (Ada) /Rect [150 694 300 712] >>";
    let boxes = "<< /Subtype /Widget /AS /Yes /Rect [320 694 338 712] >> << /Subtype /Widget /AS /Off /Rect [400 694 418 712] >>";
    let comment = "<< /Subtype /Text /Contents <FEFF00C9007400E9> /Rect [0 0 9 9] >>";
    let drawing = format!("{} BT /F 12 Tf 50 900 Td (Outside) Tj ET", says("Name:"));
    let file = pdf(&[(&drawing, &format!("/Annots [{field} {boxes} {comment}]"))], "");
    let text = client.ok("read_file", upload(&client, "form.pdf", file).await).await;
    assert_eq!(Vec::from_iter(text.split_whitespace().skip(6)), ["Name:", "Ada", "☒", "☐", "[Comment:", "Été]"]);
}

#[tokio::test]
async fn a_locked_pdf_says_so() {
    let (_server, client) = serve().await;
    let hash = "ab".repeat(32);
    let lock = format!("/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{hash}> /U <{hash}> >>");
    let locked = upload(&client, "locked.pdf", pdf(&[(&says("A"), "")], &lock)).await;
    has(client.error("read_file", locked).await, "is encrypted");
}

#[tokio::test]
async fn a_damaged_pdf_says_so() {
    let (_server, client) = serve().await;

    let plain = String::from_utf8(pdf(&[(&says("A"), "")], "")).unwrap();
    let garbled = plain.replace("<< /Length", "<< /Filter /FlateDecode /Length");
    has(client.ok("read_file", upload(&client, "garbled.pdf", garbled.into()).await).await, "the file is damaged");
}

#[tokio::test]
async fn a_pdf_that_is_cut_off_says_so() {
    let (_server, client) = serve().await;

    let whole = pdf(&[(&says("First"), ""), (&says("Second"), "")], "");
    let end = whole.windows(6).position(|window| window == b"Second").unwrap();
    let text = client.ok("read_file", upload(&client, "cut.pdf", whole[..end].to_vec()).await).await;
    has(&text, "First");
    has(text, "seems to be cut off");
    lacks(client.ok("read_file", upload(&client, "whole.pdf", whole).await).await, "cut off");
}

#[tokio::test]
async fn a_table_that_chromium_prints_keeps_each_value_under_its_heading() {
    let html = "<meta charset=utf-8><h1>Office finances</h1><table width=100%>\
        <tr><td>Item<td>Debit<td>Credit<tr><td>Café rent<td>1,200.50<td><tr><td>Salary<td><td>3,000.00</table>\
        <p style='break-before: page'>Area: 10<sup>2</sup>";
    let (_server, _site, client) = on_page(html).await;
    client.ok("print_pdf", json!({"path": "outputs/a.pdf"})).await;
    let text = client.ok("read_file", json!({"path": "outputs/a.pdf"})).await;
    let column = |word: &str| {
        let line = text.lines().find(|line| line.contains(word)).unwrap_or_else(|| panic!("no {word} in {text}"));
        line.split(word).next().unwrap().chars().count()
    };
    assert_eq!(["Café rent", "1,200.50", "3,000.00"].map(column), ["Item", "Debit", "Credit"].map(column), "{text}");
    has(&text, "Office finances");
    has(text, "--- Page 2 of 2 ---\nArea: 10^2");
}
