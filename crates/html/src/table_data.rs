//! Reads a table into its headers and its rows.

use scraper::ElementRef;

use crate::{
    dom::{collapse_whitespace, matches_css, self_and_ancestors},
    error::{ReadError, ReadResult},
    protocol::Content,
    style::Style,
    tables::{Row, count_header_rows, is_layout_table, is_table, lay_out_table},
    text::{Icons, cell_text, cell_value, text_of},
};

/// Reads the table that has `index` in `scopes`, or else the most prominent one.
pub(crate) fn read_table(scopes: &[ElementRef<'_>], index: Option<usize>) -> ReadResult<Content> {
    let elements = scopes.iter().flat_map(ElementRef::descendent_elements);
    let tables = Vec::from_iter(elements.filter(|element| is_table(*element) && Style::of(*element).is_rendered()));
    let table_count = tables.len();
    let most_prominent = || (0..table_count).rev().max_by_key(|index| prominence_of(tables[*index], scopes));
    let index = index.or_else(most_prominent).unwrap_or_default();
    let table = tables.get(index).ok_or(ReadError::NoSuchTable { count: table_count })?;
    let mut rows = lay_out_table(*table)?;
    let mut headers = take_headers(&mut rows)?;
    if headers.iter().all(String::is_empty) {
        headers.clear();
    }
    let values = |row: &Row<'_>| row.slots.iter().map(|slot| slot.cell.map_or(Ok(String::new()), cell_value)).collect();
    Ok(Content::Table { headers, rows: rows.iter().map(values).collect::<ReadResult<_>>()?, index, table_count })
}

/// The browser goes by a table's area, for which the length of its text stands in here.
fn prominence_of(table: ElementRef<'_>, scopes: &[ElementRef<'_>]) -> (bool, bool, usize) {
    let is_aside = self_and_ancestors(table)
        .any(|above| matches_css!(above, "nav, aside, header, footer, [role=navigation], [role=complementary]"));
    (scopes.contains(&table), !is_aside && !is_layout_table(table), table.text().map(|text| text.trim().len()).sum())
}

/// Takes the header rows out of `rows`, and returns the name of each column.
pub(crate) fn take_headers(rows: &mut Vec<Row<'_>>) -> ReadResult<Vec<String>> {
    let column_count = rows.first().map_or(0, |row| row.slots.len());
    let header_rows = Vec::from_iter(rows.drain(..count_header_rows(rows)));
    (0..column_count).map(|column| header_text(&header_rows, column)).collect()
}

/// Joins a column's header cells from the top down. Its filter and the icons of its menu are not its name.
fn header_text(header_rows: &[Row<'_>], column: usize) -> ReadResult<String> {
    let mut cells = Vec::from_iter(header_rows.iter().filter_map(|row| row.slots[column].cell));
    cells.dedup_by(|cell, above| cell == above || matches_css!(*cell, "td:has(input, select)"));
    let join = |read: fn(ElementRef<'_>) -> ReadResult<String>| {
        let texts: Vec<_> = cells.iter().copied().map(read).collect::<ReadResult<_>>()?;
        Ok(collapse_whitespace(&texts.join(" ")))
    };
    let words = join(|cell| text_of(cell, Icons::None))?;
    if words.is_empty() { join(cell_text) } else { Ok(words) }
}
