//! The limits of the agents' port, of files and data, and of the console.

use std::fs;

use futures::future::join_all;
use guichet_testkit::{Site, wait_until};
use serde_json::json;

use crate::harness::{ALLOW_ALL, ALLOW_ALL_TYPED, Client, NO_WAIT, Server, Setup, has, lacks, rpc_message};

#[tokio::test]
async fn an_agents_sixty_fifth_call_waits_for_a_turn() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let hang = json!({"url": site.url("/hang"), "timeout_seconds": 600});
    let look = async {
        wait_until("every call", async || server.audited_calls().await.len() == 65 && site.hits("/hang").len() >= 64)
            .await;
        assert_eq!(site.hits("/hang").len(), 64);
    };
    tokio::select! {
        _ = join_all((0..65).map(|_| client.call("http_request", hang.clone()))) => panic!("they hang"),
        () = look => {}
    }
}

#[tokio::test]
async fn a_batch_of_more_than_a_hundred_is_refused() {
    let server = Setup::new("", &[]).serve().await;
    let batch = |size: usize| format!("[{}]", vec![rpc_message("ping", json!({})); size].join(","));
    assert_eq!(server.client().send("POST", "/mcp", batch(100)).await.json().as_array().unwrap().len(), 100);
    has(server.client().send("POST", "/mcp", batch(101)).await.body, "from 1 to 100");
}

#[tokio::test]
async fn a_flood_of_strangers_is_recorded_in_part() {
    let server = Setup::new("", &[]).serve().await;
    for _ in 0..61 {
        assert_eq!(server.client().with_header("authorization", "Bearer no").rpc("ping", json!({})).await.status, 401);
    }
    assert_eq!(server.audited_calls().await.len(), 60);
}

#[tokio::test]
async fn a_result_one_character_too_long_is_stored_and_previewed() {
    let server = Setup::new(&format!("[limits]\nresult_chars = 5000\n{ALLOW_ALL}"), &[]).serve().await;
    for (length, shown) in [(5000, 5000), (5001, 4000)] {
        let result = server.client().script(&format!("return 'é'.repeat({length})")).await;
        assert_eq!(result.matches('é').count(), shown);
    }
}

#[tokio::test]
async fn the_oldest_of_too_many_sessions_ends() {
    let server = Setup::new("", &[]).serve().await;
    let mut sessions = Vec::new();
    for _ in 0..1001 {
        sessions.push(server.client().in_session("2025-11-25").await);
    }
    assert_eq!(sessions[0].rpc("ping", json!({})).await.status, 404);
    assert_eq!(sessions[1].rpc("ping", json!({})).await.status, 200);
}

#[tokio::test]
async fn a_long_path_is_refused() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let file = |path: String| json!({"path": path, "content": ""});
    let long = |last: usize| format!("work/{}{}", format!("{}/", "a".repeat(199)).repeat(5), "b".repeat(last));
    client.value("write_file", file(long(19))).await;
    for path in [long(25), format!("work/{}b", "a/".repeat(32)), format!("work/{}", "a".repeat(256))] {
        has(client.error("write_file", file(path)).await, "The limits are 1024 bytes, 255 for a name, and 32 names.");
    }
}

#[tokio::test]
async fn a_large_text_is_neither_read_nor_edited_nor_searched() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    client.value("write_file", json!({"path": "work/first", "content": ""})).await;
    let large = fs::File::create(server.home.join("workspaces/shop/local/default/work/large")).unwrap();
    large.set_len((64 << 20) + 1).unwrap();
    has(client.error("read_file", json!({"path": "work/large"})).await, "64 MiB");
    has(client.error("edit_file", json!({"path": "work/large", "old_text": "a", "new_text": "b"})).await, "64 MiB");
    client.value("write_file", json!({"path": "work/many", "content": "tea\n".repeat(201)})).await;
    let found = client.value("search_files", json!({"query": "tea"})).await;
    assert_eq!((found["matches"].as_array().unwrap().len(), &found["skipped"]), (200, &json!(["work/large"])));
}

#[tokio::test]
async fn a_workspace_takes_no_more_than_ten_thousand_entries() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let file = |name: &str| json!({"path": format!("work/{name}"), "content": ""});
    client.value("write_file", file("first")).await;
    for name in 2..10_000 {
        fs::write(server.home.join(format!("workspaces/shop/local/default/work/{name}")), "").unwrap();
    }
    assert_eq!(client.send("PUT", "/files/uploads/last", "").await.status, 201);
    has(client.error("write_file", file("more")).await, "10000 files and folders");
}

#[tokio::test]
async fn data_past_its_limits_is_refused() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let cases = [
        ("let deep = 1; for (let n = 0; n < 65; n++) deep = [deep]; g.store.put('c', 'k', deep)", "limit of 64 levels"),
        ("g.store.put('c', 'k'.repeat(2049), 1)", "2048 bytes"),
        ("g.queue.enqueue('q', 'x'.repeat(4 << 20))", "limit of 4 MiB"),
        ("g.search.index({id: 'd', title: 't', text: '.'.repeat((4 << 20) + 1)})", "4 MiB"),
        ("for (let n = 0; n < 9; n++) g.store.put('c', n, '.'.repeat(3.6 * 2 ** 20)); g.store.list('c')", "32 MiB"),
    ];
    for (source, limit) in cases {
        has(client.script_error(source).await, limit);
    }
}

#[tokio::test]
async fn a_search_reads_the_start_of_a_long_query() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let words = "g.store.put('w', 'k', 'tea'); return [63, 64].map((n) => g.store.search('w', 'tea '.repeat(n) + 'absent').length)";
    assert_eq!(client.script(words).await, "[0,1]");
    let letters = "g.store.put('l', 'k', 'a'.repeat(65)); return [63, 64].map((n) => g.store.search('l', 'a'.repeat(n) + 'b').length)";
    assert_eq!(client.script(letters).await, "[0,1]");
}

#[tokio::test]
async fn an_items_last_error_is_cut() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let error =
        "g.queue.enqueue('q', 1); g.queue.abort(g.queue.dequeue('q').id, 'é'.repeat(2001)); return g.queue.peek('q')";
    assert_eq!(client.script(error).await.matches('é').count(), 2000);
}

#[tokio::test]
async fn an_import_of_too_many_columns_is_refused() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();

    client
        .send("PUT", "/files/uploads/wide.csv", String::from_iter((0..16_384).map(|at| format!("c{at},"))) + "last\n1")
        .await;
    has(client.error("store_import", json!({"collection": "i", "path": "uploads/wide.csv"})).await, "16384");
}

#[tokio::test]
async fn a_secret_past_the_limits_is_refused() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();

    let secret = |name: usize, value: String| json!({"name": format!("S{name}"), "value": value});
    has(client.error("secret_set", secret(0, "x".repeat((16 << 10) + 1))).await, "at most 16 KiB");
    for name in 0..100 {
        client.value("secret_set", secret(name, "the same".to_owned())).await;
    }
    has(client.error("secret_set", secret(100, "the same".to_owned())).await, "100 secrets");
}

async fn serve_with_console() -> (Server, Client, Client) {
    let server = Setup::new(NO_WAIT, &[]).serve().await;
    let client = server.client();
    let console = server.console().await;
    (server, client, console)
}

#[tokio::test]
async fn the_console_refuses_a_large_form() {
    let (_server, _client, console) = serve_with_console().await;
    let form = json!({"reason": "x".repeat(2 << 20)}).to_string();
    has(console.send("POST", "/approvals/answer?id=a", form).await.body, "limit");
}

#[tokio::test]
async fn the_console_shows_twenty_requests() {
    let (_server, client, console) = serve_with_console().await;
    let page = async |path: &str| console.send("GET", path, "").await.body;
    for number in 1..=21 {
        has(client.script_error(&format!("return {}", 7000 + number)).await, "pending");
    }
    has(page("/approvals").await, ">7020<");
    lacks(page("/approvals").await, ">7021<");
}

#[tokio::test]
async fn the_console_shows_fifty_conversations() {
    let (_server, client, console) = serve_with_console().await;
    let page = async |path: &str| console.send("GET", path, "").await.body;
    client.ok_without_arguments("list_files").await;

    for number in 0..50 {
        client.in_conversation(format!("talk-{number}")).ok_without_arguments("list_files").await;
    }
    assert_eq!(page("/conversations").await.matches("href=\"/conversations/one").count(), 50);
}

#[tokio::test]
async fn the_console_shows_five_hundred_files() {
    let (server, client, console) = serve_with_console().await;
    let page = async |path: &str| console.send("GET", path, "").await.body;
    client.ok_without_arguments("list_files").await;
    for number in 0..501 {
        fs::write(server.home.join(format!("workspaces/shop/local/default/work/file-{number:03}")), "").unwrap();
    }
    let files = page("/conversations/one?agent=local&conversation=default").await;
    assert_eq!((0..501).filter(|number| files.contains(&format!("file-{number:03}"))).count(), 500);
}

#[tokio::test]
async fn the_console_lists_the_latest_refused_domains() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    for number in 0..31 {
        let client = server.client().in_conversation(format!("talk-{}", number % 2));
        let url = site.url_on(&format!("a{number}.localhost"), "/");
        has(client.error("http_request", json!({"url": url})).await, "is not an allowed domain");
    }
    let page = server.console().await.send("GET", "/domains", "").await.body;
    assert!((0..31).filter(|number| page.contains(&format!("a{number}.localhost"))).eq(1..31));
}

#[tokio::test]
async fn find_tools_lists_the_best_eight() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;

    let found = server.client().ok("find_tools", json!({"query": "page"})).await;
    assert_eq!(found.lines().filter(|line| line.starts_with('{')).count(), 8, "{found}");
}
