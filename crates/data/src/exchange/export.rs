//! `store_export`.

use std::{
    collections::HashMap,
    io::{self, BufReader, BufWriter, Write},
    sync::Arc,
};

use csv::{QuoteStyle, Terminator, WriterBuilder};
use futures::TryStreamExt;
use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    secret::Secrets,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::Call,
        output::{Reply, Saved},
    },
};
use guichet_documents::WorkbookWriter;
use guichet_store::{
    Store,
    records::Row,
    workspace::{IfExists, Workspace, unsaved},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::{
    FileArguments, Format, POLICY,
    formula_guard::{KEY_COLUMN, add_guard},
    row::MAX_COLUMNS,
};
use crate::store::{CollectionArgument, StoredRecord};

/// A cell that waits has its column's number and JSON's escapes, so it is longer than in the file.
const MAX_SPOOL_RATIO: u64 = 6;

/// Writes a collection to a CSV, .xlsx, JSON or JSON Lines file in the workspace, oldest first.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct StoreExport {
    #[serde(flatten)]
    collection: CollectionArgument,
    #[serde(flatten)]
    file: FileArguments,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Exported {
    exported: u64,
    #[serde(flatten)]
    saved: Saved,
}

impl Reply for Exported {}

impl Builtin<Store> for StoreExport {
    const NAME: &str = "store_export";
    const POLICY: ToolPolicy =
        POLICY.reads_project_data().writes_path().bound(&[Binding::direct("store.export(collection, path)")]);
    type Reply = Exported;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Exported> {
        let path = WorkspacePath::writable(&self.file.path)?;
        let format = self.file.format(&path)?;
        let delimiter = self.file.delimiter(&path)?.unwrap_or(b',');
        let (sender, rows) = mpsc::channel(32);
        let read = async {
            // The block owns the sender, so that the channel closes when reading ends.
            let sender = sender;
            let mut rows = self.collection.open(store, call).export();
            loop {
                let row = rows.try_next().await;
                let is_last = !matches!(row, Ok(Some(_)));
                if sender.send(row.map_err(ToolError::from)).await.is_err() || is_last {
                    return;
                }
            }
        };
        let export = Exporter { path, format, delimiter, rows, secrets: call.secrets.clone(), count: 0 };
        let workspace = store.workspaces.of(&call.conversation);
        tokio::join!(read, workspace.with(|workspace| export.write(workspace))).1
    }
}

struct Exporter {
    path: WorkspacePath,
    format: Format,
    delimiter: u8,
    /// They end with a `None`, so that a call that was cancelled leaves no part of a file.
    rows: mpsc::Receiver<ToolResult<Option<Row>>>,
    secrets: Arc<Secrets>,
    count: u64,
}

/// A file that takes no more than the workspace has room for.
struct LimitedWriter<W> {
    file: W,
    room: u64,
}

impl<W: Write> Write for LimitedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::QuotaExceeded)?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Exporter {
    fn write(mut self, workspace: &Workspace) -> ToolResult<Exported> {
        let staged = workspace.stage()?;
        let spool = workspace.stage()?;
        let room = workspace.room(Some(&self.path))?;
        let mut file = BufWriter::new(LimitedWriter { file: staged.as_file(), room: room.bytes });
        let written = match self.format {
            Format::Csv => self.write_csv(&mut file, spool.as_file(), room.bytes),
            Format::Xlsx => self.write_workbook(&mut file, spool.as_file(), room.bytes),
            Format::Json => self.write_values(&mut file, ["[\n", ",\n", "\n]\n"]),
            Format::Jsonl => self.write_values(&mut file, ["", "\n", "\n"]),
        };
        written.and_then(|()| file.flush()).map_err(|error| match error.downcast::<ToolError>() {
            Ok(error) => error,
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => workspace.exceeded(&room),
            Err(error) => unsaved(error),
        })?;
        drop(file);
        Ok(Exported {
            exported: self.count,
            saved: workspace.commit(staged.into_temp_path(), &self.path, IfExists::Replace)?,
        })
    }

    fn next(&mut self) -> io::Result<Option<StoredRecord>> {
        let row = self.rows.blocking_recv().ok_or(io::ErrorKind::Interrupted)?;
        let mut record = row.and_then(|row| row.map(StoredRecord::read).transpose()).map_err(io::Error::other)?;
        if let Some(StoredRecord { key, data, .. }) = &mut record {
            self.count += 1;
            self.secrets.redactions.apply_to(key);
            self.secrets.redactions.apply_within(data);
        }
        Ok(record)
    }

    fn write_values(&mut self, file: &mut impl Write, [before, between, after]: [&str; 3]) -> io::Result<()> {
        file.write_all(before.as_bytes())?;
        while let Some(record) = self.next()? {
            file.write_all(if self.count == 1 { b"" } else { between.as_bytes() })?;
            serde_json::to_writer(&mut *file, &record)?;
        }
        file.write_all(after.as_bytes())
    }

    /// Gives the header and then each row. The header must name every field, so the rows wait in `spool` until all
    /// have been seen.
    fn table<'a>(
        &mut self,
        mut spool: &'a std::fs::File,
        room: u64,
    ) -> io::Result<impl Iterator<Item = io::Result<Vec<Value>>> + use<'a>> {
        let mut columns = Columns::default();
        let mut waiting = BufWriter::new(LimitedWriter { file: spool, room: room.saturating_mul(MAX_SPOOL_RATIO) });
        while let Some(StoredRecord { key, data, .. }) = self.next()? {
            let fields =
                if let Value::Object(fields) = data { fields } else { Map::from_iter([("data".to_owned(), data)]) };
            let ids = columns.ids_of(fields.keys());
            if columns.order.len() >= MAX_COLUMNS {
                let message = format!("The records have more than {MAX_COLUMNS} fields among them. Export as JSON.");
                return Err(io::Error::other(ToolError::failed(message)));
            }
            let cells: Vec<_> = ids.into_iter().zip(fields.values()).collect();
            serde_json::to_writer(&mut waiting, &(key, cells))?;
        }
        waiting.flush()?;
        io::Seek::rewind(&mut spool)?;

        let mut places = vec![0; columns.order.len()];
        let mut header = vec![Value::from(KEY_COLUMN)];
        for (id, name) in columns.order {
            places[id] = header.len();
            header.push(name.into());
        }
        let width = header.len();
        let records = serde_json::Deserializer::from_reader(BufReader::new(spool)).into_iter();
        let rows = records.map(move |record: serde_json::Result<(Value, Vec<(usize, Value)>)>| {
            let (key, cells) = record?;
            let mut row = vec![Value::Null; width];
            row[0] = key;
            for (id, value) in cells {
                row[places[id]] = value;
            }
            Ok(row)
        });
        Ok(std::iter::once(Ok(header)).chain(rows))
    }

    fn write_csv(&mut self, file: &mut impl Write, spool: &std::fs::File, room: u64) -> io::Result<()> {
        // Without the byte order mark, Excel takes UTF-8 for a local code page.
        file.write_all("\u{feff}".as_bytes())?;
        let mut style = WriterBuilder::new();
        let mut table = style
            .delimiter(self.delimiter)
            .terminator(Terminator::CRLF)
            .quote_style(QuoteStyle::NonNumeric)
            .from_writer(file);
        let failed = |error: csv::Error| {
            if let csv::ErrorKind::Io(cause) = error.into_kind() { cause } else { io::ErrorKind::Other.into() }
        };
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => add_guard(text).into_owned(),
            other => other.to_string(),
        };
        for row in self.table(spool, room)? {
            table.write_record(row?.iter().map(cell)).map_err(failed)?;
        }
        table.flush()
    }

    fn write_workbook(&mut self, file: &mut impl Write, spool: &std::fs::File, room: u64) -> io::Result<()> {
        let rows = self.table(spool, room)?;
        let mut workbook = WorkbookWriter::new(file)?;
        for row in rows {
            workbook.write_row(&row?)?;
        }
        workbook.finish()
    }
}

/// The fields of all records so far. Each has an id, which counts from 0 in the order in which they were met.
#[derive(Default)]
struct Columns {
    ids: HashMap<String, usize>,
    /// Each id and name, from left to right.
    order: Vec<(usize, String)>,
}

impl Columns {
    /// A field that earlier records lacked goes before the known field that follows it, or else last.
    fn ids_of<'a>(&mut self, names: impl Iterator<Item = &'a String>) -> Vec<usize> {
        let mut ids = Vec::new();
        let mut added = Vec::new();
        for name in names {
            let next_id = self.ids.len();
            let id = *self.ids.entry(name.clone()).or_insert(next_id);
            if id == next_id {
                added.push((id, name.clone()));
            } else if !added.is_empty() {
                let place = self.order.iter().position(|(known, _)| *known == id).unwrap_or(self.order.len());
                self.order.splice(place..place, added.drain(..));
            }
            ids.push(id);
        }
        self.order.append(&mut added);
        ids
    }
}
