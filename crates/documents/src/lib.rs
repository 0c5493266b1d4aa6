//! Reads PDF, Word and Excel files in a confined process, and writes workbooks.
//!
//! `process` is the server's side of a read and `child` is the reader's side. They speak `protocol`.

pub mod child;
mod container;
mod error;
mod limits;
mod note;
mod package;
mod pdf;
mod process;
mod protocol;
mod table;
mod word;
mod workbook;
mod xml;

pub use crate::{
    container::{HEAD_BYTES, is_document},
    note::DocumentNote,
    process::{DocumentText, SheetReader, read_text},
    protocol::{DocumentSelection, PageRange, SheetRow},
    workbook::writer::WorkbookWriter,
};
