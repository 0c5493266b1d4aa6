//! Lays records out as a table for an export. The header must name every field, so the rows wait in a temporary file
//! until all of them have been seen.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, BufWriter, Seek, Write},
};

use guichet_core::error::ToolError;
use serde_json::{Map, Value};

use super::row::{KEY_COLUMN, MAX_COLUMNS};

/// A cell that waits has its column's id and JSON's escapes, so it is longer than in the exported file.
const MAX_SPOOL_RATIO: u64 = 6;

/// Holds a record's key, and each of its values with the id of its column.
type SpooledRow = (Value, Vec<(usize, Value)>);

pub(super) struct TableSpool<'a> {
    file: &'a File,
    writer: BufWriter<LimitedWriter<&'a File>>,
    columns: Columns,
}

impl<'a> TableSpool<'a> {
    /// `max_export_bytes` is the size that the exported file may have.
    pub(super) fn new(file: &'a File, max_export_bytes: u64) -> Self {
        let writer = LimitedWriter::new(file, max_export_bytes.saturating_mul(MAX_SPOOL_RATIO));
        Self { file, writer: BufWriter::new(writer), columns: Columns::default() }
    }

    pub(super) fn push(&mut self, key: String, data: Value) -> io::Result<()> {
        let fields = match data {
            Value::Object(fields) => fields,
            other => Map::from_iter([("data".to_owned(), other)]),
        };
        let ids = self.columns.register(fields.keys());
        if self.columns.left_to_right.len() >= MAX_COLUMNS {
            let message = format!("The records have more than {MAX_COLUMNS} fields among them. Export as JSON.");
            return Err(io::Error::other(ToolError::failed(message)));
        }
        let cells: Vec<_> = ids.into_iter().zip(fields.values()).collect();
        Ok(serde_json::to_writer(&mut self.writer, &(key, cells))?)
    }

    /// Gives the header, and then each row with a null for every field that its record lacks.
    pub(super) fn into_rows(mut self) -> io::Result<impl Iterator<Item = io::Result<Vec<Value>>> + use<'a>> {
        self.writer.flush()?;
        self.file.rewind()?;
        let mut positions = vec![0; self.columns.left_to_right.len()];
        let mut header = vec![Value::from(KEY_COLUMN)];
        for Column { id, name } in self.columns.left_to_right {
            positions[id] = header.len();
            header.push(name.into());
        }
        let width = header.len();
        let spooled_rows = serde_json::Deserializer::from_reader(BufReader::new(self.file)).into_iter::<SpooledRow>();
        let rows = spooled_rows.map(move |spooled| {
            let (key, cells) = spooled?;
            let mut row = vec![Value::Null; width];
            row[0] = key;
            for (id, value) in cells {
                row[positions[id]] = value;
            }
            Ok(row)
        });
        Ok(std::iter::once(Ok(header)).chain(rows))
    }
}

/// Lists the fields of all records so far.
#[derive(Default)]
struct Columns {
    ids: HashMap<String, usize>,
    left_to_right: Vec<Column>,
}

struct Column {
    /// Ids count from 0, in the order in which the fields were met.
    id: usize,
    name: String,
}

impl Columns {
    /// Returns the ids of one record's fields. A field that earlier records lacked goes before the known field that
    /// follows it, or else last.
    fn register<'a>(&mut self, names: impl Iterator<Item = &'a String>) -> Vec<usize> {
        let mut ids = Vec::new();
        let mut new_columns = Vec::new();
        for name in names {
            let next_id = self.ids.len();
            let id = *self.ids.entry(name.clone()).or_insert(next_id);
            if id == next_id {
                new_columns.push(Column { id, name: name.clone() });
            } else if !new_columns.is_empty() {
                let known = self.left_to_right.iter().position(|column| column.id == id);
                let position = known.unwrap_or(self.left_to_right.len());
                self.left_to_right.splice(position..position, new_columns.drain(..));
            }
            ids.push(id);
        }
        self.left_to_right.append(&mut new_columns);
        ids
    }
}

/// Fails with [`io::ErrorKind::QuotaExceeded`] instead of writing more than the workspace has room for.
pub(super) struct LimitedWriter<W> {
    writer: W,
    remaining_bytes: u64,
}

impl<W> LimitedWriter<W> {
    pub(super) fn new(writer: W, max_bytes: u64) -> Self {
        Self { writer, remaining_bytes: max_bytes }
    }
}

impl<W: Write> Write for LimitedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.remaining_bytes =
            self.remaining_bytes.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::QuotaExceeded)?;
        self.writer.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column_names(records: &[&[&str]]) -> Vec<String> {
        let mut columns = Columns::default();
        for fields in records {
            columns.register(Vec::from_iter(fields.iter().map(ToString::to_string)).iter());
        }
        columns.left_to_right.into_iter().map(|column| column.name).collect()
    }

    #[test]
    fn a_new_field_goes_before_the_known_field_that_follows_it() {
        assert_eq!(column_names(&[&["a", "c"], &["a", "b", "c"]]), ["a", "b", "c"]);
    }

    #[test]
    fn a_new_field_that_no_known_field_follows_goes_last() {
        assert_eq!(column_names(&[&["a", "c"], &["a", "b"]]), ["a", "c", "b"]);
    }

    #[test]
    fn a_write_past_the_limit_fails_and_adds_nothing() {
        let mut writer = LimitedWriter::new(Vec::new(), 4);
        writer.write_all(b"abcd").unwrap();
        assert_eq!(writer.write_all(b"e").unwrap_err().kind(), io::ErrorKind::QuotaExceeded);
        assert_eq!(writer.writer, b"abcd");
    }
}
