//! Reads the records, documents and queues that a project has stored, and puts dead letters back in their queue.

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use guichet_core::text::words::Query;
use guichet_store::{
    StoreResult,
    records::{RecordRow, Sort},
};
pub use guichet_store::{
    documents::Document,
    queues::{ItemState, QueueItem},
};
use serde_json::json;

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

pub struct StoredRecord {
    pub key: String,
    pub json: String,
    /// This counts microseconds since 1970.
    pub updated_at: i64,
}

impl StoredRecord {
    fn from_row((key, json, _, updated_at): RecordRow) -> Self {
        Self { key, json, updated_at }
    }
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

/// Returns the records that match `query`, or without one all of them in the order of their keys.
pub async fn records<'a>(
    admin: &'a ProjectAdmin,
    collection: &'a str,
    query: Option<&Query>,
    Paging { offset, limit }: Paging,
) -> StoreResult<DataPage<'a, StoredRecord>> {
    let collection = admin.store().records.collection(admin.name(), collection);
    let (total, rows) = match query {
        Some(query) => collection.search(query, offset, limit).await?,
        None => (collection.count().await?, collection.list(Sort::Key, false, offset, limit)),
    };
    Ok(DataPage { total, items: rows.map_ok(StoredRecord::from_row).boxed() })
}

pub async fn record(admin: &ProjectAdmin, collection: &str, key: &str) -> StoreResult<Option<StoredRecord>> {
    Ok(admin.store().records.collection(admin.name(), collection).get(key).await?.map(StoredRecord::from_row))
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
    admin.store().documents.get(admin.name(), name).await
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
    admin.store().queues.queue(admin.name(), queue).list(state, offset, limit).await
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
