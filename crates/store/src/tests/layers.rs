//! Tests large writes. No server cleans up these stores, so a layer stays until a test has it merged.

use std::{collections::BTreeMap, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};
use guichet_core::{names::ProjectName, text::words::Query};
use serde_json::json;

use super::{LARGE_QUOTA, TestHome, bulk, record, tamper};
use crate::{
    database::sql,
    error::{StoreError, StoreResult},
    records::{BulkOutcome, Collection, DuplicateKeys, NewRecord, RecordRow, Sort},
    store::Store,
};

fn project() -> ProjectName {
    "p".parse().unwrap()
}

fn records(keys: Range<usize>, word: &str) -> Vec<NewRecord> {
    keys.map(|key| record(&format!("k{key}"), &json!(word))).collect()
}

async fn put_all(collection: Collection<'_>, records: Vec<NewRecord>) {
    let written = collection.put_all(stream::iter([StoreResult::Ok(records)]), bulk(DuplicateKeys::Refuse)).await;
    assert!(matches!(written.unwrap(), BulkOutcome::All { .. }));
}

async fn all(collection: Collection<'_>) -> Vec<RecordRow> {
    collection.export().try_collect().await.unwrap()
}

/// Counts the rows of `records` and of `layers`, hidden or not.
async fn stored_rows(store: &Store) -> (i64, i64) {
    sql("SELECT (SELECT COUNT(*) FROM records), (SELECT COUNT(*) FROM layers)")
        .fetch_one(&store.database)
        .await
        .unwrap()
}

#[tokio::test]
async fn a_write_counts_the_records_that_it_replaced() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        for (keys, replaced) in [(300..700, 0), (0..600, 300), (0..2, 2), (690..710, 10), (800..801, 0)] {
            let batches = stream::iter([StoreResult::Ok(records(keys, "word"))]);
            assert_eq!(
                collection.put_all(batches, bulk(DuplicateKeys::Refuse)).await.unwrap(),
                BulkOutcome::All { replaced }
            );
        }
    }
}

#[tokio::test]
async fn a_collection_reads_the_same_before_and_after_its_layer_is_merged() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        put_all(collection, records(300..700, "old")).await;
        let created = collection.get("k300").await.unwrap().unwrap().2;
        put_all(collection, records(0..600, "new")).await;
        assert_eq!(stored_rows(&store).await, (1000, 1));

        let before = all(collection).await;
        assert_eq!((before[0].0.as_str(), before[0].1.as_str(), before[0].2), ("k300", "\"new\"", created));
        store.records.clean_up_layers().await.unwrap();
        assert_eq!(stored_rows(&store).await, (700, 0));
        assert_eq!(all(collection).await, before);
    }
}

#[tokio::test]
async fn any_sequence_of_writes_reads_as_a_map_would() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        let mut model = BTreeMap::new();
        for step in 0..60_u32 {
            let choices = blake3::hash(&step.to_le_bytes());
            let [action, start, ..] = choices.as_bytes().map(usize::from);
            let key = format!("k{start}");
            let word = ["green", "black", "white"][step as usize % 3];
            let written = match action % 12 {
                0..3 => start..start + 520,
                3..5 => start..start + 20,
                5..7 => start..start + 1,
                _ => 0..0,
            };
            model.extend(written.clone().map(|key| (format!("k{key}"), json!(word).to_string())));
            match action % 12 {
                0..5 => put_all(collection, records(written, word)).await,
                5..7 => collection.put(&record(&key, &json!(word)), LARGE_QUOTA).await.unwrap(),
                7..10 => assert_eq!(collection.delete(&key).await.unwrap(), model.remove(&key).is_some()),
                10 => store.records.clean_up_layers().await.unwrap(),
                _ => assert_eq!(collection.clear().await.unwrap(), std::mem::take(&mut model).len() as u64),
            }
            let listed = collection.list(Sort::Key, false, 0, i64::MAX).map_ok(|row| (row.0, row.1));
            assert_eq!(listed.try_collect::<Vec<_>>().await.unwrap(), Vec::from_iter(model.clone()), "step {step}");
            assert_eq!(collection.get(&key).await.unwrap().map(|row| row.1).as_ref(), model.get(&key));
            let count = model.len() as i64;
            assert_eq!(collection.count().await.unwrap(), count);
            let expected = if count == 0 { Vec::new() } else { vec![("c".to_owned(), count)] };
            assert_eq!(store.records.collections(&project).await.unwrap(), expected);
            let (total, found) = collection.search(&Query::read("green"), 0, i64::MAX).await.unwrap();
            let green = model.values().filter(|data| data.contains("green")).count();
            assert_eq!((total as usize, found.count().await), (green, green));
        }
    }
}

#[tokio::test]
async fn a_write_that_is_being_staged_is_unseen_and_holds_up_no_other() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        let meanwhile = async {
            assert!(stored_rows(&store).await.0 > 0);
            collection.put(&record("other", &json!(1)), LARGE_QUOTA).await.unwrap();
            store.records.clean_up_layers().await.unwrap();
            assert_eq!(store.records.collections(&project).await.unwrap(), [("c".to_owned(), 1)]);
            StoreResult::Ok(records(2500..2501, "last"))
        };
        let batches = stream::iter([Ok(records(0..2500, "new"))]).chain(stream::once(meanwhile));
        assert!(matches!(
            collection.put_all(batches, bulk(DuplicateKeys::Refuse)).await.unwrap(),
            BulkOutcome::All { .. }
        ));
        assert_eq!(collection.count().await.unwrap(), 2502);
    }
}

#[tokio::test]
async fn what_a_failed_write_had_staged_is_deleted() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let batches = stream::iter([Ok(records(0..2500, "new")), Err(StoreError::no_answer())]);
        assert!(store.records.collection(&project, "c").put_all(batches, bulk(DuplicateKeys::Refuse)).await.is_err());
        assert_eq!(stored_rows(&store).await, (2000, 1));
        store.records.clean_up_layers().await.unwrap();
        assert_eq!(stored_rows(&store).await, (0, 0));
    }
}

#[tokio::test]
async fn a_write_whose_layer_was_taken_from_it_commits_nothing() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        for change in ["UPDATE layers SET state = 'discarded'", "UPDATE layers SET batches = 0"] {
            let meanwhile = async {
                tamper(&store.database, change).await;
                StoreResult::Ok(Vec::new())
            };
            let batches = stream::iter([Ok(records(0..2500, "new"))]).chain(stream::once(meanwhile));
            assert!(collection.put_all(batches, bulk(DuplicateKeys::Refuse)).await.is_err());
            assert_eq!(collection.count().await.unwrap(), 0);
        }
    }
}

#[tokio::test]
async fn exports_that_are_read_slowly_leave_connections_for_other_calls() {
    let project = project();
    for home in TestHome::both().await {
        let store = home.open().await;
        let collection = store.records.collection(&project, "c");
        put_all(collection, records(0..100, &" ".repeat(20_000))).await;
        let mut exports = stream::select_all((0..20).map(|_| collection.export()));
        for _ in 0..10 {
            exports.try_next().await.unwrap().unwrap();
        }
        assert_eq!(collection.count().await.unwrap(), 100);
        assert_eq!(exports.count().await, 1990);
    }
}
