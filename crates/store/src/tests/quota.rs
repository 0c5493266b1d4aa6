//! Tests what counts towards a project's quota.

use std::time::Duration;

use futures::stream;
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{LARGE_QUOTA, TestHome, bulk, holder, item, record, tamper};
use crate::{
    database::{Database, SQLITE_MAIN_MIGRATIONS, sql},
    documents::Document,
    error::{StoreError, StoreResult},
    queues::ItemLease,
    quota::{self, Quota},
    records::DuplicateKeys,
    store::{DATABASE_FILE, Store},
};

async fn used(store: &Store) -> i64 {
    (1024 << 20) - quota::remaining_bytes(&store.database, "p", LARGE_QUOTA).await.unwrap()
}

#[tokio::test]
async fn usage_is_the_same_in_both_databases_and_returns_to_nothing() {
    let project = "p".parse().unwrap();
    let mut histories = Vec::new();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        let queue = store.queues.queue(&project, "q");
        let holder = holder(&project, "h");
        let mut history = Vec::new();
        for text in ["thé vert", "a longer text", "short"] {
            let records = Vec::from_iter((0..600).map(|key| record(&key.to_string(), &json!(text))));
            collection.put_all(stream::iter([StoreResult::Ok(records)]), bulk(DuplicateKeys::Refuse)).await.unwrap();
            collection.put(&record("1", &json!([text, text])), LARGE_QUOTA).await.unwrap();
            store.records.clean_up_layers().await.unwrap();
            let uri = if text == "short" { Some(text.to_owned()) } else { None };
            let document =
                Document { name: "d".into(), scope: text.into(), uri, title: text.into(), text: text.into() };
            store.documents.put(&project, &document, LARGE_QUOTA).await.unwrap();
            queue.add(&[item(json!(text), Some(text)), item(1, None)], LARGE_QUOTA).await.unwrap();
            let take = async || queue.take(&holder, Duration::from_secs(60)).await.unwrap().unwrap().id;
            assert!(
                store.queues.commit(&ItemLease { holder: &holder, id: take().await, attempt: None }).await.unwrap()
            );
            store
                .queues
                .abort(&ItemLease { holder: &holder, id: take().await, attempt: None }, Some(text))
                .await
                .unwrap();
            quota::set_blob_size(&store.database, "p", &"blob".into(), text.len() as u64).await.unwrap();
            history.push(used(&store).await);
        }
        histories.push(history);
        collection.clear().await.unwrap();
        queue.clear().await.unwrap();
        store.documents.delete(&project, "d").await.unwrap();
        quota::forget_blob_size(&store.database, &"blob".into()).await.unwrap();
        assert_eq!(used(&store).await, 0);
    }
    assert_eq!(histories[0], histories[1]);
    assert!(histories[0].iter().all(|used| *used > 60_000));
}

#[tokio::test]
async fn the_usage_of_closed_connections_is_added_up() {
    let home = TestHome::postgres().await;
    let store = home.open().await;
    tamper(&store.database, "INSERT INTO usage VALUES ('p', 5, -1), ('p', -2, -2), ('p', 10, 0)").await;
    quota::compact_usage(&store.database).await.unwrap();
    assert_eq!(sql("SELECT bytes FROM usage").fetch_all::<i64>(&store.database).await.unwrap(), [13]);
}

#[tokio::test]
async fn a_store_in_format_1_that_is_over_its_quota_is_counted_read_and_cleared() {
    let project = "p".parse().unwrap();
    let rows = format!(
        "INSERT INTO records VALUES (1, 'p', 'c', 'k', 0, 0, '\"{}\"', 'k '); \
         INSERT INTO documents VALUES (1, 'p', 'd', 's', NULL, 'T', 'Tea', 't ', 'tea '); \
         INSERT INTO items (project, queue, state, priority, max_retries, enqueued_at, dedupe_key, data) \
         VALUES ('p', 'q', 'ready', 0, 0, 0, 'once', '1')",
        "-".repeat(2 << 20)
    );
    for home in TestHome::both().await {
        if let Some(postgres) = &home.postgres {
            let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
            let format = "CREATE TABLE formats (number BIGINT PRIMARY KEY); INSERT INTO formats VALUES (1)";
            let script = format!("{}; {format}; {rows}", include_str!("../../migrations/postgres/1.sql"));
            sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await.unwrap();
        } else {
            tamper(
                &Database::open_sqlite(&home.folder.path().join(DATABASE_FILE), &SQLITE_MAIN_MIGRATIONS[..1])
                    .await
                    .unwrap(),
                &rows,
            )
            .await;
        }
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        let small = record("new", &json!(1));
        let quota = Quota { megabytes: 1 };
        assert!(matches!(collection.put(&small, quota).await, Err(StoreError::OverQuota { .. })));
        assert_eq!(collection.get("k").await.unwrap().unwrap().1.len(), (2 << 20) + 2);

        collection.clear().await.unwrap();
        store.queues.queue(&project, "q").clear().await.unwrap();
        store.documents.delete(&project, "d").await.unwrap();
        assert_eq!(used(&store).await, 0);
        collection.put(&small, quota).await.unwrap();
    }
}
