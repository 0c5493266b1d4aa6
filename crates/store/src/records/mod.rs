//! Stores collections of JSON records, each record under a key.

mod layers;
mod overlay;
mod read;
mod write;

use guichet_core::{names::ProjectName, text::words::terms};
use serde_json::Value;
use tokio::sync::Semaphore;

use self::layers::StagingLayers;
pub use self::write::{BulkOptions, BulkOutcome, DuplicateKeys};
use crate::{
    database::{Database, MAX_BATCH_ROWS, Transaction},
    error::StoreResult,
};

/// A write of more records than this is staged in a layer.
pub const MAX_BATCH_RECORDS: usize = MAX_BATCH_ROWS;
/// Each statement adds a segment to the index of words, and merging those is much of a large write's work.
/// But each batch in a statement takes more than a megabyte of memory.
pub const BATCHES_PER_LAYER_WRITE: usize = 2;
const MAX_CONCURRENT_EXPORTS: usize = 3;

pub struct Records {
    database: Database,
    /// A layer is marked with the id of the node that stages it.
    node_id: i64,
    staging: StagingLayers,
    export_permits: Semaphore,
}

#[derive(Clone, Copy)]
pub struct Collection<'a> {
    records: &'a Records,
    project: &'a str,
    name: &'a str,
}

/// Holds a record that is ready to be written.
pub struct NewRecord {
    pub key: String,
    /// The data is JSON.
    pub data: String,
    /// A search looks in these words of the key and the data.
    terms: String,
}

/// Holds a record's key, its JSON, and the times of its creation and its last update in microseconds since 1970.
pub type RecordRow = (String, String, i64, i64);

pub enum Sort<'a> {
    Key,
    Created,
    Updated,
    /// Sorts by a field of the data, with a dot between names.
    Field(&'a str),
    /// Sorts as `Field` does, but takes a text that spells a number for that number, as a spreadsheet does.
    Column(&'a str),
}

impl NewRecord {
    /// `json` is `data` as text.
    pub fn new(key: String, json: String, data: &Value) -> Self {
        let mut all_terms = terms(&key);
        let mut values = vec![data];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => all_terms += &terms(text),
                Value::Number(number) => all_terms += &terms(&number.to_string()),
                Value::Array(items) => values.extend(items.iter().rev()),
                Value::Object(fields) => values.extend(fields.values().rev()),
                Value::Null | Value::Bool(_) => {}
            }
        }
        Self { key, data: json, terms: all_terms }
    }

    fn key(&self) -> &str {
        &self.key
    }

    fn bytes(&self) -> usize {
        self.key.len() + self.data.len() + self.terms.len()
    }
}

impl Records {
    pub(crate) fn new(database: Database, node_id: i64) -> Self {
        Self {
            database,
            node_id,
            staging: StagingLayers::default(),
            export_permits: Semaphore::new(MAX_CONCURRENT_EXPORTS),
        }
    }

    pub fn collection<'a>(&'a self, project: &'a ProjectName, name: &'a str) -> Collection<'a> {
        Collection { records: self, project: project.as_str(), name }
    }
}

impl<'a> Collection<'a> {
    fn database(self) -> &'a Database {
        &self.records.database
    }

    /// Begins a transaction. No two of one collection are open at once.
    async fn begin(self) -> StoreResult<Transaction> {
        self.database().begin(&["records", self.project, self.name]).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_is_indexed_by_its_key_and_then_its_texts_and_numbers_in_order() {
        let data = json!({"name": "Green tea", "sizes": [50, {"unit": "gram"}], "organic": true, "note": null});
        let record = NewRecord::new("sku".to_owned(), data.to_string(), &data);
        assert_eq!(record.terms, ["sku", "Green tea", "50", "gram"].map(terms).concat());
    }
}
