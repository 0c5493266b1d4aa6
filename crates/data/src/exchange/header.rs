//! Finds a table's header among its first rows. Where two readings are likely, it refuses to choose.

use std::sync::LazyLock;

use guichet_core::{
    error::{ToolError, ToolResult},
    text::as_text,
};
use regex::RegexSet;

use super::{
    formula_guard::KEY_COLUMN,
    row::{Cell, Row},
};

/// What statistics programs and people write for a value that is missing.
const MISSING: [&str; 12] = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "inf", "-inf", "-", "?", "."];

/// What a cell looks like. All but a name are seldom found in a header.
#[derive(Clone, Copy, PartialEq)]
enum CellKind {
    Missing,
    Name,
    /// A year or a date, which may head a column of figures.
    Period,
    Value,
}

fn kind(cell: &Cell) -> CellKind {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        let period = r"^((19|20)[0-9]{2}(-[0-9]{2}){0,2}|[0-9]{1,2}[./][0-9]{1,2}[./](19|20)[0-9]{2})$";
        let number = r"^[-+(]?[$€£]? ?\.?[0-9][-0-9.,:/'+TZ \u{a0}]*([eE][-+]?[0-9]+)?[%€)]?$";
        let other = r"^(true|false|True|False|TRUE|FALSE|[a-z]+://[^ ]+|[^ @]+@[^ @]+\.[a-z]+)$";
        RegexSet::new([period, number, other]).expect("valid patterns")
    });
    let text = as_text(&cell.value);
    if !cell.is_filled() || MISSING.iter().any(|word| word.eq_ignore_ascii_case(text.trim())) {
        return CellKind::Missing;
    }
    match PATTERNS.matches(text.trim()).iter().next() {
        None => CellKind::Name,
        Some(0) => CellKind::Period,
        Some(_) => CellKind::Value,
    }
}

fn is_data(cell: &Cell) -> bool {
    matches!(kind(cell), CellKind::Period | CellKind::Value)
}

/// Whether the first row has only names, and one of them stands over a column that has none.
fn first_row_stands_out(rows: &[Row]) -> bool {
    let Some((first, below)) = rows.split_first() else { return false };
    let heads_data = |(place, cell): (usize, &Cell)| {
        let column = below.iter().filter(|row| !row.starts_with_hash()).filter_map(|row| row.cells.get(place));
        let mut kinds = column.map(kind).filter(|kind| *kind != CellKind::Missing).peekable();
        kind(cell) == CellKind::Name && kinds.peek().is_some() && kinds.all(|kind| kind != CellKind::Name)
    };
    !first.cells.iter().any(is_data) && first.cells.iter().enumerate().any(heads_data)
}

/// A row that begins with `#` may also be a header, such as `# Order,Customer`.
fn is_leading_comment(rows: &[Row]) -> bool {
    let row = &rows[0];
    if !row.starts_with_hash() {
        return false;
    }
    let next = rows.iter().position(|row| !row.starts_with_hash());
    row.filled() == 1
        || next.is_some_and(|next| {
            let width = rows[next].cells.len();
            row.cells.len() < width
                || row.is_spaced() && (row.cells.len() > width || first_row_stands_out(&rows[next..]))
        })
}

/// Whether the first row has several columns. A data frame leaves the first of two without a name.
fn is_wide(rows: &[Row]) -> bool {
    rows[0].filled() > 1 || rows[0].extent() == 2 && rows.get(1).is_none_or(|next| next.extent() <= 2)
}

/// Where a table of several columns begins, if the rows make one.
pub(super) fn table_start(rows: &[Row]) -> Option<usize> {
    let start = (0..rows.len()).find(|place| is_wide(&rows[*place..]) && !is_leading_comment(&rows[*place..]))?;
    let has_titles = !rows[..start].iter().all(Row::starts_with_hash);
    // In a file of one column, a few cells may happen to hold a delimiter.
    let wide = rows[start..].iter().filter(|row| row.extent() > 1).count();
    let ends_wide = rows.len() - start >= 2 && rows[rows.len() - 2..].iter().all(|row| row.extent() > 1);
    if !has_titles || 2 * wide >= rows.len() - 1 || ends_wide { Some(start) } else { None }
}

/// Gives the header's index. `is_grid` says that a row's width owes nothing to a guess at the delimiter.
pub(super) fn find(rows: &[Row], is_grid: bool) -> ToolResult<usize> {
    let start = table_start(rows);
    let index = start.or_else(|| rows.iter().position(|row| !row.starts_with_hash())).unwrap_or(0);
    let header = rows.get(index).ok_or_else(no_header)?;
    if header.cells[0].text() == KEY_COLUMN {
        return Ok(index);
    }
    let line = header.line;
    if let Some(title) = rows[..index].iter().rfind(|row| start.is_none() || !row.starts_with_hash()) {
        let is_padded = header.filled() > 2 && (is_grid || title.cells.len() == header.cells.len());
        // Commas with a space after them are those of an address or a sentence.
        let is_plainly_a_header = first_row_stands_out(&rows[index..]) && !header.is_spaced();
        if !is_padded && !header.follows_empty_row && !is_plainly_a_header {
            return Err(ToolError::failed(format!(
                "Line {} may be a title, or the header of a single column. Give header_line: {line} if the header is \
                 on line {line}, or {} for a single column.",
                title.line, rows[0].line
            )));
        }
    }
    if looks_like_data(&rows[index..]) {
        return Err(ToolError::failed(format!(
            "Line {line} looks like data, where a header should name the columns. Give header_line: {line} if it is \
             the header, another line's number if that is, or 0 if there is none."
        )));
    }
    match find_rival_header(&rows[index..]) {
        Some(other) => Err(ToolError::failed(format!(
            "Either line {line} or line {} may be the header. Give header_line.",
            other.line
        ))),
        None => Ok(index),
    }
}

pub(super) fn no_header() -> ToolError {
    ToolError::failed("The file has no header that names its columns.")
}

fn looks_like_data(rows: &[Row]) -> bool {
    let cells = &rows[0].cells;
    let is_frame = !cells[0].is_filled();
    // pandas numbers the columns that have no names.
    if is_frame && cells[1..].iter().enumerate().all(|(place, cell)| as_text(&cell.value) == place.to_string()) {
        return false;
    }
    let periods = cells.iter().filter(|cell| kind(cell) == CellKind::Period).count();
    cells.iter().enumerate().any(|(place, cell)| match kind(cell) {
        CellKind::Period => {
            let below = rows.get(1).and_then(|row| row.cells.get(place));
            periods == 1 && !is_frame || below.is_some_and(|cell| kind(cell) == CellKind::Period)
        }
        other => other == CellKind::Value,
    })
}

/// A later row that looks as much like the header as the first does.
fn find_rival_header(rows: &[Row]) -> Option<&Row> {
    let header = &rows[0];
    let next = rows.get(1)?;
    let is_label = |cell: &Cell| cell.text().ends_with(':');
    let is_caption = is_label(&header.cells[0]) && !header.cells.get(1).is_some_and(is_label)
        || header.is_spaced() && !next.is_spaced()
        || header.starts_with_hash() && header.cells.len() > next.cells.len()
        || next.follows_empty_row && rows.get(2).is_some_and(|row| !row.follows_empty_row);
    if is_caption && next.filled() >= header.filled() && !next.cells.iter().any(is_data) {
        return Some(next);
    }
    let is_candidate = |place: usize| {
        let row = &rows[place];
        (place == 1 || row.follows_empty_row && !rows[place - 1].follows_empty_row)
            && row.filled() >= header.filled()
            && first_row_stands_out(&rows[place..])
    };
    (1..rows.len()).find(|place| is_candidate(*place)).map(|place| &rows[place])
}
