//! Finds in a sheet's XML what its cells' values do not tell: merged and hidden cells, long numbers, missing results.

use std::{
    collections::HashMap,
    io::{BufReader, Read},
};

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};
use serde_json::Value;

use super::values::{FIRST_INEXACT_NUMBER, MAX_EXACT_DIGITS};
use crate::{
    error::{ReadError, ReadResult},
    note::DocumentNote,
};

/// Rows and columns count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub(super) row: u32,
    pub(super) column: u32,
}

#[derive(Default)]
pub(super) struct SheetDetails {
    /// Maps the first cell of each area that is merged across rows to the area's last row.
    pub(super) merges: HashMap<Position, u32>,
    /// Holds the values that a float would misstate.
    pub(super) exact_values: HashMap<Position, Value>,
    has_hidden_cells: bool,
    has_uncomputed_formulas: bool,
    has_long_numbers: bool,
}

/// Holds the texts of a cell as they stand in the XML.
#[derive(Default)]
struct RawCell {
    position: Position,
    is_numeric: bool,
    formula: Option<String>,
    value: String,
}

#[derive(Clone, Copy)]
enum OpenElement {
    Formula,
    Value,
    Other,
}

impl SheetDetails {
    pub(super) fn read(xml: impl Read, is_computed_on_load: bool) -> ReadResult<Self> {
        let mut reader = Reader::from_reader(BufReader::new(xml));
        reader.config_mut().expand_empty_elements = true;
        let mut details = Self::default();
        let mut buffer = Vec::new();
        // A row or a cell that does not state its place follows the one before it.
        let mut next = Position::default();
        let mut cell = RawCell::default();
        let mut open_element = OpenElement::Other;
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(ReadError::damaged)? {
                Event::Start(tag) => match tag.local_name().as_ref() {
                    "row" => {
                        next.row = attribute(&tag, "r").and_then(|number| parse_row(&number)).unwrap_or(next.row);
                        details.has_hidden_cells |= is_hidden(&tag);
                    }
                    "col" => details.has_hidden_cells |= is_hidden(&tag),
                    "c" => {
                        let position = attribute(&tag, "r").and_then(|name| parse_position(&name)).unwrap_or(next);
                        let is_numeric = attribute(&tag, "t").is_none_or(|kind| kind == "n");
                        next.column = position.column.saturating_add(1);
                        cell = RawCell { position, is_numeric, ..RawCell::default() };
                    }
                    "f" => {
                        open_element = OpenElement::Formula;
                        cell.formula = Some(String::new());
                    }
                    "v" => open_element = OpenElement::Value,
                    "mergeCell" => details.merges.extend(attribute(&tag, "ref").and_then(|area| parse_merge(&area))),
                    _ => {}
                },
                Event::Text(text) => cell.push(open_element, &text),
                Event::GeneralRef(name) => cell.push(open_element, &format!("&{};", &*name)),
                Event::End(tag) => match tag.local_name().as_ref() {
                    "row" => next = Position { row: next.row.saturating_add(1), column: 0 },
                    "c" => details.add_cell(&cell, is_computed_on_load),
                    _ => open_element = OpenElement::Other,
                },
                Event::Eof => return Ok(details),
                _ => {}
            }
        }
    }

    fn add_cell(&mut self, cell: &RawCell, is_computed_on_load: bool) {
        if !cell.is_numeric {
            return;
        }
        let value = cell.value.trim();
        if let Some(formula) = &cell.formula
            && (value.is_empty() || value == "0" && is_computed_on_load)
        {
            let formula = if formula.is_empty() {
                "(a shared formula)".into()
            } else {
                unescape(formula).unwrap_or(formula.into())
            };
            self.exact_values.insert(cell.position, format!("={formula}").into());
            self.has_uncomputed_formulas = true;
            return;
        }
        let digits = value.strip_prefix('-').unwrap_or(value);
        if digits.len() > MAX_EXACT_DIGITS
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && let Ok(number) = value.parse()
        {
            self.exact_values.insert(cell.position, Value::Number(number));
        }
        self.has_long_numbers |= value.parse::<f64>().is_ok_and(|number| number.abs() >= FIRST_INEXACT_NUMBER);
    }

    pub(super) fn notes(&self) -> Vec<DocumentNote> {
        let notes = [
            (self.has_hidden_cells, DocumentNote::HiddenCells),
            (!self.merges.is_empty(), DocumentNote::MergedRows),
            (self.has_uncomputed_formulas, DocumentNote::UncomputedFormulas),
            (self.has_long_numbers, DocumentNote::LongNumbers),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
    }
}

impl RawCell {
    fn push(&mut self, open_element: OpenElement, text: &str) {
        match open_element {
            OpenElement::Formula => self.formula.get_or_insert_default().push_str(text),
            OpenElement::Value => self.value.push_str(text),
            OpenElement::Other => {}
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(tag.try_get_attribute(name).ok()??.value.into_owned())
}

fn is_hidden(tag: &BytesStart<'_>) -> bool {
    matches!(attribute(tag, "hidden").as_deref(), Some("1" | "true"))
}

fn parse_row(number: &str) -> Option<u32> {
    number.parse::<u32>().ok()?.checked_sub(1)
}

/// Reads a name such as `AB12`.
fn parse_position(name: &str) -> Option<Position> {
    let (letters, number) = name.split_at(name.find(|character: char| !character.is_ascii_alphabetic())?);
    let mut column = 0_u32;
    for letter in letters.bytes() {
        column = column.checked_mul(26)?.checked_add(u32::from(letter.to_ascii_uppercase() - b'A' + 1))?;
    }
    Some(Position { row: parse_row(number)?, column: column.checked_sub(1)? })
}

/// Gives the first cell and the last row of an area such as `A1:B3`, if it has several rows.
fn parse_merge(area: &str) -> Option<(Position, u32)> {
    let (first, last) = area.split_once(':')?;
    let first = parse_position(first)?;
    let last_row = parse_position(last)?.row;
    if last_row > first.row { Some((first, last_row)) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_named_by_letters_and_a_number() {
        assert_eq!(parse_position("AB12"), Some(Position { row: 11, column: 27 }));
        assert_eq!(["12", "AB", "A0"].map(parse_position), [None; 3]);
    }

    #[test]
    fn only_a_merge_across_rows_counts() {
        assert_eq!(parse_merge("B2:B4"), Some((Position { row: 1, column: 1 }, 3)));
        assert_eq!(parse_merge("B2:D2"), None);
    }

    #[test]
    fn a_formula_without_a_result_is_given_as_text() {
        let details = SheetDetails::read(&b"<row><c><f>A2&amp;B2</f></c></row>"[..], false).unwrap();
        assert_eq!(details.exact_values, HashMap::from([(Position::default(), "=A2&B2".into())]));
        assert_eq!(details.notes(), [DocumentNote::UncomputedFormulas]);
    }
}
