//! Defines `store_import`. A blocking thread reads the file and sends its records to the store, which commits them all
//! or none.

use std::{
    io::{self, BufRead, BufReader, Read},
    time::Duration,
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use guichet_core::{
    error::{ErrorCause, ToolError, ToolResult},
    path::WorkspacePath,
    spec::{ToolPolicy, binding::Binding},
    text::count,
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::Reply,
    },
};
use guichet_documents::{SheetReader, SheetRow};
use guichet_store::{
    Store,
    records::{BATCHES_PER_LAYER_WRITE, BulkOptions, BulkOutcome, DuplicateKeys},
    workspace::Workspace,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{runtime::Handle, sync::mpsc};

use super::{
    FileArguments, Format, POLICY,
    batch_sender::{BatchSender, ImportMessage, receive_batches, stopped_error, unfinished_error},
    csv::{self, CsvLayout, Quotes},
    json,
    row::{Row, TableFormat},
    table::{self, TableLayout},
};
use crate::{policy::project_quota, store::CollectionArgument};

/// This many hexadecimal digits of a file's digest tell its numbered rows from those of any other file.
const DIGEST_DIGITS: usize = 16;

/// Reads a CSV, .xlsx, JSON or JSON Lines file of the workspace into a collection, all or nothing. CSV cells stay text.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StoreImport {
    #[serde(flatten)]
    collection: CollectionArgument,
    #[serde(flatten)]
    source: SourceArguments,
}

#[derive(Deserialize, JsonSchema)]
struct SourceArguments {
    #[serde(flatten)]
    file: FileArguments,
    /// The field that holds each key. Default: _key, key or id. Without any, or with "#", rows are numbered.
    key_field: Option<String>,
    /// The line or row that names the columns, or 0 for none. Default: the first after any title.
    header_line: Option<u32>,
    /// For a workbook, its name. Default: the only one with rows.
    #[schemars(length(max = 200))]
    sheet: Option<String>,
    /// For CSV, how a quoted cell holds a quote. Default: doubled.
    quotes: Option<Quotes>,
    /// Such as windows-1252. Default: UTF-8.
    encoding: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Imported {
    imported: u64,
    /// How many of them took the place of a record with the same key.
    replaced: u64,
    /// Null if the rows were numbered.
    key_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    csv: Option<CsvLayout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sheet: Option<SheetLayout>,
}

/// How the sheet was read.
#[derive(Serialize, JsonSchema)]
struct SheetLayout {
    name: String,
    #[serde(flatten)]
    table: TableLayout,
    /// What to know about its values.
    notes: Vec<String>,
}

impl Reply for Imported {
    fn advice(&self) -> Option<String> {
        let mut notes = self.sheet.as_ref().map(|sheet| sheet.notes.clone()).unwrap_or_default();
        notes.extend(self.csv.as_ref().and_then(|csv| csv.table.short_line_note()));
        if self.replaced > 0 {
            notes.push(format!("The import replaced {} that had the same keys.", count(self.replaced, "record")));
        }
        if notes.is_empty() { None } else { Some(notes.join(" ")) }
    }
}

impl Builtin<Store> for StoreImport {
    const NAME: &str = "store_import";
    const POLICY: ToolPolicy = POLICY.bound(&[Binding::direct("store.import(collection, path)")]);
    type Reply = Imported;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Imported> {
        let workspace = store.workspaces.of(&call.conversation);
        let sheet = self.source.start_sheet_reader(&workspace, call).await?;
        let (sender, receiver) = mpsc::channel(BATCHES_PER_LAYER_WRITE);
        let read_file = move |workspace: &Workspace| self.source.read_file(workspace, sheet, &sender);
        let reader = tokio::spawn(async move { workspace.with(read_file).await });
        let timeout = call.conversation.project().settings.server("data").call_timeout();
        let options = BulkOptions { repeats: DuplicateKeys::Refuse, quota: project_quota(call), timeout };
        let error = match self.collection.open(store, call).put_all(receive_batches(receiver), options).await {
            Ok(BulkOutcome::All { replaced }) => {
                let imported = reader.await.map_err(|_| unfinished_error())??;
                return Ok(Imported { replaced, ..imported });
            }
            Ok(BulkOutcome::Repeated(key)) => repeated_key_error(key),
            Ok(BulkOutcome::TimedOut) => timeout_error(timeout),
            // The reader knows why it left, unless it panicked.
            Err(error) if error == unfinished_error() => match reader.await {
                Ok(Err(cause)) => cause,
                Ok(Ok(_)) | Err(_) => error,
            },
            // A database that fails during a commit may have made it.
            Err(error) if error.cause == ErrorCause::Store => {
                let message = format!("{} Either all was imported or nothing was.", error.message);
                return Err(ToolError { message, ..error });
            }
            Err(error) => error,
        };
        Err(ToolError { message: format!("Nothing was imported. {}", error.message), ..error })
    }
}

fn repeated_key_error(key: String) -> ToolError {
    let message = "Two records have this key, which by default is the field _key, key or id. Give another key_field, \
                   or \"#\" to number the rows.";
    ToolError::failed(message).with_detail(key)
}

fn timeout_error(timeout: Duration) -> ToolError {
    ToolError::failed(format!(
        "The import was stopped after {} s. Import the file in parts, or ask the user to raise call_timeout_seconds \
         for the server data.",
        timeout.as_secs()
    ))
}

fn read_error(error: io::Error) -> ToolError {
    ToolError::failed(format!("The file cannot be read: {}.", error.kind()))
}

impl SourceArguments {
    /// Starts the process that reads the file, if that is a workbook.
    async fn start_sheet_reader(&self, workspace: &Workspace, call: &Call) -> ToolResult<Option<SheetReader>> {
        let path: WorkspacePath = self.file.path.parse()?;
        let sheet = given(&self.sheet).map(str::to_owned);
        if self.file.format(&path)? == Format::Xlsx {
            let file = workspace.with(move |workspace| workspace.open(&path)).await?;
            return Ok(Some(SheetReader::start(call, file, sheet).await?));
        }
        if sheet.is_some() {
            return Err(ToolError::invalid("sheet is only for a workbook."));
        }
        Ok(None)
    }

    fn read_file(
        &self,
        workspace: &Workspace,
        sheet: Option<SheetReader>,
        sender: &mpsc::Sender<ImportMessage>,
    ) -> ToolResult<Imported> {
        let path: WorkspacePath = self.file.path.parse()?;
        let make_prefix = || self.key_prefix(workspace, &path);
        let mut records = BatchSender::new(sender, given(&self.key_field), &make_prefix);
        let mut imported = Imported::default();
        let open_text = || self.decode(workspace.open(&path)?);
        let push_json = |value| records.push(value, &format!("Record {}", records.count + 1));
        match (sheet, self.file.format(&path)?) {
            (Some(sheet), _) => imported.sheet = Some(self.read_sheet(sheet, sender, &mut records)?),
            (None, Format::Json) => json::read_array(open_text()?, push_json)?,
            (None, Format::Jsonl) => json::read_lines(open_text()?, push_json)?,
            (None, _) => {
                let options = csv::Options {
                    delimiter: self.file.delimiter(&path)?,
                    quotes: self.quotes.unwrap_or_default(),
                    header_line: self.header_line.into(),
                };
                let push_row = |row, line| records.push(row, &format!("Line {line}"));
                imported.csv = Some(csv::read(open_text()?, options, push_row)?);
            }
        }
        imported.imported = records.count;
        imported.key_field = records.finish()?;
        Ok(imported)
    }

    fn read_sheet(
        &self,
        mut sheet: SheetReader,
        sender: &mpsc::Sender<ImportMessage>,
        records: &mut BatchSender<'_>,
    ) -> ToolResult<SheetLayout> {
        let mut previous_line = 0;
        let mut next_filled_row = || {
            while let Some(row) = Handle::current().block_on(next_sheet_row(&mut sheet, sender))? {
                let row = Row::from_sheet(row, previous_line);
                previous_line = row.line;
                if row.filled_cells() > 0 {
                    return Ok(Some(row));
                }
            }
            Ok(None)
        };
        let rows = std::iter::from_fn(|| next_filled_row().transpose()).fuse();
        let push_row = |row, line| records.push(row, &format!("Row {line}"));
        let table = table::read(rows, TableFormat::Sheet, self.header_line.into(), push_row)?;
        let notes = sheet.notes().iter().map(ToString::to_string).collect();
        Ok(SheetLayout { name: sheet.sheet().unwrap_or_default().to_owned(), table, notes })
    }

    /// A byte order mark counts for more than `encoding`. UTF-8 passes as it is, so that a bad byte is refused.
    fn decode(&self, file: std::fs::File) -> ToolResult<impl Read> {
        let mut file = BufReader::new(file);
        let by_mark = Encoding::for_bom(file.fill_buf().map_err(read_error)?).map(|(encoding, _)| encoding);
        let encoding = by_mark.or(self.named_encoding()?).filter(|encoding| *encoding != UTF_8);
        Ok(DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(file))
    }

    fn named_encoding(&self) -> ToolResult<Option<&'static Encoding>> {
        let Some(label) = given(&self.encoding) else { return Ok(None) };
        let unknown = || ToolError::invalid("encoding is not known. Give one such as windows-1252 or shift_jis.");
        Ok(Some(Encoding::for_label(label.as_bytes()).ok_or_else(unknown)?))
    }

    /// Only the same file, read in the same way, has the same prefix. So a retry adds no row twice.
    fn key_prefix(&self, workspace: &Workspace, path: &WorkspacePath) -> ToolResult<String> {
        let sheet = given(&self.sheet).map(str::to_lowercase);
        let text_options = [given(&self.file.delimiter), given(&self.encoding), sheet.as_deref()];
        let quotes = self.quotes.unwrap_or_default() as u8;
        let options = json!([text_options, self.header_line, quotes, self.file.format(path)? as u8]);
        let mut digest = blake3::Hasher::new();
        digest.update(options.to_string().as_bytes());
        digest.update_reader(workspace.open(path)?).map_err(read_error)?;
        Ok(format!("{}:{}", path.name(), &digest.finalize().to_hex()[..DIGEST_DIGITS]))
    }
}

/// Gives up as soon as the store takes no more records, since a workbook's next row may be long in coming.
async fn next_sheet_row(sheet: &mut SheetReader, sender: &mpsc::Sender<ImportMessage>) -> ToolResult<Option<SheetRow>> {
    tokio::select! {
        biased;
        () = sender.closed() => Err(stopped_error()),
        row = sheet.next_row() => row,
    }
}
