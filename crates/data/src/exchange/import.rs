//! `store_import`.

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::{StreamExt, stream};
use guichet_core::{
    binding::Binding,
    builtin::{Builtin, given},
    call::Call,
    error::{Blame, ToolError, ToolResult},
    output::Reply,
    path::WorkspacePath,
    tool::Traits,
};
use guichet_store::{
    Store,
    records::{BATCH, BulkOptions, NewRecord, Repeats, Written},
    workspace::Workspace,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::{File, Format, TRAITS, cells::KEY_COLUMN, json, table};
use crate::{
    quota_of,
    store::{Entry, InCollection},
    values::LARGEST_DATA,
};

/// Reads a CSV, JSON or JSON Lines file of the workspace into a collection, all or nothing. CSV cells stay text.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct StoreImport {
    #[serde(flatten)]
    within: InCollection,
    #[serde(flatten)]
    source: Source,
}

#[derive(Deserialize, JsonSchema)]
struct Source {
    #[serde(flatten)]
    file: File,
    /// The field that holds each key. Default: _key, key or id. Without any, or with "#", rows are numbered.
    key_field: Option<String>,
    /// For CSV, the line that names the columns. Default: the first after any title.
    header_line: Option<u32>,
    /// Such as windows-1252. Default: UTF-8.
    encoding: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Imported {
    imported: u64,
    /// Null if the rows were numbered.
    key_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    csv: Option<table::Layout>,
}

impl Reply for Imported {}

impl Builtin<Store> for StoreImport {
    const NAME: &str = "store_import";
    const TRAITS: Traits = TRAITS.bound(&[Binding::direct("store.import(collection, path)")]);
    type Reply = Imported;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Imported> {
        let workspace = store.workspaces.of(&call.conversation);
        let (sender, mut batches) = mpsc::channel(1);
        // The stream must not end unless the whole file was read, or a part would be committed.
        let batches = stream::poll_fn(move |context| batches.poll_recv(context)).chain(stream::iter([Message::Cut]));
        let batches = batches.scan((), |(), message| {
            std::future::ready(match message {
                Message::Batch(batch) => Some(Ok(batch)),
                Message::Whole => None,
                Message::Cut => Some(Err(unfinished())),
            })
        });
        let source = self.source;
        let reader =
            tokio::spawn(async move { workspace.with(move |workspace| source.read(workspace, &sender)).await });
        let timeout = call.conversation.project().settings.server("data").call_timeout();
        let options = BulkOptions { repeats: Repeats::Refuse, quota: quota_of(call), timeout };
        let error = match self.within.open(store, call).put_all(batches, options).await {
            Ok(Written::All) => return reader.await.map_err(|_| unfinished())?,
            Ok(Written::Repeated(key)) => {
                ToolError::failed("Two records have this key. Give another key_field, or \"#\" to number the rows.")
                    .with_detail(key)
            }
            Ok(Written::TimedOut) => ToolError::failed(format!(
                "The import was stopped after {} s. Import the file in parts, or ask the user to raise \
                 call_timeout_seconds for the server data.",
                timeout.as_secs()
            )),
            Err(error) if error == unfinished() => reader.await.ok().and_then(Result::err).unwrap_or(error),
            // A database that fails during a commit may have made it.
            Err(error) if error.blame == Blame::Store => {
                return Err(ToolError {
                    message: format!("{} Either all was imported or nothing was.", error.message),
                    ..error
                });
            }
            Err(error) => error,
        };
        Err(ToolError { message: format!("Nothing was imported. {}", error.message), ..error })
    }
}

enum Message {
    Batch(Vec<NewRecord>),
    Whole,
    Cut,
}

fn unfinished() -> ToolError {
    ToolError::failed("The file was not read to its end.")
}

fn abandoned() -> ToolError {
    ToolError::failed("The import was stopped.")
}

impl Source {
    fn read(&self, workspace: &Workspace, sender: &mpsc::Sender<Message>) -> ToolResult<Imported> {
        let path: WorkspacePath = self.file.path.parse()?;
        let unknown = || ToolError::invalid("encoding is not known. Give one such as windows-1252 or shift_jis.");
        let encoding = given(&self.encoding).map(|label| Encoding::for_label(label.as_bytes()).ok_or_else(unknown));
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding.transpose()?).bom_override(true).utf8_passthru(true).strip_bom(true);
        let (format, text) = (self.file.format(&path)?, decoder.build(workspace.open(&path)?));

        let mut loader = Loader {
            sender,
            file: path.name(),
            asked: given(&self.key_field),
            keys: None,
            batch: Vec::new(),
            bytes: 0,
            count: 0,
        };
        let mut take_json = |value| loader.take(value, &format!("Record {}", loader.count + 1));
        let csv = match format {
            Format::Json => json::read_array(text, take_json).map(|()| None)?,
            Format::Jsonl => json::read_lines(text, &mut take_json).map(|()| None)?,
            Format::Csv => {
                let take = |row, line| loader.take(row, &format!("Line {line}"));
                Some(table::read(text, self.file.delimiter(&path)?, self.header_line.map(u64::from), take)?)
            }
        };
        loader.flush()?;
        sender.blocking_send(Message::Whole).map_err(|_| abandoned())?;
        let key_field = match loader.keys {
            Some(Keys::Field(name)) => Some(name),
            Some(Keys::Exported) => Some("key".to_owned()),
            Some(Keys::Numbered) | None => None,
        };
        Ok(Imported { imported: loader.count, key_field, csv })
    }
}

/// Where the keys come from. The first record decides.
enum Keys {
    Field(String),
    /// Each value is a key and its data, as `store_export` writes them.
    Exported,
    Numbered,
}

impl Keys {
    fn of(first: &Value, asked: Option<&str>) -> ToolResult<Self> {
        let names = Vec::from_iter(first.as_object().into_iter().flat_map(Map::keys));
        let named = |wanted: &str| {
            let alike = || names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
            names.iter().find(|name| **name == wanted).or_else(alike).map(|name| Self::Field((*name).clone()))
        };
        let is_exported = first.get("key").and(first.get("data")).is_some()
            && names.iter().all(|name| ["key", "data", "created_at", "updated_at"].contains(&name.as_str()));
        match asked {
            Some("#") => Ok(Self::Numbered),
            Some(asked) => named(asked).ok_or_else(|| {
                ToolError::failed("The first record has no such key_field. It has these.")
                    .with_detail(serde_json::json!(names).to_string())
            }),
            None if is_exported && (names.len() > 2 || !first["data"].is_string()) => Ok(Self::Exported),
            None => Ok([KEY_COLUMN, "key", "id"].into_iter().find_map(named).unwrap_or(Self::Numbered)),
        }
    }
}

struct Loader<'a> {
    sender: &'a mpsc::Sender<Message>,
    file: &'a str,
    asked: Option<&'a str>,
    keys: Option<Keys>,
    batch: Vec<NewRecord>,
    bytes: usize,
    count: u64,
}

impl Loader<'_> {
    fn take(&mut self, value: Value, place: &str) -> ToolResult<()> {
        self.count += 1;
        let record = self.entry(value).and_then(|entry| entry.record());
        let record = record.map_err(|error| ToolError { message: format!("{place}: {}", error.message), ..error })?;
        self.bytes += record.data.len();
        self.batch.push(record);
        if self.batch.len() == BATCH || self.bytes > LARGEST_DATA { self.flush() } else { Ok(()) }
    }

    fn entry(&mut self, mut data: Value) -> ToolResult<Entry> {
        let keys = match &self.keys {
            Some(keys) => keys,
            None => self.keys.insert(Keys::of(&data, self.asked)?),
        };
        let key = match keys {
            // With the file's name, the rows of another file do not take their place.
            Keys::Numbered => Some(format!("{}:{:07}", self.file, self.count).into()),
            Keys::Field(name) if name == KEY_COLUMN => {
                data.as_object_mut().and_then(|fields| fields.shift_remove(name))
            }
            Keys::Field(name) => data.get(name).cloned(),
            Keys::Exported => {
                let key = data.get("key").cloned();
                data = data.get_mut("data").map(Value::take).ok_or_else(|| ToolError::failed("It has no data."))?;
                key
            }
        };
        let key = match key {
            Some(Value::String(key)) if !key.is_empty() => key,
            Some(Value::Number(key)) if key.is_f64() && key.as_f64().is_some_and(|key| key.abs() > 1e15) => {
                return Err(ToolError::failed("Its key is a number too long to be read exactly. Write it as text."));
            }
            Some(Value::Number(key)) => key.to_string(),
            _ => return Err(ToolError::failed("It has no key. Give another key_field, or \"#\" to number the rows.")),
        };
        Ok(Entry { key: key.try_into().map_err(|why| ToolError::failed(format!("{why}.")))?, data })
    }

    fn flush(&mut self) -> ToolResult<()> {
        self.bytes = 0;
        match std::mem::take(&mut self.batch) {
            batch if batch.is_empty() => Ok(()),
            batch => self.sender.blocking_send(Message::Batch(batch)).map_err(|_| abandoned()),
        }
    }
}
