//! Popups work whoever opened them, and keep the guards of the page that did.

use guichet_testkit::{Site, wait_until};
use serde_json::json;

use super::{new_setup, on_page};
use crate::harness::{has, lacks, ref_of, text};

const FORM: &str =
    "<input aria-label=Name id=who><button onclick='opener.document.title = who.value; window.close()'>Save</button>";

#[tokio::test]
async fn a_popup_of_the_same_origin_answers_its_opener() {
    let page = format!(
        "<button id=direct onclick='window.open(`/form`)'>Add</button>
        <button id=later onclick='const it = window.open(); it.mark = 1; it.location = `/form`'>Add</button>
        <button id=written>Add</button>
        <script>written.onclick = () => {{ const it = window.open(``).document; it.write({}); it.close() }}</script>",
        json!(FORM)
    );
    let (_server, site, client) = on_page(&page).await;
    site.put("/form", FORM);
    for (way, tab) in [("direct", "t2"), ("later", "t3"), ("written", "t4")] {
        let opened = client.click(&format!("#{way}")).await;
        has(&opened, format!("New tab {tab}"));
        let selected = client.ok("tab_select", json!({"tab": tab})).await;
        assert!(!(opened + &selected).contains("Blocked"), "{selected}");
        let outline = client.snapshot().await;
        client.ok("type_text", json!({"ref": ref_of(&outline, "Name"), "text": way})).await;
        client.ok("click", json!({"ref": ref_of(&outline, "Save")})).await;
        wait_until("the popup's end", async || !client.ok_without_arguments("tab_list").await.contains(tab)).await;
        assert_eq!(client.evaluate("document.title").await, json!(way).to_string());
    }
}

#[tokio::test]
async fn a_frame_that_was_touched_before_its_page_came_is_read_and_hides_its_password() {
    let (_server, site, client) = on_page("").await;
    site.put(
        "/inner",
        "<input aria-label=Word type=password value=abc><script>onload = () => document.body.firstChild.type = 'text'</script>",
    );
    client.show(&site, "<iframe src=/inner></iframe><script>frames[0].mark = 1</script>").await;
    let outline = client.snapshot().await;
    has(&outline, "textbox \"Word\"");
    has(&outline, "value=\"[masked]\"");
}

#[tokio::test]
async fn a_link_opens_a_tab_that_is_told_of_and_has_no_error_of_ours() {
    let (_server, site, client) =
        on_page("<a id=blank target=_blank href=/two>Two</a> <a id=plain href=/two>Two</a>").await;
    let ways = [("#blank", json!([]), "t2"), ("#plain", json!(["Control"]), "t3"), ("#plain", json!(["Shift"]), "t4")];
    for (selector, modifiers, tab) in ways {
        let reply = client.ok("click", json!({"selector": selector, "modifiers": modifiers})).await;
        has(reply, format!("New tab {tab}: {}", site.url("/two")));
        assert_eq!(client.ok("get_text", json!({"tab": tab})).await, "plain");
    }
    assert_eq!(client.ok_without_arguments("console_list").await, "0 messages.");
    client.ok_without_arguments("tab_open").await;
    lacks(client.ok("page_info", json!({"tab": "t1"})).await, "New tab");
}

#[tokio::test]
async fn a_dialog_in_a_popup_is_named_by_the_opener_that_it_holds_up() {
    let (_server, site, client) = on_page("<button onclick='window.open(`/ask`)'>Open</button>").await;
    site.put("/ask", "<button onclick='confirm(`Sure?`)'>Ask</button>");
    client.click("button").await;
    has(client.ok("click", json!({"selector": "button", "tab": "t2"})).await, "confirm \"Sure?\"");
    has(client.error("get_text", json!({})).await, "A dialog is open in tab t2");
    client.ok("handle_dialog", json!({"accept": true, "tab": "t2"})).await;
    assert_eq!(client.ok_without_arguments("get_text").await, "Open");
}

#[tokio::test]
async fn a_popup_is_held_to_the_domains() {
    let page = "<button onclick='window.open(`/links`)'>Open</button><a href=//unlisted.localhost/>Away</a>";
    let (server, site, client) = on_page(page).await;
    let unlisted = Site::http().await;
    site.put("/links", format!("<a href='{}'>Away</a>", unlisted.url("/")));
    let reply = client.ok("click", json!({"selector": "a", "modifiers": ["Control"]})).await;
    has(reply, "Blocked http://unlisted.localhost/");
    has(client.click("button").await, "New tab t3");
    has(client.ok("click", json!({"selector": "a", "tab": "t3"})).await, "Blocked");
    assert_eq!(unlisted.connections(), 0);

    has(client.ok("get_text", json!({"tab": "t3"})).await, "Away");
    server.succeeds(&["domain", "remove", &site.pattern()]).await;
    has(client.error("get_text", json!({"tab": "t3"})).await, "not an allowed domain");
}

#[tokio::test]
async fn a_send_from_a_popup_is_held() {
    let site = Site::http().await;
    let server = new_setup("[[rules]]\ndecision = 'confirm_sends'\n", &site).serve().await;
    let client = server.client();
    site.put("/form", "<form method=post action=/order><button>Order</button></form>");
    client.show(&site, "<button onclick='window.open(`/form`)'>Open</button>").await;
    client.click("button").await;
    for (answer, arrivals) in [("deny", 0), ("allow", 1)] {
        let order = client.call("click", json!({"selector": "button", "tab": "t2"}));
        let words = [answer];
        let (_, request) = tokio::join!(order, server.answer(&words));
        assert_eq!(text(&request["tool"]), "send_request");
        assert_eq!(site.hits("/order").len(), arrivals);
        // A send that was denied is not asked about again at once.
        site.put("/form", "<form method=post action=/order/again><button>Order</button></form>");
        client.ok("navigate", json!({"url": site.url("/form"), "tab": "t2"})).await;
    }
}

#[tokio::test]
async fn a_planted_link_is_not_followed_into_a_new_tab() {
    let site = Site::http().await;
    let rules = "[[rules]]\ntool = 'navigate'\ndecision = 'allow'\n";
    let server = new_setup(rules, &site).serve().await;
    let client = server.client();
    let page = format!(
        "<input oninput='link.href = value'><a id=link>Link</a> <a id=own href='{}'>Own</a>",
        site.url_on("127.0.0.1", "/own")
    );
    client.show(&site, &page).await;
    let in_a_new_tab = |selector| json!({"selector": selector, "modifiers": ["Control"]});
    tokio::join!(client.ok("click", in_a_new_tab("#own")), server.answer(&["allow", "--site"]));
    assert_eq!(site.hits("/own").len(), 1);

    client.ok("tab_close", json!({"tab": "t2"})).await;
    let planted = site.url_on("127.0.0.1", "/planted-4711-4711");
    tokio::join!(client.type_text("input", &planted), server.answer(&["allow"]));
    has(client.ok("click", in_a_new_tab("#link")).await, "could carry private data");
    assert_eq!(site.hits("/planted").len(), 0);
}
