//! Reads the records, documents and queues that a project has stored, and puts dead letters back in their queue.
//!
//! The vault's secrets are masked in all of it, as they are in the results of tools.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use guichet_core::{names::ProjectName, secret::Secrets, text::words::Query};
use guichet_store::{Store, StoreResult, records::RecordRow};
pub use guichet_store::{
    documents::Document,
    queues::{ItemState, QueueItem},
    records::Sort,
};
use serde_json::{Value, json};

use crate::handles::ProjectAdmin;

/// Selects a part of a long list.
#[derive(Clone, Copy)]
pub struct Paging {
    pub offset: i64,
    pub limit: i64,
}

/// One page of a long list. Each item may be large, so they are read one by one.
pub struct DataPage<'a, T> {
    /// The whole list has this many items.
    pub total: i64,
    pub items: BoxStream<'a, StoreResult<T>>,
}

/// Names a record without giving away a secret in its key.
pub struct RecordName {
    /// The secrets in this are masked.
    pub key: String,
    /// A masked key has this, to tell it from others that look the same. It holds until the server ends.
    pub digest: Option<String>,
}

pub struct StoredRecord {
    pub name: RecordName,
    pub data: Value,
    /// This counts microseconds since 1970.
    pub updated_at: i64,
}

impl StoredRecord {
    fn from_row((key, json, _, updated_at): RecordRow, secrets: &Secrets) -> Self {
        let masked = secrets.redactions.apply(&key).into_owned();
        let digest = if masked == key { None } else { Some(digest_of(&key)) };
        Self { name: RecordName { key: masked, digest }, data: parse_masked(json, secrets), updated_at }
    }
}

fn digest_of(key: &str) -> String {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("{:x}", HASHER.hash_one(key))
}

/// Returns the record with its secrets. Only a walk through the collection finds one whose key is masked.
pub(crate) async fn find_row(
    store: &Store,
    project: &ProjectName,
    collection: &str,
    name: &RecordName,
) -> StoreResult<Option<RecordRow>> {
    let collection = store.records.collection(project, collection);
    let Some(digest) = &name.digest else { return collection.get(&name.key).await };
    collection.export().try_filter(|(key, ..)| ready(digest_of(key) == *digest)).try_next().await
}

/// A value that is nested too deeply to be parsed is given as its text.
fn parse_masked(json: String, secrets: &Secrets) -> Value {
    let mut value = serde_json::from_str(&json).unwrap_or(Value::String(json));
    secrets.redactions.apply_within(&mut value);
    value
}

async fn secrets_of(admin: &ProjectAdmin) -> StoreResult<Arc<Secrets>> {
    admin.store().vault.secrets(admin.name()).await
}

/// Says which records to give, and in which order.
pub struct Selection<'a> {
    pub query: Option<&'a Query>,
    pub sort: Sort<'a>,
    pub is_descending: bool,
}

#[derive(Clone, Copy)]
pub struct QueueCounts {
    pub ready: i64,
    pub leased: i64,
    pub dead: i64,
}

impl QueueCounts {
    pub fn of(self, state: ItemState) -> i64 {
        match state {
            ItemState::Ready => self.ready,
            ItemState::Leased => self.leased,
            ItemState::Dead => self.dead,
        }
    }
}

/// Returns each collection's name, and how many records it has.
pub async fn collections(admin: &ProjectAdmin) -> StoreResult<Vec<(String, i64)>> {
    admin.store().records.collections(admin.name()).await
}

pub async fn records<'a>(
    admin: &'a ProjectAdmin,
    collection: &'a str,
    Selection { query, sort, is_descending }: Selection<'_>,
    Paging { offset, limit }: Paging,
) -> StoreResult<DataPage<'a, StoredRecord>> {
    let collection = admin.store().records.collection(admin.name(), collection);
    let secrets = secrets_of(admin).await?;
    let (total, rows) = match query {
        Some(query) => collection.search_sorted(query, sort, is_descending, offset, limit).await?,
        None => (collection.count().await?, collection.list(sort, is_descending, offset, limit)),
    };
    Ok(DataPage { total, items: rows.map_ok(move |row| StoredRecord::from_row(row, &secrets)).boxed() })
}

pub async fn record(admin: &ProjectAdmin, collection: &str, name: &RecordName) -> StoreResult<Option<StoredRecord>> {
    let secrets = secrets_of(admin).await?;
    let row = find_row(admin.store(), admin.name(), collection, name).await?;
    Ok(row.map(|row| StoredRecord::from_row(row, &secrets)))
}

pub async fn document_count(admin: &ProjectAdmin) -> StoreResult<i64> {
    Ok(admin.store().documents.scopes(admin.name()).await?.iter().map(|(_, documents)| documents).sum())
}

pub async fn search_documents<'a>(
    admin: &'a ProjectAdmin,
    query: &Query,
    Paging { offset, limit }: Paging,
) -> StoreResult<DataPage<'a, Document>> {
    let (total, hits) = admin.store().documents.search(admin.name(), None, query, offset, limit).await?;
    // A document that has been deleted since the search is left out.
    let read = move |(name, _): (String, f64)| async move { document(admin, &name).await.transpose() };
    Ok(DataPage { total, items: futures::stream::iter(hits).filter_map(read).boxed() })
}

pub async fn document(admin: &ProjectAdmin, name: &str) -> StoreResult<Option<Document>> {
    let secrets = secrets_of(admin).await?;
    let Some(mut document) = admin.store().documents.get(admin.name(), name).await? else { return Ok(None) };
    let Document { name, title, text, scope, uri, .. } = &mut document;
    for text in [name, title, text, scope].into_iter().chain(uri) {
        secrets.redactions.apply_to(text);
    }
    Ok(Some(document))
}

pub async fn queue_names(admin: &ProjectAdmin) -> StoreResult<Vec<String>> {
    Ok(admin.store().queues.names(admin.name()).await?.into_iter().map(|(name, _)| name).collect())
}

pub async fn queue_counts(admin: &ProjectAdmin, queue: &str) -> StoreResult<QueueCounts> {
    let [ready, leased, dead] = admin.store().queues.queue(admin.name(), queue).counts().await?;
    Ok(QueueCounts { ready, leased, dead })
}

pub async fn queue_items<'a>(
    admin: &'a ProjectAdmin,
    queue: &'a str,
    state: ItemState,
    Paging { offset, limit }: Paging,
) -> StoreResult<BoxStream<'a, StoreResult<QueueItem>>> {
    let secrets = secrets_of(admin).await?;
    let mask = move |item: QueueItem| QueueItem {
        data: parse_masked(item.data, &secrets).to_string(),
        last_error: item.last_error.map(|error| secrets.redactions.apply(&error).into_owned()),
        ..item
    };
    Ok(admin.store().queues.queue(admin.name(), queue).list(state, offset, limit).await?.map_ok(mask).boxed())
}

/// Returns the name of each queue that has dead letters, and how many it has.
pub async fn dead_letters(admin: &ProjectAdmin) -> StoreResult<Vec<(String, i64)>> {
    admin.store().queues.dead_letters(admin.name()).await
}

/// Puts one dead letter back in its queue, or without an `item` all of them. Returns how many there were.
pub async fn retry_dead_letters(admin: &ProjectAdmin, queue: &str, item: Option<i64>) -> anyhow::Result<u64> {
    let queues = &admin.store().queues;
    let retry = async {
        let Some(item) = item else { return Ok(queues.queue(admin.name(), queue).retry_all().await?) };
        ensure!(queues.retry(admin.name(), item).await?, "That item is no dead letter now.");
        Ok(1)
    };
    admin.audit().record("queue_retry", json!({"queue": queue, "item": item}), retry).await
}
