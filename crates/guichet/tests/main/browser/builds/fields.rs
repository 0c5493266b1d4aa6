//! Fields of every kind: what is put in is read back.

use serde_json::json;

use super::on_page;
use crate::harness::{Client, Server, has};

#[tokio::test]
async fn a_controlled_field_is_judged_by_what_its_framework_keeps() {
    // As React does it: an assignment is tracked and ignored, and the state is written back after each input.
    let page = "<input id=kept><input id=stuck><script>state = ''; let tracked = '';\
        const own = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value');\
        Object.defineProperty(kept, 'value', { get: own.get, set(text) { own.set.call(this, tracked = text) } });\
        kept.oninput = () => { if (kept.value !== tracked) state = kept.value; kept.value = state };\
        stuck.oninput = () => requestAnimationFrame(() => stuck.value = 'old')</script>";
    let (_server, _site, client) = on_page(page).await;
    for text in ["plain", "مرحبا שלום", "日本語 한국어", "नमस्ते 👩‍👩‍👧"] {
        client.type_text("#kept", text).await;
        assert_eq!(client.evaluate("state").await, json!(text).to_string());
    }
    has(client.error("type_text", json!({"selector": "#stuck", "text": "new"})).await, "It holds \"old\"");
}

async fn on_page_that_moves_the_focus() -> (Server, Client) {
    let boxes = "<input maxlength=1 oninput='nextSibling?.focus()'>".repeat(4);
    let page = format!(
        "<input id=a oninput='b.focus()'><button id=b onclick='document.title = `Pressed`'>Delete</button><p id=code>{boxes}</p>"
    );
    let (server, _site, client) = on_page(&page).await;
    (server, client)
}

#[tokio::test]
async fn keys_stop_when_the_focus_is_taken() {
    let (_server, client) = on_page_that_moves_the_focus().await;
    has(
        client.error("type_text", json!({"selector": "#a", "text": "a b"})).await,
        "The focus went to button \"Delete\"",
    );
    has(
        client.error("type_text", json!({"selector": "#a", "text": "a", "submit": true})).await,
        "Enter was not pressed",
    );
    assert_eq!(client.evaluate("document.title").await, r#""""#);
}

#[tokio::test]
async fn keys_follow_a_row_of_code_boxes() {
    let (_server, client) = on_page_that_moves_the_focus().await;
    client.type_text("#code :first-child", "1234").await;
    assert_eq!(
        client.evaluate("[document.title, ...[...code.children].map((box) => box.value)].join()").await,
        "\",1,2,3,4\""
    );
}

const FORM: &str = "<form action=/sent method=post><label>Name <input name=name required></label><input id=day name=day type=date>\
    <select name=size aria-label=Size><option value=s>Small<option value=l>Large<option disabled>Huge</select>\
    <select name=extras multiple><option>Milk<option>Sugar<option>Lemon</select>\
    <input id=gift name=gift type=checkbox hidden><label for=gift>Gift</label>\
    <input type=radio name=by value=post checked><input type=radio name=by value=hand><button>Order</button></form>";
const FORM_DATA: &str = "String(new URLSearchParams(new FormData(document.forms[0])))";

#[tokio::test]
async fn a_form_that_is_filled_in_one_call_is_listed_with_its_values() {
    let (_server, site, client) = on_page(FORM).await;
    let fields = json!([
        {"selector": "[name=name]", "value": "Zoé"},
        {"selector": "#day", "value": "2026-12-31"},
        {"selector": "[name=size]", "value": "large"},
        {"selector": "#gift", "checked": true},
        {"selector": "[value=hand]", "value": "true"},
    ]);
    has(client.ok("fill_form", json!({"fields": fields})).await, "Chose \"Large\" in combobox \"Size\".");
    client.ok("select_option", json!({"selector": "[name=extras]", "values": ["Lemon", "Milk"]})).await;
    let sent = "name=Zo%C3%A9&day=2026-12-31&size=l&extras=Milk&extras=Lemon&gift=on&by=hand";
    assert_eq!(client.evaluate(FORM_DATA).await, json!(sent).to_string());
    let listed = client.ok_without_arguments("get_forms").await;
    has(
        &listed,
        format!("form POST {}\n  textbox \"Name\" [ref=e1] name=\"name\" [required] value=\"Zoé\"", site.url("/sent")),
    );
    has(&listed, "checkbox \"Gift\" [ref=e5] name=\"gift\" [checked]");

    has(client.ok("set_checked", json!({"selector": "#gift"})).await, "was checked already");
    has(client.ok("set_checked", json!({"selector": "#gift", "checked": false})).await, "is unchecked");
}

#[tokio::test]
async fn a_choice_that_a_form_does_not_offer_is_an_error() {
    let (_server, _site, client) = on_page(FORM).await;
    client.ok("set_checked", json!({"selector": "[value=hand]"})).await;
    has(
        client.error("set_checked", json!({"selector": "[value=hand]", "checked": false})).await,
        "cannot be unchecked",
    );
    has(
        client.error("select_option", json!({"selector": "[name=size]", "value": "Tiny"})).await,
        "It has \"Small\", \"Large\"",
    );
    has(client.error("select_option", json!({"selector": "[name=size]", "value": "Huge"})).await, "option disabled");
    has(client.error("select_option", json!({"selector": "button", "value": "a"})).await, "not a <select>");
}

#[tokio::test]
async fn a_choice_that_the_page_undoes_is_an_error() {
    let page = "<input id=town><select id=country onchange='town.value = ``'><option>France<option>Spain</select>\
        <select id=fixed onchange='selectedIndex = 0'><option>One<option>Two</select><input id=never type=checkbox onclick='return false'>";
    let (_server, _site, client) = on_page(page).await;
    has(client.error("select_option", json!({"selector": "#fixed", "value": "Two"})).await, "did not keep the choice");
    has(client.error("set_checked", json!({"selector": "#never"})).await, "has not checked it");
    let fill = async |second| {
        client.error("fill_form", json!({"fields": [{"selector": "#town", "value": "Lyon"}, second]})).await
    };
    has(fill(json!({"selector": "#country", "value": "Spain"})).await, "the page then changed field 1");
    has(fill(json!({"selector": "#fixed", "value": "Two"})).await, "Field 2: The page did not keep the choice.");
    has(fill(json!({"selector": "#fixed"})).await, "Give each field a value");
}

#[tokio::test]
async fn a_code_editor_gets_its_text_as_a_paste_if_it_takes_one() {
    let (_server, _site, client) = on_page(
        "<div class=monaco-editor><textarea id=indents oninput='value += `}`'
           onpaste='value = event.clipboardData.getData(`text`); return false'>old</textarea>
         <textarea id=plain>old</textarea></div>",
    )
    .await;
    for field in ["indents", "plain"] {
        client.type_text(&format!("#{field}"), "if (a) {\n  b\n}").await;
        has(client.evaluate(&format!("{field}.value === 'if (a) {{\\n  b\\n}}'")).await, "true");
    }
}

#[tokio::test]
async fn a_page_hears_every_key_wherever_it_listens() {
    let listeners = [
        "field.onkeyup = count",
        "document.body.addEventListener('input', count)",
        "addEventListener('keydown', count, true)",
        "field.onfocus = () => document.addEventListener('keypress', count)",
    ];
    let (_server, site, client) = on_page("").await;
    for listener in listeners {
        client
            .show(
                &site,
                &format!("<input id=field><script>heard = 0; count = () => {{ heard++ }}; {listener}</script>"),
            )
            .await;
        client.type_text("#field", "green tea").await;
        assert_eq!(client.evaluate("heard").await, "9", "{listener}");
    }
}

#[tokio::test]
async fn a_closed_component_hears_the_keys_of_a_field_that_it_shows() {
    let page = "<key-counter id=host><input id=field></key-counter><script>heard = 0;\
        const root = host.attachShadow({mode: 'closed'}); root.innerHTML = '<p><slot>';\
        root.firstChild.onkeyup = () => { heard++ }</script>";
    let (_server, _site, client) = on_page(page).await;
    client.type_text("#field", "green tea").await;
    assert_eq!(client.evaluate("heard").await, "9");
}

#[tokio::test]
async fn a_page_that_hears_only_the_focus_leave_a_field_gets_its_turn_before_the_reply() {
    let page = "<input id=first onblur='second.oninput = \
        () => setTimeout(() => second.value = `reset`)'><input id=second>";
    let (_server, _site, client) = on_page(page).await;
    client.type_text("#first", "green").await;
    has(client.error("type_text", json!({"selector": "#second", "text": "tea"})).await, "It holds \"reset\"");
}

#[tokio::test]
async fn only_a_text_that_concerns_no_listener_and_no_guard_goes_in_without_a_key() {
    let (_server, site, client) = on_page("").await;
    // Chromium counts events with no listener. It does so late, but in their order, so the click is counted last.
    let count = "while (!performance.eventCounts.get('click')) await new Promise(requestAnimationFrame);\
        performance.eventCounts.get('keydown')";
    let count_keys = async |page: &str, text: &str| {
        client.show(&site, &format!("{page}<button id=last>Last</button>")).await;
        client.type_text("#field", text).await;
        client.ok("click", json!({"selector": "#last"})).await;
        client.evaluate(count).await
    };
    let cases = [
        ("<input id=field name=password>", "green tea"),
        ("<input id=field>", "green=tea"),
        ("<input id=field onfocus='void 0'>", "green tea"),
        ("<input id=field><iframe id=other></iframe><script>other.focus()</script>", "green tea"),
    ];
    for (page, text) in cases {
        assert_eq!(count_keys(page, text).await, "1", "{page} {text}");
    }
    // A page that is slow to take up the call gets a key too, so a busy machine may need several tries.
    for _ in 0..10 {
        if count_keys("<input id=field>", "green tea").await == "0" {
            return;
        }
    }
    panic!("A plain field got a key each time.");
}

#[tokio::test]
async fn a_text_that_a_dialog_held_back_does_not_go_in_afterwards() {
    // A timer would rule out the insertion by itself, so a message sets off the busy second and the dialog.
    let page = "<input id=field><script>channel = new MessageChannel(); channel.port1.onmessage = () => {\
        for (const end = Date.now() + 1000; Date.now() < end;); alert('Wait') }</script>";
    let (_server, _site, client) = on_page(page).await;
    client.evaluate("channel.port2.postMessage(0)").await;
    has(client.error("type_text", json!({"selector": "#field", "text": "tea"})).await, "A dialog is open");
    client.ok("handle_dialog", json!({"accept": true})).await;
    assert_eq!(client.evaluate("field.value").await, r#""""#);
}

#[tokio::test]
async fn typing_that_fails_does_not_count_as_a_person_using_the_page() {
    let (_server, _site, client) = on_page("<p id=text>Shop</p>").await;
    has(client.error("type_text", json!({"selector": "#text", "text": "tea"})).await, "does not take text");
    assert_eq!(client.evaluate("navigator.userActivation.hasBeenActive").await, "false");
}

#[tokio::test]
async fn a_text_area_that_nobody_listens_to_takes_lines_and_more_at_its_end() {
    let (_server, _site, client) = on_page("<textarea id=field>old</textarea>").await;
    client.type_text("#field", "one\r\n\n\ttwo").await;
    client.ok("type_text", json!({"selector": "#field", "text": " & three", "append": true})).await;
    assert_eq!(client.evaluate("field.value").await, r#""one\n\n\ttwo & three""#);
}

#[tokio::test]
async fn a_field_that_nobody_listens_to_takes_its_text_as_from_keys() {
    let page = "<input id=plain><input id=short maxlength=3><input id=amount type=number>";
    let (_server, _site, client) = on_page(page).await;
    client.type_text("#plain", "thé vert").await;
    assert_eq!(client.evaluate("navigator.userActivation.hasBeenActive").await, "true");
    let change = "plain.onchange = () => document.title = plain.value; plain.blur(); document.title";
    assert_eq!(client.evaluate(change).await, r#""thé vert""#);
    client.type_text("#amount", "-12.50").await;
    assert_eq!(client.evaluate("amount.value").await, r#""-12.50""#);
    has(client.error("type_text", json!({"selector": "#short", "text": "green"})).await, "It holds \"gre\"");
}

#[tokio::test]
async fn enter_in_a_text_area_is_not_reported_as_sending_unless_the_page_takes_it() {
    let page = "<form><textarea id=plain rows=1></textarea></form>\
        <textarea id=chat onkeydown='if (event.key === `Enter`) return value = ``, false'></textarea>";
    let (_server, _site, client) = on_page(page).await;
    let submit = async |selector: &str| {
        client.ok("type_text", json!({"selector": selector, "text": "Hi", "submit": true})).await
    };
    has(submit("#plain").await, "Pressed Enter, which added a line to the text area.");
    has(submit("#chat").await, "Pressed Enter.\n");
}
