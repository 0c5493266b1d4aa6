//! Quill, Draft.js and Monaco.

use serde_json::json;

use crate::harness::{Client, has, on_page, ref_of};

const QUILL: &str = "<link rel=stylesheet href=/modules/quill/dist/quill.snow.css><script src=/modules/quill/dist/quill.js></script>\
    <div id=box><p>Old draft</p></div><script>quill = new Quill(box, {theme: 'snow', placeholder: 'Your reply'})</script>";

const DRAFT: &str = "<link rel=stylesheet href=/modules/draft-js/dist/Draft.css><div id=box></div>\
    <script src=/modules/react/umd/react.production.min.js></script>\
    <script src=/modules/react-dom/umd/react-dom.production.min.js></script>\
    <script src=/modules/immutable/dist/immutable.js></script><script src=/modules/draft-js/dist/Draft.js></script><script>\
    function Note() {\
      const start = () => Draft.EditorState.createWithContent(Draft.ContentState.createFromText('Old draft'));\
      const [editorState, onChange] = React.useState(start);\
      window.saved = editorState.getCurrentContent().getBlocksAsArray().map((block) => block.getText());\
      return React.createElement(Draft.Editor, {editorState, onChange});\
    }\
    ReactDOM.render(React.createElement(Note), box)</script>";

const MONACO: &str = "<div id=box style='height:300px'></div><script src=/modules/monaco-editor/min/vs/loader.js></script><script>\
    require.config({paths: {vs: '/modules/monaco-editor/min/vs'}});\
    const value = Array.from({length: 200}, (_, at) => at % 10 == 5 ? '' : `    step(${at + 1})`).join('\\n');\
    require(['vs/editor/editor.main'], () => editor = monaco.editor.create(box, {value, language: 'python'}))</script>";

async fn text_of(client: &Client, expression: &str) -> String {
    serde_json::from_str(&client.evaluate(expression).await).unwrap()
}

#[tokio::test]
async fn a_reply_is_written_in_quill_with_its_paragraphs_and_one_in_bold() {
    let (_server, _site, client) = on_page(QUILL).await;
    let outline = client.snapshot().await;
    let editor = ref_of(&outline, "textbox \"Your reply\"");
    client.ok("type_text", json!({"ref": editor, "text": "Dear Zoë,\nIt has shipped."})).await;
    client.ok("press_key", json!({"key": "Shift+Home"})).await;
    client.ok("click", json!({"ref": ref_of(&outline, "button \"bold\"")})).await;
    assert_eq!(
        text_of(&client, "quill.root.innerHTML").await,
        "<p>Dear Zoë,</p><p><strong>It has shipped.</strong></p>"
    );
    assert_eq!(client.ok("get_markdown", json!({"ref": editor})).await, "Dear Zoë,\n\n**It has shipped.**");
}

#[tokio::test]
async fn paragraphs_reach_the_model_of_draft_js_and_not_only_its_page() {
    let (_server, _site, client) = on_page(DRAFT).await;
    let editor = ref_of(&client.snapshot().await, "textbox");
    client.ok("type_text", json!({"ref": editor, "text": "One\nTwo"})).await;
    client.ok("type_text", json!({"ref": editor, "text": "\nThree", "append": true})).await;
    client.ok("press_key", json!({"key": "Control+Home"})).await;
    client.ok("type_text", json!({"text": "Intro\n"})).await;
    assert_eq!(client.evaluate("saved").await, json!(["Intro", "One", "Two", "Three"]).to_string());
}

#[tokio::test]
async fn a_file_in_monaco_is_read_whole_and_written() {
    let (_server, _site, client) = on_page(MONACO).await;
    client.ok("wait_for", json!({"text": "step(200)", "timeout_ms": 30_000})).await;
    let outline = client.snapshot().await;
    has(&outline, "the first 500 of");
    let editor = json!({"ref": ref_of(&outline, "textbox")});
    let whole = text_of(&client, "editor.getValue()").await;
    assert_eq!(client.ok("get_text", editor.clone()).await, whole);

    // A page that bundles Monaco has no such global, and its lines are read by scrolling.
    client.evaluate("void (window.monaco = undefined)").await;
    has(client.snapshot().await, "lines of the editor are drawn");
    assert_eq!(client.ok("get_text", editor.clone()).await, whole);

    let program = "def total(items):\n    return sum(item[\"price\"] for item in items)\n";
    client.ok("type_text", json!({"ref": editor["ref"], "text": program})).await;
    assert_eq!(text_of(&client, "editor.getValue()").await, program);
}
