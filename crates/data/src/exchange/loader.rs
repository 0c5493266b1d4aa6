//! Passes the records of an import to the store, a batch at a time.

use guichet_core::error::{ToolError, ToolResult};
use guichet_store::records::{BATCH, NewRecord};
use serde_json::Value;
use tokio::sync::mpsc;

use super::keys::KeyStrategy;
use crate::values::MAX_DATA_BYTES;

pub(super) enum ImportMessage {
    Batch(Vec<NewRecord>),
    Whole,
    Cut,
}

pub(super) fn abandoned() -> ToolError {
    ToolError::failed("The import was stopped.")
}

pub(super) struct BatchSender<'a> {
    sender: &'a mpsc::Sender<ImportMessage>,
    key_field: Option<&'a str>,
    /// Makes the prefix of numbered keys. That reads the whole file, so it waits until they are needed.
    prefix: &'a dyn Fn() -> ToolResult<String>,
    keys: Option<KeyStrategy>,
    batch: Vec<NewRecord>,
    bytes: usize,
    pub(super) count: u64,
}

impl<'a> BatchSender<'a> {
    pub(super) fn new(
        sender: &'a mpsc::Sender<ImportMessage>,
        key_field: Option<&'a str>,
        prefix: &'a dyn Fn() -> ToolResult<String>,
    ) -> Self {
        Self { sender, key_field, prefix, keys: None, batch: Vec::new(), bytes: 0, count: 0 }
    }

    /// An error names the record by `place`, such as "Line 3".
    pub(super) fn take(&mut self, value: Value, place: &str) -> ToolResult<()> {
        self.count += 1;
        let record = self.record(value);
        let record = record.map_err(|error| ToolError { message: format!("{place}: {}", error.message), ..error })?;
        self.bytes += record.data.len();
        self.batch.push(record);
        if self.batch.len() == BATCH || self.bytes > MAX_DATA_BYTES { self.flush() } else { Ok(()) }
    }

    /// Lets the store commit, and gives the field that held the keys.
    pub(super) fn finish(mut self) -> ToolResult<Option<String>> {
        self.flush()?;
        self.sender.blocking_send(ImportMessage::Whole).map_err(|_| abandoned())?;
        Ok(self.keys.and_then(KeyStrategy::into_field))
    }

    fn record(&mut self, data: Value) -> ToolResult<NewRecord> {
        let keys = match &self.keys {
            Some(keys) => keys,
            None => self.keys.insert(match KeyStrategy::of(&data, self.key_field)? {
                Some(keys) => keys,
                None => KeyStrategy::Numbered((self.prefix)()?),
            }),
        };
        keys.entry(data, self.count)?.record()
    }

    fn flush(&mut self) -> ToolResult<()> {
        self.bytes = 0;
        match std::mem::take(&mut self.batch) {
            batch if batch.is_empty() => Ok(()),
            batch => self.sender.blocking_send(ImportMessage::Batch(batch)).map_err(|_| abandoned()),
        }
    }
}
