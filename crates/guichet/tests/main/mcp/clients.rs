//! The official TypeScript clients do the main job.

use guichet_testkit::{PASSWORD, Site, shop};
use serde_json::json;

use crate::harness::{GUICHET, Setup, has, lacks, run_to_end, text};

async fn buys_a_teapot(sdk: &str, transport: &str, revision: &str) {
    let shop = shop().await;
    let unlisted = Site::http().await;
    let settings = "[[rules]]\ntool = 'type_text'\ndecision = 'allow'\n[agents.buyer.grants]\nbrowser = {}";
    let server = Setup::new(settings, &[&shop.pattern()]).serve().await;
    let job = json!({
        "sdk": sdk,
        "transport": transport,
        "revision": revision,
        "command": GUICHET,
        "url": format!("http://127.0.0.1:{}/mcp", server.port),
        "token": server.succeeds(&["agent", "token", "buyer"]).await.trim(),
        "shop": shop.url("/"),
        "password": PASSWORD,
        "unlisted": unlisted.url("/"),
    });
    let mut node = server.program("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/buy.js")).arg(job.to_string());
    let client = async {
        let ran = run_to_end(node).await;
        assert!(ran.is_success, "{}{}", ran.output, ran.errors);
    };
    let operator = async {
        server.waiting_request().await;
        assert_eq!(shop.hits("/order").len(), 0);
        server.answer(&["allow"]).await
    };
    assert_eq!(tokio::join!(client, operator).1["target"], "button \"Buy the teapot\"");
    assert_eq!((shop.hits("/order").len(), unlisted.connections()), (1, 0));

    let signing_in =
        ["navigate allowed", "snapshot allowed", "type_text allowed", "type_text allowed", "snapshot allowed"];
    let buying =
        ["click allowed_once", "get_text allowed", "get_text allowed", "screenshot allowed", "navigate blocked"];
    assert_eq!(server.audited_decisions().await, [signing_in, buying].concat());
    let rows = server.audited_calls().await;
    assert!(rows.iter().all(|row| row["agent"] == "buyer" && row["conversation"] == rows[0]["conversation"]));
    has(text(&rows[6]["result"]), "Order 1042 is confirmed.");
    lacks(server.succeeds(&["audit", "export"]).await, "h0rse");
    server.succeeds(&["audit", "verify"]).await;
}

#[tokio::test]
async fn sdk_1_over_http() {
    buys_a_teapot("1", "http", "2025-11-25").await;
}

#[tokio::test]
async fn sdk_1_over_stdio() {
    buys_a_teapot("1", "stdio", "2025-11-25").await;
}

#[tokio::test]
async fn client_2_over_http() {
    buys_a_teapot("2", "http", "2026-07-28").await;
}

#[tokio::test]
async fn client_2_over_stdio() {
    buys_a_teapot("2", "stdio", "2026-07-28").await;
}
