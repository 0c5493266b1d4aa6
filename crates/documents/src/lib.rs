//! Reads PDF, Word and Excel files in a confined process, and writes workbooks.

pub mod child;
mod failure;
mod note;
mod package;
mod pdf;
mod process;
mod wire;
mod word;
mod workbook;

pub use crate::{
    note::Note,
    process::{DocumentText, SheetReader, read_text},
    wire::{PageRange, Selection, SheetRow},
    workbook::writer::WorkbookWriter,
};

/// This many bytes are enough for [`is_document`].
pub const HEAD_BYTES: usize = 1024;

/// What a file's first bytes say that it is.
#[derive(Clone, Copy, PartialEq)]
enum Container {
    Pdf,
    Zip,
    /// The format of Office before 2007, and of any Office file with a password.
    CompoundFile,
}

impl Container {
    fn of(bytes: &[u8]) -> Option<Self> {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        // Some servers send a byte order mark or empty lines before a PDF.
        let trimmed = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
        if trimmed.starts_with(b"%PDF-") {
            Some(Self::Pdf)
        } else if head.starts_with(b"PK\x03\x04") {
            Some(Self::Zip)
        } else if head.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1") {
            Some(Self::CompoundFile)
        } else {
            None
        }
    }
}

/// Whether a file that begins so is one for [`read_text`].
pub fn is_document(head: &[u8]) -> bool {
    Container::of(head).is_some()
}

/// One row of a table as a line of text.
fn table_row(cells: impl IntoIterator<Item = String>) -> String {
    let escaped = |cell: String| cell.replace('|', "\\|").replace("\r\n", "\n").replace(['\n', '\r'], "<br>");
    let cells: Vec<_> = cells.into_iter().map(escaped).collect();
    format!("| {} |", cells.join(" | "))
}
