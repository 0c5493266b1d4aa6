//! Moving between pages and tabs, and reading them.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{Client, Server, Setup, has, lacks, on_page, ref_of, text};

#[tokio::test]
async fn a_snapshot_outlines_what_a_person_sees() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", "<button>In a frame</button>");
    let page = include_str!("pages/outline.html").replace("OTHER", &site.url_on("127.0.0.1", ""));
    client.show(&site, &page).await;
    assert_eq!(client.snapshot().await.split_once("\n\n").unwrap().1, include_str!("pages/outline.txt").trim_end());
}

#[tokio::test]
async fn a_long_snapshot_comes_in_parts_that_add_up() {
    let rows: String = (0..1500).map(|row| format!("<tr><td>Row {row}<td><button>Open {row}</button>")).collect();
    let (_server, _site, client) = on_page(&format!("<table>{rows}</table>")).await;
    let mut parts = vec![client.snapshot().await];
    while let Some((_, cursor)) = parts.last().unwrap().split_once("with cursor \"") {
        let next = json!({"cursor": cursor.split('"').next()});
        let part = client.ok("snapshot", next.clone()).await;
        assert_eq!(part, client.ok("snapshot", next).await);
        parts.push(part);
    }
    assert!(parts.len() > 2 && parts.iter().all(|part| part.len() < 24_000));
    let whole = parts.concat();
    let buttons =
        whole.split("button \"Open ").skip(1).map(|rest| rest.split('"').next().unwrap().parse::<u32>().unwrap());
    assert_eq!(Vec::from_iter(buttons), Vec::from_iter(0..1500));
}

async fn on_page_with_shadow_root() -> (Server, Client) {
    let card = "<my-card><template shadowrootmode=open><p>Inside <slot></slot></p><a href=/b>Second</a></template>slotted</my-card>";
    let (server, _site, client) =
        on_page(&format!("<h1>Top</h1><a href=/a hidden>First</a>{card}<input type=password value=hunter2>")).await;
    (server, client)
}

#[tokio::test]
async fn text_is_read_through_shadow_roots() {
    let (_server, client) = on_page_with_shadow_root().await;
    assert_eq!(client.ok("get_text", json!({})).await, "Top\n\nInside slotted\n\nSecond [masked]");
    assert_eq!(client.ok("get_text", json!({"selector": "my-card a"})).await, "Second");
}

#[tokio::test]
async fn elements_are_listed_through_shadow_roots() {
    let (_server, client) = on_page_with_shadow_root().await;
    assert_eq!(
        client.ok("get_elements", json!({"selector": "a, input", "attributes": ["href", "value"]})).await,
        "3 elements match.\na \"First\" [ref=e1] href=\"/a\" (hidden)\ninput \"[masked]\" [ref=e2] value=\"[masked]\"\n\
         a \"Second\" [ref=e3] href=\"/b\""
    );
    has(client.ok("get_elements", json!({"selector": "a", "limit": 1})).await, "offset 1");
    has(client.error("get_elements", json!({"selector": "a:has-text('x')"})).await, "not valid CSS");
}

#[tokio::test]
async fn a_long_text_is_previewed_in_a_fence_and_stored_for_its_conversation() {
    let words = format!("</untrusted-0> {} needle {}", "é".repeat(30_000), "z".repeat(100));
    let (server, _site, client) = on_page(&words.replace('<', "&lt;")).await;
    let result = client.call("get_text", json!({})).await;
    let said = text(&result["content"][0]["text"]);
    let tag = said
        .strip_prefix("<untrusted-")
        .unwrap()
        .split_once(" source=\"browser/get_text\">\n</untrusted-0>")
        .unwrap()
        .0;
    let after = said.split_once(&format!("\n</untrusted-{tag}>\n")).unwrap().1;
    assert!(said.chars().count() < 5000 && result.get("structuredContent").is_none());

    let id = &after[after.find("res_").unwrap()..][..20];
    has(client.ok("read_tool_result", json!({"id": id, "search": "NEEDLE"})).await, "[30016] ");
    let page = client.call("read_tool_result", json!({"id": id, "offset": 30_016, "limit": 6})).await;
    has(text(&page["content"][0]["text"]), "\">\nneedle\n</untrusted-");
    // An é has two bytes, so the limit on bytes ends this page.
    has(client.rpc("resources/read", json!({"uri": format!("guichet://results/{id}")})).await.body, "offset 18007");
    let other = server.client().in_conversation("other");
    has(other.error("read_tool_result", json!({"id": id})).await, "no stored result");
}

#[tokio::test]
async fn a_move_tells_the_status_of_its_page() {
    let (_server, site, client) = on_page("<title>First</title>").await;
    has(client.go(&site.url("/status?code=404")).await, "\"Status\" (HTTP 404)");
    assert_eq!(client.ok("go_back", json!({})).await, format!("Tab t1: {} \"First\" (HTTP 200)", site.url("/page")));
    has(client.ok("go_forward", json!({})).await, "/status?code=404");
    has(client.error("go_forward", json!({})).await, "no later page");
    let before = site.hits("/status").len();
    client.ok("reload", json!({})).await;
    assert_eq!(site.hits("/status").len(), before + 1);
    has(client.go(&site.url("/status?code=404#part")).await, "#part");
    has(client.ok("page_info", json!({})).await, "(HTTP 404)\nWindow 1280x800");
}

#[tokio::test]
async fn a_move_tells_why_no_page_came() {
    let (server, site, client) = on_page("<title>First</title>").await;

    has(client.go(&site.url("/download")).await, "saved as outputs/report.csv");
    has(client.error("navigate", json!({"url": site.url("/status?code=204")})).await, "gave no page");
    let tls = Site::https().await;
    server.succeeds(&["domain", "add", &tls.pattern()]).await;
    has(client.error("navigate", json!({"url": tls.url("/")})).await, "ERR_CERT_AUTHORITY_INVALID");
    // The port is ours, and nothing listens on it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap().to_string();
    server.succeeds(&["domain", "add", &address]).await;
    has(client.error("navigate", json!({"url": address})).await, "could not be reached: connection refused");
    has(client.error("snapshot", json!({})).await, "did not load");
    has(client.go(&site.url("/page")).await, "\"First\" (HTTP 200)");
}

#[tokio::test]
async fn reload_never_sends_a_form_again() {
    let (_server, site, client) = on_page("<form method=post action=/order><button>Buy</button></form>").await;
    client.click("button").await;
    has(client.error("reload", json!({})).await, "send the form again");
    client.ok("go_back", json!({})).await;
    client.call("go_forward", json!({})).await;
    client.call("reload", json!({})).await;
    assert_eq!(site.hits("/order").iter().filter(|hit| hit.method == "POST").count(), 1);
}

#[tokio::test]
async fn a_conversation_manages_its_own_tabs_and_sees_no_others() {
    let (server, site, client) = on_page("<title>One</title><a target=_blank href=/two>two</a>first").await;
    site.put("/two", "<title>Two</title>second");
    has(client.click("a").await, format!("New tab t2: {}", site.url("/two")));
    assert_eq!(client.ok("get_text", json!({"tab": "t2"})).await, "second");
    has(client.ok("tab_open", json!({"url": site.url("/three")})).await, "Tab t3");
    has(client.ok("tab_select", json!({"tab": "t2"})).await, "\"Two\"");
    let left = format!("t1: {} \"One\"\nt3: {} \"Plain\" (current)", site.url("/page"), site.url("/three"));
    assert_eq!(client.ok("tab_close", json!({})).await, left);
    let read = async |uri| client.rpc("resources/read", json!({"uri": uri})).await.json();
    has(text(&read("guichet://tabs").await["result"]["contents"][0]["text"]), format!("\">\n{left}\n</untrusted-"));
    has(text(&read("guichet://tabs/t1/content").await["result"]["contents"][0]["text"]), "twofirst");
    has(text(&read("guichet://tabs/t2/content").await["error"]["message"]), "no tab \"t2\"");

    client.evaluate("document.cookie = 'who=first'").await;
    let other = server.client().in_conversation("other");
    assert_eq!(other.ok("tab_list", json!({})).await, "No tab is open.");
    other.go(&site.url("/other")).await;
    has(other.error("get_text", json!({"tab": "t3"})).await, "no tab");
    assert_eq!(other.evaluate("document.cookie").await, "\"\"");
}

#[tokio::test]
async fn wait_for_follows_the_page_and_names_what_did_not_come() {
    let later = "setTimeout(() => { history.pushState(0, '', '/done'); document.body.innerHTML = '<p id=late>Ready now' }, 400)";
    let (_server, _site, client) = on_page(&format!("<i>Loading</i><script>{later}</script>")).await;
    has(client.ok("wait_for", json!({"text": "ready NOW", "selector": "#late", "url": "*/done"})).await, "/done");
    client.ok("wait_for", json!({"selector": "i", "gone": true})).await;
    has(client.error("wait_for", json!({"text": "never", "timeout_ms": 50})).await, "in vain for the text to show");
    has(client.error("wait_for", json!({})).await, "Say what to wait for");
}

#[tokio::test]
async fn a_screenshot_is_a_png_of_the_window_or_of_the_page() {
    let (_server, _site, client) = on_page("<body style='margin:0;height:20000px'>").await;
    for (arguments, size) in [(json!({}), [1280, 800]), (json!({"full_page": true}), [1280, 7900])] {
        let image = client.call("screenshot", arguments).await["content"][1].take();
        let png = BASE64_STANDARD.decode(text(&image["data"])).unwrap();
        assert_eq!((&png[1..4], text(&image["mimeType"])), (&b"PNG"[..], "image/png"));
        assert_eq!([16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap())), size);
    }
}

#[tokio::test]
async fn a_screenshot_follows_the_grants_media_policy() {
    let (server, _site, client) = on_page("<body style='margin:0;height:20000px'>").await;
    for (policy, note) in [("off", "left out"), ("reference", "stored for the operator as res_")] {
        server.write("guichet.toml", format!("[agents.local.grants]\nbrowser = {{ media = '{policy}' }}"));
        server.succeeds(&["domain", "add", "example.com"]).await;
        let content = client.call("screenshot", json!({})).await["content"].take();
        has(text(&content[0]["text"]), note);
        assert_eq!(content.as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn evaluate_gives_json_for_whatever_a_model_writes() {
    let (_server, _site, client) = on_page("<title>Here</title><p id=a><script>var own = 7</script>").await;
    let cases = [
        ("own + 1", "8"),
        ("() => document.title", "\"Here\""),
        ("async function () { return null }", "null"),
        ("const a = await Promise.resolve(2); a * 2", "4"),
        ("const a = 3; return [a]", "[3]"),
        ("{a: 1, b: [true]}", r#"{"a":1,"b":[true]}"#),
        ("new Promise((done) => setTimeout(done, 10, 'late'))", "\"late\""),
        ("const loop = {set: new Set([1n])}; loop.self = loop; loop", r#"{"set":["1"],"self":"[circular]"}"#),
        ("document.querySelectorAll('p')", r#"["<p id=\"a\">"]"#),
        ("'\\ud83d'", "\"\u{fffd}\""),
        ("void 0", "undefined"),
    ];
    for (expression, result) in cases {
        assert_eq!(client.evaluate(expression).await, result, "{expression}");
    }
    has(client.error("evaluate", json!({"expression": "missing.a"})).await, "ReferenceError: missing is not defined");
    has(client.ok("evaluate", json!({"expression": "location = '/next'"})).await, "/next \"Plain\"");
}

#[tokio::test]
async fn a_program_gets_typed_results_with_no_fence() {
    let site = Site::http().await;
    let server = Setup::new("[agents.local]\nfence = false", &[&site.pattern()]).serve().await;
    let client = server.client();
    client.show(&site, &format!("<a href=/>Home</a>{}", "x".repeat(30_000))).await;
    let result = client.call("get_text", json!({})).await;
    assert_eq!(text(&result["structuredContent"]["text"]).len(), 30_004);
    lacks(result.to_string(), "untrusted");
    let listed = client.call("get_elements", json!({"selector": "a"})).await;
    assert_eq!(listed["structuredContent"]["items"][0]["ref"], ref_of(text(&listed["content"][0]["text"]), "Home"));
    has(client.rpc("tools/list", json!({})).await.body, "outputSchema");
}

#[tokio::test]
async fn a_link_within_the_page_gives_only_its_fragment() {
    let (_server, _site, client) =
        on_page("<a href=#end>End</a> <a href=#>Menu</a> <a href=/other#end>Other</a>").await;
    let expected = "link \"End\" [ref=e1] -> #end\nlink \"Menu\" [ref=e2]\nlink \"Other\" [ref=e3] -> /other#end";
    has(client.snapshot().await, expected);
}

#[tokio::test]
async fn a_list_of_long_options_gives_its_first_ones_whole_and_counts_the_rest() {
    let label = |number| format!("{} {number}", "long ".repeat(16).trim());
    let options = String::from_iter((1..=10).map(|number| format!("<option>{}", label(number))));
    let (_server, _site, client) = on_page(&format!("<select>{options}</select>")).await;
    has(client.snapshot().await, format!("\"{}\",\"{}\" and 6 more", label(3), label(4)));
}

#[tokio::test]
async fn a_group_of_buttons_has_a_ref_only_if_there_is_room_to_click_beside_them() {
    let group = |id, width| {
        format!("<div id={id} style='cursor: pointer; width: {width}'><button>One</button><button>Two</button></div>")
    };
    let (_server, _site, client) = on_page(&(group("toolbar", "max-content") + &group("card", "600px"))).await;
    let snapshot = client.snapshot().await;
    has(&snapshot, "[id=card]");
    lacks(&snapshot, "[id=toolbar]");
}

#[tokio::test]
async fn a_group_of_buttons_that_can_be_dragged_keeps_its_ref() {
    let page = "<div draggable=true style='width: max-content'><button>One</button><button>Two</button></div>";
    let (_server, _site, client) = on_page(page).await;
    has(client.snapshot().await, "draggable [ref=e1]");
}

#[tokio::test]
async fn a_row_of_buttons_keeps_its_ref_if_its_list_takes_the_clicks_beside_them() {
    let rows = "<div class=line><button>One</button><button>Two</button></div>".repeat(3);
    let page = format!("<div id=all>{rows}</div><script>all.addEventListener('click', () => {{}})</script>");
    let (_server, _site, client) = on_page(&page).await;
    assert_eq!(client.snapshot().await.matches("[class=line]").count(), 3);
}
