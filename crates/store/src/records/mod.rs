//! Collections of JSON, by key.

mod layers;
mod read;
mod write;

use guichet_core::{names::ProjectName, text::words::terms};
use serde_json::Value;
use tokio::sync::Semaphore;

use self::layers::Staging;
pub use self::write::{BulkOptions, Repeats, Written};
use crate::{
    database::{BATCH_ROWS, Database, Transaction},
    error::StoreResult,
};

/// How many records one statement writes at most.
pub const BATCH: usize = BATCH_ROWS;
const MAX_EXPORTS: usize = 3;

pub struct Records {
    database: Database,
    /// This process's number among the nodes.
    node: i64,
    staging: Staging,
    exports: Semaphore,
}

#[derive(Clone, Copy)]
pub struct Collection<'a> {
    records: &'a Records,
    project: &'a str,
    name: &'a str,
}

/// A record that is ready to be written.
pub struct NewRecord {
    pub key: String,
    /// JSON.
    pub data: String,
    terms: String,
}

/// Its key, its JSON, and when it was created and last updated.
pub type Row = (String, String, i64, i64);

pub enum Sort<'a> {
    Key,
    Created,
    Updated,
    /// A field of the data, with a dot between names.
    Field(&'a str),
}

impl NewRecord {
    /// `json` is `data` as text.
    pub fn new(key: String, json: String, data: &Value) -> Self {
        let mut all = terms(&key);
        let mut values = vec![data];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => all += &terms(text),
                Value::Number(number) => all += &terms(&number.to_string()),
                Value::Array(items) => values.extend(items.iter().rev()),
                Value::Object(fields) => values.extend(fields.values().rev()),
                Value::Null | Value::Bool(_) => {}
            }
        }
        Self { key, data: json, terms: all }
    }

    fn key(&self) -> &str {
        &self.key
    }

    fn bytes(&self) -> usize {
        self.key.len() + self.data.len() + self.terms.len()
    }
}

impl Records {
    pub(crate) fn new(database: Database, node: i64) -> Self {
        Self { database, node, staging: Staging::default(), exports: Semaphore::new(MAX_EXPORTS) }
    }

    pub fn collection<'a>(&'a self, project: &'a ProjectName, name: &'a str) -> Collection<'a> {
        Collection { records: self, project: project.as_str(), name }
    }
}

impl<'a> Collection<'a> {
    fn database(self) -> &'a Database {
        &self.records.database
    }

    /// No two of a collection's transactions are open at once.
    async fn begin(self) -> StoreResult<Transaction> {
        self.database().begin(&["records", self.project, self.name]).await
    }
}
