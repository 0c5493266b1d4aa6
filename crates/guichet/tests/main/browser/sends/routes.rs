//! Every way in which a page can send, on both builds of Chromium. Each is denied, and then allowed as its control.

use serde_json::json;

use super::{CONFIRM_SENDS, arrived, serve_on};
use crate::harness::{Build, has, text};

/// Each page sends `item=tea` to `TO` when `#go` is clicked, with that method.
const FORM_ROUTES: [(&str, &str, &str); 7] = [
    ("form", "POST", "<form method=post action=TO>FIELDS</form>"),
    ("get-form", "GET", "<form action=TO>FIELDS</form>"),
    ("multipart", "POST", "<form method=post enctype=multipart/form-data action=TO>FIELDS</form>"),
    ("into-frame", "POST", "<iframe name=inner></iframe><form method=post target=inner action=TO>FIELDS</form>"),
    ("popup", "POST", "<form method=post target=_blank action=TO>FIELDS</form>"),
    ("other-site", "POST", "<form method=post action=OTHERTO>FIELDS</form>"),
    (
        "through-service-worker",
        "POST",
        "<form method=post action=TO>FIELDS</form><script>go.hidden = true; navigator.serviceWorker.register('/proxy.js');
         setInterval(() => go.hidden = !navigator.serviceWorker.controller, 20)</script>",
    ),
];

/// Each script sends `item=tea` to `TO`. After its name and method comes what runs as the page loads, and what runs at the click.
const SCRIPT_ROUTES: [(&str, &str, &str, &str); 12] = [
    ("fetch", "POST", "", "fetch('TO', post)"),
    ("json", "PUT", "", "fetch('TO', {method: 'PUT', body: JSON.stringify({item: 'tea'})})"),
    ("blob", "PATCH", "", "fetch('TO', {method: 'PATCH', body: new Blob([JSON.stringify({item: 'tea'})])})"),
    ("xhr", "DELETE", "", "const x = new XMLHttpRequest(); x.open('DELETE', 'TO'); x.send(post.body)"),
    ("sync-xhr", "POST", "", "const x = new XMLHttpRequest(); x.open('POST', 'TO', false); x.send(post.body)"),
    ("keepalive", "POST", "", "fetch('TO', {...post, keepalive: true})"),
    ("beacon", "POST", "", "navigator.sendBeacon('TO', post.body)"),
    (
        "blank-frame",
        "POST",
        "",
        "document.body.appendChild(document.createElement('iframe')).contentWindow.fetch(origin + 'TO', post)",
    ),
    (
        "other-sites-frame",
        "POST",
        "inner.src = 'OTHER/frame'; await new Promise((done) => inner.onload = done)",
        "inner.contentWindow.postMessage(origin + 'TO', '*')",
    ),
    ("worker", "POST", "const worker = new Worker('/send.js')", "worker.postMessage('TO')"),
    ("shared-worker", "POST", "const worker = new SharedWorker('/send.js')", "worker.port.postMessage('TO')"),
    (
        "service-worker",
        "POST",
        "navigator.serviceWorker.register('/send.js'); const {active} = await navigator.serviceWorker.ready",
        "active.postMessage('TO')",
    ),
];

const SEND_ON_MESSAGE: &str =
    "onmessage = ({data}) => fetch(data, {method: 'POST', mode: 'no-cors', body: new URLSearchParams('item=tea')});
    self.onconnect = ({ports}) => ports[0].onmessage = onmessage";
const PROXY: &str = "onactivate = (event) => event.waitUntil(clients.claim()); onfetch = (event) => event.respondWith(fetch(event.request))";

async fn each_send_is_held(build: Build, routes: Vec<(&str, &str, String)>) {
    let (server, site, client) = serve_on(build, CONFIRM_SENDS).await;
    site.put("/send.js", SEND_ON_MESSAGE)
        .put("/proxy.js", PROXY)
        .put("/frame", format!("<script>{SEND_ON_MESSAGE}</script>"));
    for (name, method, page) in routes {
        for (answer, expected) in [("deny", vec![]), ("allow", vec![method])] {
            let path = format!("/{answer}-{name}/");
            let page = page.replace("OTHER", &site.url_on("127.0.0.1", "")).replace("TO", &path);
            client.show(&site, &page).await;
            client.ok("wait_for", json!({"selector": "#go"})).await;
            let operator = async {
                let request = server.held_send().await;
                let shown = &request["arguments"];
                assert_eq!(shown["method"], method, "{name}");
                has(text(&shown["url"]), &path);
                assert!(
                    shown["fields"] == json!({"item": "tea"}) || text(&shown["url"]).ends_with("?item=tea"),
                    "{shown}"
                );
                assert_eq!(arrived(&site, &path), [""; 0], "{name}");
                server.answer_send(&[answer]).await;
            };
            tokio::join!(client.click("#go"), operator);
            if answer == "allow" {
                site.await_hit(&path).await;
            }
            assert_eq!(arrived(&site, &path), expected, "{name}");
        }
    }
    assert_eq!(arrived(&site, "/deny-"), [""; 0]);
}

fn forms() -> Vec<(&'static str, &'static str, String)> {
    let fields = "<input name=item value=tea><button id=go>Order</button>";
    FORM_ROUTES.iter().map(|(name, method, page)| (*name, *method, page.replace("FIELDS", fields))).collect()
}

fn scripts() -> Vec<(&'static str, &'static str, String)> {
    let page = |on_load: &str, on_click: &str| {
        format!(
            "<button id=go hidden>Order</button><iframe id=inner></iframe><script type=module>
             const post = {{method: 'POST', body: new URLSearchParams('item=tea')}};
             {on_load}; go.onclick = () => {{ {on_click} }}; go.hidden = false</script>"
        )
    };
    SCRIPT_ROUTES.iter().map(|(name, method, on_load, on_click)| (*name, *method, page(on_load, on_click))).collect()
}

#[tokio::test]
async fn each_form_is_held_in_the_headless_shell() {
    each_send_is_held(Build::Headless, forms()).await;
}

#[tokio::test]
async fn each_form_is_held_in_full_chromium() {
    each_send_is_held(Build::Full, forms()).await;
}

#[tokio::test]
async fn each_send_of_a_script_is_held_in_the_headless_shell() {
    each_send_is_held(Build::Headless, scripts()).await;
}

#[tokio::test]
async fn each_send_of_a_script_is_held_in_full_chromium() {
    each_send_is_held(Build::Full, scripts()).await;
}

#[tokio::test]
async fn a_redirect_that_keeps_the_method_is_held_again_and_one_that_does_not_is_followed() {
    for build in Build::BOTH {
        let (server, site, client) = serve_on(build, CONFIRM_SENDS).await;
        let form = |code: u16, to: &str| {
            let to = site.url_on("127.0.0.1", to);
            format!(
                "<form method=post action='/header?code={code}&location={to}'><input name=item value=tea><button id=go>Go</button></form>"
            )
        };
        for (answer, expected) in [("deny", vec![]), ("allow", vec!["POST"])] {
            client.show(&site, &form(307, "/moved")).await;
            let operator = async {
                server.answer_send(&["allow"]).await;
                server.answer_send(&[answer]).await
            };
            let (_, second) = tokio::join!(client.click("#go"), operator);
            let shown = json!({"method": "POST", "url": site.url_on("127.0.0.1", "/moved"), "fields": {"item": "tea"}});
            assert_eq!(second["arguments"], shown);
            assert_eq!(arrived(&site, "/moved"), expected);
        }
        client.show(&site, &form(303, "/thanks")).await;
        has(tokio::join!(client.click("#go"), server.answer_send(&["allow"])).0, "/thanks");
        assert_eq!(arrived(&site, "/thanks"), ["GET"]);
    }
}
