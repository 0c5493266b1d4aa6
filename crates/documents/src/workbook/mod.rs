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

use self::details::SheetDetails;
use crate::{
    child::Output,
    failure::{Failure, ReadResult},
    note::Note,
    package::{Element, Package, parse},
    table_row,
    wire::{Message, SheetRow},
};

const MAX_COLUMNS: u32 = 16_384;

struct Workbook<'a> {
    package: Package<'a>,
    cells: Xlsx<Cursor<&'a [u8]>>,
    sheets: Vec<Sheet>,
    /// By the name of the sheet.
    parts: HashMap<String, String>,
    /// Libraries that cannot compute formulas set this, and may store 0 as each result.
    is_computed_on_load: bool,
}

pub(crate) fn send_text(package: Package<'_>, wanted: Option<&str>, output: &mut Output) -> ReadResult<()> {
    let mut workbook = Workbook::open(package)?;
    let sheets = match wanted {
        Some(name) => vec![workbook.sheet_named(name)?],
        None => workbook.sheets.clone(),
    };
    for sheet in sheets {
        let is_hidden = sheet.visible != SheetVisible::Visible;
        output.line(format!("--- Sheet {}{} ---", Value::from(&*sheet.name), if is_hidden { ", hidden" } else { "" }));
        if is_hidden && wanted.is_none() {
            output.note(Note::HiddenSheets);
            continue;
        }
        let as_line = |row: SheetRow| {
            let cells = row.cells.iter().map(|cell| if cell.is_null() { String::new() } else { as_text(cell) });
            Message::Line(format!("{} {}", row.number, table_row(cells)))
        };
        workbook.send_sheet(&sheet.name, as_line, output)?;
    }
    Ok(())
}

pub(crate) fn send_rows(package: Package<'_>, wanted: Option<&str>, output: &mut Output) -> ReadResult<()> {
    let mut workbook = Workbook::open(package)?;
    let name = match wanted {
        Some(name) => workbook.sheet_named(name)?.name,
        None => workbook.only_sheet()?,
    };
    output.send(&Message::Sheet(name.clone()));
    workbook.send_sheet(&name, Message::Row, output)
}

impl<'a> Workbook<'a> {
    fn open(mut package: Package<'a>) -> ReadResult<Self> {
        let cells = Xlsx::new(Cursor::new(package.bytes)).map_err(Failure::damaged)?;
        let sheets =
            cells.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
        let main_part = package.main_part.clone();
        let targets: HashMap<_, _> =
            package.relationships(&main_part)?.into_iter().map(|it| (it.id, it.target)).collect();
        let text = package.text(&main_part)?;
        let document = parse(&text)?;
        let root = document.root_element();
        let listed = root.named("sheets").flat_map(|list| list.named("sheet"));
        let parts = listed.filter_map(|it| Some((it.get("name")?.to_owned(), targets.get(it.get("id")?)?.clone())));
        let on_load = root.child("calcPr").and_then(|it| it.get("fullCalcOnLoad"));
        let is_computed_on_load = matches!(on_load, Some("1" | "true"));
        Ok(Self { package, cells, sheets, parts: parts.collect(), is_computed_on_load })
    }

    fn names(&self) -> Vec<String> {
        self.sheets.iter().map(|sheet| sheet.name.clone()).collect()
    }

    /// No two sheets have names that differ only in case.
    fn sheet_named(&self, name: &str) -> ReadResult<Sheet> {
        let found = self.sheets.iter().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase());
        found.cloned().ok_or_else(|| Failure::NoSuchSheet(self.names()))
    }

    fn only_sheet(&mut self) -> ReadResult<String> {
        let mut filled = Vec::new();
        for sheet in self.sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
            let mut cells = self.cells.worksheet_cells_reader(&sheet.name).map_err(Failure::damaged)?;
            while let Some(cell) = cells.next_cell().map_err(Failure::damaged)? {
                if *cell.get_value() != DataRef::Empty {
                    filled.push(sheet.name.clone());
                    break;
                }
            }
        }
        match filled.len() {
            0 => Err(Failure::NoVisibleRows(self.names())),
            1 => Ok(filled.remove(0)),
            _ => Err(Failure::SeveralSheets(filled)),
        }
    }

    fn send_sheet(&mut self, name: &str, wrap: impl Fn(SheetRow) -> Message, output: &mut Output) -> ReadResult<()> {
        let part = self.parts.get(name).ok_or_else(|| Failure::damaged("a sheet has no part"))?;
        let mut details = SheetDetails::read(self.package.stream(part)?, self.is_computed_on_load)?;
        details.notes().into_iter().for_each(|note| output.note(note));
        let mut cells = self.cells.worksheet_cells_reader(name).map_err(Failure::damaged)?;
        let mut row = SheetRow { number: 0, cells: Vec::new() };
        // By column, the last row and the value of a merged cell that reaches down.
        let mut merged: BTreeMap<u32, (u64, Value)> = BTreeMap::new();
        let mut send = |mut row: SheetRow, merged: &mut BTreeMap<u32, (u64, Value)>| {
            merged.retain(|_, (last_row, _)| *last_row >= row.number);
            if !row.cells.is_empty() {
                merged.iter().for_each(|(column, (_, value))| put(&mut row, *column, value.clone()));
                output.send(&wrap(row));
            }
        };
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(Failure::damaged)? {
            let position = cell.get_position();
            let (row_index, column) = position;
            let number = u64::from(row_index) + 1;
            if column >= MAX_COLUMNS || number < row.number {
                return Err(Failure::damaged("a cell is out of place"));
            }
            if number != row.number {
                send(std::mem::replace(&mut row, SheetRow { number, cells: Vec::new() }), &mut merged);
            }
            let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            let format = format.map_or("", |format| &format.format_code);
            let value = details.exact.remove(&position).unwrap_or_else(|| values::of(cell.get_value(), format));
            if value.is_null() {
                continue;
            }
            if let Some(last_row) = details.merges.get(&position) {
                merged.insert(column, (u64::from(*last_row) + 1, value.clone()));
            }
            put(&mut row, column, value);
        }
        send(row, &mut merged);
        Ok(())
    }
}

fn put(row: &mut SheetRow, column: u32, value: Value) {
    let column = column as usize;
    if row.cells.len() <= column {
        row.cells.resize(column + 1, Value::Null);
    }
    row.cells[column] = value;
}
