//! Defines `store_export`. The call reads the records, and a blocking thread writes them to a file.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    sync::Arc,
};

use csv::{QuoteStyle, Terminator, WriterBuilder};
use futures::{TryStreamExt, stream::BoxStream};
use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    secret::Secrets,
    spec::{ToolPolicy, binding::Binding},
    text::words::Query,
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::{Reply, Saved},
    },
};
use guichet_documents::WorkbookWriter;
use guichet_store::{
    Store, StoreResult,
    records::RecordRow,
    workspace::{IfExists, Workspace, workspace_write_error},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    FileArguments, Format, POLICY,
    formula_guard::add_guard,
    spool::{LimitedWriter, TableSpool},
};
use crate::store::{CollectionArgument, StoredRecord};

const MAX_QUEUED_ROWS: usize = 32;

/// Writes a collection to a CSV, .xlsx, JSON or JSON Lines file in the workspace, oldest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StoreExport {
    #[serde(flatten)]
    collection: CollectionArgument,
    #[serde(flatten)]
    file: FileArguments,
    /// Only the records that store_search finds for these words.
    #[schemars(length(max = 1000))]
    query: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Exported {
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
        let collection = self.collection.open(store, call);
        let rows_to_write = match given(&self.query) {
            Some(query) => collection.search(&Query::read(query), 0, i64::MAX).await?.1,
            None => collection.export(),
        };
        let (sender, rows) = mpsc::channel(MAX_QUEUED_ROWS);
        let exporter = Exporter { path, format, delimiter, rows, secrets: call.secrets.clone(), count: 0 };
        let workspace = store.workspaces.of(&call.conversation);
        let ((), exported) =
            tokio::join!(send_rows(rows_to_write, sender), workspace.with(|workspace| exporter.write_file(workspace)),);
        exported
    }
}

/// The last message is an error or a `None`. If the channel closes without one, the call was cancelled, and no part of
/// a file is left.
type RowMessage = ToolResult<Option<RecordRow>>;

async fn send_rows(mut rows: BoxStream<'_, StoreResult<RecordRow>>, sender: mpsc::Sender<RowMessage>) {
    loop {
        let row = rows.try_next().await;
        let is_last = !matches!(row, Ok(Some(_)));
        // If the exporter has left, it reports why.
        if sender.send(row.map_err(ToolError::from)).await.is_err() || is_last {
            return;
        }
    }
}

/// Writes the file. Its methods block, and carry a [`ToolError`] inside an [`io::Error`] where they must.
struct Exporter {
    path: WorkspacePath,
    format: Format,
    delimiter: u8,
    rows: mpsc::Receiver<RowMessage>,
    secrets: Arc<Secrets>,
    count: u64,
}

/// Holds the texts that stand around and between the records of a JSON file.
struct JsonPunctuation {
    start: &'static str,
    separator: &'static str,
    end: &'static str,
}

const JSON_ARRAY: JsonPunctuation = JsonPunctuation { start: "[\n", separator: ",\n", end: "\n]\n" };
const JSON_LINES: JsonPunctuation = JsonPunctuation { start: "", separator: "\n", end: "\n" };

impl Exporter {
    fn write_file(mut self, workspace: &Workspace) -> ToolResult<Exported> {
        let staged = workspace.stage()?;
        let spool_file = workspace.stage()?;
        let room = workspace.free_space(Some(&self.path))?;
        let written = self.write_records(staged.as_file(), spool_file.as_file(), room.bytes);
        written.map_err(|error| match error.downcast::<ToolError>() {
            Ok(error) => error,
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => workspace.no_space_error(&room),
            Err(error) => workspace_write_error(error),
        })?;
        let saved = workspace.commit(staged.into_temp_path(), &self.path, IfExists::Replace)?;
        Ok(Exported { exported: self.count, saved })
    }

    fn write_records(&mut self, file: &File, spool_file: &File, max_bytes: u64) -> io::Result<()> {
        let mut file = BufWriter::new(LimitedWriter::new(file, max_bytes));
        match self.format {
            Format::Csv => write_csv(&mut file, self.read_table(spool_file, max_bytes)?, self.delimiter)?,
            Format::Xlsx => write_workbook(&mut file, self.read_table(spool_file, max_bytes)?)?,
            Format::Json => self.write_json(&mut file, &JSON_ARRAY)?,
            Format::Jsonl => self.write_json(&mut file, &JSON_LINES)?,
        }
        file.flush()
    }

    /// Returns the next record, with every secret in it masked.
    fn next_record(&mut self) -> io::Result<Option<StoredRecord>> {
        let message = self.rows.blocking_recv().ok_or(io::ErrorKind::Interrupted)?;
        let Some(row) = message.map_err(io::Error::other)? else { return Ok(None) };
        let mut record = StoredRecord::from_row(row).map_err(io::Error::other)?;
        self.count += 1;
        self.secrets.redactions.apply_to(&mut record.key);
        self.secrets.redactions.apply_within(&mut record.data);
        Ok(Some(record))
    }

    fn write_json(&mut self, file: &mut impl Write, punctuation: &JsonPunctuation) -> io::Result<()> {
        file.write_all(punctuation.start.as_bytes())?;
        while let Some(record) = self.next_record()? {
            if self.count > 1 {
                file.write_all(punctuation.separator.as_bytes())?;
            }
            serde_json::to_writer(&mut *file, &record)?;
        }
        file.write_all(punctuation.end.as_bytes())
    }

    /// Reads all of the records, and gives the header and then each row.
    fn read_table<'a>(
        &mut self,
        spool_file: &'a File,
        max_bytes: u64,
    ) -> io::Result<impl Iterator<Item = io::Result<Vec<Value>>> + use<'a>> {
        let mut spool = TableSpool::new(spool_file, max_bytes);
        while let Some(record) = self.next_record()? {
            spool.push(record.key, record.data)?;
        }
        spool.into_rows()
    }
}

fn write_csv(
    file: &mut impl Write,
    rows: impl Iterator<Item = io::Result<Vec<Value>>>,
    delimiter: u8,
) -> io::Result<()> {
    // Without the byte order mark, Excel takes UTF-8 for a local code page.
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer = WriterBuilder::new()
        .delimiter(delimiter)
        .terminator(Terminator::CRLF)
        .quote_style(QuoteStyle::NonNumeric)
        .from_writer(file);
    for row in rows {
        writer.write_record(row?.iter().map(csv_cell)).map_err(csv_io_error)?;
    }
    writer.flush()
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => add_guard(text).into_owned(),
        other => other.to_string(),
    }
}

/// The `csv` crate's own conversion would hide the kind of an I/O error, which tells a full workspace.
fn csv_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        _ => io::ErrorKind::Other.into(),
    }
}

fn write_workbook(file: &mut impl Write, rows: impl Iterator<Item = io::Result<Vec<Value>>>) -> io::Result<()> {
    let mut workbook = WorkbookWriter::new(file)?;
    for row in rows {
        workbook.write_row(&row?)?;
    }
    workbook.finish()
}
