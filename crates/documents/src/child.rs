//! The reader's own process. It has the file on standard input, and can open nothing else.

use std::io::{self, Read};

use guichet_os::process::this_program;

use crate::{
    container::Container,
    error::{ReadError, ReadResult},
    limits::{MAX_FILE_BYTES, MAX_MEMORY_BYTES},
    package::{Package, PackageKind},
    pdf,
    protocol::{DocumentSelection, MessageWriter, ReadRequest, ReaderMessage},
    word, workbook,
};

/// This argument makes the binary a reader's process.
pub const ARGUMENT: &str = "document-reader";

/// Reads the file as the process's second argument asks, and sends what it finds on standard output.
pub fn run() -> io::Result<()> {
    this_program::confine(MAX_MEMORY_BYTES)?;
    let request = serde_json::from_str(&std::env::args().nth(2).unwrap_or_default())?;
    let mut bytes = Vec::new();
    io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let mut output = MessageWriter::to_stdout();
    let outcome = match request {
        ReadRequest::Text(selection) => send_text(bytes, selection, &mut output),
        ReadRequest::Rows { sheet } => send_rows(&bytes, sheet.as_deref(), &mut output),
    };
    match outcome {
        Ok(()) => output.send(&ReaderMessage::End),
        Err(error) => output.send(&ReaderMessage::Failed(error)),
    }
    output.flush()
}

fn send_text(
    bytes: Vec<u8>,
    DocumentSelection { pages, sheet }: DocumentSelection,
    output: &mut MessageWriter,
) -> ReadResult<()> {
    if Container::detect(&bytes) == Some(Container::Pdf) {
        if sheet.is_some() {
            return Err(ReadError::SheetOutsideWorkbook);
        }
        return pdf::send_text(bytes, pages, output);
    }
    let package = Package::open(&bytes)?;
    if pages.is_some() {
        return Err(ReadError::PagesOutsidePdf);
    }
    match package.kind {
        PackageKind::Workbook => workbook::send_text(package, sheet.as_deref(), output),
        PackageKind::Word if sheet.is_some() => Err(ReadError::SheetOutsideWorkbook),
        PackageKind::Word => word::send_text(package, output),
    }
}

fn send_rows(bytes: &[u8], sheet: Option<&str>, output: &mut MessageWriter) -> ReadResult<()> {
    if !matches!(Container::detect(bytes), Some(Container::Zip | Container::CompoundFile)) {
        return Err(ReadError::NotAWorkbook);
    }
    let package = Package::open(bytes)?;
    match package.kind {
        PackageKind::Workbook => workbook::send_rows(package, sheet, output),
        PackageKind::Word => Err(ReadError::NotAWorkbook),
    }
}
