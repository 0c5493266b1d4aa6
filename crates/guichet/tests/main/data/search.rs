//! The search index.

use serde_json::{Value, json};

use super::field;
use crate::harness::{ALLOW_ALL_TYPED, Client, Server, Setup};

async fn serve_with_documents() -> (Server, Client) {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    let documents = [
        ("text", "Desserts", "On sert la crème brûlée froide."),
        ("title", "Crème", "Un produit du lait."),
        ("zh", "城市", "北京是中国的首都。"),
        ("ja", "旅行", "東京タワーに行きました。"),
    ];
    for (id, title, text) in documents {
        client
            .value("search_index", json!({"id": id, "title": title, "text": text, "scope": id.len().to_string()}))
            .await;
    }
    (server, client)
}

async fn find(client: &Client, query: &str) -> Value {
    client.value("search_query", json!({"query": query})).await
}

#[tokio::test]
async fn a_search_ranks_titles_first_in_any_script() {
    let (_server, client) = serve_with_documents().await;
    for (query, ids) in
        [("CREME", json!(["title", "text"])), ("首都", json!(["zh"])), ("タワー", json!(["ja"])), ("京都", json!([]))]
    {
        assert_eq!(field(&find(&client, query).await, "id"), ids, "{query}");
    }
    assert_eq!(find(&client, "brul").await["items"][0]["summary"], "On sert la crème brûlée froide.");
}

#[tokio::test]
async fn a_search_takes_whatever_is_typed() {
    let (_server, client) = serve_with_documents().await;
    for query in ["", "\"", "a AND", "NEAR(", "title:x", "-*^", "\0", "'; --", "🙂", &"a ".repeat(5000)] {
        assert_eq!(find(&client, query).await["total_count"], 0, "{query}");
    }
}

#[tokio::test]
async fn a_search_keeps_to_its_scope() {
    let (_server, client) = serve_with_documents().await;
    assert_eq!(client.value("search_query", json!({"query": "creme", "scope": "4"})).await["total_count"], 1);
}

#[tokio::test]
async fn a_deleted_document_is_neither_found_nor_counted() {
    let (_server, client) = serve_with_documents().await;
    assert_eq!(client.value("search_get", json!({"id": "zh"})).await["document"]["title"], "城市");
    client.value("search_delete", json!({"id": "zh"})).await;
    assert_eq!(find(&client, "首都").await["total_count"], 0);
    assert_eq!(
        client.value("search_stats", json!({})).await,
        json!({"documents": 3, "scopes": {"2": 1, "4": 1, "5": 1}})
    );
}
