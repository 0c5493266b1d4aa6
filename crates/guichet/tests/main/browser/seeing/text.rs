//! What counts as the page's text, and how it is matched.

use serde_json::json;

use super::outline;
use crate::harness::{has, lacks, on_page};

#[tokio::test]
async fn a_section_that_is_laid_out_only_when_it_comes_into_view_is_read() {
    let page = "<p style='height:6000px'>Top</p><section style='content-visibility:auto'><h2>Far below</h2>\
        <table><tr><th>Tea<th>Price<tr><td>Green<td>3</table></section><div hidden=until-found>Folded</div>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(client.ok_without_arguments("get_text").await, "Top\n\nFar below\nTea\tPrice\nGreen\t3");
    has(client.ok_without_arguments("get_table").await, "[\"Green\",\"3\"]");
    has(client.ok_without_arguments("get_markdown").await, "## Far below");
    has(client.ok("extract", json!({"selector": "section", "fields": {"title": "h2"}})).await, "Far below");
    client.ok("wait_for", json!({"text": "far below"})).await;
    lacks(client.snapshot().await, "Folded");
}

#[tokio::test]
async fn a_phrase_is_found_as_a_person_reads_it() {
    let (_server, site, client) = on_page("").await;
    let shown = [
        ("<p>Order con&shy;firmed", "order confirmed"),
        ("<p>A-12&#x200b;34", "A-1234"),
        ("<p>Read the <a href=/t>terms of sale</a>, then pay", "the terms of sale, then"),
        ("<p>un<a href=/t>believ</a>able", "unbelievable"),
        ("<p style='display:flex'><span>$</span><span>12</span>", "$12"),
        ("<p>Cre&#x300;me&nbsp;bru&#x302;le&#x301;e", "CRÈME BRÛLÉE"),
        ("<p>1<mark style='padding:3px'>23</mark>45", "12345"),
        ("<p><span aria-hidden=true>4.5</span><span style='position:absolute;clip:rect(0,0,0,0)'>stars</span>", "4.5"),
        ("<button aria-label=Account><span aria-hidden=true>Zoe</span></button>", "Zoe"),
        ("<p>It’s “ready”", "it's \"ready\""),
        ("<p>Paid <img alt=tick width=9 height=9> in full", "paid in full"),
        ("<table><tr><td>Total<td>12 €</table>", "Total 12 €"),
        ("<p aria-hidden=true>Only for the eye", "for the eye"),
        ("<label>Name <input aria-label=customer></label>", "Name"),
        ("<textarea>Typed note</textarea>", "typed note"),
        ("<style>i::after {content: 'Sold out'}</style><i></i>", "sold out"),
    ];
    for (html, phrase) in shown {
        client.show(&site, &format!("<meta charset=utf-8>{html}")).await;
        has(client.ok("find", json!({"text": phrase})).await, "1 match.");
        client.ok("wait_for", json!({"text": phrase})).await;
    }
    let unseen = [
        ("<p>the rapist", "therapist"),
        ("<p>12", "1 2"),
        ("<p>Order 10<p>5 items", "Order 105"),
        ("<p>not <b hidden>yet</b> paid", "not yet"),
    ];
    for (html, phrase) in unseen {
        client.show(&site, html).await;
        has(client.ok("find", json!({"text": phrase})).await, "0 matches.");
        has(client.error("wait_for", json!({"text": phrase, "timeout_ms": 0})).await, "in vain for the text");
    }
}

#[tokio::test]
async fn items_come_in_the_order_shown_and_hidden_ones_are_left_out() {
    let (_server, site, client) = on_page("").await;
    let layouts = [
        "<div style='display:flex;flex-direction:column-reverse'><p>Two<p hidden>Gone<p>One</div>",
        "<div style='display:flex'><p style='order:2'>Two<p style='order:1'>One</div>",
        "<div style='display:grid'><p style='grid-row:2'>Two<p style='grid-row:1'>One</div>",
        "<div><p style='position:absolute;transform:translateY(40px)'>Two<p style='position:absolute'>One</div>",
    ];
    for layout in layouts {
        client.show(&site, layout).await;
        assert_eq!(outline(&client).await, "text \"One\"\ntext \"Two\"", "{layout}");
        assert_eq!(client.ok_without_arguments("get_text").await, "One\n\nTwo", "{layout}");
        assert_eq!(client.ok_without_arguments("get_markdown").await, "One\n\nTwo", "{layout}");
        let items = client.ok("extract", json!({"selector": "p", "fields": {"z": "", "a": "@id"}})).await;
        assert_eq!(items, "2 items.\n{\"z\":\"One\",\"a\":null}\n{\"z\":\"Two\",\"a\":null}", "{layout}");
    }
}

#[tokio::test]
async fn what_is_said_twice_for_screen_readers_is_read_once() {
    let page = "<p><span style='position:absolute;width:1px;height:1px;overflow:hidden'>$12.99</span>\
        <span aria-hidden=true>$12<sup>99</sup></span></p><button><i aria-hidden=true>delete</i> Remove</button>\
        <div style='display:flex;width:100px;overflow:hidden'><p style='min-width:100px'>First slide\
        <p aria-hidden=true style='min-width:100px'>Second slide</div>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(outline(&client).await, "text \"$12.99\"\nbutton \"Remove\"\ntext \"First slide\"");
    assert_eq!(client.ok_without_arguments("get_text").await, "$12.99\n\nRemove\n\nFirst slide");
}

#[tokio::test]
async fn the_text_of_a_frame_is_read_where_the_frame_stands() {
    let (_server, site, client) = on_page("").await;
    site.put("/inner", "<p>Inside <a href=/more>more</a>");
    let inner = site.url_on("127.0.0.1", "");
    let blocked = "<iframe src=http://unlisted.localhost/></iframe>";
    client.show(&site, &format!("<h1>Before</h1>{blocked}<iframe src='{inner}/inner'></iframe><h2>After</h2>")).await;
    assert_eq!(client.ok_without_arguments("get_text").await, "Before\n\nInside more\nAfter");
    assert_eq!(
        client.ok_without_arguments("get_markdown").await,
        format!("# Before\n\nInside [more]({inner}/more)\n\n## After")
    );
}

#[tokio::test]
async fn markdown_has_tasks_code_and_links_on_one_line() {
    let page = "<ul><li><input type=checkbox checked disabled> done<li><input type=checkbox disabled> todo</ul>\
        <div>added the <a href=/labels/1>\n<div style='display:flex'>bug</div>\n</a> label</div>\
        <pre><code class=language-sh><div>ls  -l</div><div>  cd *</div></code></pre>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(
        client.ok_without_arguments("get_markdown").await,
        "- [x] done\n- [ ] todo\n\nadded the [bug](/labels/1) label\n\n```sh\nls  -l\n  cd *\n```"
    );
}

#[tokio::test]
async fn a_code_editor_is_read_from_its_model_or_its_lines_and_not_from_its_field() {
    let lines: String = (1..=12).map(|line| format!("<div class=view-line>line {line}</div>")).collect();
    let field = "<textarea class=inputarea aria-label=Source style='position:absolute;height:1px'>line 12</textarea>";
    let page = format!(
        "<div class=monaco-editor role=code>{field}<div class=view-lines aria-hidden=true>{lines}</div></div>\
         <div class=CodeMirror><div><textarea></textarea></div><pre class=CodeMirror-line>first</pre></div>\
         <script>document.querySelector('.CodeMirror').CodeMirror = {{getValue: () => 'first\\n\\tlast'}}</script>"
    );
    let (_server, _site, client) = on_page(&page).await;
    let whole = Vec::from_iter((1..=12).map(|line| format!("line {line}"))).join("\n");
    assert_eq!(client.ok_without_arguments("get_text").await, format!("{whole}\nfirst\n\tlast"));
    assert_eq!(
        outline(&client).await,
        format!("textbox \"Source\" value={}\ntextbox \"Code editor\" value=\"first\\n\\tlast\"", json!(whole))
    );
}

#[tokio::test]
async fn an_editor_is_not_named_by_what_it_holds() {
    let (_server, _site, client) = on_page("<div id=note contenteditable>Old draft</div>").await;
    lacks(client.type_text("#note", "New").await, "Old draft");
}

#[tokio::test]
async fn a_heading_that_labels_a_field_stays_a_heading() {
    let (_server, _site, client) = on_page("<h2><label for=day>Date</label></h2><input id=day>").await;
    assert_eq!(outline(&client).await, "heading \"Date\" [level=2]\ntextbox \"Date\"");
}

#[tokio::test]
async fn a_hidden_element_gives_its_text_but_not_what_would_be_drawn_as_dots() {
    let page = "<div hidden>Key: <span style='-webkit-text-security:disc'>hunter2</span></div>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(client.ok("get_text", json!({"selector": "div"})).await, "Key: [masked]");
}

#[tokio::test]
async fn a_snapshot_breaks_lines_where_the_page_does() {
    let page =
        "<pre>one <b>two</b>\nthree</pre><p>four\nfive</p><p style='display:flex'>Took <strong>3 ms</strong> today</p>";
    let (_server, _site, client) = on_page(page).await;
    let expected = "text \"one two\"\ntext \"three\"\ntext \"four five\"\ntext \"Took 3 ms today\"";
    assert_eq!(outline(&client).await.trim_end(), expected);
}

#[tokio::test]
async fn a_snapshot_has_no_line_for_a_form_without_fields_and_no_flag_for_a_list_at_rest() {
    let page =
        "<form><input type=hidden><button>Star</button></form><div role=combobox aria-expanded=false>Labels</div>";
    let (_server, _site, client) = on_page(page).await;
    assert_eq!(outline(&client).await.trim_end(), "button \"Star\"\ncombobox \"Labels\"");
}
