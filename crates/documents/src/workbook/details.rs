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

use super::values::MAX_EXACT_DIGITS;
use crate::{
    failure::{Failure, ReadResult},
    note::Note,
};

/// A row and a column, each from 0.
type Position = (u32, u32);

#[derive(Default)]
pub(super) struct SheetDetails {
    /// By its first cell, the last row of each merged area that has several.
    pub(super) merges: HashMap<Position, u32>,
    /// The values that a float would misstate.
    pub(super) exact: HashMap<Position, Value>,
    has_hidden_cells: bool,
    has_uncomputed_formulas: bool,
    has_long_numbers: bool,
}

/// Its texts are as they stand in the XML.
#[derive(Default)]
struct RawCell {
    position: Position,
    is_numeric: bool,
    formula: Option<String>,
    value: String,
}

#[derive(Clone, Copy)]
enum Inside {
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
        let mut next: Position = (0, 0);
        let mut cell = RawCell::default();
        let mut inside = Inside::Other;
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(Failure::damaged)? {
                Event::Start(tag) => match tag.local_name().as_ref() {
                    "row" => {
                        next.0 = attribute(&tag, "r").and_then(|it| row_index(&it)).unwrap_or(next.0);
                        details.has_hidden_cells |= is_hidden(&tag);
                    }
                    "col" => details.has_hidden_cells |= is_hidden(&tag),
                    "c" => {
                        let position = attribute(&tag, "r").and_then(|it| position(&it)).unwrap_or(next);
                        let is_numeric = attribute(&tag, "t").is_none_or(|kind| kind == "n");
                        next.1 = position.1.saturating_add(1);
                        cell = RawCell { position, is_numeric, ..RawCell::default() };
                    }
                    "f" => {
                        inside = Inside::Formula;
                        cell.formula = Some(String::new());
                    }
                    "v" => inside = Inside::Value,
                    "mergeCell" => details.merges.extend(attribute(&tag, "ref").and_then(|area| merge(&area))),
                    _ => {}
                },
                Event::Text(text) => cell.push(inside, &text),
                Event::GeneralRef(name) => cell.push(inside, &format!("&{};", &*name)),
                Event::End(tag) => match tag.local_name().as_ref() {
                    "row" => next = (next.0.saturating_add(1), 0),
                    "c" => details.consider(&cell, is_computed_on_load),
                    _ => inside = Inside::Other,
                },
                Event::Eof => return Ok(details),
                _ => {}
            }
        }
    }

    fn consider(&mut self, cell: &RawCell, is_computed_on_load: bool) {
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
            self.exact.insert(cell.position, format!("={formula}").into());
            self.has_uncomputed_formulas = true;
            return;
        }
        let digits = value.strip_prefix('-').unwrap_or(value);
        if digits.len() > MAX_EXACT_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            self.exact.extend(value.parse().map(|number| (cell.position, Value::Number(number))));
        }
        self.has_long_numbers |= value.parse::<f64>().is_ok_and(|number| number.abs() >= 1e15);
    }

    pub(super) fn notes(&self) -> Vec<Note> {
        let notes = [
            (self.has_hidden_cells, Note::HiddenCells),
            (!self.merges.is_empty(), Note::MergedRows),
            (self.has_uncomputed_formulas, Note::UncomputedFormulas),
            (self.has_long_numbers, Note::LongNumbers),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
    }
}

impl RawCell {
    fn push(&mut self, inside: Inside, text: &str) {
        match inside {
            Inside::Formula => self.formula.get_or_insert_default().push_str(text),
            Inside::Value => self.value.push_str(text),
            Inside::Other => {}
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(tag.try_get_attribute(name).ok()??.value.into_owned())
}

fn is_hidden(tag: &BytesStart<'_>) -> bool {
    matches!(attribute(tag, "hidden").as_deref(), Some("1" | "true"))
}

fn row_index(number: &str) -> Option<u32> {
    number.parse::<u32>().ok()?.checked_sub(1)
}

/// Reads a name such as `AB12`.
fn position(name: &str) -> Option<Position> {
    let (letters, number) = name.split_at(name.find(|it: char| !it.is_ascii_alphabetic())?);
    let add =
        |column: u32, letter: u8| column.checked_mul(26)?.checked_add(u32::from(letter.to_ascii_uppercase() - b'@'));
    Some((row_index(number)?, letters.bytes().try_fold(0, add)?.checked_sub(1)?))
}

fn merge(area: &str) -> Option<(Position, u32)> {
    let (first, last) = area.split_once(':')?;
    let first = position(first)?;
    let last_row = position(last)?.0;
    if last_row > first.0 { Some((first, last_row)) } else { None }
}
