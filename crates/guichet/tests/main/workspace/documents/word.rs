//! `read_file` of a Word document.

use serde_json::json;

use super::{OFFICE, archive, relationships, serve, upload};
use crate::harness::text;

const STYLES: &str = "<w:style w:styleId='Titre1'><w:name w:val='heading 1'/></w:style>\
    <w:style w:styleId='Clause'><w:basedOn w:val='Titre1'/><w:pPr><w:numPr><w:numId w:val='1'/></w:numPr></w:pPr></w:style>";
const NUMBERING: &str = "<w:abstractNum w:abstractNumId='0'>\
    <w:lvl w:ilvl='0'><w:start w:val='4'/><w:numFmt w:val='decimal'/><w:lvlText w:val='%1.'/></w:lvl>\
    <w:lvl w:ilvl='1'><w:start w:val='1'/><w:numFmt w:val='lowerRoman'/><w:lvlText w:val='%1(%2)'/></w:lvl>\
    </w:abstractNum><w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num>";

fn run(text: &str) -> String {
    format!("<w:r><w:t>{text}</w:t></w:r>")
}

fn paragraph(text: &str) -> String {
    format!("<w:p>{}</w:p>", run(text))
}

pub(super) fn document(body: &str) -> Vec<u8> {
    let part = |root: &str, content: &str| {
        let word = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
        format!("<w:{root} xmlns:w='{word}' xmlns:r='{OFFICE}'>{content}</w:{root}>")
    };
    let footnotes = format!("<w:footnote w:id='0'/><w:footnote w:id='7'>{}</w:footnote>", paragraph("Before tax."));
    let comments = format!("<w:comment w:id='0' w:author='Ada'>{}</w:comment>", paragraph("Too long?"));
    let related = relationships(&[
        ("hyperlink", "https://shop.example/terms"),
        ("styles", "styles.xml"),
        ("numbering", "numbering.xml"),
        ("footnotes", "footnotes.xml"),
        ("comments", "comments.xml"),
        ("header", "/word/header1.xml"),
        ("header", "header1.xml"),
    ]);
    archive(&[
        ("_rels/.rels", &relationships(&[("officeDocument", "word/document.xml")])),
        ("word/_rels/document.xml.rels", &related),
        ("word/styles.xml", &part("styles", STYLES)),
        ("word/numbering.xml", &part("numbering", NUMBERING)),
        ("word/footnotes.xml", &part("footnotes", &footnotes)),
        ("word/comments.xml", &part("comments", &comments)),
        ("word/header1.xml", &part("hdr", &paragraph("Draft"))),
        ("word/document.xml", &part("document", &format!("<w:body>{body}</w:body>"))),
    ])
}

#[tokio::test]
async fn a_contract_is_read_with_its_numbers_notes_and_changes() {
    let (_server, client) = serve().await;
    let clause = |text: &str| format!("<w:p><w:pPr><w:pStyle w:val='Clause'/></w:pPr>{}</w:p>", run(text));
    let item = |runs: &[&str]| {
        format!("<w:p><w:pPr><w:numPr><w:ilvl w:val='1'/><w:numId w:val='1'/></w:numPr></w:pPr>{}</w:p>", runs.concat())
    };
    let body = [
        clause("Price"),
        item(&[&run("It is 9"), &run("00"), "<w:r><w:footnoteReference w:id='7'/></w:r>"]),
        item(&[
            &run("Pay in "),
            "<w:del><w:r><w:delText>30</w:delText></w:r></w:del>",
            &format!("<w:ins>{}</w:ins><w:ins>{}</w:ins>", run("6"), run("0")),
            "<w:r><w:commentReference w:id='0'/></w:r>",
        ]),
        clause("Terms"),
        item(&[
            &format!("<w:hyperlink r:id='r0'>{}</w:hyperlink>", run("Online")),
            "<w:r><w:instrText>PAGE</w:instrText></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>Obey</w:t></w:r>",
        ]),
    ];
    let read = client.value("read_file", upload(&client, "a.docx", document(&body.concat())).await).await;
    let expected = [
        "# 4. Price",
        "  4(i) It is 900[^1]",
        "  4(ii) Pay in <del>30</del><ins>60</ins>[^comment 1]",
        "# 5. Terms",
        "  5(i) [Online](https://shop.example/terms)",
        "--- Footnotes ---",
        "[^1]: Before tax.",
        "--- Comments ---",
        "[^comment 1]: Ada: Too long?",
        "--- Page header ---",
        "Draft",
    ];
    assert_eq!(Vec::from_iter(text(&read["content"]).lines()), expected);
    let notes = [
        "Tracked changes that nobody has accepted yet are in <ins> and <del>.",
        "Text that is formatted as hidden was left out.",
    ];
    assert_eq!(read["notes"], json!(notes));
}

#[tokio::test]
async fn each_cell_of_a_word_table_is_in_its_column() {
    let (_server, client) = serve().await;
    let cell = |properties: &str, content: &str| format!("<w:tc><w:tcPr>{properties}</w:tcPr>{content}</w:tc>");
    let plain = |text: &str| cell("", &paragraph(text));
    let rows = [
        [plain("City"), plain("Item"), plain("Sum")].concat(),
        [cell("<w:vMerge w:val='restart'/>", &paragraph("Lyon")), plain("a|b"), plain("1")].concat(),
        [cell("<w:vMerge/>", "<w:p/>"), cell("", &(paragraph("two") + &paragraph("lines"))), plain("2")].concat(),
        [cell("<w:gridSpan w:val='2'/>", &paragraph("Total")), format!("<w:sdt>{}</w:sdt>", plain("3"))].concat(),
    ];
    let table = format!("<w:tbl>{}</w:tbl>", rows.map(|row| format!("<w:tr>{row}</w:tr>")).concat());
    let text = client.ok("read_file", upload(&client, "a.docx", document(&table)).await).await;
    let expected = ["| City | Item | Sum |", r"| Lyon | a\|b | 1 |", "| Lyon | two<br>lines | 2 |", "| Total |  | 3 |"];
    assert_eq!(Vec::from_iter(text.lines().take(4)), expected);
}
