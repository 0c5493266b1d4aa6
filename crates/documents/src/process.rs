//! Starts a reader's process from the server, and collects what it sends.

use std::{
    fs::File,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::StreamExt;
use guichet_core::{
    error::{ToolError, ToolResult},
    tool::call::Call,
};
use guichet_os::process::this_program::spawn_confined;
use tokio::{
    process::{Child, ChildStdout},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use crate::{
    child::ARGUMENT,
    limits::{MAX_FILE_BYTES, MAX_MEMORY_BYTES},
    note::DocumentNote,
    protocol::{DocumentSelection, ReadRequest, ReaderMessage, SheetRow},
};

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_NOTES: usize = 20;
const READ_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_CONCURRENT_READS: usize = 4;
const MAX_CONCURRENT_IMPORTS: usize = 2;

static TEXT_SLOTS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(MAX_CONCURRENT_READS)));
/// Imports can be long, so they have slots of their own.
static IMPORT_SLOTS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(MAX_CONCURRENT_IMPORTS)));

/// Dropping this kills the process.
struct ReaderProcess {
    _child: Child,
    _slot: OwnedSemaphorePermit,
    lines: FramedRead<ChildStdout, LinesCodec>,
    notes: Vec<DocumentNote>,
}

impl ReaderProcess {
    async fn start(call: &Call, slots: &Arc<Semaphore>, file: File, request: &ReadRequest) -> ToolResult<Self> {
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(ToolError::failed(format!("The document is larger than the limit of {limit} MiB.")));
        }
        let slot = call.acquire(slots.clone()).await?;
        let child = spawn_confined(ARGUMENT, Some(&serde_json::json!(request).to_string()), file.into());
        let mut child =
            child.map_err(|error| ToolError::failed(format!("The reader could not be started: {error}.")))?;
        let output = child.stdout.take().ok_or_else(crash_error)?;
        let lines = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        Ok(Self { _child: child, _slot: slot, lines, notes: Vec::new() })
    }

    /// Gives the next message that is neither a note nor a failure.
    async fn next_message(&mut self) -> ToolResult<ReaderMessage> {
        loop {
            let line = match self.lines.next().await {
                Some(Ok(line)) => line,
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                    let limit = MAX_LINE_BYTES >> 20;
                    return Err(ToolError::failed(format!("A row or a paragraph is past the limit of {limit} MiB.")));
                }
                Some(Err(LinesCodecError::Io(_))) | None => return Err(crash_error()),
            };
            match serde_json::from_str(&line).map_err(|_| crash_error())? {
                ReaderMessage::Failed(error) => return Err(error.into()),
                ReaderMessage::Note(note) if self.notes.len() == MAX_NOTES || self.notes.contains(&note) => {}
                ReaderMessage::Note(note) => self.notes.push(note),
                message => return Ok(message),
            }
        }
    }
}

fn crash_error() -> ToolError {
    ToolError::failed(format!(
        "The file cannot be read: it is damaged, or needs more than the limit of {} MiB of memory.",
        MAX_MEMORY_BYTES >> 20
    ))
}

pub struct DocumentText {
    pub text: String,
    pub notes: Vec<DocumentNote>,
}

/// Reads a PDF, a Word document or a workbook from the file's current position.
pub async fn read_text(call: &Call, file: File, selection: DocumentSelection) -> ToolResult<DocumentText> {
    let mut process = ReaderProcess::start(call, &TEXT_SLOTS, file, &ReadRequest::Text(selection)).await?;
    let past_limit = |limit: String| {
        ToolError::failed(format!("The document is past the limit of {limit}. Ask for some pages or one sheet."))
    };
    let read = async {
        let mut text = String::new();
        while text.len() <= MAX_TEXT_BYTES {
            match process.next_message().await? {
                ReaderMessage::Line(line) => text.extend([line.as_str(), "\n"]),
                ReaderMessage::End => return Ok(text),
                _ => return Err(crash_error()),
            }
        }
        Err(past_limit(format!("{} MiB of text", MAX_TEXT_BYTES >> 20)))
    };
    let text = timeout(READ_TIMEOUT, read).await;
    let text = text.map_err(|_| past_limit(format!("{} s of reading", READ_TIMEOUT.as_secs())))??;
    Ok(DocumentText { text, notes: process.notes })
}

/// Gives the rows of one sheet. Its caller limits the time.
pub struct SheetReader {
    process: ReaderProcess,
    sheet: Option<String>,
}

impl SheetReader {
    /// The workbook must have just one visible sheet with rows, unless `sheet` names one.
    pub async fn start(call: &Call, file: File, sheet: Option<String>) -> ToolResult<Self> {
        let process = ReaderProcess::start(call, &IMPORT_SLOTS, file, &ReadRequest::Rows { sheet }).await?;
        Ok(Self { process, sheet: None })
    }

    pub async fn next_row(&mut self) -> ToolResult<Option<SheetRow>> {
        loop {
            match self.process.next_message().await? {
                ReaderMessage::Sheet(name) => self.sheet = Some(name),
                ReaderMessage::Row(row) => return Ok(Some(row)),
                ReaderMessage::End => return Ok(None),
                _ => return Err(crash_error()),
            }
        }
    }

    /// Gives the name of the sheet that is being read.
    pub fn sheet(&self) -> Option<&str> {
        self.sheet.as_deref()
    }

    pub fn notes(&self) -> &[DocumentNote] {
        &self.process.notes
    }
}
