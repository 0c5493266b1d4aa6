//! Why a document cannot be read. The reader names the cause, and the server words it.

use std::fmt::Display;

use guichet_core::{error::ToolError, text::cut};
use serde::{Deserialize, Serialize};

use crate::package::{MAX_PART_BYTES, MAX_UNPACKED_BYTES};

const MAX_DETAIL_CHARS: usize = 2000;

pub(crate) type ReadResult<T> = Result<T, Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// With the parser's words.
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
    /// With the names of those that exist.
    NoSuchSheet(Vec<String>),
    SeveralSheets(Vec<String>),
    NoVisibleRows(Vec<String>),
}

impl Failure {
    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        let with_detail =
            |message: &str, detail: &str| Self::failed(message).with_detail(cut(detail, MAX_DETAIL_CHARS));
        let with_names =
            |message: &str, names: Vec<String>| with_detail(message, &serde_json::json!(names).to_string());
        match failure {
            Failure::Damaged(cause) => with_detail("The file is damaged or incomplete, and cannot be read.", &cause),
            Failure::Encrypted => Self::failed("The file is encrypted. Ask the user for a copy without a password."),
            Failure::OldOfficeFormat => Self::failed(
                "The file is in an old format of Office, such as .xls or .doc. Ask the user to save it as .xlsx or .docx.",
            ),
            Failure::OtherArchive => {
                Self::failed("The file is a ZIP archive, but neither an .xlsx workbook nor a .docx document.")
            }
            Failure::NotAWorkbook => {
                Self::failed("The file is not an .xlsx workbook. Call read_file to see what it is.")
            }
            Failure::UnpacksTooLarge => Self::failed(format!(
                "The file unpacks to more than the limit of {} MiB, or of {} MiB for a document's text.",
                MAX_UNPACKED_BYTES >> 20,
                MAX_PART_BYTES >> 20
            )),
            Failure::PagesOutsidePdf => Self::invalid("pages is only for a PDF."),
            Failure::SheetOutsideWorkbook => Self::invalid("sheet is only for a workbook."),
            Failure::NoSuchPage { pages } => Self::failed(format!("The PDF's last page is {pages}.")),
            Failure::NoSuchSheet(names) => with_names("The workbook has no such sheet. It has these.", names),
            Failure::SeveralSheets(names) => with_names("Several sheets have rows. Give one of these as sheet.", names),
            Failure::NoVisibleRows(names) => with_names("No visible sheet has a row. The sheets are these.", names),
        }
    }
}
