//! Cuts CSV into rows and cells. The `csv` crate accepts any quoting, and would so merge rows without a word.

use std::io::BufRead;

use guichet_core::error::{ToolError, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    exchange::row::{Cell, MAX_COLUMNS, Row},
    values::MAX_DATA_BYTES,
};

const QUOTES_ADVICE: &str = "If the file writes a quote as \\\", set quotes to backslash. \
                             If its quotes are ordinary characters, set quotes to none.";

/// Doubled quotes make a record longer in a file than in the store.
const MAX_ROW_BYTES: usize = 2 * MAX_DATA_BYTES;

// The keys of numbered rows depend on the order of these variants. A doc comment here would show in the tool's schema.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(in crate::exchange) enum Quotes {
    #[default]
    Doubled,
    Backslash,
    None,
}

/// Reads rows one at a time, and passes over the empty ones.
pub(super) struct RowReader<R> {
    text: R,
    /// Without a delimiter, each line is one cell.
    delimiter: Option<u8>,
    quotes: Quotes,
    line: u64,
    row_line: u64,
    row_bytes: usize,
}

impl<R: BufRead> RowReader<R> {
    /// `line` is the number of the first line of `text`.
    pub(super) fn new(text: R, line: u64, delimiter: Option<u8>, quotes: Quotes) -> Self {
        Self { text, delimiter, quotes, line, row_line: line, row_bytes: 0 }
    }

    /// Passes over the lines before `line`, whatever they hold. Returns the rest of the text and its line.
    pub(super) fn skip_to(mut self, line: u64) -> ToolResult<(R, u64)> {
        while self.line < line && self.advance()?.is_some() {
            self.row_bytes = 0;
        }
        Ok((self.text, self.line))
    }

    fn peek(&mut self) -> ToolResult<Option<u8>> {
        match self.text.fill_buf() {
            Ok(buffer) => Ok(buffer.first().copied()),
            Err(error) => {
                Err(ToolError::failed(format!("The file cannot be read from line {} on: {error}.", self.line)))
            }
        }
    }

    fn advance(&mut self) -> ToolResult<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        self.text.consume(1);
        if byte == b'\n' || byte == b'\r' && self.peek()? != Some(b'\n') {
            self.line += 1;
        }
        self.row_bytes += 1;
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(ToolError::failed(format!(
                "Line {} starts a record that is larger than the limit of {} MiB, or a quote that is never closed.",
                self.row_line,
                MAX_DATA_BYTES >> 20
            )));
        }
        Ok(Some(byte))
    }

    fn advance_if(&mut self, wanted: u8) -> ToolResult<bool> {
        Ok(self.peek()? == Some(wanted) && self.advance()?.is_some())
    }

    fn is_at_end_of_cell(&mut self) -> ToolResult<bool> {
        Ok(self.peek()?.is_none_or(|byte| matches!(byte, b'\n' | b'\r') || Some(byte) == self.delimiter))
    }

    fn read_cell(&mut self) -> ToolResult<Cell> {
        let line = self.line;
        let mut bytes = Vec::new();
        while self.advance_if(b' ')? {
            bytes.push(b' ');
        }
        let is_spaced = !bytes.is_empty();
        let is_quoted = self.quotes != Quotes::None && self.advance_if(b'"')?;
        if is_quoted {
            bytes = self.read_quoted()?;
        }
        while !self.is_at_end_of_cell()? {
            bytes.extend(self.advance()?);
        }
        let text = String::from_utf8(bytes).map_err(|_| {
            ToolError::failed(format!("Line {line} is not in UTF-8. Give the file's encoding, such as windows-1252."))
        })?;
        Ok(Cell { value: text.into(), is_quoted, is_spaced })
    }

    /// Reads from behind an opening quote to the end of the cell.
    fn read_quoted(&mut self) -> ToolResult<Vec<u8>> {
        let line = self.line;
        let never_closed =
            || ToolError::failed(format!("Line {line} opens a quote that is never closed. {QUOTES_ADVICE}"));
        let mut bytes = Vec::new();
        loop {
            match self.advance()?.ok_or_else(never_closed)? {
                b'\\' if self.quotes == Quotes::Backslash && self.advance_if(b'"')? => bytes.push(b'"'),
                b'\\' if self.quotes == Quotes::Backslash && self.advance_if(b'\\')? => bytes.push(b'\\'),
                b'"' if self.advance_if(b'"')? => bytes.push(b'"'),
                b'"' => break,
                byte => bytes.push(byte),
            }
        }
        while self.advance_if(b' ')? {}
        if !self.is_at_end_of_cell()? {
            return Err(ToolError::failed(format!(
                "Line {line} opens a quote that closes in the middle of a cell, on line {}. {QUOTES_ADVICE}",
                self.line
            )));
        }
        Ok(bytes)
    }

    fn read_row(&mut self) -> ToolResult<Option<Row>> {
        let mut follows_empty_row = false;
        while self.peek()?.is_some() {
            self.row_line = self.line;
            self.row_bytes = 0;
            let mut row = Row { line: self.line, cells: Vec::new(), follows_empty_row };
            loop {
                if row.cells.len() == MAX_COLUMNS {
                    let message = format!("Line {} has more than the limit of {MAX_COLUMNS} columns.", row.line);
                    return Err(ToolError::failed(message));
                }
                row.cells.push(self.read_cell()?);
                match self.advance()? {
                    Some(b'\r') => {
                        self.advance_if(b'\n')?;
                        break;
                    }
                    Some(b'\n') | None => break,
                    Some(_) => {}
                }
            }
            if row.filled_cells() > 0 {
                return Ok(Some(row));
            }
            follows_empty_row = true;
        }
        Ok(None)
    }
}

impl<R: BufRead> Iterator for RowReader<R> {
    type Item = ToolResult<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_row().transpose()
    }
}
