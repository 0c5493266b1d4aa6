//! `then_snapshot` and `then_find`, with which one call both acts and reads.

use serde_json::json;

use crate::harness::{ALLOW_ALL, has, lacks, on_page, ref_of};

#[tokio::test]
async fn a_reply_has_the_next_page_with_refs_that_work() {
    let (_server, site, client) = on_page("").await;
    site.put("/first", "<a href=/second>Go on</a>");
    site.put(
        "/second",
        "<p>Much text</p><p>More text</p><p>Yet more</p><button onclick='innerText = `Paid`'>Pay</button>",
    );
    let first = client.ok("navigate", json!({"url": site.url("/first"), "then_snapshot": true})).await;
    let second = client.ok("click", json!({"ref": ref_of(&first, "link \"Go on\""), "then_find": "pay"})).await;
    lacks(&second, "Much text");
    has(
        client.ok("click", json!({"ref": ref_of(&second, "button \"Pay\""), "then_snapshot": true})).await,
        "Much text",
    );
}

#[tokio::test]
async fn a_long_page_comes_in_parts_as_it_does_from_snapshot() {
    let (_server, site, client) = on_page("").await;
    let url = site.put("/long", "<button>Some words to read</button>".repeat(5000)).url("/long");
    let reply = client.call("navigate", json!({"url": url, "then_snapshot": true})).await.to_string();
    has(&reply, "call snapshot with cursor");
    lacks(&reply, "read_tool_result");
    let reply = client.call("navigate", json!({"url": url, "then_find": "words"})).await.to_string();
    has(&reply, "call find with offset 20");
    lacks(&reply, "call again");
}

#[tokio::test]
async fn a_rule_against_the_reading_holds_and_the_action_still_succeeds() {
    let (server, site, client) = on_page("").await;
    server.replace_settings(&format!("[[rules]]\ntool = 'snapshot'\ndecision = 'deny'\n{ALLOW_ALL}")).await;
    let url = site.put("/private", "Planted words").url("/private");
    let reply = client.call("navigate", json!({"url": url, "then_snapshot": true})).await;
    assert_eq!(reply["isError"], false);
    has(reply.to_string(), "The snapshot afterwards failed");
    lacks(reply.to_string(), "Planted words");
}
