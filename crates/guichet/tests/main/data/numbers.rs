//! A number keeps its digits wherever it goes, or the call fails.

use axum::response::IntoResponse;
use guichet_testkit::{Era, Site};
use serde_json::{Value, json};

use crate::{
    gateway::{PLAY, serve_upstream, tool},
    harness::{ALLOW_ALL, ALLOW_ALL_TYPED, Setup, has},
    team::Team,
};

/// These numbers are past 53, 64 and 128 bits, and past a float's decimals.
const NUMBERS: &str = "[9007199254740993,89014103211118510720,-89014103211118510720,\
    1234567890123456789012345678901234567890123,1234567890123456.78,0.12345678901234567890123]";

fn numbers() -> Value {
    NUMBERS.parse().unwrap()
}

#[tokio::test]
async fn digits_outlast_import_store_and_export_in_both_databases() {
    let team = Team::new().await;
    for setup in [Setup::new(ALLOW_ALL_TYPED, &[]), team.admit(Setup::new(ALLOW_ALL_TYPED, &[]))] {
        let server = setup.serve().await;
        let client = server.client();
        let file = format!("[{{\"id\": 89014103211118510721, \"n\": {NUMBERS}, \"price\": 1.50}}]");
        client.send("PUT", "/files/uploads/a.json", file).await;
        client.value("store_import", json!({"collection": "c", "path": "uploads/a.json"})).await;
        let got = client.ok("store_get", json!({"collection": "c", "key": "89014103211118510721"})).await;
        has(got, format!("{NUMBERS},\"price\":1.50"));
        client.value("store_put", json!({"collection": "c", "key": "put", "data": {"n": numbers()}})).await;
        let sorted = client.ok("store_list", json!({"collection": "c", "sort": "id"})).await;
        assert_eq!(sorted.matches(NUMBERS).count(), 2);
        for ending in ["json", "jsonl", "csv", "xlsx"] {
            let path = format!("outputs/all.{ending}");
            client.value("store_export", json!({"collection": "c", "path": path})).await;
            let text = client.ok("read_file", json!({"path": path})).await;
            assert_eq!([NUMBERS, "89014103211118510721"].map(|part| text.matches(part).count()), [2, 2], "{text}");
        }
        client.value("queue_enqueue", json!({"queue": "q", "data": numbers()})).await;
        has(client.ok("queue_dequeue", json!({"queue": "q"})).await, NUMBERS);

        let endless: Value = "1e999".parse().unwrap();
        has(
            client.error("store_put", json!({"collection": "c", "key": "k", "data": endless})).await,
            "Write it as text",
        );
    }
}

#[tokio::test]
async fn digits_outlast_a_script() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let script = format!(
        "g.store.put('c', 'k', args.n);
         const answer = await g.http.post('{}', {{body: JSON.stringify(g.store.get('c', 'k').data)}});
         console.log(args.n);
         return JSON.parse(answer.body)",
        site.url("/echo")
    );
    let timeout: Value = "10.50".parse().unwrap();
    let ran =
        client.ok("execute_script", json!({"script": script, "args": {"n": numbers()}, "timeout_seconds": timeout}));
    let ran = ran.await;
    assert_eq!(ran.matches(NUMBERS).count(), 2, "{ran}");

    let exact = "const [id] = g.store.get('c', 'k').data; return [id + 2n, `${id}`, 0.1 + 0.2, 2 ** 53 - 1, 6.02e23]";
    assert_eq!(
        client.script(exact).await,
        r#"[9007199254740995,"9007199254740993",0.30000000000000004,9007199254740991,6.02e+23]"#
    );
    let ordinary = "return JSON.parse('[0.10000000000000001, 1.50, 1e300]').map((it) => typeof it).join()";
    has(client.script(ordinary).await, "number,number,number");
    let amounts = "[70368744177664.13,1234567890123456.3,0.1000000000000000055511]";
    assert_eq!(client.script(&format!("return JSON.parse('{amounts}')")).await, amounts);
    assert_eq!(client.script("return JSON.parse('[5.97e18]')").await, "[5970000000000000000]");
    for rounded in ["return 9007199254740993", "g.store.put('c', 'k', {id: Number(g.store.get('c', 'k').data[0])})"] {
        has(client.script_error(rounded).await, "past 2^53");
    }
    has(client.script_error("return g.store.get('c', 'k').data[4] + 1").await, "more digits than a number holds");
}

#[tokio::test]
async fn digits_outlast_an_upstream() {
    let (upstream, server) = serve_upstream(Era::Sessions, &format!("fence = false\n{ALLOW_ALL}")).await;
    let client = server.client();
    let play = json!({"result": {"content": [], "structuredContent": {"n": numbers()}}});
    assert_eq!(client.value(PLAY, play.clone()).await["n"].to_string(), NUMBERS);
    has(upstream.received("tools/call")[0].1.to_string(), NUMBERS);
    let script = json!({"script": format!("return (await g.tools.call('{PLAY}', args)).n"), "args": play});
    assert_eq!(client.ok("execute_script", script).await, NUMBERS);

    let schema = r#"{"type": "object", "properties": {"id": {"type": "integer", "minimum": 0.50}}}"#;
    let mut typed = tool("typed");
    typed["inputSchema"] = schema.parse().unwrap();
    upstream.offer(json!({"tools": [typed], "plays": {"typed": {"result": {"content": []}}}}));
    server.succeeds(&["server", "test", "up"]).await;
    client.ok("up__typed", json!({"id": numbers()[1]})).await;
    has(client.error("up__typed", json!({"id": numbers()[2]})).await, "less than the minimum");
}

#[tokio::test]
async fn half_a_character_from_an_upstream_does_not_fail_its_call() {
    let (upstream, server) = serve_upstream(Era::Stateless, "").await;
    upstream.intercept(|_, request| {
        let result = r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#;
        let answer = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request["id"]);
        Some(([("content-type", "application/json")], answer).into_response())
    });
    assert_eq!(server.client().ok(PLAY, json!({})).await, "cut \u{fffd}");
}
