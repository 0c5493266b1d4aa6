//! Converts the values that go into a statement, and those that come out.

use std::sync::Arc;

use rusqlite::types::{FromSql, Value};
use sqlx::{Column, Decode, Postgres, Row as _, Type, TypeInfo, postgres::PgRow};

use crate::error::{StoreError, StoreResult};

/// Holds a value to bind. A null has a type too, since PostgreSQL wants to know it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SqlValue {
    Text(Option<String>),
    Integer(Option<i64>),
    Bytes(Option<Vec<u8>>),
    Boolean(bool),
}

impl SqlValue {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Bytes(Some(bytes)) => bytes.len(),
            _ => 8,
        }
    }
}

macro_rules! impl_into_sql_value {
    ($($given:ty => $variant:ident),*) => {$(
        impl From<Option<$given>> for SqlValue {
            fn from(value: Option<$given>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }

        impl From<$given> for SqlValue {
            fn from(value: $given) -> Self {
                Some(value).into()
            }
        }
    )*};
}

impl_into_sql_value!(&str => Text, &String => Text, String => Text, i64 => Integer, Vec<u8> => Bytes);

impl From<&Option<String>> for SqlValue {
    fn from(text: &Option<String>) -> Self {
        Self::Text(text.clone())
    }
}

impl From<bool> for SqlValue {
    fn from(boolean: bool) -> Self {
        Self::Boolean(boolean)
    }
}

/// PostgreSQL's text cannot hold a NUL. This spelling of it keeps the order of texts.
pub(super) fn escape_nul(text: String) -> String {
    if text.bytes().any(|byte| byte < 2) {
        text.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}")
    } else {
        text
    }
}

fn unescape_nul(text: String) -> String {
    if text.contains('\u{1}') { text.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}") } else { text }
}

/// Holds one row of a result, whose columns are taken in their order.
pub(crate) struct SqlRow {
    driver_row: DriverRow,
    next_column: usize,
}

enum DriverRow {
    Sqlite { values: Vec<Value>, types: Arc<[String]> },
    Postgres(PgRow),
}

pub(crate) trait FromRow: Sized + Send + 'static {
    fn read(row: &mut SqlRow) -> StoreResult<Self>;
}

impl SqlRow {
    pub(super) fn from_sqlite(values: Vec<Value>, types: Arc<[String]>) -> Self {
        Self { driver_row: DriverRow::Sqlite { values, types }, next_column: 0 }
    }

    pub(super) fn from_postgres(row: PgRow) -> Self {
        Self { driver_row: DriverRow::Postgres(row), next_column: 0 }
    }

    pub(crate) fn take<T: FromRow>(&mut self) -> StoreResult<T> {
        T::read(self)
    }

    fn column<T: FromSql + for<'r> Decode<'r, Postgres> + Type<Postgres>>(&mut self) -> StoreResult<T> {
        let index = self.next_column;
        self.next_column += 1;
        match &self.driver_row {
            DriverRow::Sqlite { values, .. } => {
                let value = values.get(index).and_then(|value| T::column_result(value.into()).ok());
                value.ok_or_else(|| StoreError::Sql(format!("column {index} of a row is not of its type")))
            }
            DriverRow::Postgres(row) => Ok(row.try_get(index)?),
        }
    }

    /// Returns the declared type of the next column, if there is one.
    fn next_type(&self) -> Option<&str> {
        match &self.driver_row {
            DriverRow::Sqlite { types, .. } => Some(types.get(self.next_column)?),
            DriverRow::Postgres(row) => Some(row.columns().get(self.next_column)?.type_info().name()),
        }
    }
}

macro_rules! impl_from_row_for_columns {
    ($($plain:ty),*) => {$(
        impl FromRow for $plain {
            fn read(row: &mut SqlRow) -> StoreResult<Self> {
                row.column()
            }
        }
    )*};
}

impl_from_row_for_columns!(i64, Option<i64>, f64, bool, Vec<u8>, Option<Vec<u8>>);

impl FromRow for Option<String> {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        let text: Self = row.column()?;
        Ok(if matches!(row.driver_row, DriverRow::Postgres(_)) { text.map(unescape_nul) } else { text })
    }
}

impl FromRow for String {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        row.take::<Option<Self>>()?.ok_or_else(|| StoreError::Sql("a text is null".into()))
    }
}

/// Reads a whole row of any table.
impl FromRow for Vec<SqlValue> {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        let mut values = Self::new();
        while let Some(column_type) = row.next_type() {
            values.push(match column_type {
                "INTEGER" | "INT8" => SqlValue::Integer(row.take()?),
                "BLOB" | "BYTEA" => SqlValue::Bytes(row.take()?),
                _ => SqlValue::Text(row.take()?),
            });
        }
        Ok(values)
    }
}

macro_rules! impl_from_row_for_tuples {
    ($(($($part:ident)*))*) => {$(
        impl<$($part: FromRow),*> FromRow for ($($part),*) {
            fn read(row: &mut SqlRow) -> StoreResult<Self> {
                Ok(($($part::read(row)?),*))
            }
        }
    )*};
}

impl_from_row_for_tuples!((A B) (A B C) (A B C D) (A B C D E));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_comes_back_from_its_escape_and_keeps_its_place() {
        let spell =
            |number: u32, length| String::from_iter((0..length).map(|at| char::from((number >> (2 * at) & 3) as u8)));
        let mut texts =
            Vec::from_iter((0..6).flat_map(|length| (0..1 << (2 * length)).map(move |number| spell(number, length))));
        texts.sort();
        let stored = Vec::from_iter(texts.iter().cloned().map(escape_nul));
        assert!(stored.is_sorted() && !stored.concat().contains('\0'));
        assert_eq!(Vec::from_iter(stored.into_iter().map(unescape_nul)), texts);
    }
}
