//! The operator is not asked about a page action that would fail.

use guichet_testkit::Site;
use serde_json::{Value, json};

use crate::harness::{Client, NO_WAIT, Server, Setup, has};

const PAGE: &str = "<button id=ready>Ready</button><button id=off disabled>Off</button><button id=unseen hidden>Unseen</button>
    <div style='position: relative'><button id=under>Under</button><div style='position: absolute; inset: 0'></div></div>
    <input id=field onfocus=\"fetch('/touched')\"><input id=locked disabled><div inert><input id=behind></div>
    <select id=list onchange=\"fetch('/touched')\"><option>Tea<option>Rum</select>
    <input id=box type=checkbox><input id=stuck type=checkbox disabled><input id=radio type=radio checked><input id=file type=file>";

async fn on_page() -> (Server, Site, Client) {
    let site = Site::http().await;
    let server = Setup::new(NO_WAIT, &[&site.pattern()]).serve().await;
    let client = server.client();
    client.show(&site, PAGE).await;
    assert_eq!(client.send("PUT", "/files/uploads/bill.txt", "Pay.").await.status, 201);
    (server, site, client)
}

async fn each_fails_unasked(cases: &[(&str, Value, &str)]) {
    let (server, _site, client) = on_page().await;
    for (tool, arguments, cause) in cases {
        has(client.error(tool, arguments.clone()).await, cause);
    }
    assert_eq!(server.list_as_json(&["approvals", "list"]).await.len(), 0);
}

#[tokio::test]
async fn a_click_or_a_drag_that_cannot_land_is_not_asked_about() {
    each_fails_unasked(&[
        ("click", json!({"selector": "#under"}), "Something covers the element"),
        ("click", json!({"selector": "#off"}), "is disabled"),
        ("click", json!({"selector": "#unseen"}), "is not visible"),
        ("click", json!({"selector": "#missing"}), "No element matches"),
        ("drag", json!({"selector": "#ready", "to_selector": "#missing"}), "No element matches"),
        ("set_checked", json!({"selector": "#stuck"}), "is disabled"),
        ("set_checked", json!({"selector": "#radio", "checked": false}), "cannot be unchecked"),
    ])
    .await;
}

#[tokio::test]
async fn input_that_a_field_cannot_take_is_not_asked_about() {
    each_fails_unasked(&[
        ("type_text", json!({"selector": "#locked", "text": "a"}), "is disabled"),
        ("type_text", json!({"selector": "#behind", "text": "a"}), "does not take the focus"),
        ("type_text", json!({"selector": "#ready", "text": "a"}), "does not take text"),
        ("type_text", json!({"selector": "#field", "text": "a\nb"}), "holds one line"),
        ("press_key", json!({"selector": "#unseen", "key": "Enter"}), "does not take the focus"),
        ("select_option", json!({"selector": "#list", "value": "Gin"}), "no such option"),
        ("fill_form", json!({"fields": [{"selector": "#locked", "value": "a"}]}), "Field 1: The element is disabled"),
        ("upload_file", json!({"selector": "#file", "path": "uploads/missing.txt"}), "missing.txt"),
        (
            "upload_file",
            json!({"selector": "#file", "paths": ["uploads/bill.txt", "uploads/bill.txt"]}),
            "takes one file",
        ),
    ])
    .await;
}

#[tokio::test]
async fn an_action_that_can_be_done_is_asked_about_and_leaves_the_page_untouched() {
    let (server, site, client) = on_page().await;
    let cases = [
        ("click", json!({"selector": "#ready"})),
        ("drag", json!({"selector": "#ready", "to_selector": "#off"})),
        ("set_checked", json!({"selector": "#box"})),
        ("type_text", json!({"selector": "#field", "text": "a"})),
        ("press_key", json!({"selector": "#field", "key": "Enter"})),
        ("select_option", json!({"selector": "#list", "value": "Rum"})),
        (
            "fill_form",
            json!({"fields": [{"selector": "#box", "checked": true}, {"selector": "#locked", "value": "a"}]}),
        ),
        ("upload_file", json!({"selector": "#file", "path": "uploads/bill.txt"})),
    ];
    for (tool, arguments) in &cases {
        has(client.error(tool, arguments.clone()).await, "pending");
    }
    assert_eq!(server.list_as_json(&["approvals", "list"]).await.len(), cases.len());
    assert_eq!(site.hits("/touched").len(), 0);
}
