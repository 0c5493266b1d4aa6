//! Finds a table's header among its first rows. Where two readings are likely, it refuses to choose.

use std::sync::LazyLock;

use guichet_core::{
    error::{ToolError, ToolResult},
    text::as_text,
};
use regex::RegexSet;

use super::row::{Cell, KEY_COLUMN, Row, TableFormat};

/// Statistics programs and people write these for a value that is missing.
const MISSING_VALUES: [&str; 12] = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "inf", "-inf", "-", "?", "."];

/// Says what a cell looks like. All but a name are seldom found in a header.
#[derive(Clone, Copy, Debug, PartialEq)]
enum CellKind {
    Missing,
    Name,
    /// The cell is a year or a date, which may head a column of figures.
    Period,
    Value,
}

fn classify(cell: &Cell) -> CellKind {
    const PERIOD_PATTERN: usize = 0;
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        let period = r"^((19|20)[0-9]{2}(-[0-9]{2}){0,2}|[0-9]{1,2}[./][0-9]{1,2}[./](19|20)[0-9]{2})$";
        let number = r"^[-+(]?[$€£]? ?\.?[0-9][-0-9.,:/'+TZ \u{a0}]*([eE][-+]?[0-9]+)?[%€)]?$";
        let other = r"^(true|false|True|False|TRUE|FALSE|[a-z]+://[^ ]+|[^ @]+@[^ @]+\.[a-z]+)$";
        RegexSet::new([period, number, other]).expect("valid patterns")
    });
    let text = as_text(&cell.value);
    if !cell.is_filled() || MISSING_VALUES.iter().any(|word| word.eq_ignore_ascii_case(text.trim())) {
        return CellKind::Missing;
    }
    match PATTERNS.matches(text.trim()).iter().next() {
        None => CellKind::Name,
        Some(PERIOD_PATTERN) => CellKind::Period,
        Some(_) => CellKind::Value,
    }
}

fn is_data(cell: &Cell) -> bool {
    matches!(classify(cell), CellKind::Period | CellKind::Value)
}

/// Whether the first row has only names, and one of them stands over a column that has none.
fn first_row_stands_out(rows: &[Row]) -> bool {
    let Some((first, below)) = rows.split_first() else { return false };
    let heads_data = |(index, cell): (usize, &Cell)| classify(cell) == CellKind::Name && is_data_column(below, index);
    !first.cells.iter().any(is_data) && first.cells.iter().enumerate().any(heads_data)
}

/// Whether a column has some data and no names, leaving comments aside.
fn is_data_column(rows: &[Row], index: usize) -> bool {
    let cells = rows.iter().filter(|row| !row.starts_with_hash()).filter_map(|row| row.cells.get(index));
    let mut kinds = cells.map(classify).filter(|kind| *kind != CellKind::Missing).peekable();
    kinds.peek().is_some() && kinds.all(|kind| kind != CellKind::Name)
}

/// Whether the first row is a comment. A row that begins with `#` may also be a header, such as `# Order,Customer`.
fn first_row_is_comment(rows: &[Row]) -> bool {
    let row = &rows[0];
    if !row.starts_with_hash() {
        return false;
    }
    if row.filled_cells() == 1 {
        return true;
    }
    let Some(next) = rows.iter().position(|row| !row.starts_with_hash()) else { return false };
    let width = rows[next].cells.len();
    if row.cells.len() < width {
        return true;
    }
    row.is_spaced() && (row.cells.len() > width || first_row_stands_out(&rows[next..]))
}

/// Whether the first row has several columns. A data frame leaves the first of two without a name.
fn first_row_is_wide(rows: &[Row]) -> bool {
    let is_frame_of_two = rows[0].used_width() == 2 && rows.get(1).is_none_or(|next| next.used_width() <= 2);
    rows[0].filled_cells() > 1 || is_frame_of_two
}

/// Returns the index at which a table of several columns begins, if the rows make one.
pub(super) fn table_start(rows: &[Row]) -> Option<usize> {
    let can_start = |rows: &[Row]| first_row_is_wide(rows) && !first_row_is_comment(rows);
    let start = (0..rows.len()).find(|index| can_start(&rows[*index..]))?;
    let has_titles = !rows[..start].iter().all(Row::starts_with_hash);
    // In a file of one column, a few cells may happen to hold a delimiter.
    let wide_rows = rows[start..].iter().filter(|row| row.used_width() > 1).count();
    let is_mostly_wide = 2 * wide_rows >= rows.len() - 1;
    let ends_wide = rows.len() - start >= 2 && rows[rows.len() - 2..].iter().all(|row| row.used_width() > 1);
    if !has_titles || is_mostly_wide || ends_wide { Some(start) } else { None }
}

/// Returns the index of the header among `rows`.
pub(super) fn find(rows: &[Row], format: TableFormat) -> ToolResult<usize> {
    let start = table_start(rows);
    let index = start.or_else(|| rows.iter().position(|row| !row.starts_with_hash())).unwrap_or(0);
    let header = rows.get(index).ok_or_else(no_header_error)?;
    if header.cells[0].text() == KEY_COLUMN {
        return Ok(index);
    }
    let line = header.line;
    let last_title = rows[..index].iter().rfind(|row| start.is_none() || !row.starts_with_hash());
    if let Some(title) = last_title
        && !is_clearly_a_title(title, &rows[index..], format)
    {
        return Err(ToolError::failed(format!(
            "Line {} may be a title, or the header of a single column. Give header_line: {line} if the header is on \
             line {line}, or {} for a single column.",
            title.line, rows[0].line
        )));
    }
    if first_row_looks_like_data(&rows[index..]) {
        return Err(ToolError::failed(format!(
            "Line {line} looks like data, where a header should name the columns. Give header_line: {line} if it is \
             the header, another line's number if that is, or 0 if there is none."
        )));
    }
    if let Some(rival) = find_rival_header(&rows[index..]) {
        let message = format!("Either line {line} or line {} may be the header. Give header_line.", rival.line);
        return Err(ToolError::failed(message));
    }
    Ok(index)
}

pub(super) fn no_header_error() -> ToolError {
    ToolError::failed("The file has no header that names its columns.")
}

/// Whether `title`, which stands above `table`, cannot instead be the header of a single column.
fn is_clearly_a_title(title: &Row, table: &[Row], format: TableFormat) -> bool {
    let header = &table[0];
    // The width of a sheet's row owes nothing to a guess at the delimiter.
    let is_width_certain = format == TableFormat::Sheet || title.cells.len() == header.cells.len();
    let is_padded = header.filled_cells() > 2 && is_width_certain;
    // Commas with a space after them are those of an address or a sentence.
    let is_plainly_a_header = first_row_stands_out(table) && !header.is_spaced();
    is_padded || header.follows_empty_row || is_plainly_a_header
}

fn first_row_looks_like_data(rows: &[Row]) -> bool {
    let cells = &rows[0].cells;
    let is_frame = !cells[0].is_filled();
    // pandas numbers the columns that have no names.
    if is_frame && cells[1..].iter().enumerate().all(|(index, cell)| as_text(&cell.value) == index.to_string()) {
        return false;
    }
    let is_period = |cell: &Cell| classify(cell) == CellKind::Period;
    let has_lone_period = !is_frame && cells.iter().filter(|cell| is_period(cell)).count() == 1;
    let is_period_below = |index: usize| rows.get(1).and_then(|row| row.cells.get(index)).is_some_and(is_period);
    cells.iter().enumerate().any(|(index, cell)| match classify(cell) {
        CellKind::Value => true,
        CellKind::Period => has_lone_period || is_period_below(index),
        CellKind::Missing | CellKind::Name => false,
    })
}

/// Returns a later row that looks as much like the header as the first does.
fn find_rival_header(rows: &[Row]) -> Option<&Row> {
    let header = &rows[0];
    let next = rows.get(1)?;
    let is_wide_enough = |row: &Row| row.filled_cells() >= header.filled_cells();
    if may_be_caption(header, next, rows.get(2)) && is_wide_enough(next) && !next.cells.iter().any(is_data) {
        return Some(next);
    }
    for (index, row) in rows.iter().enumerate().skip(1) {
        let starts_a_block = row.follows_empty_row && !rows[index - 1].follows_empty_row;
        if (index == 1 || starts_a_block) && is_wide_enough(row) && first_row_stands_out(&rows[index..]) {
            return Some(row);
        }
    }
    None
}

/// Whether `row` may be a caption, such as `Account:,Main`, above a table that begins with `next`.
fn may_be_caption(row: &Row, next: &Row, after_next: Option<&Row>) -> bool {
    let is_label = |cell: &Cell| cell.text().ends_with(':');
    let is_label_and_value = is_label(&row.cells[0]) && !row.cells.get(1).is_some_and(is_label);
    let is_prose = row.is_spaced() && !next.is_spaced();
    let is_comment = row.starts_with_hash() && row.cells.len() > next.cells.len();
    let stands_apart = next.follows_empty_row && after_next.is_some_and(|row| !row.follows_empty_row);
    is_label_and_value || is_prose || is_comment || stands_apart
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_classified_by_how_it_looks() {
        let cases = [
            ("price", CellKind::Name),
            (" N/A ", CellKind::Missing),
            ("2024-03", CellKind::Period),
            ("$1,200.50", CellKind::Value),
            ("ada@example.com", CellKind::Value),
        ];
        for (text, kind) in cases {
            assert_eq!(classify(&Cell { value: text.into(), ..Cell::default() }), kind, "{text}");
        }
    }
}
