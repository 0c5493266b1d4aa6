//! Defines the `store_*` tools, which keep collections of JSON records by key.

use std::time::Duration;

use futures::stream;
use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    text::words::Query,
    tool::{
        builtin::{Builtin, ServerDefinition, given},
        call::Call,
        output::Reply,
    },
};
use guichet_store::{
    Store,
    records::{BulkOptions, Collection, DuplicateKeys, NewRecord, RecordRow, Sort},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    paging::{Page, Paging},
    policy::{DELETES, READS, WRITES, project_quota},
    replies::{Cleared, Count, Deleted, Names},
    values::{Name, format_time, from_json, to_json},
};

pub(crate) fn add_all(server: &mut ServerDefinition<Store>) {
    server.add::<StorePut>().add::<StorePutMany>().add::<StoreGet>().add::<StoreList>().add::<StoreSearch>();
    server.add::<StoreDelete>().add::<StoreCount>().add::<StoreClear>().add::<StoreCollections>();
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CollectionArgument {
    /// Its name.
    collection: Name,
}

impl CollectionArgument {
    pub(crate) fn open<'a>(&'a self, store: &'a Store, call: &'a Call) -> Collection<'a> {
        store.records.collection(call.project_name(), &self.collection)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RecordArguments {
    /// Unique in the collection.
    pub(crate) key: Name,
    /// Any JSON.
    pub(crate) data: Value,
}

impl RecordArguments {
    pub(crate) fn to_record(&self) -> ToolResult<NewRecord> {
        Ok(NewRecord::new(self.key.to_string(), to_json(&self.data)?, &self.data))
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct StoredRecord {
    pub(crate) key: String,
    pub(crate) data: Value,
    created_at: String,
    updated_at: String,
}

impl StoredRecord {
    pub(crate) fn from_row((key, data, created, updated): RecordRow) -> ToolResult<Self> {
        Ok(Self { key, data: from_json(&data)?, created_at: format_time(created), updated_at: format_time(updated) })
    }
}

fn row_bytes((key, data, ..): &RecordRow) -> usize {
    key.len() + data.len()
}

/// Stores JSON under a key, in place of what is there. Collections last, and the project's agents share them.
#[derive(Deserialize, JsonSchema)]
struct StorePut {
    #[serde(flatten)]
    collection: CollectionArgument,
    #[serde(flatten)]
    record: RecordArguments,
}

#[derive(Serialize, JsonSchema)]
struct Stored {
    /// How many records were written.
    stored: usize,
}

impl Reply for Stored {}

impl Builtin<Store> for StorePut {
    const NAME: &str = "store_put";
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("store.put(collection, key, data)")]);
    type Reply = Stored;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Stored> {
        self.collection.open(store, call).put(&self.record.to_record()?, project_quota(call)).await?;
        Ok(Stored { stored: 1 })
    }
}

/// Stores several records, all or none.
#[derive(Deserialize, JsonSchema)]
struct StorePutMany {
    #[serde(flatten)]
    collection: CollectionArgument,
    /// Each with a key and data.
    records: Vec<RecordArguments>,
}

impl Builtin<Store> for StorePutMany {
    const NAME: &str = "store_put_many";
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("store.putMany(collection, records)")]);
    type Reply = Stored;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Stored> {
        let records = stream::iter([self.records.iter().map(RecordArguments::to_record).collect()]);
        let options =
            BulkOptions { repeats: DuplicateKeys::KeepTheLast, quota: project_quota(call), timeout: Duration::MAX };
        self.collection.open(store, call).put_all::<ToolError>(records, options).await?;
        Ok(Stored { stored: self.records.len() })
    }
}

#[derive(Deserialize, JsonSchema)]
struct KeyArguments {
    #[serde(flatten)]
    collection: CollectionArgument,
    /// The record's key.
    key: Name,
}

/// Gives one record, or null.
#[derive(Deserialize, JsonSchema)]
struct StoreGet {
    #[serde(flatten)]
    record: KeyArguments,
}

#[derive(Serialize, JsonSchema)]
struct OptionalRecord {
    record: Option<StoredRecord>,
}

impl Reply for OptionalRecord {}

impl Builtin<Store> for StoreGet {
    const NAME: &str = "store_get";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("store.get(collection, key)").gives("record")]);
    type Reply = OptionalRecord;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<OptionalRecord> {
        let row = self.record.collection.open(store, call).get(&self.record.key).await?;
        Ok(OptionalRecord { record: row.map(StoredRecord::from_row).transpose()? })
    }
}

/// Lists a collection's records.
#[derive(Deserialize, JsonSchema)]
struct StoreList {
    #[serde(flatten)]
    collection: CollectionArgument,
    /// key (the default), created_at, updated_at, or a field such as price or data.size.width.
    sort: Option<String>,
    /// Default: asc.
    order: Option<SortOrder>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SortOrder {
    Asc,
    Desc,
}

impl Builtin<Store> for StoreList {
    const NAME: &str = "store_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("store.list(collection)").gives("items")]);
    type Reply = Page<StoredRecord>;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Page<StoredRecord>> {
        let sort = match given(&self.sort) {
            None | Some("key") => Sort::Key,
            Some("created_at" | "createdAt") => Sort::Created,
            Some("updated_at" | "updatedAt") => Sort::Updated,
            Some(field) => Sort::Field(field.strip_prefix("data.").unwrap_or(field)),
        };
        let offset = self.paging.offset();
        let limit = self.paging.fetch_limit(call);
        let is_descending = self.order == Some(SortOrder::Desc);
        let rows = self.collection.open(store, call).list(sort, is_descending, offset, limit);
        self.paging.collect_page(call, rows, row_bytes, StoredRecord::from_row).await
    }
}

/// Finds the records whose key or values hold all of some words, whatever their case and accents.
#[derive(Deserialize, JsonSchema)]
struct StoreSearch {
    #[serde(flatten)]
    collection: CollectionArgument,
    /// Words, or a passage in quotes.
    query: String,
    #[serde(flatten)]
    paging: Paging,
}

impl Builtin<Store> for StoreSearch {
    const NAME: &str = "store_search";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("store.search(collection, query)").gives("items")]);
    type Reply = Page<StoredRecord>;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Page<StoredRecord>> {
        let query = Query::read(&self.query);
        let offset = self.paging.offset();
        let limit = self.paging.fetch_limit(call);
        let (total, rows) = self.collection.open(store, call).search(&query, offset, limit).await?;
        let page = self.paging.collect_page(call, rows, row_bytes, StoredRecord::from_row).await?;
        Ok(Page { total: Some(total), ..page })
    }
}

/// Deletes one record.
#[derive(Deserialize, JsonSchema)]
struct StoreDelete {
    #[serde(flatten)]
    record: KeyArguments,
}

impl Builtin<Store> for StoreDelete {
    const NAME: &str = "store_delete";
    const POLICY: ToolPolicy =
        DELETES.trusted().bound(&[Binding::direct("store.delete(collection, key)").gives("deleted")]);
    type Reply = Deleted;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Deleted> {
        Ok(Deleted { deleted: self.record.collection.open(store, call).delete(&self.record.key).await? })
    }
}

/// Counts a collection's records.
#[derive(Deserialize, JsonSchema)]
struct StoreCount {
    #[serde(flatten)]
    collection: CollectionArgument,
}

impl Builtin<Store> for StoreCount {
    const NAME: &str = "store_count";
    const POLICY: ToolPolicy = READS.trusted().bound(&[Binding::direct("store.count(collection)").gives("count")]);
    type Reply = Count;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Count> {
        Ok(Count { count: self.collection.open(store, call).count().await? })
    }
}

/// Deletes all of a collection's records.
#[derive(Deserialize, JsonSchema)]
struct StoreClear {
    #[serde(flatten)]
    collection: CollectionArgument,
}

impl Builtin<Store> for StoreClear {
    const NAME: &str = "store_clear";
    const POLICY: ToolPolicy =
        ToolPolicy::ACTS.trusted().own_time().bound(&[Binding::direct("store.clear(collection)").gives("cleared")]);
    type Reply = Cleared;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Cleared> {
        Ok(Cleared { cleared: self.collection.open(store, call).clear().await?.cast_signed() })
    }
}

/// Lists the collections, each with its number of records.
#[derive(Deserialize, JsonSchema)]
struct StoreCollections {}

impl Builtin<Store> for StoreCollections {
    const NAME: &str = "store_collections";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("store.collections()").gives("names")]);
    type Reply = Names;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Names> {
        Ok(Names::from_iter(store.records.collections(call.project_name()).await?))
    }
}
