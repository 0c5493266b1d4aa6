//! Lays a table out as it is shown: its rows in order, and each cell in its column.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use scraper::ElementRef;

use crate::{
    dom::{has_text, matches_css, parent_of, tag_of},
    error::{ReadError, ReadResult},
    shown::is_shown,
    style::Style,
};

const MAX_COLUMNS: usize = 1000;
const MAX_CELL_SLOTS: usize = 5_000_000;
const TOO_LARGE: ReadError = ReadError::TableTooLarge { max_columns: MAX_COLUMNS, max_cells: MAX_CELL_SLOTS };
/// Where a table is written as text, a cell that spans places is repeated only this far.
pub(crate) const MAX_REPEATED_CHARS: usize = 100;

pub(crate) struct Row<'a> {
    element: ElementRef<'a>,
    /// There is one for each column. A cell that spans several stands in each.
    pub(crate) slots: Vec<Slot<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(crate) cell: Option<ElementRef<'a>>,
    /// Whether the cell has already stood to the left or above.
    pub(crate) is_repeat: bool,
}

/// The table that a reader is in. The reader writes all the rows when it meets the first.
pub(crate) struct CurrentTable<'a> {
    element: ElementRef<'a>,
    is_written: Cell<bool>,
}

impl<'a> CurrentTable<'a> {
    pub(crate) fn of(element: ElementRef<'a>) -> Option<Self> {
        if is_table(element) && !is_layout_table(element) {
            Some(Self { element, is_written: Cell::new(false) })
        } else {
            None
        }
    }

    pub(crate) fn take_rows(&self) -> ReadResult<Vec<Row<'a>>> {
        if self.is_written.replace(true) { Ok(Vec::new()) } else { lay_out_table(self.element) }
    }
}

pub(crate) fn is_table(element: ElementRef<'_>) -> bool {
    match element.attr("role") {
        Some("table" | "grid" | "treegrid") => true,
        Some("presentation" | "none") => false,
        _ => tag_of(element) == "table",
    }
}

pub(crate) fn is_table_row(element: ElementRef<'_>) -> bool {
    tag_of(element) == "tr" || element.attr("role") == Some("row")
}

fn is_cell(element: ElementRef<'_>) -> bool {
    matches!(tag_of(element), "td" | "th")
        || matches!(element.attr("role"), Some("cell" | "gridcell" | "columnheader" | "rowheader"))
}

/// Whether a table only arranges the page, so that its cells are read like any other blocks.
pub(crate) fn is_layout_table(table: ElementRef<'_>) -> bool {
    let first_rows = table.child_elements().flat_map(|section| section.child_elements()).take(2);
    let has_headers = first_rows.flat_map(|row| row.child_elements()).any(|cell| tag_of(cell) == "th");
    !has_headers && matches_css!(table, "table:not([role], :has(> thead)):has(table, h1, h2, pre)")
}

/// Adds the rows or the cells that are shown in `parent` to `found`, except those of an inner table.
fn find_parts<'a>(
    parent: ElementRef<'a>,
    style: Style,
    is_part: fn(ElementRef<'_>) -> bool,
    found: &mut Vec<(ElementRef<'a>, Style)>,
) {
    let mut children = Vec::from_iter(parent.child_elements());
    // The head is drawn first and the foot last, wherever they are written.
    children.sort_by_key(|child| (tag_of(*child) == "tfoot", tag_of(*child) != "thead"));
    for child in children {
        let child_style = style.of_child(child);
        if !is_shown(child, child_style) || is_table(child) || tag_of(child) == "table" {
            continue;
        }
        if is_part(child) {
            found.push((child, child_style));
        } else {
            find_parts(child, child_style, is_part, found);
        }
    }
}

pub(crate) fn lay_out_table(table: ElementRef<'_>) -> ReadResult<Vec<Row<'_>>> {
    let mut source_rows = Vec::new();
    find_parts(table, Style::of(table), is_table_row, &mut source_rows);
    source_rows.retain(|(_, style)| !style.is_invisible);
    let mut cells_by_column = vec![BTreeMap::new(); source_rows.len()];
    let mut start_columns = BTreeSet::new();
    let mut filled_rows = Vec::new();
    let mut slot_count = 0;
    for (row_index, &(row, style)) in source_rows.iter().enumerate() {
        let mut cells = Vec::new();
        find_parts(row, style, is_cell, &mut cells);
        if !cells.is_empty() {
            filled_rows.push(row_index);
        }
        let mut column = 0;
        for (cell, _) in cells {
            while cells_by_column[row_index].contains_key(&column) {
                column += 1;
            }
            start_columns.insert(column);
            let width = span_of(cell, "colspan").clamp(1, MAX_COLUMNS);
            // A span of zero reaches to the end of the section.
            let last_offset = span_of(cell, "rowspan").checked_sub(1).unwrap_or(usize::MAX);
            let is_spanned =
                |below: &usize| below - row_index <= last_offset && parent_of(source_rows[*below].0) == parent_of(row);
            for spanned_row in (row_index..source_rows.len()).take_while(is_spanned) {
                cells_by_column[spanned_row].extend((column..column + width).map(|column| (column, cell)));
                slot_count += width;
                if start_columns.len() > MAX_COLUMNS || slot_count > MAX_CELL_SLOTS {
                    return Err(TOO_LARGE);
                }
            }
            column += width;
        }
    }
    if start_columns.len() * filled_rows.len() > MAX_CELL_SLOTS {
        return Err(TOO_LARGE);
    }
    // A column in which no cell begins has no width.
    let mut seen = HashSet::new();
    let make_row = |row_index: usize| {
        let cells = start_columns.iter().map(|column| cells_by_column[row_index].get(column).copied());
        let slots = cells.map(|cell| Slot { cell, is_repeat: cell.is_some_and(|cell| !seen.insert(cell.id())) });
        Row { element: source_rows[row_index].0, slots: slots.collect() }
    };
    Ok(filled_rows.into_iter().map(make_row).collect())
}

fn span_of(cell: ElementRef<'_>, attribute: &str) -> usize {
    let digits = cell.attr(attribute).and_then(|span| span.trim().split(|next: char| !next.is_ascii_digit()).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)
}

impl Row<'_> {
    /// Reduces a row that is one cell from side to side to that cell. It is a title, which is written only once.
    pub(crate) fn collapse_title(mut self) -> Self {
        if self.is_one_cell() && self.slots.first().is_some_and(|slot| !slot.is_repeat) {
            self.slots.truncate(1);
        }
        self
    }

    fn is_one_cell(&self) -> bool {
        self.slots.windows(2).all(|pair| pair[0].cell == pair[1].cell)
    }

    fn is_header(&self, index: usize) -> bool {
        let cells = Vec::from_iter(self.slots.iter().filter_map(|slot| slot.cell));
        if cells.iter().any(|cell| matches_css!(*cell, "[role=columnheader], th[scope^=col]")) {
            return true;
        }
        let is_corner = |cell: &ElementRef<'_>| !has_text(*cell) && cell.child_elements().next().is_none();
        let has_corner = cells.len() > 1 && cells.first().is_some_and(is_corner);
        let are_headers =
            cells.iter().skip(has_corner.into()).all(|cell| matches_css!(*cell, "th:not([scope^=row], [role])"));
        // Under the first row, one cell from side to side is the title of a group of rows.
        are_headers && (index == 0 || !self.is_one_cell())
    }
}

/// Counts the rows at the top that name the columns.
pub(crate) fn count_header_rows(rows: &[Row<'_>]) -> usize {
    let first_section = rows.first().and_then(|row| parent_of(row.element));
    if first_section.is_some_and(|section| tag_of(section) == "thead") {
        return rows.iter().filter(|row| parent_of(row.element) == first_section).count();
    }
    // Some tables have `th` for every cell.
    rows.iter().enumerate().position(|(index, row)| !row.is_header(index)).unwrap_or(rows.len().min(1))
}
