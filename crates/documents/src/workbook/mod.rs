//! Reads a workbook's sheets, a row at a time.

mod details;
mod values;
pub(crate) mod writer;

use std::{
    collections::{BTreeMap, HashMap},
    io::Cursor,
};

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Xlsx};
use guichet_core::text::as_text;
use serde_json::Value;

use self::details::{Position, SheetDetails};
use crate::{
    error::{ReadError, ReadResult},
    note::DocumentNote,
    package::Package,
    protocol::{MessageWriter, ReaderMessage, SheetRow},
    table::format_row,
    xml::{self, Element},
};

const MAX_COLUMNS: u32 = 16_384;

struct Workbook<'a> {
    package: Package<'a>,
    cells: Xlsx<Cursor<&'a [u8]>>,
    sheets: Vec<Sheet>,
    /// Maps the name of each sheet to the path of its part.
    parts: HashMap<String, String>,
    /// Libraries that cannot compute formulas set this, and may store 0 as each result.
    is_computed_on_load: bool,
}

pub(crate) fn send_text(package: Package<'_>, wanted: Option<&str>, output: &mut MessageWriter) -> ReadResult<()> {
    let mut workbook = Workbook::open(package)?;
    let sheets = match wanted {
        Some(name) => vec![workbook.find_sheet(name)?],
        None => workbook.sheets.clone(),
    };
    for sheet in sheets {
        let is_hidden = sheet.visible != SheetVisible::Visible;
        output.send_line(format!(
            "--- Sheet {}{} ---",
            Value::from(&*sheet.name),
            if is_hidden { ", hidden" } else { "" }
        ));
        if is_hidden && wanted.is_none() {
            output.send_note(DocumentNote::HiddenSheets);
            continue;
        }
        let as_line = |row: SheetRow| {
            let cells = row.cells.iter().map(|cell| if cell.is_null() { String::new() } else { as_text(cell) });
            ReaderMessage::Line(format!("{} {}", row.number, format_row(cells)))
        };
        workbook.send_sheet(&sheet.name, as_line, output)?;
    }
    Ok(())
}

pub(crate) fn send_rows(package: Package<'_>, wanted: Option<&str>, output: &mut MessageWriter) -> ReadResult<()> {
    let mut workbook = Workbook::open(package)?;
    let name = match wanted {
        Some(name) => workbook.find_sheet(name)?.name,
        None => workbook.find_only_sheet()?,
    };
    output.send(&ReaderMessage::Sheet(name.clone()));
    workbook.send_sheet(&name, ReaderMessage::Row, output)
}

impl<'a> Workbook<'a> {
    fn open(mut package: Package<'a>) -> ReadResult<Self> {
        let cells = Xlsx::new(Cursor::new(package.bytes)).map_err(ReadError::damaged)?;
        let sheets =
            cells.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
        let main_part = package.main_part.clone();
        let relationships = package.read_relationships(&main_part)?;
        let targets: HashMap<_, _> = relationships.into_iter().map(|part| (part.id, part.target)).collect();
        let text = package.read_part(&main_part)?;
        let document = xml::parse(&text)?;
        let root = document.root_element();
        let sheet_nodes = root.children_named("sheets").flat_map(|list| list.children_named("sheet"));
        let parts = sheet_nodes.filter_map(|sheet| {
            let target = targets.get(sheet.local_attribute("id")?)?;
            Some((sheet.local_attribute("name")?.to_owned(), target.clone()))
        });
        let on_load = root.child("calcPr").and_then(|properties| properties.local_attribute("fullCalcOnLoad"));
        let is_computed_on_load = matches!(on_load, Some("1" | "true"));
        Ok(Self { package, cells, sheets, parts: parts.collect(), is_computed_on_load })
    }

    fn sheet_names(&self) -> Vec<String> {
        self.sheets.iter().map(|sheet| sheet.name.clone()).collect()
    }

    /// Ignores case, since no two sheets have names that differ only in that.
    fn find_sheet(&self, name: &str) -> ReadResult<Sheet> {
        let found = self.sheets.iter().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase());
        found.cloned().ok_or_else(|| ReadError::NoSuchSheet(self.sheet_names()))
    }

    /// Gives the name of the one visible sheet that has rows.
    fn find_only_sheet(&mut self) -> ReadResult<String> {
        let mut filled = Vec::new();
        for sheet in self.sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
            let mut cells = self.cells.worksheet_cells_reader(&sheet.name).map_err(ReadError::damaged)?;
            while let Some(cell) = cells.next_cell().map_err(ReadError::damaged)? {
                if *cell.get_value() != DataRef::Empty {
                    filled.push(sheet.name.clone());
                    break;
                }
            }
        }
        match filled.len() {
            0 => Err(ReadError::NoVisibleRows(self.sheet_names())),
            1 => Ok(filled.remove(0)),
            _ => Err(ReadError::SeveralSheets(filled)),
        }
    }

    fn send_sheet(
        &mut self,
        name: &str,
        to_message: impl Fn(SheetRow) -> ReaderMessage,
        output: &mut MessageWriter,
    ) -> ReadResult<()> {
        let part = self.parts.get(name).ok_or_else(|| ReadError::damaged("a sheet has no part"))?;
        let mut details = SheetDetails::read(self.package.open_part(part)?, self.is_computed_on_load)?;
        for note in details.notes() {
            output.send_note(note);
        }
        let mut cells = self.cells.worksheet_cells_reader(name).map_err(ReadError::damaged)?;
        let mut rows = RowBuilder::default();
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(ReadError::damaged)? {
            let (row, column) = cell.get_position();
            let position = Position { row, column };
            if column >= MAX_COLUMNS || row_number(row) < rows.number {
                return Err(ReadError::damaged("a cell is out of place"));
            }
            if row_number(row) != rows.number {
                if let Some(finished) = rows.finish_row() {
                    output.send(&to_message(finished));
                }
                rows.number = row_number(row);
            }
            let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            let format = format.map_or("", |format| &format.format_code);
            let exact_value = details.exact_values.remove(&position);
            let value = exact_value.unwrap_or_else(|| values::to_json(cell.get_value(), format));
            if !value.is_null() {
                rows.add_cell(column, value, details.merges.get(&position).copied().map(row_number));
            }
        }
        if let Some(finished) = rows.finish_row() {
            output.send(&to_message(finished));
        }
        Ok(())
    }
}

fn row_number(index: u32) -> u64 {
    u64::from(index) + 1
}

/// Collects cells into rows, and repeats a merged cell in each row that it reaches.
#[derive(Default)]
struct RowBuilder {
    /// The number of the current row.
    number: u64,
    cells: Vec<Value>,
    /// Holds, for each column, the merged cell that reaches down in it.
    merged: BTreeMap<u32, MergedCell>,
}

struct MergedCell {
    last_row_number: u64,
    value: Value,
}

impl RowBuilder {
    fn add_cell(&mut self, column: u32, value: Value, merged_down_to: Option<u64>) {
        if let Some(last_row_number) = merged_down_to {
            self.merged.insert(column, MergedCell { last_row_number, value: value.clone() });
        }
        set_cell(&mut self.cells, column, value);
    }

    /// Gives the current row, unless it has no value of its own.
    fn finish_row(&mut self) -> Option<SheetRow> {
        self.merged.retain(|_, cell| cell.last_row_number >= self.number);
        if self.cells.is_empty() {
            return None;
        }
        let mut cells = std::mem::take(&mut self.cells);
        for (column, cell) in &self.merged {
            set_cell(&mut cells, *column, cell.value.clone());
        }
        Some(SheetRow { number: self.number, cells })
    }
}

fn set_cell(cells: &mut Vec<Value>, column: u32, value: Value) {
    let column = column as usize;
    if cells.len() <= column {
        cells.resize(column + 1, Value::Null);
    }
    cells[column] = value;
}
