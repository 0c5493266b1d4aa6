//! Reads CSV as its author meant it, or says which line is in doubt and which option settles it.

mod delimiter;
mod rows;
#[cfg(test)]
mod tests;

use std::{
    io::{BufReader, Cursor, Read},
    sync::LazyLock,
};

use guichet_core::error::{ToolError, ToolResult};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

pub(super) use self::rows::Quotes;
use self::{delimiter::Sample, rows::RowReader};
use super::{
    row::TableFormat,
    table::{self, HeaderLine, TableLayout},
};

const MAX_SAMPLE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) delimiter: Option<u8>,
    pub(super) quotes: Quotes,
    pub(super) header_line: HeaderLine,
}

/// How the file was read.
#[derive(Serialize, JsonSchema)]
pub(super) struct CsvLayout {
    /// Null if each line is one cell.
    delimiter: Option<char>,
    #[serde(flatten)]
    pub(super) table: TableLayout,
}

/// Gives `on_record` each row under the header, as an object, with its line.
pub(super) fn read(
    mut text: impl Read,
    options: Options,
    on_record: impl FnMut(Value, u64) -> ToolResult<()>,
) -> ToolResult<CsvLayout> {
    let Options { delimiter, quotes, header_line } = options;
    let head = read_sample(&mut text)?;
    refuse_other_formats(&head, header_line)?;
    let stated = stated_delimiter(&head);
    let first_line = match header_line {
        HeaderLine::At(line) => line,
        // The line that states the delimiter is no part of the table.
        _ if stated.is_some() => 2,
        _ => 1,
    };
    let text = BufReader::new(Cursor::new(head).chain(text));
    let (mut text, line) = RowReader::new(text, 1, None, quotes).skip_to(first_line)?;

    let head = read_sample(&mut text)?;
    let delimiter = match delimiter.or(stated) {
        None => Sample { bytes: &head, is_truncated: head.len() == MAX_SAMPLE_BYTES, quotes, header_line }
            .detect_delimiter()?,
        known => known,
    };
    let rows = RowReader::new(Cursor::new(head).chain(text), line, delimiter, quotes);
    let table = table::read(rows, TableFormat::Csv, header_line, on_record)?;
    Ok(CsvLayout { delimiter: delimiter.map(char::from), table })
}

fn read_sample(text: impl Read) -> ToolResult<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = text.take(MAX_SAMPLE_BYTES as u64).read_to_end(&mut bytes);
    read.map_err(|error| ToolError::failed(format!("The file cannot be read: {error}.")))?;
    Ok(bytes)
}

/// Excel takes the delimiter from a first line such as `sep=;`.
fn stated_delimiter(head: &[u8]) -> Option<u8> {
    match head.strip_prefix(b"sep=")? {
        [delimiter, b'\r' | b'\n', ..] if *delimiter == b'\t' || delimiter.is_ascii_punctuation() => Some(*delimiter),
        _ => None,
    }
}

/// A download that went wrong often saves a sign-in page or an API's error under the file's name.
fn refuse_other_formats(head: &[u8], header_line: HeaderLine) -> ToolResult<()> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?is-u)\A\s*(<!doctype|<\?xml|<html|<meta|<[a-z!].*</[a-z]\w*>)").expect("a valid pattern")
    });
    static JSON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)\A\s*(\[\s*)?\{\s*""#).expect("a valid pattern"));
    let message = if head.starts_with(b"PK\x03\x04") {
        "The file is not CSV text. If it is a workbook, set format to xlsx."
    } else if head.contains(&0) || guichet_documents::is_document(head) {
        "The file is not CSV text. Call read_file to see what it is, or give encoding if it is in UTF-16."
    } else if header_line != HeaderLine::Unknown {
        return Ok(());
    } else if MARKUP.is_match(head) {
        "Line 1 starts a web page or XML, and not CSV. It may be a sign-in page: call read_file to see."
    } else if JSON.is_match(head) {
        "Line 1 starts JSON, and not CSV. Call read_file to see it, or set format to json or jsonl."
    } else {
        return Ok(());
    };
    Err(ToolError::failed(message))
}
