//! The tools that turn a page into text and data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{has, lacks, on_page, ref_of, text};

#[tokio::test]
async fn find_searches_beyond_the_budget_and_into_frames() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", "<a href=/x>Row 4999 again</a>");
    let rows: String = (0..5000).map(|row| format!("<tr><td>Row {row}<td><button>Open</button>")).collect();
    let frame = site.url_on("127.0.0.1", "/inner");
    client.show(&site, &format!("<table onclick='document.title = event.target.closest(`tr`).rowIndex'>{rows}</table><iframe src='{frame}'>")).await;
    lacks(client.snapshot().await, "Row 4999");
    let found = client.ok("find", json!({"text": "row 4999"})).await;
    has(&found, "2 matches.");
    has(&found, "link \"Row 4999 again\"");
    has(client.ok("click", json!({"ref": ref_of(&found, "Open")})).await, "\"4999\"");
    has(client.ok("find", json!({"text": "Row", "offset": 5000})).await, "5001 matches.\nlink");
    has(client.ok("find", json!({"text": "Row"})).await, "offset 100");
}

#[tokio::test]
async fn a_snapshot_can_give_only_what_changed() {
    let page =
        "<h1>Cart</h1><p>One<p>Two<p id=sum>Empty<p>Three<p><button onclick='sum.textContent = `1 item`'>Add</button>";
    let (_server, site, client) = on_page(page).await;
    let changes =
        async || client.ok("snapshot", json!({"changed": true})).await.split_once("\n\n").unwrap().1.to_owned();
    has(changes().await, "heading \"Cart\"");
    client.click("button").await;
    assert_eq!(changes().await, "  text \"Two\"\n- text \"Empty\"\n+ text \"1 item\"\n  text \"Three\"");
    assert_eq!(changes().await, "Nothing has changed.");
    client.show(&site, &format!("{page}{}", "<p>Filler".repeat(5000))).await;
    has(changes().await, "heading \"Cart\"");
    client.click("button").await;
    has(
        changes().await,
        "+ text \"1 item\"\n  text \"Three\"\n(Only the part of the page that had been read was compared.)",
    );
}

const SHOP: &str = "<html lang=en><title>Shop</title><meta name=description content=Teas><meta name=csrf-token content=abc>\
        <link rel=canonical href=/shop><script type=application/ld+json>{\"name\": \"Shop\"}</script>\
        <article><h1>Teas</h1><p>Very <b>good</b><span hidden>unseen</span><ul><li data-id=1><a href=/green>Green</a> <i>3 €</i>\
        <li data-id=2><a href=black>Black</a></ul></article>\
        <table><tr><th>Tea<th colspan=2>Price<tr><td rowspan=2>Green<td>3<td>€<tr><td>4<td>$</table><table><tr><td>Other</table>";

#[tokio::test]
async fn a_page_is_given_as_markdown() {
    let (_server, _site, client) = on_page(SHOP).await;
    assert_eq!(
        client.ok("get_markdown", json!({"selector": "article"})).await,
        "# Teas\n\nVery **good**\n\n- [Green](/green) *3 €*\n- [Black](/black)"
    );
}

#[tokio::test]
async fn a_pages_links_are_listed() {
    let (_server, site, client) = on_page(SHOP).await;
    assert_eq!(
        client.ok("get_links", json!({"contains": "BLA"})).await,
        format!("1 link.\n\"Black\" [ref=e1] {}", site.url("/black"))
    );
}

#[tokio::test]
async fn a_pages_tables_are_given_as_rows() {
    let (_server, _site, client) = on_page(SHOP).await;
    assert_eq!(
        client.ok_without_arguments("get_table").await,
        "2 rows. Headers: [\"Tea\",\"Price\",\"Price\"]\n[\"Green\",\"3\",\"€\"]\n[\"Green\",\"4\",\"$\"]\nThere are 2 tables, and this is index 0."
    );
    has(client.ok("get_table", json!({"index": 1})).await, "1 row.\n[\"Other\"]");
}

#[tokio::test]
async fn a_pages_items_are_extracted_as_records() {
    let (_server, site, client) = on_page(SHOP).await;
    let fields = json!({"id": "@data-id", "price": "i", "url": "a@href"});
    let records = [
        json!({"id": "1", "price": "3 €", "url": site.url("/green")}),
        json!({"id": "2", "price": null, "url": site.url("/black")}),
    ];
    assert_eq!(
        client.ok("extract", json!({"selector": "li", "fields": fields})).await,
        format!("2 items.\n{}\n{}", records[0], records[1])
    );
}

#[tokio::test]
async fn an_elements_html_is_given() {
    let (_server, _site, client) = on_page(SHOP).await;
    assert_eq!(
        client.ok("get_html", json!({"selector": "[data-id='2']"})).await,
        "<li data-id=\"2\"><a href=\"black\">Black</a></li>"
    );
}

#[tokio::test]
async fn a_pages_metadata_is_given() {
    let (_server, site, client) = on_page(SHOP).await;
    assert_eq!(
        serde_json::from_str::<Value>(&client.ok_without_arguments("get_metadata").await).unwrap(),
        json!({
            "url": site.url("/page"), "title": "Shop", "language": "en", "meta": {"description": "Teas"},
            "links": {"canonical": site.url("/shop")}, "json_ld": [{"name": "Shop"}],
        })
    );
}

#[tokio::test]
async fn a_page_cannot_change_what_our_scripts_see() {
    let body = "<form><input name=children><input name=getAttribute><input name=parentNode><input name=matches><input name=localName>\
        <input name=action aria-label=Last><button type=button onclick='this.append(` done`)'>Real</button></form><a href=/a>Link</a>\
        <table><tr><td>Cell</table>";
    let lies = "<img name=body hidden><img name=querySelectorAll hidden><img name=title hidden><p id=guichet hidden></p><script>\
        const lie = () => { throw 'lie' };\
        for (const kind of [Element, HTMLElement, Document, Array, Map, WeakMap, String, Promise])\
          for (const key of Object.getOwnPropertyNames(kind.prototype))\
            if (key != 'append') try { Object.defineProperty(kind.prototype, key, { get: lie }) } catch {}\
        JSON.stringify = getComputedStyle = requestAnimationFrame = setTimeout = MutationObserver = lie</script>";
    let (_server, site, client) = on_page("").await;
    let mut seen = Vec::new();
    for extra in ["", lies] {
        client.show(&site, &format!("<title>Same</title>{body}{extra}")).await;
        let mut all = client.type_text("[name=action]", "typed").await + &client.click("button").await;
        for tool in ["snapshot", "get_text", "get_markdown", "get_links", "get_table", "get_forms", "get_metadata"] {
            all += &client.ok_without_arguments(tool).await;
        }
        seen.push(all.replace(char::is_numeric, ""));
    }
    has(&seen[0], "button \"Real done\"");
    assert_eq!(seen[0], seen[1]);
}

const BOX_AND_NOISE: &str = "<p style='height:3000px'></p><div style='width:200px;height:50px'></div><canvas id=c width=1200 height=4000></canvas><script>\
        const noise = new ImageData(1200, 4000); noise.data.forEach((_, at) => noise.data[at] = at % 4 == 3 ? 255 : Math.random() * 256);\
        c.getContext('2d').putImageData(noise, 0, 0)</script>";

#[tokio::test]
async fn a_screenshot_of_an_element_or_of_noise_keeps_within_its_caps() {
    let (_server, _site, client) = on_page(BOX_AND_NOISE).await;
    let picture = async |selector| {
        let content = client.call("screenshot", json!({"selector": selector})).await["content"].take();
        let png = BASE64_STANDARD.decode(text(&content[1]["data"])).unwrap();
        assert!(png.len() < 3_400_000);
        (
            text(&content[0]["text"]).to_owned(),
            [16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap())),
        )
    };
    assert_eq!(picture("div").await.1, [200, 50]);
    has(picture("canvas").await.0, "1200x4000, shrunk to");
}

#[tokio::test]
async fn no_reply_is_much_longer_than_the_limit_whatever_the_page_holds() {
    let script = "const long = 'word '.repeat(20000); document.title = long; console.log(long); localStorage.a = long; location.hash = long;\
        document.body.innerHTML = `<meta name=a content='${long}'><table>` +\
        `<tr><td><a href='/${long.slice(0, 9000)}'>${long.slice(0, 9000)}</a><td><input name='${long}' value='${long}'>`.repeat(20)";
    let (_server, _site, client) = on_page(&format!("<body><script>{script}</script>")).await;
    let plain = "page_info tab_list frame_list snapshot get_text get_html get_markdown get_links get_table get_forms \
        get_metadata console_list network_list history_list storage_get";
    let others = [
        ("find", json!({"text": "word"})),
        ("get_elements", json!({"selector": "*", "attributes": ["value"]})),
        ("extract", json!({"selector": "tr", "fields": {"all": ""}})),
        ("evaluate", json!({"expression": "document.body.innerHTML"})),
        ("evaluate", json!({"expression": "throw document.body.innerHTML"})),
        ("click", json!({"selector": "input"})),
    ];
    for (tool, arguments) in plain.split(' ').map(|tool| (tool, json!({}))).chain(others) {
        let said = client.call(tool, arguments).await["content"][0]["text"].take();
        assert!((50..25_000).contains(&text(&said).chars().count()), "{tool}: {}", text(&said).len());
    }
}
