//! Makes records of the rows of a CSV file or a sheet, by the names in their header.

use std::collections::HashSet;

use guichet_core::{
    error::{ToolError, ToolResult},
    text::as_text,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    formula_guard::remove_guard,
    header,
    row::{Cell, Row},
};

/// The header is looked for in this many rows.
pub(super) const SAMPLE_ROWS: usize = 100;
const MAX_SAMPLE_BYTES: usize = 16 << 20;
const MAX_NOTED_LINES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HeaderLine {
    Unknown,
    Absent,
    At(u64),
}

impl From<Option<u32>> for HeaderLine {
    fn from(given: Option<u32>) -> Self {
        match given {
            None => Self::Unknown,
            Some(0) => Self::Absent,
            Some(line) => Self::At(line.into()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TableFormat {
    Csv,
    Sheet,
}

/// How the table was read.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Layout {
    header_line: u64,
    columns: Vec<String>,
    /// The first lines that were taken for titles or comments, and not imported.
    passed_over: Vec<u64>,
    /// For CSV, the first lines that had fewer cells than the header, and were filled with empty text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    short_lines: Vec<u64>,
}

impl Layout {
    pub(super) fn note(&self) -> Option<String> {
        let line = self.short_lines.first()?;
        Some(format!("Line {line} has fewer cells than the header. Check that it is a whole record, and not a footer."))
    }
}

struct Table {
    layout: Layout,
    origin: TableFormat,
    header_line: HeaderLine,
    /// Whether the file puts a space after each delimiter, which is then no part of the cell.
    is_spaced: bool,
}

/// Gives `take` each row under the header, as an object, with its line. None of `rows` is empty.
pub(super) fn read(
    mut rows: impl Iterator<Item = ToolResult<Row>>,
    origin: TableFormat,
    header_line: HeaderLine,
    mut take: impl FnMut(Value, u64) -> ToolResult<()>,
) -> ToolResult<Layout> {
    let mut table = Table { layout: Layout::default(), origin, header_line, is_spaced: false };
    let mut sample = Vec::new();
    let mut bytes = 0;
    while sample.len() < SAMPLE_ROWS && bytes < MAX_SAMPLE_BYTES {
        let Some(row) = rows.next().transpose()? else { break };
        if matches!(header_line, HeaderLine::At(line) if row.line < line) {
            table.pass_over(row.line);
        } else {
            bytes += row.bytes();
            sample.push(row);
        }
    }
    if header_line != HeaderLine::Absent {
        let index =
            if header_line == HeaderLine::Unknown { header::find(&sample, origin == TableFormat::Sheet)? } else { 0 };
        sample.drain(..index).for_each(|title| table.pass_over(title.line));
        let (header, below) = sample.split_first().ok_or_else(header::no_header)?;
        table.name_columns(header, below)?;
        sample.remove(0);
    }
    let width = table.layout.columns.len();
    // Where records begin with `#`, as tickets do, a short one is no comment.
    let has_comments = !sample.iter().any(|row| row.starts_with_hash() && row.cells.len() == width);
    for row in sample.into_iter().map(Ok).chain(rows) {
        let row = row?;
        let line = row.line;
        if has_comments && row.is_comment_among(width) {
            table.pass_over(line);
            continue;
        }
        let is_short = table.layout.columns.iter().skip(row.cells.len()).any(|name| !name.is_empty());
        if is_short && origin == TableFormat::Csv && table.layout.short_lines.len() < MAX_NOTED_LINES {
            table.layout.short_lines.push(line);
        }
        take(table.record(row)?, line)?;
    }
    Ok(table.layout)
}

/// R's `write.table` gives each row a name, and the header no cell for it.
pub(super) fn has_row_names(header: &Row, below: &[Row]) -> bool {
    let is_named = |row: &Row| row.cells.len() == header.cells.len() + 1 && row.cells[0].is_quoted;
    let ends_with_delimiter =
        below.iter().all(|row| row.cells.last().is_some_and(|it| !it.is_quoted && !it.is_filled()));
    header.cells.iter().all(|cell| cell.is_quoted) && below.iter().all(is_named) && !ends_with_delimiter
}

impl Table {
    fn pass_over(&mut self, line: u64) {
        if self.layout.passed_over.len() < MAX_NOTED_LINES {
            self.layout.passed_over.push(line);
        }
    }

    fn name_columns(&mut self, header: &Row, below: &[Row]) -> ToolResult<()> {
        let name = |cell: &Cell| match (&cell.value, self.origin) {
            (Value::Null, _) => String::new(),
            (_, TableFormat::Csv) => remove_guard(cell.text()).to_owned(),
            (value, TableFormat::Sheet) => as_text(value).trim().to_owned(),
        };
        let mut columns: Vec<_> = header.cells.iter().map(name).collect();
        if self.origin == TableFormat::Csv && has_row_names(header, below) {
            columns.insert(0, String::new());
        }
        let mut seen = HashSet::new();
        if let Some(name) = columns.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            let message = format!(
                "Line {} names a column twice. Give header_line: the header's line if it is another, or 0 to number \
                 the columns.",
                header.line
            );
            return Err(ToolError::failed(message).with_detail(name));
        }
        self.layout.columns = columns;
        self.layout.header_line = header.line;
        self.is_spaced = header.is_spaced() && below.first().is_some_and(Row::is_spaced);
        Ok(())
    }

    fn record(&self, row: Row) -> ToolResult<Value> {
        let columns = &self.layout.columns;
        let width = columns.len().max(row.cells.len());
        let mut cells = row.cells.into_iter();
        let mut fields = Map::new();
        for place in 0..width {
            let cell = cells.next().unwrap_or_default();
            let name = match columns.get(place) {
                Some(name) if !name.is_empty() => name.clone(),
                _ if self.header_line != HeaderLine::Absent && !cell.is_filled() => continue,
                // An unnamed first column is the index of a data frame.
                Some(_) if place == 0 => String::new(),
                _ if self.numbers_column(place) => format!("column_{}", place + 1),
                _ => return Err(self.unnamed(row.line, place)),
            };
            if fields.insert(name, self.value(cell)).is_some() {
                return Err(self.unnamed(row.line, place));
            }
        }
        Ok(fields.into())
    }

    /// In CSV, a cell past the header's end more likely comes from a delimiter that should have been quoted.
    fn numbers_column(&self, place: usize) -> bool {
        match self.header_line {
            HeaderLine::Unknown => false,
            HeaderLine::Absent => true,
            HeaderLine::At(_) => self.origin == TableFormat::Sheet || place < self.layout.columns.len(),
        }
    }

    fn value(&self, cell: Cell) -> Value {
        if self.origin == TableFormat::Sheet {
            return cell.value;
        }
        let text = cell.value.as_str().unwrap_or_default();
        remove_guard(if self.is_spaced && !cell.is_quoted { text.trim_start_matches(' ') } else { text }).into()
    }

    fn unnamed(&self, line: u64, place: usize) -> ToolError {
        let header = self.layout.header_line;
        let remedy = if self.header_line != HeaderLine::Unknown {
            "A cell that holds the delimiter needs quotes. To number all columns instead, give header_line: 0."
        } else {
            "Give header_line, even if that line is the header."
        };
        ToolError::failed(format!(
            "Line {line} has a value in column {}, which the header on line {header} does not name. {remedy}",
            place + 1
        ))
    }
}
