//! Says why a document cannot be read. The reader names the cause, and the server words it.

use std::fmt::Display;

use guichet_core::{error::ToolError, text::cut};
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_PART_BYTES, MAX_UNPACKED_BYTES};

const MAX_DETAIL_CHARS: usize = 2000;

pub(crate) type ReadResult<T> = Result<T, ReadError>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ReadError {
    /// Holds the parser's words.
    Damaged(String),
    Encrypted,
    OldOfficeFormat,
    OtherArchive,
    NotAWorkbook,
    UnpacksTooLarge,
    PagesOutsidePdf,
    SheetOutsideWorkbook,
    NoSuchPage {
        pages: usize,
    },
    /// Holds the names of the sheets that exist.
    NoSuchSheet(Vec<String>),
    SeveralSheets(Vec<String>),
    NoVisibleRows(Vec<String>),
}

impl ReadError {
    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<ReadError> for ToolError {
    fn from(error: ReadError) -> Self {
        let with_detail =
            |message: &str, detail: &str| Self::failed(message).with_detail(cut(detail, MAX_DETAIL_CHARS));
        let with_names =
            |message: &str, names: Vec<String>| with_detail(message, &serde_json::json!(names).to_string());
        match error {
            ReadError::Damaged(cause) => with_detail("The file is damaged or incomplete, and cannot be read.", &cause),
            ReadError::Encrypted => Self::failed("The file is encrypted. Ask the user for a copy without a password."),
            ReadError::OldOfficeFormat => Self::failed(
                "The file is in an old format of Office, such as .xls or .doc. Ask the user to save it as .xlsx or \
                 .docx.",
            ),
            ReadError::OtherArchive => {
                Self::failed("The file is a ZIP archive, but neither an .xlsx workbook nor a .docx document.")
            }
            ReadError::NotAWorkbook => {
                Self::failed("The file is not an .xlsx workbook. Call read_file to see what it is.")
            }
            ReadError::UnpacksTooLarge => Self::failed(format!(
                "The file unpacks to more than the limit of {} MiB, or of {} MiB for a document's text.",
                MAX_UNPACKED_BYTES >> 20,
                MAX_PART_BYTES >> 20
            )),
            ReadError::PagesOutsidePdf => Self::invalid("pages is only for a PDF."),
            ReadError::SheetOutsideWorkbook => Self::invalid("sheet is only for a workbook."),
            ReadError::NoSuchPage { pages } => Self::failed(format!("The PDF's last page is {pages}.")),
            ReadError::NoSuchSheet(names) => with_names("The workbook has no such sheet. It has these.", names),
            ReadError::SeveralSheets(names) => {
                with_names("Several sheets have rows. Give one of these as sheet.", names)
            }
            ReadError::NoVisibleRows(names) => with_names("No visible sheet has a row. The sheets are these.", names),
        }
    }
}
