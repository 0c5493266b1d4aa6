//! Describes a row of a CSV file or of a sheet, before it is known what the row is for.

use guichet_documents::SheetRow;
use serde_json::Value;

/// The column of this name holds an exported record's key.
pub(super) const KEY_COLUMN: &str = "_key";
pub(super) const MAX_COLUMNS: usize = 16_384;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TableFormat {
    Csv,
    Sheet,
}

#[derive(Default)]
pub(super) struct Cell {
    pub(super) value: Value,
    pub(super) is_quoted: bool,
    /// Whether a space stands between the delimiter and the cell.
    pub(super) is_spaced: bool,
}

impl Cell {
    /// Returns the trimmed text, which is empty for a value that is not text.
    pub(super) fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default().trim()
    }

    pub(super) fn is_filled(&self) -> bool {
        if self.value.is_string() { !self.text().is_empty() } else { !self.value.is_null() }
    }
}

pub(super) struct Row {
    pub(super) line: u64,
    pub(super) cells: Vec<Cell>,
    pub(super) follows_empty_row: bool,
}

impl Row {
    pub(super) fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| cell.is_filled()).count()
    }

    /// Returns the number of cells up to the last that is filled.
    pub(super) fn used_width(&self) -> usize {
        self.cells.iter().rposition(Cell::is_filled).map_or(0, |last| last + 1)
    }

    pub(super) fn starts_with_hash(&self) -> bool {
        self.cells.first().is_some_and(|cell| !cell.is_quoted && cell.text().starts_with('#'))
    }

    /// Whether the row is a comment among the rows of a table with that many columns.
    pub(super) fn is_comment_among(&self, columns: usize) -> bool {
        let is_prose = || self.cells.len() == 1 || self.cells[0].text().starts_with("# ");
        self.starts_with_hash() && columns > 1 && self.cells.len() != columns && is_prose()
    }

    /// Whether each delimiter is followed by a space.
    pub(super) fn is_spaced(&self) -> bool {
        self.used_width() > 1 && self.cells[1..self.used_width()].iter().all(|cell| cell.is_spaced)
    }

    /// Returns roughly what the row takes in memory.
    pub(super) fn bytes(&self) -> usize {
        self.cells.iter().map(|cell| size_of::<Cell>() + cell.value.as_str().map_or(0, str::len)).sum()
    }

    /// `previous_line` is the number of the row before it that had a value, or 0.
    pub(super) fn from_sheet(row: SheetRow, previous_line: u64) -> Self {
        // A sheet has no comments, so its cells count as quoted.
        let cells = row.cells.into_iter().map(|value| Cell { value, is_quoted: true, is_spaced: false });
        Self { line: row.number, cells: cells.collect(), follows_empty_row: row.number > previous_line + 1 }
    }
}
