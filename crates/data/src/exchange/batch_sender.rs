//! Passes the records of an import to the store, a batch at a time.

use futures::{Stream, StreamExt, stream};
use guichet_core::error::{ToolError, ToolResult};
use guichet_store::records::{MAX_BATCH_RECORDS, NewRecord};
use serde_json::Value;
use tokio::sync::mpsc;

use super::keys::KeyStrategy;
use crate::values::MAX_DATA_BYTES;

pub(super) enum ImportMessage {
    Batch(Vec<NewRecord>),
    /// The whole file was read, so the store may commit.
    Finished,
}

/// Returns the error of a reader whose records the store no longer takes.
pub(super) fn stopped_error() -> ToolError {
    ToolError::failed("The import was stopped.")
}

/// Returns the error that the store gets from a reader that has left before the end of the file.
pub(super) fn unfinished_error() -> ToolError {
    ToolError::failed("The file was not read to its end.")
}

/// Gives the store the batches that are sent. The stream ends only if the whole file was read, and fails otherwise, so
/// that no part of a file is committed.
pub(super) fn receive_batches(
    mut receiver: mpsc::Receiver<ImportMessage>,
) -> impl Stream<Item = ToolResult<Vec<NewRecord>>> {
    let batches = stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|message| match message {
            Some(ImportMessage::Batch(batch)) => Some(Ok(batch)),
            Some(ImportMessage::Finished) => None,
            None => Some(Err(unfinished_error())),
        })
    });
    batches.fuse()
}

/// Gives each value its key, and sends the records on. Its methods block.
pub(super) struct BatchSender<'a> {
    sender: &'a mpsc::Sender<ImportMessage>,
    key_field: Option<&'a str>,
    /// Makes the prefix of numbered keys. That reads the whole file, so it waits until they are needed.
    make_prefix: &'a dyn Fn() -> ToolResult<String>,
    keys: Option<KeyStrategy>,
    batch: Vec<NewRecord>,
    batch_bytes: usize,
    pub(super) count: u64,
}

impl<'a> BatchSender<'a> {
    pub(super) fn new(
        sender: &'a mpsc::Sender<ImportMessage>,
        key_field: Option<&'a str>,
        make_prefix: &'a dyn Fn() -> ToolResult<String>,
    ) -> Self {
        Self { sender, key_field, make_prefix, keys: None, batch: Vec::new(), batch_bytes: 0, count: 0 }
    }

    /// Adds a record. An error names it by `location`, such as "Line 3".
    pub(super) fn push(&mut self, value: Value, location: &str) -> ToolResult<()> {
        self.count += 1;
        let locate = |error: ToolError| ToolError { message: format!("{location}: {}", error.message), ..error };
        let record = self.make_record(value).map_err(locate)?;
        self.batch_bytes += record.data.len();
        self.batch.push(record);
        if self.batch.len() == MAX_BATCH_RECORDS || self.batch_bytes > MAX_DATA_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Lets the store commit, and returns the field that held the keys.
    pub(super) fn finish(mut self) -> ToolResult<Option<String>> {
        self.flush()?;
        self.send(ImportMessage::Finished)?;
        Ok(self.keys.and_then(KeyStrategy::into_field))
    }

    fn make_record(&mut self, data: Value) -> ToolResult<NewRecord> {
        let keys = match &self.keys {
            Some(keys) => keys,
            None => self.keys.insert(KeyStrategy::choose(&data, self.key_field, self.make_prefix)?),
        };
        keys.assign_key(data, self.count)?.to_record()
    }

    fn flush(&mut self) -> ToolResult<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.batch_bytes = 0;
        let batch = std::mem::take(&mut self.batch);
        self.send(ImportMessage::Batch(batch))
    }

    fn send(&self, message: ImportMessage) -> ToolResult<()> {
        self.sender.blocking_send(message).map_err(|_| stopped_error())
    }
}
