//! Writes a workbook of one sheet as a stream, so that its size takes no memory.

use std::{
    fmt::Write as _,
    io::{self, Write},
};

use guichet_core::{error::ToolError, text::as_text};
use serde_json::{Number, Value};
use zip::{
    ZipWriter,
    result::ZipError,
    write::{SimpleFileOptions, StreamWriter},
};

use super::values::MAX_EXACT_DIGITS;

const MAX_ROWS: u32 = 1_048_576;
const MAX_CELL_CHARS: usize = 32_767;
/// This style of `styles.xml` keeps a cell text even when somebody edits it.
const TEXT_STYLE: u8 = 1;
/// This style shows all digits of a whole number, and no exponent.
const INTEGER_STYLE: u8 = 2;

const PARTS: [(&str, &str); 6] = [
    ("[Content_Types].xml", include_str!("../../parts/content-types.xml")),
    ("_rels/.rels", include_str!("../../parts/package.rels")),
    ("xl/workbook.xml", include_str!("../../parts/workbook.xml")),
    ("xl/_rels/workbook.xml.rels", include_str!("../../parts/workbook.rels")),
    ("xl/styles.xml", include_str!("../../parts/styles.xml")),
    ("xl/worksheets/sheet1.xml", include_str!("../../parts/sheet-start.xml")),
];

/// Writes values, and never a formula. What a workbook cannot hold is an error that wraps a [`ToolError`].
pub struct WorkbookWriter<W: Write> {
    archive: ZipWriter<StreamWriter<W>>,
    rows: u32,
}

impl<W: Write> WorkbookWriter<W> {
    pub fn new(file: W) -> io::Result<Self> {
        let mut archive = ZipWriter::new_stream(file);
        for (path, xml) in PARTS {
            archive.start_file(path, SimpleFileOptions::default()).map_err(into_io_error)?;
            archive.write_all(xml.as_bytes())?;
        }
        Ok(Self { archive, rows: 0 })
    }

    pub fn write_row(&mut self, cells: &[Value]) -> io::Result<()> {
        if self.rows == MAX_ROWS {
            return Err(past_limit(format!("A sheet holds at most {MAX_ROWS} rows.")));
        }
        self.rows += 1;
        let mut xml = format!("<row r=\"{}\">", self.rows);
        for (column, value) in cells.iter().enumerate().filter(|(_, value)| !value.is_null()) {
            let name = format!("{}{}", column_name(column), self.rows);
            xml += &match value {
                Value::Bool(flag) => format!("<c r=\"{name}\" t=\"b\"><v>{}</v></c>", u8::from(*flag)),
                Value::Number(number) if fits_in_cell(number) => {
                    let style = if number.is_i64() { INTEGER_STYLE } else { 0 };
                    format!("<c r=\"{name}\" s=\"{style}\"><v>{number}</v></c>")
                }
                _ => text_cell_xml(&name, &as_text(value))?,
            };
        }
        xml += "</row>";
        self.archive.write_all(xml.as_bytes())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.archive.write_all(b"</sheetData></worksheet>")?;
        self.archive.finish().map(drop).map_err(into_io_error)
    }
}

/// The caller tells a full workspace by the error's kind.
fn into_io_error(error: ZipError) -> io::Error {
    if let ZipError::Io(cause) = error { cause } else { io::Error::other(error) }
}

fn past_limit(limit: String) -> io::Error {
    io::Error::other(ToolError::failed(format!("{limit} Export as CSV or JSON.")))
}

/// Whether a spreadsheet keeps the number. A fraction may have the 17 digits that name a float.
fn fits_in_cell(number: &Number) -> bool {
    let significant_digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let Some(float) = number.as_f64() else { return false };
    let text = number.as_str();
    if !text.contains(['.', 'e', 'E']) {
        return text.trim_start_matches('-').len() <= MAX_EXACT_DIGITS;
    }
    let digits = significant_digits(text);
    digits == significant_digits(&format!("{float:e}")) && (digits.len() <= MAX_EXACT_DIGITS || float.fract() != 0.0)
}

fn text_cell_xml(name: &str, text: &str) -> io::Result<String> {
    if text.encode_utf16().count() > MAX_CELL_CHARS {
        return Err(past_limit(format!("A cell holds at most {MAX_CELL_CHARS} characters, and {name} has more.")));
    }
    let mut xml = format!("<c r=\"{name}\" s=\"{TEXT_STYLE}\" t=\"inlineStr\"><is><t xml:space=\"preserve\">");
    for (place, character) in text.char_indices() {
        // XML cannot hold control characters. A workbook spells them as `_x0001_`, so such text needs an escape too.
        let needs_escape = match character {
            '_' => is_escape(&text.as_bytes()[place..]),
            '\t' | '\n' | '\r' => false,
            _ => character < ' ' || matches!(character, '\u{fffe}' | '\u{ffff}'),
        };
        match character {
            _ if needs_escape => write!(xml, "_x{:04X}_", u32::from(character)).map_err(io::Error::other)?,
            '&' => xml += "&amp;",
            '<' => xml += "&lt;",
            '>' => xml += "&gt;",
            '\r' => xml += "&#13;",
            _ => xml.push(character),
        }
    }
    Ok(xml + "</t></is></c>")
}

fn is_escape(text: &[u8]) -> bool {
    text.starts_with(b"_x") && text.get(2..6).is_some_and(|code| code.iter().all(u8::is_ascii_hexdigit))
}

fn column_name(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{}{letter}", column_name(index / 26 - 1)) }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use calamine::{Data, Reader, Xlsx};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_number_that_a_spreadsheet_would_round_is_not_written_as_a_number() {
        let fits_in_cell = |text: &str| fits_in_cell(&text.parse().unwrap());
        assert_eq!(["999999999999999", "-1.50", "0.30000000000000004", "6.02e23", "0"].map(fits_in_cell), [true; 5]);
        assert_eq!(
            ["4111111111111111", "0.12345678901234567890", "4111111111111111.0", "1e-999"].map(fits_in_cell),
            [false; 4]
        );
    }

    fn config() -> ProptestConfig {
        ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(9315), failure_persistence: None, ..Default::default() }
    }

    const AWKWARD_TEXT: &str = "([ =<&\"é😀\t\r\n\u{1}\u{ffff}_]|_x0041|]]>){1,6}";

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn any_text_reads_back_the_same(texts in prop::collection::vec(AWKWARD_TEXT, 1..60)) {
            let mut file = Vec::new();
            let mut writer = WorkbookWriter::new(&mut file).unwrap();
            writer.write_row(&Vec::from_iter(texts.iter().cloned().map(Value::from))).unwrap();
            writer.finish().unwrap();
            let sheet = Xlsx::new(Cursor::new(file)).unwrap().worksheet_range("Sheet1").unwrap();
            prop_assert_eq!(sheet.rows().next().unwrap(), Vec::from_iter(texts.into_iter().map(Data::String)));
        }
    }
}
