//! A reader's own process. It has the file on standard input, and can open nothing else.

use std::io::{self, BufWriter, Read, StdoutLock, Write};

use guichet_os::process::this_program;

use crate::{
    Container,
    failure::{Failure, ReadResult},
    note::Note,
    package::{Package, PackageKind},
    pdf,
    wire::{MAX_FILE_BYTES, MAX_MEMORY_BYTES, Message, Request, Selection},
    word, workbook,
};

/// The argument that makes the binary such a process.
pub const ARGUMENT: &str = "document-reader";

/// The line to the server.
pub(crate) struct Output(BufWriter<StdoutLock<'static>>);

impl Output {
    pub(crate) fn send(&mut self, message: &Message) {
        if serde_json::to_writer(&mut self.0, message).is_err() || self.0.write_all(b"\n").is_err() {
            // The server has stopped listening.
            std::process::exit(1);
        }
    }

    pub(crate) fn line(&mut self, text: impl Into<String>) {
        self.send(&Message::Line(text.into()));
    }

    pub(crate) fn note(&mut self, note: Note) {
        self.send(&Message::Note(note));
    }
}

pub fn run() -> io::Result<()> {
    this_program::confine(MAX_MEMORY_BYTES)?;
    let request = serde_json::from_str(&std::env::args().nth(2).unwrap_or_default())?;
    let mut bytes = Vec::new();
    io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let mut output = Output(BufWriter::new(io::stdout().lock()));
    let outcome = match request {
        Request::Text(selection) => send_text(bytes, selection, &mut output),
        Request::Rows { sheet } => send_rows(&bytes, sheet.as_deref(), &mut output),
    };
    output.send(&outcome.map_or_else(Message::Failed, |()| Message::End));
    output.0.flush()
}

fn send_text(bytes: Vec<u8>, Selection { pages, sheet }: Selection, output: &mut Output) -> ReadResult<()> {
    if Container::of(&bytes) == Some(Container::Pdf) {
        return if sheet.is_some() { Err(Failure::SheetOutsideWorkbook) } else { pdf::send_text(bytes, pages, output) };
    }
    let package = Package::open(&bytes)?;
    match package.kind {
        _ if pages.is_some() => Err(Failure::PagesOutsidePdf),
        PackageKind::Workbook => workbook::send_text(package, sheet.as_deref(), output),
        PackageKind::Word if sheet.is_some() => Err(Failure::SheetOutsideWorkbook),
        PackageKind::Word => word::send_text(package, output),
    }
}

fn send_rows(bytes: &[u8], sheet: Option<&str>, output: &mut Output) -> ReadResult<()> {
    if !matches!(Container::of(bytes), Some(Container::Zip | Container::CompoundFile)) {
        return Err(Failure::NotAWorkbook);
    }
    let package = Package::open(bytes)?;
    match package.kind {
        PackageKind::Workbook => workbook::send_rows(package, sheet, output),
        PackageKind::Word => Err(Failure::NotAWorkbook),
    }
}
