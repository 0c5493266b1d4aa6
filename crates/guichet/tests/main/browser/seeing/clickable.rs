//! Whatever a person can click has a ref.

use serde_json::json;

use super::outline;
use crate::harness::{has, on_page, ref_of};

#[tokio::test]
async fn what_reacts_to_a_click_has_a_ref_however_its_handler_was_set() {
    let (_server, site, client) = on_page("").await;
    let cases = [
        ("<div id=it>Open</div>", "it.onclick = hit"),
        ("<div id=it>Open</div>", "it.addEventListener('click', hit)"),
        ("<span id=it>Open</span>", "it.addEventListener('pointerdown', hit)"),
        ("<ul id=it><li>Shut<li>Open</ul>", "it.addEventListener('click', hit)"),
        ("<table><tr><th>Name<tbody id=it><tr><td>Shut<tr><td>Open</table>", "it.addEventListener('click', hit)"),
        ("<div style='cursor:pointer'>Card <b id=it>Open</b></div>", "it.addEventListener('click', hit)"),
        (
            "<div role=grid><div role=row><b role=gridcell>Shut</b> <b role=gridcell>Open</b></div></div>",
            "onclick = hit",
        ),
        (
            "<p id=host></p>",
            "host.attachShadow({mode: 'open'}).innerHTML = '<i>Open</i>'; host.shadowRoot.firstChild.addEventListener('click', hit)",
        ),
    ];
    for (html, wiring) in cases {
        let hit = "const hit = (event) => document.title = 'Hit ' + event.composedPath()[0].textContent";
        client.show(&site, &format!("{html}<script>{hit}; {wiring}</script>")).await;
        let open = ref_of(&client.snapshot().await, "\"Open\"");
        has(client.ok("click", json!({"ref": open})).await, "\"Hit Open\"");
    }
}

#[tokio::test]
async fn a_menu_that_is_its_own_button_has_a_ref() {
    let page = "<div role=menu style='cursor:pointer;display:flex' aria-expanded=false><span>English</span>\
        <div hidden><a role=menuitem>Deutsch</a></div></div>";
    let (_server, _site, client) = on_page(page).await;
    has(client.snapshot().await, "menu \"English\" [ref=e1]");
}

#[tokio::test]
async fn text_that_gives_no_sign_of_reacting_is_clicked_by_the_ref_that_find_gives_it() {
    let page = "<p>Keep</p><p>Or <span>archive it</span> now</p>\
        <script>addEventListener('click', (event) => document.title = event.target.textContent)</script>";
    let (_server, _site, client) = on_page(page).await;
    let found = client.ok("find", json!({"text": "archive"})).await;
    has(client.ok("click", json!({"ref": ref_of(&found, "archive")})).await, "\"archive it\" (HTTP");
}

#[tokio::test]
async fn a_control_stands_once_and_a_frameworks_root_not_at_all() {
    let page = "<div id=root><tool-button role=button aria-label=Save><template shadowrootmode=open>\
        <button aria-label=Save><slot></slot></button></template></tool-button>\
        <div style='cursor:pointer'><span><button>Run</button></span></div><p>Text</div>\
        <script>for (const key in root) if (key.startsWith('on')) root.addEventListener(key.slice(2), () => {})</script>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(outline(&client).await, "button \"Save\"\nbutton \"Run\"\ntext \"Text\"");
}

#[tokio::test]
async fn an_icon_that_closes_a_tab_has_its_own_ref() {
    let page = "<ul role=tablist onpointerdown='document.title = event.target.closest(`[title]`).title'>\
        <li role=tab style='display:flex'><div>Notes</div><svg aria-label=Changed width=8 height=8></svg>\
        <div title='Close notes'><svg width=16 height=16></svg></div></ul>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(
        outline(&client).await.trim_end(),
        "tablist\n  tab \"Notes\"\n    clickable \"Changed\"\n    clickable \"Close notes\""
    );
    let close = ref_of(&client.snapshot().await, "Close notes");
    has(client.ok("click", json!({"ref": close})).await, "\"Close notes\" (HTTP");
}

#[tokio::test]
async fn a_menu_that_is_laid_out_as_a_table_has_no_bars_and_its_submenu_has_a_ref() {
    let page = "<style>li { display: table-row } li > * { display: table-cell }</style><ul role=menu>\
        <li aria-haspopup=true><i></i><i>New</i><i></i><li role=presentation><i></i><i></i><i></i>\
        <li role=menuitem><i></i><i>Save</i><i>Ctrl+S</i></ul>";
    let (_server, _site, client) = on_page(page).await;
    has(client.snapshot().await, "menu\n  listitem \"New\" [ref=e1]\n  menuitem \"Save Ctrl+S\" [ref=e2]");
}

#[tokio::test]
async fn a_component_and_its_own_button_have_one_line() {
    let page = "<x-a aria-label=Save style='cursor:pointer'></x-a><x-a aria-label=Cut style='cursor:pointer'></x-a><script>\
        const [save, cut] = document.querySelectorAll('x-a');\
        save.attachShadow({mode: 'open'}).innerHTML = '<style></style><button aria-label=Save></button>';\
        cut.attachShadow({mode: 'open'}).innerHTML = '<button></button>'</script>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(outline(&client).await.trim_end(), "button \"Save\"\nbutton \"Cut\"");
}

#[tokio::test]
async fn a_button_in_a_named_wrapper_has_a_ref_and_that_name() {
    let page = "<span title=Delete><button onclick='document.title = `Deleted`'><svg width=16 height=16></svg></button></span>";
    let (_server, _site, client) = on_page(page).await;
    let delete = ref_of(&client.snapshot().await, "button \"Delete\"");
    has(client.ok("click", json!({"ref": delete})).await, "\"Deleted\" (HTTP");
}
