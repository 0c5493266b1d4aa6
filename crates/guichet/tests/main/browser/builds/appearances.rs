//! A reply says what its action brought up.

use serde_json::json;

use super::on_page;
use crate::harness::{has, lacks, ref_of};

const ITEMS: &str =
    "<button role=menuitem onclick='document.title = textContent'>Rename</button><button role=menuitem>Delete</button>";

#[tokio::test]
async fn a_menu_is_given_with_its_refs_however_it_is_shown() {
    let menu = format!("<div id=menu role=menu>{ITEMS}</div>");
    let filler = "<p>Text".repeat(200);
    let pages = [
        format!(
            "<button id=go onclick='menu.hidden = false'>More</button>{filler}{menu}{filler}<script>menu.hidden = true</script>"
        ),
        format!(
            "<style>:not(.on) + #menu {{ display: none }}</style><button id=go onclick='className = `on`'>More</button>{menu}"
        ),
        format!(
            "<button id=go onclick='setTimeout(() => document.body.append(t.content))'>More</button><template id=t><div>{menu}</div></template>"
        ),
        format!("<button id=go popovertarget=pop>More</button>{filler}<div id=pop popover>{ITEMS}</div>{filler}"),
        format!("<button id=go onclick='box.showModal()'>More</button>{filler}<dialog id=box>{ITEMS}</dialog>{filler}"),
        format!("<details><summary id=go>More</summary>{menu}</details>"),
    ];
    let (_server, site, client) = on_page("").await;
    for page in pages {
        client.show(&site, &page).await;
        let reply = client.click("#go").await;
        has(&reply, "Now shown:\n");
        has(&reply, "menuitem \"Delete\" [ref=");
        lacks(&reply, "Text");
        let chosen = client.ok("click", json!({"ref": ref_of(&reply, "Rename")})).await;
        has(&chosen, "/page \"Rename\"");
        lacks(chosen, "Now shown");
    }
}

#[tokio::test]
async fn every_kind_of_action_tells_what_it_brought_up() {
    let page = format!(
        "<style>nav:not(:hover) div {{ display: none }}</style><p role=alert id=news></p>
        <button id=save onclick='fetch(`/slow?ms=100`).then(() => news.textContent = `The name is taken.`)'>Save</button>
        <button id=drop onclick='if (confirm(`Sure?`)) news.textContent = `Deleted.`'>Drop</button>
        <input id=town oninput='towns.innerHTML = `<li role=option>${{value}}on`'><ul id=towns role=listbox></ul>
        <form><input aria-label=Mail required><button id=send>Send</button></form><iframe src=/inner></iframe><nav>Tools<div>{ITEMS}</div></nav>"
    );
    let (_server, site, client) = on_page("").await;
    site.put(
        "/inner",
        "<button onclick='this.after(document.createElement(`p`)); nextSibling.append(`Thanks`)'>Vote</button>",
    );
    client.show(&site, &page).await;
    has(client.click("#save").await, "Now shown:\n  alert \"The name is taken.\"\nTab t1");
    client.click("#drop").await;
    has(client.ok("handle_dialog", json!({"accept": true})).await, "alert \"Deleted.\"");
    has(client.type_text("#town", "Ly").await, "option \"Lyon\" [ref=");
    has(client.click("#send").await, "] is invalid: \"Please fill");
    has(client.ok("click", json!({"selector": "button", "frame": "f1"})).await, "text \"Thanks\"");
    has(client.ok("hover", json!({"selector": "nav"})).await, "menuitem \"Rename\"");
}

const LONG_LISTS: &str = "<button id=redraw onclick='rows.innerHTML = `<li>Row`.repeat(3)'>Sort</button><ul id=rows><li>Old</ul>\
        <button id=more onclick='rows.insertAdjacentHTML(`beforeend`, `<li>Row`.repeat(500))'>More</button>\
        <button id=long onclick='list.innerHTML = `<p role=option>Item`.repeat(500)'>All</button><div id=list role=listbox></div>";

#[tokio::test]
async fn a_list_that_is_drawn_anew_is_not_repeated() {
    let (_server, _site, client) = on_page(LONG_LISTS).await;
    lacks(client.click("#redraw").await, "Now shown");
    lacks(client.click("#more").await, "Now shown");
}

#[tokio::test]
async fn a_long_menu_is_cut() {
    let (_server, _site, client) = on_page(LONG_LISTS).await;
    let reply = client.click("#long").await;
    assert_eq!(reply.matches("option \"Item\"").count(), 19);
    has(reply, "\n  …\n");
}

#[tokio::test]
async fn an_error_that_an_action_causes_is_told_and_an_earlier_one_is_not() {
    let page = "<button id=throws onclick='missing()'>A</button><button id=rejects onclick='Promise.reject(new Error(`No stock`))'>B</button>\
        <button id=fine>C</button><script>earlier()</script>";
    let (_server, _site, client) = on_page(page).await;
    let reply = client.click("#throws").await;
    has(&reply, "A script of the page failed: Uncaught ReferenceError: missing is not defined\nTab");
    lacks(reply, "earlier");
    has(client.click("#rejects").await, "Error: No stock");
    lacks(client.click("#fine").await, "failed");
}

#[tokio::test]
async fn a_panel_whose_content_was_just_hidden_is_not_given() {
    let page = "<button id=go>Switch</button><div id=old role=tabpanel aria-label=Old>First</div>\
        <div id=next role=tabpanel aria-label=Next style='content-visibility:hidden'>Second</div><script>go.onclick = () => {\
        old.style.contentVisibility = 'hidden'; old.style.opacity = 0; next.style.contentVisibility = '' }</script>";
    let (_server, _site, client) = on_page(page).await;
    let reply = client.click("#go").await;
    has(&reply, "Second");
    lacks(reply, "Old");
}

#[tokio::test]
async fn a_context_menu_under_the_pointer_is_the_result_of_a_right_click() {
    let page = "<button id=go oncontextmenu='return menu.hidden = false'>File</button>\
        <div id=menu role=menu hidden style='position:fixed;inset:0'><div role=menuitem>Open</div></div>";
    let (_server, _site, client) = on_page(page).await;
    let reply = client.ok("click", json!({"selector": "#go", "button": "right"})).await;
    has(&reply, "Clicked button \"File\".\nNow shown:");
    has(reply, "menuitem \"Open\" [ref=");
}
