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
    row::{Cell, Row, TableFormat},
};

/// The header is looked for in this many rows.
pub(super) const MAX_SAMPLE_ROWS: usize = 100;
const MAX_SAMPLE_BYTES: usize = 16 << 20;
const MAX_NOTED_LINES: usize = 20;

/// Holds what the caller has said of the header.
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

/// How the table was read.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct TableLayout {
    header_line: u64,
    columns: Vec<String>,
    /// The first lines that were taken for titles or comments, and not imported.
    passed_over: Vec<u64>,
    /// For CSV, the first lines that had fewer cells than the header, and were filled with empty text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    short_lines: Vec<u64>,
}

impl TableLayout {
    pub(super) fn short_line_note(&self) -> Option<String> {
        let line = self.short_lines.first()?;
        Some(format!("Line {line} has fewer cells than the header. Check that it is a whole record, and not a footer."))
    }
}

struct TableReader {
    layout: TableLayout,
    format: TableFormat,
    header_line: HeaderLine,
    /// Whether the file puts a space after each delimiter, which is then no part of the cell.
    is_spaced: bool,
}

/// Gives `on_record` each row under the header, as an object, with its line. None of `rows` may be empty.
pub(super) fn read(
    mut rows: impl Iterator<Item = ToolResult<Row>>,
    format: TableFormat,
    header_line: HeaderLine,
    mut on_record: impl FnMut(Value, u64) -> ToolResult<()>,
) -> ToolResult<TableLayout> {
    let mut reader = TableReader { layout: TableLayout::default(), format, header_line, is_spaced: false };
    let mut sample = reader.read_sample(&mut rows)?;
    reader.take_header(&mut sample)?;
    let width = reader.layout.columns.len();
    // Where records begin with `#`, as tickets do, a short one is no comment.
    let may_have_comments = !sample.iter().any(|row| row.starts_with_hash() && row.cells.len() == width);
    for row in sample.into_iter().map(Ok).chain(rows) {
        let row = row?;
        let line = row.line;
        if may_have_comments && row.is_comment_among(width) {
            reader.note_passed_over(line);
            continue;
        }
        reader.note_if_short(&row);
        on_record(reader.make_record(row)?, line)?;
    }
    Ok(reader.layout)
}

/// R's `write.table` gives each row a name, and the header no cell for it.
pub(super) fn has_row_names(header: &Row, below: &[Row]) -> bool {
    let is_named = |row: &Row| row.cells.len() == header.cells.len() + 1 && row.cells[0].is_quoted;
    let ends_with_delimiter = |row: &Row| row.cells.last().is_some_and(|last| !last.is_quoted && !last.is_filled());
    header.cells.iter().all(|cell| cell.is_quoted)
        && below.iter().all(is_named)
        && !below.iter().all(ends_with_delimiter)
}

impl TableReader {
    /// Reads the rows in which the header is looked for. Rows before a stated header are passed over.
    fn read_sample(&mut self, rows: &mut impl Iterator<Item = ToolResult<Row>>) -> ToolResult<Vec<Row>> {
        let mut sample = Vec::new();
        let mut bytes = 0;
        while sample.len() < MAX_SAMPLE_ROWS && bytes < MAX_SAMPLE_BYTES {
            let Some(row) = rows.next().transpose()? else { break };
            if matches!(self.header_line, HeaderLine::At(line) if row.line < line) {
                self.note_passed_over(row.line);
            } else {
                bytes += row.bytes();
                sample.push(row);
            }
        }
        Ok(sample)
    }

    /// Removes the header and any titles above it from `sample`, and names the columns.
    fn take_header(&mut self, sample: &mut Vec<Row>) -> ToolResult<()> {
        let header_index = match self.header_line {
            HeaderLine::Absent => return Ok(()),
            HeaderLine::At(_) => 0,
            HeaderLine::Unknown => header::find(sample, self.format)?,
        };
        for title in sample.drain(..header_index) {
            self.note_passed_over(title.line);
        }
        if sample.is_empty() {
            return Err(header::no_header_error());
        }
        let header = sample.remove(0);
        self.name_columns(&header, sample)
    }

    fn note_passed_over(&mut self, line: u64) {
        if self.layout.passed_over.len() < MAX_NOTED_LINES {
            self.layout.passed_over.push(line);
        }
    }

    fn note_if_short(&mut self, row: &Row) {
        let is_short = self.layout.columns.iter().skip(row.cells.len()).any(|name| !name.is_empty());
        if is_short && self.format == TableFormat::Csv && self.layout.short_lines.len() < MAX_NOTED_LINES {
            self.layout.short_lines.push(row.line);
        }
    }

    fn name_columns(&mut self, header: &Row, below: &[Row]) -> ToolResult<()> {
        let name = |cell: &Cell| match (&cell.value, self.format) {
            (Value::Null, _) => String::new(),
            (_, TableFormat::Csv) => remove_guard(cell.text()).to_owned(),
            (value, TableFormat::Sheet) => as_text(value).trim().to_owned(),
        };
        let mut columns: Vec<_> = header.cells.iter().map(name).collect();
        if self.format == TableFormat::Csv && has_row_names(header, below) {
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

    fn make_record(&self, row: Row) -> ToolResult<Value> {
        let columns = &self.layout.columns;
        let width = columns.len().max(row.cells.len());
        let mut cells = row.cells.into_iter();
        let mut fields = Map::new();
        for index in 0..width {
            let cell = cells.next().unwrap_or_default();
            let name = match columns.get(index) {
                Some(name) if !name.is_empty() => name.clone(),
                _ if self.header_line != HeaderLine::Absent && !cell.is_filled() => continue,
                // An unnamed first column is the index of a data frame.
                Some(_) if index == 0 => String::new(),
                _ if self.may_number_column(index) => format!("column_{}", index + 1),
                _ => return Err(self.unnamed_column_error(row.line, index)),
            };
            if fields.insert(name, self.cell_value(cell)).is_some() {
                return Err(self.unnamed_column_error(row.line, index));
            }
        }
        Ok(fields.into())
    }

    /// In CSV, a cell past the header's end more likely comes from a delimiter that should have been quoted.
    fn may_number_column(&self, index: usize) -> bool {
        match self.header_line {
            HeaderLine::Unknown => false,
            HeaderLine::Absent => true,
            HeaderLine::At(_) => self.format == TableFormat::Sheet || index < self.layout.columns.len(),
        }
    }

    fn cell_value(&self, cell: Cell) -> Value {
        if self.format == TableFormat::Sheet {
            return cell.value;
        }
        let text = cell.value.as_str().unwrap_or_default();
        let text = if self.is_spaced && !cell.is_quoted { text.trim_start_matches(' ') } else { text };
        remove_guard(text).into()
    }

    fn unnamed_column_error(&self, line: u64, index: usize) -> ToolError {
        let header = self.layout.header_line;
        let remedy = if self.header_line != HeaderLine::Unknown {
            "A cell that holds the delimiter needs quotes. To number all columns instead, give header_line: 0."
        } else {
            "Give header_line, even if that line is the header."
        };
        ToolError::failed(format!(
            "Line {line} has a value in column {}, which the header on line {header} does not name. {remedy}",
            index + 1
        ))
    }
}
