//! Clicks and keys: real events, on the element that was meant or on none.

use guichet_testkit::eventually;
use serde_json::json;

use super::on_page;
use crate::harness::{has, lacks, ref_of};

/// Each event that reaches the page is added to `log`, with a mark if it was not a real one.
const LOGGER: &str = "<script>log = []; for (const type of ['mousedown', 'click', 'dblclick', 'contextmenu', 'keydown']) \
    addEventListener(type, (e) => log.push(`${e.isTrusted ? '' : 'FAKE '}${e.key ?? type} ${e.target.id}`), true)</script>";

#[tokio::test]
async fn clicks_and_keys_are_real_events() {
    let (_server, _site, client) =
        on_page(&format!("{LOGGER}<input id=a value=old><p style='height:3000px'><button id=b>Go</button>")).await;
    has(client.click("#b").await, "Clicked button \"Go\".");
    client.ok("click", json!({"selector": "#b", "button": "right"})).await;
    client.ok("type_text", json!({"selector": "#a", "text": "Hé", "submit": true})).await;
    client.ok("press_key", json!({"key": "Tab"})).await;
    has(client.ok("press_key", json!({"key": "Shift+x"})).await, "on button \"Go\"");
    let log =
        ["mousedown b", "click b", "mousedown b", "contextmenu b", "H a", "é a", "Enter a", "Tab a", "Shift b", "X b"];
    assert_eq!(client.evaluate("[log, a.value]").await, json!([log, "Hé"]).to_string());
    client.ok("click", json!({"selector": "#b", "double": true})).await;
    assert_eq!(client.evaluate("log.at(-1)").await, "\"dblclick b\"");
}

#[tokio::test]
async fn a_click_waits_until_its_element_is_there_and_enabled() {
    // The page asks the site whether to go on, so that the button is sure to come after the click has begun.
    let page = "<body><script type=module>\
        while (!(await (await fetch('/go')).text()).includes('now')) await new Promise((done) => setTimeout(done, 20));\
        document.body.innerHTML = '<button disabled id=b onclick=\"document.title = `Clicked`\">Go</button>';\
        await fetch('/slow?ms=300'); b.disabled = false</script>";
    let (server, site, client) = on_page(page).await;

    let release = async {
        // The click waits only a few seconds, so the log is read directly, and not with a command.
        let log = rusqlite::Connection::open(server.home.join("mcp-audit.db")).unwrap();
        let has_begun = async || log.query_row("SELECT 1 FROM entries WHERE tool = 'click'", [], |_| Ok(())).ok();
        eventually("the click", has_begun).await;
        site.put("/go", "now");
    };
    let (reply, ()) = tokio::join!(client.click("#b"), release);
    assert_eq!(reply, format!("Clicked button \"Go\".\nTab t1: {} \"Clicked\" (HTTP 200)", site.url("/page")));
}

#[tokio::test]
async fn a_click_tells_of_the_move_that_follows_its_request() {
    let page = "<button onclick='fetch(`/slow?ms=200`).then(() => location = `/status?code=500`)'>Go</button>";
    let (_server, site, client) = on_page(page).await;
    let url = site.url("/status?code=500");
    assert_eq!(
        client.click("button").await,
        format!("Clicked button \"Go\".\nThe page went to {url} \"Status\" (HTTP 500)")
    );
}

#[tokio::test]
async fn nothing_is_clicked_when_the_element_is_in_doubt() {
    let page = "<li>Tea <button class=buy id=tea>Buy</button><li>Milk <button class=buy id=milk>Buy</button>\
        <p><button id=off disabled>Off</button><button id=unseen hidden>Unseen</button>\
        <p style='position:relative'><button id=under>Under</button><span id=banner style='position:absolute;inset:-5px'>Cookies?</span>\
        <p style='position:relative'><button id=shy onmouseover='trap.hidden = false'>Shy</button>\
        <span id=trap hidden style='position:absolute;inset:-5px'>Trap</span>";
    let (_server, _site, client) = on_page(&format!("{LOGGER}{page}")).await;
    let refusal = async |selector| client.error("click", json!({"selector": selector})).await;
    let several = refusal(".buy").await;
    has(&several, "matches 2 elements");
    has(refusal("#off").await, "is disabled");
    has(refusal("#unseen").await, "is not visible");
    has(refusal("#under").await, "button \"Under\" is covered by span#banner \"Cookies?\"");
    has(refusal("#shy").await, "covered by span#trap");
    has(refusal("#absent").await, "No element matches");
    has(client.error("click", json!({})).await, "with ref or selector");

    client.ok("click", json!({"ref": ref_of(&several, "Milk")})).await;
    assert_eq!(client.evaluate("log").await, json!(["mousedown milk", "click milk"]).to_string());
}

#[tokio::test]
async fn a_ref_fails_once_its_element_or_its_page_is_gone() {
    let (_server, site, client) = on_page("<button onclick='this.outerHTML = this.outerHTML'>Go</button>").await;
    let target = json!({"ref": ref_of(&client.snapshot().await, "Go")});
    client.ok("click", target.clone()).await;
    has(client.error("click", target.clone()).await, "no longer on the page");
    client.show(&site, "<button>Other</button>").await;
    assert_ne!(target["ref"], ref_of(&client.snapshot().await, "Other"));
    has(client.error("click", target).await, "is not on the page");
}

const FIELDS: &str = "<input id=plain value=old><textarea id=lines>old</textarea><div id=rich contenteditable><b>old</b></div>\
        <input id=day type=date><input id=number type=number><input id=short maxlength=3><input id=fixed readonly>\
        <input id=phone oninput=\"value = value.replace(/\\D/g, '').replace(/(\\d\\d)(?=\\d)/g, '$1 ')\"><button>No</button>";

#[tokio::test]
async fn typing_replaces_the_value() {
    let (_server, _site, client) = on_page(FIELDS).await;
    let long = "long text ".repeat(100);
    let typed = [
        ("plain", "Aé😀 <b>\"'"),
        ("plain", &long),
        ("plain", ""),
        ("lines", "a\n\tb"),
        ("rich", "new"),
        ("day", "2026-12-31"),
        ("number", "-1.5"),
    ];
    for (id, text) in typed {
        client.ok("type_text", json!({"selector": format!("#{id}"), "text": text})).await;
        assert_eq!(client.evaluate(&format!("{id}.value ?? {id}.innerText")).await, json!(text).to_string());
    }
    has(client.ok("type_text", json!({"selector": "#phone", "text": "010203"})).await, "It holds \"01 02 03\"");
}

#[tokio::test]
async fn text_that_a_field_does_not_hold_afterwards_is_an_error() {
    let (_server, _site, client) = on_page(FIELDS).await;
    let refused = [
        ("#short", "abcdef", "It holds \"abc\""),
        ("#number", "many", "does not hold the text"),
        ("#day", "31/12/2026", "like 2026-12-31"),
        ("#plain", "a\nb", "holds one line"),
        ("#fixed", "a", "read-only"),
        ("button", "a", "does not take text"),
    ];
    for (selector, text, cause) in refused {
        has(client.error("type_text", json!({"selector": selector, "text": text})).await, cause);
    }
}

#[tokio::test]
async fn elements_in_frames_are_clicked_and_typed_in() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", "<p style='height:900px'><input aria-label=Name id=a><button onclick='document.body.append(`Hello ${a.value}`)'>Greet</button>");
    for host in ["localhost", "127.0.0.1"] {
        let frame = format!(
            "<input autofocus><p style='height:2000px'><iframe style='padding:30px' src='{}'></iframe>",
            site.url_on(host, "/inner")
        );
        client.show(&site, &frame).await;
        let outline = client.snapshot().await;
        client.ok("type_text", json!({"ref": ref_of(&outline, "Name"), "text": "you"})).await;
        has(client.ok("press_key", json!({"key": "!"})).await, "textbox \"Name\"");
        client.ok("click", json!({"ref": ref_of(&outline, "Greet")})).await;
        has(client.snapshot().await, "Hello you!");
    }
}

#[tokio::test]
async fn the_pointer_reaches_an_element_that_another_sites_frame_covered_a_moment_ago() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", "Frame");
    let page = format!(
        "<button id=go onpointerdown='title += `Pressed`'>Go</button>\
         <script>addEventListener('pointermove', (event) => {{ go.title += 'Moved'; event.stopImmediatePropagation() }}, true)</script>\
         <iframe id=cover style='position:fixed;left:0;top:0' src='{}'></iframe>",
        site.url_on("127.0.0.1", "/inner")
    );
    client.show(&site, &page).await;
    let cover = "cover.style.top = 0; go.title = go.style.boxShadow = ''; new Promise((done) => setTimeout(done, 300))";
    // The shadows take long to draw, and until then Chromium knows the frame at its old place.
    let uncover = "cover.style.top = '300px'; go.style.boxShadow = Array(60).fill('0 0 90px 500px #0001').join()";
    for (tool, arguments, expected) in [
        ("click", json!({"selector": "#go"}), "Pressed"),
        ("click_at", json!({"x": 20, "y": 20}), "Pressed"),
        ("hover", json!({"selector": "#go"}), "Moved"),
        ("drag", json!({"selector": "#go", "by_y": 100}), "Pressed"),
    ] {
        client.evaluate(cover).await;
        client.evaluate(uncover).await;
        client.ok(tool, arguments).await;
        has(client.evaluate("go.title").await, expected);
    }
}

#[tokio::test]
async fn a_click_reaches_an_element_that_took_the_place_of_a_frame_as_that_was_first_drawn() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", "Frame");
    let page = format!(
        "<button id=go hidden onclick='title = `Clicked`'>Go</button><iframe onload='go.hidden = false' src='{}'></iframe>",
        site.url_on("127.0.0.1", "/inner")
    );
    // The order of Chromium's pictures differs from one load to the next.
    for _ in 0..10 {
        client.show(&site, &page).await;
        client.click("#go").await;
        has(client.evaluate("go.title").await, "Clicked");
    }
}

#[tokio::test]
async fn a_dialog_is_told_of_and_holds_the_page_until_it_is_answered() {
    let (_server, site, client) = on_page("<button onclick='document.body.append(prompt(`Name?`))'>Ask</button>").await;
    has(client.click("button").await, "A dialog is open: prompt \"Name?\"");
    has(client.error("snapshot", json!({})).await, "Call handle_dialog");
    client.ok("handle_dialog", json!({"accept": true, "text": "Answered"})).await;
    has(client.snapshot().await, "Answered");
    has(client.error("handle_dialog", json!({"accept": true})).await, "No dialog");
    client.click("button").await;
    lacks(client.go(&site.url("/next")).await, "dialog");
}

#[tokio::test]
async fn a_click_that_the_page_spoils_is_not_called_a_click() {
    let page = "<style>button { display: block }</style><button id=runs onmousedown='style.marginLeft = `300px`'>Runs</button>\
        <button id=once onclick='this.remove()'>Once</button><button id=next>Next</button>\
        <button id=menu onpointerdown='veil.hidden = false'>Menu</button><div id=veil hidden style='position:fixed;inset:0'></div>";
    let (_server, _site, client) = on_page(&format!("{LOGGER}{page}")).await;
    has(client.error("click", json!({"selector": "#runs"})).await, "moved or was disabled while the button was down");
    has(client.error("click", json!({"selector": "#once", "double": true})).await, "second click was withheld");
    assert_eq!(client.evaluate("log.filter((line) => /click/.test(line))").await, json!(["click once"]).to_string());
    has(client.click("#menu").await, "Pressed button \"Menu\". The page answered before the button came up");
}

#[tokio::test]
async fn a_click_follows_an_element_that_slides_in_or_is_pushed_by_a_blur() {
    let page = "<style>@keyframes in { from { translate: 600px } }</style><button id=slides style='animation: in .5s'>Slides</button>\
        <p><input id=mail onblur='why.hidden = false'><p id=why hidden style='height:100px'>Invalid<p><button id=send>Send</button>";
    let (_server, _site, client) = on_page(&format!("{LOGGER}{page}")).await;
    client.click("#slides").await;
    assert_eq!(client.evaluate("document.getAnimations().length").await, "0");
    client.type_text("#mail", "").await;
    client.click("#send").await;
    let clicks = client.evaluate("log.filter((line) => /click/.test(line))").await;
    assert_eq!(clicks, json!(["click slides", "click send"]).to_string());
}

#[tokio::test]
async fn closed_shadow_roots_are_read_and_acted_in() {
    let page = "<div id=host>Slotted</div><script>const outer = host.attachShadow({mode: 'closed'});\
        outer.innerHTML = '<button><slot></slot></button><x-in></x-in>'; customElements.define('x-in', class extends HTMLElement {});\
        const inner = outer.lastChild.attachShadow({mode: 'closed'}); inner.innerHTML = '<input aria-label=Deep>';\
        outer.firstChild.onclick = () => inner.append(`Got ${inner.firstChild.value}`)</script>";
    let (_server, _site, client) = on_page(page).await;
    let outline = client.snapshot().await;
    client.ok("type_text", json!({"ref": ref_of(&outline, "textbox \"Deep\""), "text": "it"})).await;
    client.ok("click", json!({"ref": ref_of(&outline, "button \"Slotted\"")})).await;
    has(client.ok_without_arguments("get_text").await, "Got it");
    has(
        client.ok_without_arguments("get_html").await,
        "<template shadowrootmode=\"closed\"><input aria-label=\"Deep\">",
    );
}

#[tokio::test]
async fn a_closed_shadow_root_is_found_among_many_elements_that_could_have_one() {
    let paragraphs = "<p>Plain</p>".repeat(100);
    let (_server, site, client) = on_page(&paragraphs).await;
    has(client.snapshot().await, "Plain");
    for host in [
        "<div id=host>Light</div><script>host.attachShadow({mode: 'closed'}).innerHTML = '<slot></slot><button>Inner</button>'</script>",
        "<div><template shadowrootmode=open><p><template shadowrootmode=closed><button>Inner</button></template></p></template></div>",
    ] {
        client.show(&site, &format!("{paragraphs}{host}")).await;
        has(client.snapshot().await, "button \"Inner\"");
    }
}

#[tokio::test]
async fn a_frame_is_clicked_in_by_a_point_or_by_its_id() {
    let (_server, site, client) = on_page("").await;
    site.put(
        "/inner",
        "<body style=margin:0><button style='width:99px;height:99px' onclick='this.append(event.clientX)'>At </button>",
    );
    let frame = format!(
        "<iframe style='position:fixed;left:100px;top:100px;border:0' src='{}'>",
        site.url_on("127.0.0.1", "/inner")
    );
    client.show(&site, &frame).await;
    has(client.ok("click_at", json!({"x": 130, "y": 120})).await, "Clicked button \"At\"");
    has(client.snapshot().await, "At 30");
    has(client.error("click_at", json!({"x": 5000, "y": 1})).await, "outside the window, which is 1280x800");
    assert_eq!(
        client.ok_without_arguments("frame_list").await,
        format!("f0: {}\nf1 in f0: {}", site.url("/page"), site.url_on("127.0.0.1", "/inner"))
    );
    has(client.ok("click", json!({"selector": "button", "frame": "f1"})).await, "At 30");
    has(client.error("get_text", json!({"frame": "f9"})).await, "no such frame");
}

#[tokio::test]
async fn a_drag_drops_or_says_that_the_page_took_nothing() {
    let page = "<p id=card draggable=true ondragstart='event.dataTransfer.setData(`text`, `card`)'>Card<p id=wall>Wall\
        <p><input id=level type=range value=0 style='width:200px'><p style='height:2000px'>\
        <p id=tray ondragover='event.preventDefault()' ondrop='this.append(event.dataTransfer.getData(`text`))'>Tray:";
    let (_server, _site, client) = on_page(page).await;
    has(client.error("drag", json!({"selector": "#card", "to_selector": "#wall"})).await, "took no drop");
    has(client.ok("drag", json!({"selector": "#card", "to_selector": "#tray"})).await, "onto p#tray");
    client.ok("drag", json!({"selector": "#level", "by_x": 150})).await;
    assert_eq!(client.evaluate("[tray.textContent, level.value]").await, json!(["Tray:card", "100"]).to_string());
    has(client.error("drag", json!({"selector": "#card"})).await, "Say where to");
}

const MENU_AND_LONG_LIST: &str = "<style>nav:not(:hover) a { display: none }</style><nav>Menu <a href=/>Inside</a></nav>\
        <main style='height:300px;overflow:auto'><p style='height:1000px;margin:0'><p id=end style='margin:0'>End</main>\
        <script>new IntersectionObserver(([it]) => it.isIntersecting && end.append(' and more')).observe(end)</script>";

#[tokio::test]
async fn hovering_brings_out_a_menu() {
    let (_server, _site, client) = on_page(MENU_AND_LONG_LIST).await;
    lacks(client.snapshot().await, "Inside");
    client.ok("hover", json!({"selector": "nav"})).await;
    has(client.snapshot().await, "link \"Inside\"");
}

#[tokio::test]
async fn scrolling_brings_out_what_loads_in_view() {
    let (_server, _site, client) = on_page(MENU_AND_LONG_LIST).await;
    has(client.ok("scroll", json!({"amount": 100})).await, "to 100 of");
    client.ok("scroll", json!({"direction": "bottom"})).await;
    has(client.ok_without_arguments("get_text").await, "End and more");
    has(client.ok_without_arguments("scroll").await, "Did not move");
    has(client.error("scroll", json!({"direction": "right"})).await, "Nothing there scrolls");
}

#[tokio::test]
async fn the_reply_tells_of_what_a_click_set_off_by_any_means() {
    let page = "<form action=/sent><button id=form>Send</button></form><a id=mail href=mailto:a@example.com>Mail</a>\
        <button id=timer onclick='setTimeout(() => location = `/timer`)'>Timer</button><button id=back onclick='history.back()'>Back</button>\
        <button id=push onclick='history.pushState(0, ``, `/pushed`)'>Push</button><a id=away href=//unlisted.localhost/>Away</a>\
        <a id=file href=/download>File</a><a id=tab href=/download target=_blank>Tab</a>\
        <a id=blob download=made.txt onclick='href = window.URL.createObjectURL(new Blob([`abc`]))' href>Blob</a>";
    let (_server, site, client) = on_page("").await;
    let effects = [
        ("#form", format!("went to {}", site.url("/sent?"))),
        ("#timer", format!("went to {}", site.url("/timer"))),
        ("#back", format!("went to {}", site.url("/before"))),
        ("#push", format!("went to {}", site.url("/pushed"))),
        ("#mail", "Blocked mailto:a@example.com".to_owned()),
        ("#away", "Blocked http://unlisted.localhost/".to_owned()),
        ("#file", "is saved as outputs/report.csv (8 bytes)".to_owned()),
        ("#tab", "is saved as outputs/report (2).csv".to_owned()),
        ("#blob", "is saved as outputs/made.txt (3 bytes)".to_owned()),
    ];
    for (selector, effect) in effects {
        client.go(&site.url("/before")).await;
        client.show(&site, page).await;
        has(client.click(selector).await, effect);
    }
}

#[tokio::test]
async fn a_click_aims_at_a_spot_that_belongs_to_its_element() {
    let page = "<div id=card onclick='log.push(id)' style='display:grid;place-items:center;width:200px;height:200px'>\
        <span role=button onclick='log.push(0);event.stopPropagation()'>Delete</span></div>\
        <svg><line id=line x1=0 x2=90 y1=40 y2=40 stroke=red stroke-width=20 onclick='log.push(id)'/></svg>\
        <div><a id=logo onclick='log.push(id)'><img style='float:left;width:50px;height:50px' alt=logo src=data:,></a></div><script>log = []</script>";
    let (_server, _site, client) = on_page(page).await;
    for selector in ["#card", "#line", "#logo"] {
        client.click(selector).await;
    }
    assert_eq!(client.evaluate("log.join()").await, r#""card,line,logo""#);
}

#[tokio::test]
async fn what_can_be_dragged_has_a_ref() {
    let (_server, _site, client) = on_page("<div draggable=true>Card</div><div style=cursor:move>Node</div>").await;
    let outline = client.snapshot().await;
    has(&outline, "draggable \"Card\" [ref=");
    has(&outline, "draggable \"Node\" [ref=");
}

#[tokio::test]
async fn a_control_without_a_name_of_its_own_has_a_clue() {
    let page = "<a href=# id=menu><i></i></a><button><i class='fa fa-trash'></i></button>\
        <label><input type=checkbox> Take the <a href=/t>terms</a></label>";
    let (_server, _site, client) = on_page(page).await;
    let outline = client.snapshot().await;
    for clue in ["] [id=menu]", "] [icon=fa-trash]", "link \"terms\""] {
        has(&outline, clue);
    }
}

#[tokio::test]
async fn a_form_is_told_of_the_change_to_its_last_field() {
    let (_server, _site, client) = on_page("<input id=first><input id=last onchange='document.title = value'>").await;
    let fields = json!([{"selector": "#first", "value": "a"}, {"selector": "#last", "value": "told"}]);
    has(client.ok("fill_form", json!({"fields": fields})).await, "/page \"told\"");
    assert_eq!(client.evaluate("document.activeElement.id").await, r#""last""#);
}

#[tokio::test]
async fn a_password_is_never_seen_in_part() {
    let (_server, _site, client) = on_page("<input id=word type=password oninput='console.log(value)'>").await;
    client.ok("fill_form", json!({"fields": [{"selector": "#word", "value": "correct horse"}]})).await;
    let log = client.ok_without_arguments("console_list").await;
    has(&log, "[masked]");
    lacks(log, "corr");
}

const PAD_AND_LIST: &str = "<canvas id=pad style='position:fixed;left:0;top:0'></canvas><select id=many multiple style='margin-top:200px'>\
        <option>A<option>B<option>C<option>D</select><script>log = []; for (const type of ['mousedown', 'mouseup']) \
        pad.addEventListener(type, (e) => log.push(`${e.clientX},${e.clientY}${e.altKey ? ' alt' : ''}`))</script>";

#[tokio::test]
async fn a_click_holds_its_modifiers() {
    let (_server, _site, client) = on_page(PAD_AND_LIST).await;
    for (position, modifiers) in [(1, json!([])), (3, json!(["Shift"])), (2, json!(["Control"]))] {
        client.ok("click", json!({"selector": format!("option:nth-child({position})"), "modifiers": modifiers})).await;
    }
    assert_eq!(client.evaluate("[...many.selectedOptions].map((it) => it.label).join()").await, r#""A,C""#);

    client.ok("click_at", json!({"x": 5, "y": 6, "modifiers": ["Alt"]})).await;
    assert_eq!(client.evaluate("log").await, json!(["5,6 alt", "5,6 alt"]).to_string());
}

#[tokio::test]
async fn a_drag_starts_from_a_point() {
    let (_server, _site, client) = on_page(PAD_AND_LIST).await;
    has(client.ok("drag", json!({"x": 20, "y": 30, "by_x": 100, "by_y": 50})).await, "Dragged canvas");
    assert_eq!(client.evaluate("log").await, json!(["20,30", "120,80"]).to_string());
    has(client.error("drag", json!({"x": 20, "by_x": 1})).await, "Say where from");
    has(client.error("drag", json!({"x": 20, "y": 30, "to_selector": "#many"})).await, "goes by a distance");
}
