//! Refs in lists that reuse their elements.

use serde_json::json;

use crate::harness::{has, on_page, ref_of};

#[tokio::test]
async fn a_ref_does_not_follow_a_row_that_is_reused_for_another_item() {
    let (_server, site, client) = on_page("").await;
    let rows = [
        "<b></b> <button>Delete</button>",
        "Open <b></b> <button>Delete</button>",
        "<input class=name> <button>Delete</button>",
        "Open <button class=name></button> <button>Delete</button>",
    ];
    for row in rows {
        let page = format!(
            "<ul id=list><li>{row}<li>{row}<li>{row}</ul><script>items = ['Tea', 'Milk', 'Salt'];\
             draw = () => list.querySelectorAll('b, .name').forEach((it, at) => it[it.type == 'text' ? 'value' : 'textContent'] = items[at]);\
             list.onclick = (e) => {{ items.splice([...list.children].indexOf(e.target.parentNode), 1); list.lastChild.remove(); draw() }};\
             draw()</script>"
        );
        client.show(&site, &page).await;
        let target = json!({"ref": ref_of(&client.ok("find", json!({"text": "tea"})).await, "Delete")});
        client.ok("click", target.clone()).await;
        has(client.error("click", target).await, "its row now shows something else");
        assert_eq!(client.evaluate("items").await, json!(["Milk", "Salt"]).to_string(), "{row}");
    }
}

#[tokio::test]
async fn a_ref_outlives_a_count_its_own_label_and_what_is_typed_in_its_row() {
    let row = |name: &str| {
        format!(
            "<li><i>0 typed</i> {name} <b>1</b> <input aria-label={name} value=old oninput=\"parentNode.firstChild.textContent = value.length + ' typed'\">\
             <button onclick=\"this.textContent = 'Again'; parentNode.children[1].textContent++\">More {name}</button>"
        )
    };
    let (_server, _site, client) = on_page(&format!("<ul>{}{}</ul>", row("Tea"), row("Milk"))).await;
    let outline = client.snapshot().await;
    for text in ["one", "three"] {
        client.ok("type_text", json!({"ref": ref_of(&outline, "textbox \"Tea\""), "text": text})).await;
    }
    for _ in 0..2 {
        client.ok("click", json!({"ref": ref_of(&outline, "More Tea")})).await;
    }
    has(client.ok_without_arguments("get_text").await, "5 typed Tea 3 three");
}
