//! What each answer lets through, and what the operator and the agent are told.

use guichet_testkit::wait_until;
use serde_json::json;

use super::{CONFIRM_SENDS, FETCH, FORM, arrived, serve};
use crate::harness::{NO_WAIT, has, lacks, text};

#[tokio::test]
async fn the_agent_types_freely_and_the_form_waits_with_its_passwords_masked() {
    let (server, site, client) = serve("").await;
    let page = "<form method=post action=/order><input id=to name=to><input id=pin type=password name=code>
        <input type=hidden name=old_password value=abc><button id=go>Order</button></form>";
    client.show(&site, page).await;
    tokio::join!(client.type_text("#to", "Ada"), server.answer(&["allow", "--site", "--confirm-sends"]));
    client.type_text("#pin", "correct h0rse").await;

    let (denied, request) = tokio::join!(client.click("#go"), server.answer_send(&["deny", "--reason", "Wrong shop."]));
    let fields = json!({"to": "Ada", "code": "[masked]", "old_password": "[masked]"});
    assert_eq!(request["arguments"], json!({"method": "POST", "url": site.url("/order"), "fields": fields}));
    assert_eq!(request["page"], site.url("/page"));
    has(&denied, format!("Denied and not sent: POST {}", site.url("/order")));
    has(denied, "Wrong shop.");
    has(client.snapshot().await, "Ada");
    assert_eq!(arrived(&site, "/order"), [""; 0]);

    let (sent, _) = tokio::join!(client.click("#go"), server.answer_send(&["allow"]));
    has(&sent, format!("Allowed and sent: POST {}", site.url("/order")));
    has(sent, format!("The page went to {}", site.url("/order")));
    assert_eq!(arrived(&site, "/order"), ["POST"]);
    assert_eq!(server.send_decisions(2).await, ["denied", "allowed_once"]);
    has(server.send_rows(2).await[0].to_string(), "Ada");
    lacks(server.text_of_all_files(), "h0rse");
}

#[tokio::test]
async fn the_click_that_gets_the_answer_has_its_send_held_unless_the_answer_is_a_plain_one() {
    let (server, site, client) = serve("").await;
    for (name, answer) in [("once", &["allow"][..]), ("site", &["allow", "--site"])] {
        let client = client.in_conversation(name);
        client.show(&site, FORM).await;
        tokio::join!(client.click("#go"), server.answer(answer));
    }
    assert_eq!(arrived(&site, "/order").len(), 2);

    client.show(&site, FORM).await;
    let operator = async {
        server.answer(&["allow", "--site", "--confirm-sends"]).await;
        server.answer_send(&["deny"]).await
    };
    has(tokio::join!(client.click("#go"), operator).0, "Denied and not sent");
    assert_eq!(arrived(&site, "/order").len(), 2);

    // The other conversation shares this Chromium, and keeps its own terms.
    let other = client.in_conversation("site");
    other.show(&site, FETCH).await;
    other.click("#go").await;
    assert_eq!(arrived(&site, "/order").len(), 3);
}

#[tokio::test]
async fn only_a_call_that_was_approved_singly_sends_unasked() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    client.show(&site, FORM).await;
    let post =
        |path: &str| format!("fetch('{path}', {{method: 'POST'}}).then((answer) => answer.status, () => 'failed')");
    let single = "/single";
    let session = "/session";
    let denied = "/denied";
    let source = post(single);
    has(tokio::join!(client.evaluate(&source), server.answer(&["allow"])).0, "200");
    assert_eq!(arrived(&site, single), ["POST"]);

    // What was denied does not get out under a later approval of something else.
    client.show(&site, &FETCH.replace("/order", denied)).await;
    tokio::join!(client.click("#go"), server.answer_send(&["deny"]));
    for (path, answer) in [(denied, &["allow"][..]), (session, &["allow", "--session"])] {
        let operator = async {
            server.answer(answer).await;
            server.answer_send(&["deny"]).await
        };
        let source = post(path);
        has(tokio::join!(client.evaluate(&source), operator).0, "Denied and not sent");
        assert_eq!(arrived(&site, path), [""; 0]);
    }
}

#[tokio::test]
async fn a_plain_answer_for_the_session_does_not_undo_confirming() {
    let (server, site, client) = serve("").await;
    client.show(&site, FORM).await;
    tokio::join!(client.click("input"), server.answer(&["allow", "--session"]));
    tokio::join!(client.type_text("input", "rum"), server.answer(&["allow", "--site", "--confirm-sends"]));
    tokio::join!(client.click("#go"), server.answer_send(&["deny"]));
    assert_eq!(arrived(&site, "/order"), [""; 0]);
}

#[tokio::test]
async fn a_scripts_click_has_its_send_held() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    client.show(&site, FORM).await;
    let operator = async {
        server.answer(&["allow"]).await;
        server.answer_send(&["deny"]).await
    };
    has(tokio::join!(client.script("return (await g.dom.click('#go')).events"), operator).0, "denied");
    assert_eq!(arrived(&site, "/order"), [""; 0]);
}

#[tokio::test]
async fn a_background_tasks_click_waits_for_the_answer_on_its_send() {
    let (server, site, client) =
        serve(&format!("{NO_WAIT}[[rules]]\ntool = 'execute_script'\ndecision = 'allow'\n{CONFIRM_SENDS}")).await;
    client.show(&site, FORM).await;
    let script = "await g.dom.click('#go'); await g.nav.navigateToUrl(args.next)";
    client
        .ok("execute_script", json!({"script": script, "args": {"next": site.url("/next")}, "background": true}))
        .await;
    server.held_send().await;
    // A click that waited only `wait_seconds` would have come back by the end of this.
    has(client.error("wait_for", json!({"text": "never", "timeout_ms": 1500})).await, "the operator to answer");
    assert_eq!(arrived(&site, "/next"), [""; 0]);
    server.answer_send(&["allow"]).await;
    site.await_hit("/next").await;
    assert_eq!(arrived(&site, "/order"), ["POST"]);
}

#[tokio::test]
async fn a_late_approval_still_sends_and_the_agent_is_told_each_step() {
    let (server, site, client) = serve(&format!("{NO_WAIT}{CONFIRM_SENDS}")).await;
    for (page, count) in [(FORM, 1), (FETCH, 2)] {
        client.show(&site, page).await;
        let held = client.click("#go").await;
        has(&held, format!("Held for the operator: POST {}", site.url("/order")));
        has(&held, "do not repeat the action");
        has(&held, "Tell the user to answer it at http://");
        lacks(held, "guichet");
        if page == FORM {
            has(client.error("snapshot", json!({})).await, "until the operator has answered");
            has(client.error("click", json!({"selector": "#go"})).await, "until the operator has answered");
        }
        assert_eq!(arrived(&site, "/order").len(), count - 1);
        let (told, _) =
            tokio::join!(client.ok("wait_for", json!({"timeout_ms": 20_000})), server.answer_send(&["allow"]));
        has(told, "Allowed and sent");
        wait_until("the order", async || arrived(&site, "/order").len() == count).await;
    }
}

#[tokio::test]
async fn an_answer_for_the_session_covers_one_method_path_and_graphql_operation() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    let page = "<input id=what><button id=go onclick=\"const [method, path, query] = what.value.split('|');
        fetch(path, {method, body: JSON.stringify({query, operationName: 'Find'})})\">Go</button>";
    client.show(&site, page).await;
    client.type_text("#what", "POST|/api|query Find { a(q: 1) }").await;
    let (_, request) = tokio::join!(client.click("#go"), server.answer_send(&["allow", "--session"]));
    assert_eq!(request["operation"], format!("POST {} (query Find {{ a }})", site.url("/api")));
    client.type_text("#what", "POST|/api|query Find { a(q: 2) }").await;
    client.click("#go").await;
    assert_eq!(arrived(&site, "/api").len(), 2);

    for other in ["PUT|/api|query Find { a }", "POST|/api/b|query Find { a }", "POST|/api|mutation Find { a }"] {
        client.type_text("#what", other).await;
        let operator = async {
            let request = server.held_send().await;
            has(
                server.fails(&["approvals", "allow", "--always", text(&request["id"])]).await,
                "not an ordinary page action",
            );
            server.answer_send(&["deny"]).await
        };
        tokio::join!(client.click("#go"), operator);
    }
    assert_eq!(arrived(&site, "/api").len(), 2);
    assert_eq!(
        server.send_decisions(5).await,
        ["allowed_for_session", "allowed_for_session", "denied", "denied", "denied"]
    );
}

#[tokio::test]
async fn what_the_operator_sends_during_a_takeover_is_not_held() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    let console = server.console().await;
    let about = "?agent=local&conversation=default";
    client.show(&site, "<input oninput=\"fetch('/' + value, {method: 'POST'})\">").await;
    client.click("input").await;
    console.press(&format!("/browser/take-over{about}")).await;
    console.post(&format!("/browser/command{about}"), json!({"kind": "text", "text": "x"})).await;
    site.await_hit("/x").await;
    console.press(&format!("/browser/hand-back{about}")).await;
    tokio::join!(client.type_text("input", "y"), server.answer_send(&["deny"]));
    assert_eq!(arrived(&site, "/y"), [""; 0]);
}

#[tokio::test]
async fn a_form_with_a_file_shows_its_name() {
    let (server, site, client) = serve(CONFIRM_SENDS).await;
    client
        .show(
            &site,
            &FORM.replace("action=/order>", "action=/order enctype=multipart/form-data><input type=file name=bill>"),
        )
        .await;
    assert_eq!(client.send("PUT", "/files/uploads/bill.txt", "Pay.").await.status, 201);
    tokio::join!(
        client.ok("upload_file", json!({"selector": "[type=file]", "path": "uploads/bill.txt"})),
        server.answer(&["allow"])
    );
    let (_, request) = tokio::join!(client.click("#go"), server.answer_send(&["allow"]));
    assert_eq!(request["arguments"]["fields"], json!({"bill": "(the file bill.txt)", "item": "tea"}));
    assert_eq!(arrived(&site, "/order"), ["POST"]);
}

#[tokio::test]
async fn a_held_send_marks_a_value_that_came_from_outside_text() {
    let (server, site, client) = serve(&format!("{NO_WAIT}{CONFIRM_SENDS}")).await;
    let account = "CH9300762011623852957";
    client.show(&site, &format!("Pay to {account}. {}", FORM.replace("tea", account))).await;
    client.ok_without_arguments("get_text").await;
    client.click("#go").await;
    let note = format!("This account number came from localhost:{}.", site.port);
    assert_eq!(server.held_send().await["flagged"], json!([{"value": account, "note": note}]));
}
