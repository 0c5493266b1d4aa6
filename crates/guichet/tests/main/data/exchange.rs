//! Import and export.

use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL_TYPED, Client, Setup, has};

async fn upload(client: &Client, name: &str, bytes: impl Into<Vec<u8>>) -> Value {
    assert!(client.send("PUT", &format!("/files/uploads/{name}"), bytes.into()).await.status < 300);
    json!({"collection": name, "path": format!("uploads/{name}")})
}

async fn contents(client: &Client, collection: &str) -> String {
    client.script(&format!("return g.store.list('{collection}').map((it) => [it.key, it.data])")).await
}

#[tokio::test]
async fn a_csv_imports_however_it_was_saved() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let saved = "\u{feff}Price list;;\r\n;;\r\nID;Name;Price\r\n007;Thé;1,5\r\n\r\n;;\r\n";
    let expected = r#"[["007",{"ID":"007","Name":"Thé","Price":"1,5"}]]"#;
    let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    for (name, bytes) in [("a.csv", saved.into()), ("b.CSV", utf16)] {
        assert_eq!(client.value("store_import", upload(&client, name, bytes).await).await["key_field"], "ID");
        assert_eq!(contents(&client, name).await, expected);
    }
    let mut latin = upload(&client, "c.csv", Vec::from_iter(saved.chars().skip(1).map(|c| c as u8))).await;
    has(client.error("store_import", latin.clone()).await, "is not in UTF-8. Give the file's encoding");
    latin["encoding"] = "windows-1252".into();
    client.value("store_import", latin).await;
    assert_eq!(contents(&client, "c.csv").await, expected);
}

#[tokio::test]
async fn an_import_that_fails_late_leaves_nothing() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let [rows, lines] =
        ["N,x\n", "{\"id\": N}\n"].map(|row| String::from_iter((1..=2000).map(|n| row.replace('N', &n.to_string()))));
    let cases = [
        ("a.csv", format!("id,a\n{rows}7,again\n"), "Two records have this key"),
        ("b.csv", format!("id,a\n{rows},none\n"), "Line 2002: It has no key"),
        ("c.csv", format!("id,a\n{rows}0,\"open\n"), "Line 2002 opens a quote"),
        ("d.jsonl", format!("{lines}{{\"id\": "), "line 2001"),
        ("e.json", lines.clone(), "set format to jsonl"),
        ("f.json", format!("[{}\"{}", lines.replace('\n', ","), "x".repeat(5 << 20)) + "\"]", "Record 2001"),
    ];
    for (name, text, cause) in cases {
        let error = client.error("store_import", upload(&client, name, text).await).await;
        has(&error, "Nothing was imported.");
        has(error, cause);
    }
    assert_eq!(client.value("store_collections", json!({})).await["names"], json!([]));
    let numbered = json!({"collection": "c", "path": "uploads/a.csv", "key_field": "#"});
    assert_eq!(client.value("store_import", numbered).await["imported"], 2001);
}

#[tokio::test]
async fn an_export_reads_back_with_no_cell_that_starts_a_formula() {
    let server = Setup::new(&format!("{ALLOW_ALL_TYPED}[servers.workspace]\nquota_mb = 1"), &[]).serve().await;
    let client = server.client();
    client.script("g.store.put('c', '=k', {a: '=1+1', '@b': -2}); g.store.put('c', 'k', {c: {d: ['é\\n']}})").await;
    for ending in ["json", "jsonl", "csv"] {
        let path = format!("outputs/all.{ending}");
        assert_eq!(client.value("store_export", json!({"collection": "c", "path": path})).await["exported"], 2);
        client.value("store_import", json!({"collection": ending, "path": path})).await;
    }
    for ending in ["json", "jsonl"] {
        assert_eq!(contents(&client, ending).await, contents(&client, "c").await);
    }
    assert_eq!(
        client.send("GET", "/files/outputs/all.csv", "").await.body,
        "\u{feff}\"_key\",\"a\",\"'@b\",\"c\"\r\n\"'=k\",\"'=1+1\",-2,\"\"\r\n\"k\",\"\",\"\",\"{\"\"d\"\":[\"\"é\\n\"\"]}\"\r\n"
    );
    has(contents(&client, "csv").await, r#"["=k",{"a":"=1+1","@b":"-2","c":""}]"#);
}

#[tokio::test]
async fn an_export_past_the_quota_leaves_no_file() {
    let server = Setup::new(&format!("{ALLOW_ALL_TYPED}[servers.workspace]\nquota_mb = 1"), &[]).serve().await;
    let client = server.client();

    client.script("g.store.put('c', 'large', 'x'.repeat(2 << 20))").await;
    has(client.error("store_export", json!({"collection": "c", "path": "outputs/large.csv"})).await, "quota");
    assert_eq!(client.value("file_info", json!({"path": "outputs/large.csv"})).await, json!({"entry": null}));
}

#[tokio::test]
async fn a_byte_order_mark_counts_for_more_than_the_encoding_that_is_given() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let mut marked = upload(&client, "a.csv", "\u{feff}id,name\n1,Zoë\n").await;
    marked["encoding"] = "windows-1252".into();
    client.value("store_import", marked).await;
    assert_eq!(contents(&client, "a.csv").await, r#"[["1",{"id":"1","name":"Zoë"}]]"#);
}

#[tokio::test]
async fn half_a_character_in_json_becomes_a_replacement_character() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let record = r#"{"id": "a", "text": "cut \ud83d"}"#;
    for (name, text) in [("a.jsonl", record.to_owned()), ("a.json", format!("[{record}]"))] {
        client.value("store_import", upload(&client, name, text).await).await;
        assert_eq!(contents(&client, name).await, "[[\"a\",{\"id\":\"a\",\"text\":\"cut \u{fffd}\"}]]");
    }
}

#[tokio::test]
async fn keyless_rows_replace_no_others_and_an_import_says_what_it_replaced() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let imports = [
        ("name\nAda\nBen\n", 0, 2),
        ("name\nCy\n", 0, 3),
        ("name\nCy\n", 1, 3),
        ("id,name\n1,Di\n2,Ed\n", 0, 5),
        ("id,name\n2,Eve\n3,Flo\n", 1, 6),
    ];
    for (file, replaced, total) in imports {
        let arguments = upload(&client, "export.csv", file).await;
        assert_eq!(client.value("store_import", arguments).await["replaced"], replaced, "{file}");
        assert_eq!(client.value("store_count", json!({"collection": "export.csv"})).await["count"], total);
    }
}

#[tokio::test]
async fn columns_keep_their_order() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let files = [
        ("a.csv", "ref,customer,total\nA-1,Ada,-5.50\n"),
        ("a.jsonl", "{\"ref\": 1, \"total\": -5.50}\n{\"ref\": 2, \"customer\": \"Ada\", \"total\": 3}"),
    ];
    for (name, file) in files {
        client.value("store_import", upload(&client, name, file).await).await;
        client.value("store_export", json!({"collection": name, "path": "outputs/all.csv"})).await;
        let exported = client.send("GET", "/files/outputs/all.csv", "").await.body;
        has(&exported, "\"_key\",\"ref\",\"customer\",\"total\"\r\n");
        has(exported, ",-5.50\r\n");
    }
}

#[tokio::test]
async fn an_import_names_a_line_that_is_short() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let file = upload(&client, "a.csv", "name,city\nAda,Lyon\nBen,\nExported by the shop\n").await;
    let reply = client.call("store_import", file).await;
    assert_eq!(reply["structuredContent"]["csv"]["short_lines"], json!([4]));
    has(reply["content"].to_string(), "Line 4 has fewer cells than the header.");
}
