//! `store_import`.

use std::{
    io,
    io::{BufRead, BufReader, Read},
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::{StreamExt, stream};
use guichet_core::{
    error::{Blame, ToolError, ToolResult},
    path::WorkspacePath,
    spec::{ToolPolicy, binding::Binding},
    text::count,
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::Reply,
    },
};
use guichet_documents::SheetReader;
use guichet_store::{
    Store,
    records::{BulkOptions, Repeats, Written},
    workspace::Workspace,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{runtime::Handle, sync::mpsc};

use super::{
    FileArguments, Format, POLICY, csv,
    csv::{CsvLayout, Quotes},
    json,
    loader::{BatchSender, ImportMessage, abandoned},
    row::Row,
    table,
    table::{Layout, TableFormat},
};
use crate::{policy::project_quota, store::CollectionArgument};

/// This many hexadecimal digits of a file's digest tell its numbered rows from those of any other file.
const DIGEST_CHARS: usize = 16;

/// Reads a CSV, .xlsx, JSON or JSON Lines file of the workspace into a collection, all or nothing. CSV cells stay text.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct StoreImport {
    #[serde(flatten)]
    collection: CollectionArgument,
    #[serde(flatten)]
    source: Source,
}

#[derive(Deserialize, JsonSchema)]
struct Source {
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
pub(crate) struct Imported {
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
    table: Layout,
    /// What to know about its values.
    notes: Vec<String>,
}

impl Reply for Imported {
    fn advice(&self) -> Option<String> {
        let mut notes = self.sheet.as_ref().map(|sheet| sheet.notes.clone()).unwrap_or_default();
        notes.extend(self.csv.as_ref().and_then(|csv| csv.table.note()));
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
        let sheet = self.source.start_sheet(&workspace, call).await?;
        let (sender, mut batches) = mpsc::channel(1);
        // The stream must not end unless the whole file was read, or a part would be committed.
        let batches =
            stream::poll_fn(move |context| batches.poll_recv(context)).chain(stream::iter([ImportMessage::Cut]));
        let batches = batches.scan((), |(), message| {
            std::future::ready(match message {
                ImportMessage::Batch(batch) => Some(Ok(batch)),
                ImportMessage::Whole => None,
                ImportMessage::Cut => Some(Err(unfinished())),
            })
        });
        let source = self.source;
        let reader =
            tokio::spawn(async move { workspace.with(move |workspace| source.read(workspace, sheet, &sender)).await });
        let timeout = call.conversation.project().settings.server("data").call_timeout();
        let options = BulkOptions { repeats: Repeats::Refuse, quota: project_quota(call), timeout };
        let error = match self.collection.open(store, call).put_all(batches, options).await {
            Ok(Written::All { replaced }) => {
                return reader.await.map_err(|_| unfinished())?.map(|imported| Imported { replaced, ..imported });
            }
            Ok(Written::Repeated(key)) => ToolError::failed(
                "Two records have this key, which by default is the field _key, key or id. Give another key_field, or \
                     \"#\" to number the rows.",
            )
            .with_detail(key),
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

fn unfinished() -> ToolError {
    ToolError::failed("The file was not read to its end.")
}

fn unreadable(error: io::Error) -> ToolError {
    ToolError::failed(format!("The file cannot be read: {}.", error.kind()))
}

impl Source {
    /// Starts the process that reads the file, if that is a workbook.
    async fn start_sheet(&self, workspace: &Workspace, call: &Call) -> ToolResult<Option<SheetReader>> {
        let path: WorkspacePath = self.file.path.parse()?;
        let sheet = given(&self.sheet).map(str::to_owned);
        if self.file.format(&path)? != Format::Xlsx {
            return sheet.map_or(Ok(None), |_| Err(ToolError::invalid("sheet is only for a workbook.")));
        }
        let file = workspace.with(move |workspace| workspace.open(&path)).await?;
        SheetReader::start(call, file, sheet).await.map(Some)
    }

    fn read(
        &self,
        workspace: &Workspace,
        sheet: Option<SheetReader>,
        sender: &mpsc::Sender<ImportMessage>,
    ) -> ToolResult<Imported> {
        let path: WorkspacePath = self.file.path.parse()?;
        let prefix = || self.key_prefix(workspace, &path);
        let mut loader = BatchSender::new(sender, given(&self.key_field), &prefix);
        let mut imported = Imported::default();
        let text = || self.decoded(workspace.open(&path)?);
        let take_json = |value| loader.take(value, &format!("Record {}", loader.count + 1));
        match (sheet, self.file.format(&path)?) {
            (Some(sheet), _) => imported.sheet = Some(self.read_sheet(sheet, sender, &mut loader)?),
            (None, Format::Json) => json::read_array(text()?, take_json)?,
            (None, Format::Jsonl) => json::read_lines(text()?, take_json)?,
            (None, _) => {
                let options = csv::Options {
                    delimiter: self.file.delimiter(&path)?,
                    quotes: self.quotes.unwrap_or_default(),
                    header_line: self.header_line.into(),
                };
                imported.csv =
                    Some(csv::read(text()?, options, |row, line| loader.take(row, &format!("Line {line}")))?);
            }
        }
        imported.imported = loader.count;
        imported.key_field = loader.finish()?;
        Ok(imported)
    }

    fn read_sheet(
        &self,
        mut sheet: SheetReader,
        sender: &mpsc::Sender<ImportMessage>,
        loader: &mut BatchSender<'_>,
    ) -> ToolResult<SheetLayout> {
        let mut previous = 0;
        let next_row = || {
            let row = Handle::current().block_on(async {
                tokio::select! {
                    biased;
                    () = sender.closed() => Err(abandoned()),
                    row = sheet.next_row() => row,
                }
            });
            let row = row.transpose()?.map(|row| Row::of_sheet(row, previous));
            Some(row.inspect(|row| previous = row.line))
        };
        let rows = std::iter::from_fn(next_row).fuse().filter(|row| !row.as_ref().is_ok_and(|row| row.filled() == 0));
        let take = |row, line| loader.take(row, &format!("Row {line}"));
        let table = table::read(rows, TableFormat::Sheet, self.header_line.into(), take)?;
        let notes = sheet.notes().iter().map(ToString::to_string).collect();
        Ok(SheetLayout { name: sheet.sheet().unwrap_or_default().to_owned(), table, notes })
    }

    /// A byte order mark counts for more than `encoding`. UTF-8 passes as it is, so that a bad byte is refused.
    fn decoded(&self, file: std::fs::File) -> ToolResult<impl Read> {
        let unknown = || ToolError::invalid("encoding is not known. Give one such as windows-1252 or shift_jis.");
        let named = given(&self.encoding).map(|label| Encoding::for_label(label.as_bytes()).ok_or_else(unknown));
        let mut file = BufReader::new(file);
        let marked = Encoding::for_bom(file.fill_buf().map_err(unreadable)?).map(|(encoding, _)| encoding);
        let encoding = marked.or(named.transpose()?).filter(|encoding| *encoding != UTF_8);
        Ok(DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(file))
    }

    /// Only the same file, read in the same way, has the same prefix. So a retry adds no row twice.
    fn key_prefix(&self, workspace: &Workspace, path: &WorkspacePath) -> ToolResult<String> {
        let sheet = given(&self.sheet).map(str::to_lowercase);
        let options = [given(&self.file.delimiter), given(&self.encoding), sheet.as_deref()];
        let quotes = self.quotes.unwrap_or_default() as u8;
        let options = json!([options, self.header_line, quotes, self.file.format(path)? as u8]);
        let mut digest = blake3::Hasher::new();
        digest.update(options.to_string().as_bytes()).update_reader(workspace.open(path)?).map_err(unreadable)?;
        Ok(format!("{}:{}", path.name(), &digest.finalize().to_hex()[..DIGEST_CHARS]))
    }
}
