//! Text in rich editors, at the caret and at the end, and under covers.

use serde_json::json;

use super::on_page;
use crate::harness::has;

const PARAGRAPHS: &str = "[...editor.children].map((line) => line.textContent)";

#[tokio::test]
async fn a_rich_editor_gets_a_paragraph_for_each_line_and_no_enter_key() {
    let page = "<div id=frame><div id=editor contenteditable onkeydown='if (event.key === `Enter`) document.title = `Sent`'>\
        <p>old</p></div></div>";
    let (_server, _site, client) = on_page(page).await;
    client.type_text("#frame", "one\r\ntwo words\n\nfour").await;
    assert_eq!(client.evaluate(PARAGRAPHS).await, json!(["one", "two words", "", "four"]).to_string());
    client.ok("type_text", json!({"selector": "#editor", "text": "\nfive", "append": true})).await;
    client.type_text("#editor > :first-child", "a\nb").await;
    assert_eq!(client.evaluate(PARAGRAPHS).await, json!(["a", "b", "two words", "", "four", "five"]).to_string());

    let many = Vec::from_iter((0..100).map(|number| format!("Line {number}")));
    client.type_text("#editor", &many.join("\n")).await;
    assert_eq!(client.evaluate(PARAGRAPHS).await, json!(many).to_string());
    assert_eq!(client.evaluate("document.title").await, r#""""#);
}

#[tokio::test]
async fn lines_that_an_editor_runs_together_are_an_error() {
    let page = "<div id=joins contenteditable onbeforeinput='return event.inputType !== `insertParagraph`'></div>\
        <textarea oninput='value = value.replace(`\\n`, ` `)'></textarea>";
    let (_server, _site, client) = on_page(page).await;
    for (selector, content) in [("#joins", "onetwo"), ("textarea", "one two")] {
        let error = client.error("type_text", json!({"selector": selector, "text": "one\ntwo"})).await;
        has(error, format!("It holds \"{content}\""));
    }
}

#[tokio::test]
async fn text_is_added_at_the_end_or_at_the_caret() {
    let page = "<input id=plain value=ab><input id=mail type=email value=ab><textarea id=lines>ab</textarea>\
        <div id=rich contenteditable><p><b>ab</b></p></div><input id=full value=ab maxlength=2><button>Go</button>";
    let (_server, _site, client) = on_page(page).await;
    has(client.error("type_text", json!({"text": "a"})).await, "No field has the focus");
    for id in ["plain", "mail", "lines", "rich"] {
        client.ok("type_text", json!({"selector": format!("#{id}"), "text": "d", "append": true})).await;
        client.ok("press_key", json!({"key": "ArrowLeft"})).await;
        client.ok("type_text", json!({"text": "c"})).await;
        client.ok("type_text", json!({"text": "e", "append": true})).await;
        assert_eq!(client.evaluate(&format!("{id}.value ?? {id}.textContent")).await, r#""abcde""#, "{id}");
    }
    has(client.error("type_text", json!({"selector": "#full", "text": "b", "append": true})).await, "does not hold");
    client.click("button").await;
    has(client.error("type_text", json!({"text": " "})).await, "The focus is on button \"Go\"");
}

#[tokio::test]
async fn a_cell_that_opens_a_field_at_the_first_key_gets_the_whole_text() {
    let page = "<div id=cell role=gridcell tabindex=0>old</div><canvas tabindex=0 onkeydown='document.title += event.key'></canvas>\
        <script>cell.onkeydown = (event) => { if (event.target !== cell) return; event.preventDefault();\
        cell.innerHTML = '<input>'; cell.firstChild.value = event.key; cell.firstChild.focus() }</script>";
    let (_server, _site, client) = on_page(page).await;
    client.click("#cell").await;
    client.ok("type_text", json!({"text": "125"})).await;
    client.click("canvas").await;
    has(client.ok("type_text", json!({"text": "abc"})).await, "nothing was read back");
    assert_eq!(client.evaluate("[cell.firstChild.value, document.title]").await, json!(["125", "abc"]).to_string());
}

#[tokio::test]
async fn a_code_editor_without_a_field_is_read_back_whole() {
    // As Monaco does it, the text is kept elsewhere, and is given only to the clipboard.
    let page = "<div class=monaco-editor style=height:99px><div class=native-edit-context id=keys tabindex=0></div></div>\
        <script>code = 'old'; let isAll = false; isLocked = false;\
        keys.onkeydown = (event) => { if (event.key !== 'Control') isAll = event.key === 'a'; return false };\
        keys.oncopy = (event) => { event.clipboardData.setData('text/plain', isAll ? code : ''); return false };\
        keys.onpaste = (event) => { if (!isLocked) code = (isAll ? '' : code) + event.clipboardData.getData('text'); return false }</script>";
    let (_server, _site, client) = on_page(page).await;
    client.type_text(".monaco-editor", "if a:\n  b").await;
    client.ok("type_text", json!({"selector": "#keys", "text": "\nc", "append": true})).await;
    assert_eq!(client.evaluate("isLocked = true; code").await, json!("if a:\n  b\nc").to_string());
    has(client.error("type_text", json!({"selector": "#keys", "text": "c"})).await, "does not hold the text");
}

const FORM: &str = "<form action=/sent><input id=field name=a><input id=day type=date></form>";
const COVER: &str = "<div id=cover style='position:fixed;inset:0'>Wait</div>\
    <script>onkeydown = (event) => { if (event.key === 'Escape') cover.remove() }</script>";

#[tokio::test]
async fn a_covered_field_takes_no_keys() {
    let (_server, site, client) = on_page(&format!("{FORM}{COVER}<script>field.focus()</script>")).await;
    let calls = [
        ("type_text", json!({"selector": "#field", "text": "a", "submit": true})),
        ("type_text", json!({"text": "a"})),
        ("press_key", json!({"key": "Enter"})),
        ("press_key", json!({"key": "ArrowDown"})),
        ("press_key", json!({"key": "Control+z"})),
    ];
    for (tool, arguments) in calls {
        has(client.error(tool, arguments).await, "is covered by div#cover \"Wait\"");
    }
    assert_eq!(site.hits("/sent").len(), 0);
    client.ok("press_key", json!({"key": "Escape"})).await;
    has(client.ok("type_text", json!({"selector": "#field", "text": "b", "submit": true})).await, "/sent?a=b");
}

#[tokio::test]
async fn a_field_in_a_covered_frame_takes_no_value() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", FORM);
    client.show(&site, &format!("<iframe src=/inner></iframe>{COVER}")).await;
    let date = json!({"selector": "#day", "frame": "f1", "text": "2026-12-31"});
    has(client.error("type_text", date.clone()).await, "is covered by div#cover");
    client.ok("press_key", json!({"key": "Escape"})).await;
    client.ok("type_text", date).await;
}

#[tokio::test]
async fn what_a_page_draws_over_its_own_field_is_no_cover() {
    let page = "<style>p { position: relative; width: 150px } p > :not(input) { position: absolute; inset: 0 }</style>\
        <p><input id=labelled><label for=labelled>Name</label><p><input id=hinted><span>Search</span>\
        <p><input id=tiny style='width:1px;opacity:0'><span>Choose</span><p style='height:2000px'><p><input id=low>\
        <div style='position:fixed;left:0;right:0;bottom:0;height:99px'>Cookies</div><p style='height:200px'>";
    let (_server, _site, client) = on_page(page).await;
    for id in ["labelled", "hinted", "tiny", "low"] {
        client.type_text(&format!("#{id}"), id).await;
        assert_eq!(client.evaluate(&format!("{id}.value")).await, json!(id).to_string());
    }
}

#[tokio::test]
async fn keys_that_a_field_refuses_are_noticed_though_it_held_that_text_already() {
    let (_server, _site, client) = on_page("<input type=number value=10 onkeydown='return false'>").await;
    client.click("input").await;
    has(client.error("type_text", json!({"text": "0"})).await, "does not hold the text");
}
