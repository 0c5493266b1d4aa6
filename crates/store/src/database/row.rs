//! The values that go into a statement, and those that come out.

use std::sync::Arc;

use rusqlite::types::{FromSql, Value};
use sqlx::{Column, Decode, Postgres, Row as _, Type, TypeInfo, postgres::PgRow};

use crate::error::{StoreError, StoreResult};

/// A null has a type too, since PostgreSQL wants to know it.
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

macro_rules! cells {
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

cells!(&str => Text, &String => Text, String => Text, i64 => Integer, Vec<u8> => Bytes);

impl From<&Option<String>> for SqlValue {
    fn from(text: &Option<String>) -> Self {
        Self::Text(text.clone())
    }
}

impl From<bool> for SqlValue {
    fn from(truth: bool) -> Self {
        Self::Boolean(truth)
    }
}

/// PostgreSQL's text cannot hold a NUL. This spelling of it keeps the order of texts.
pub(super) fn escaped(text: String) -> String {
    if text.bytes().any(|byte| byte < 2) {
        text.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}")
    } else {
        text
    }
}

fn unescaped(text: String) -> String {
    if text.contains('\u{1}') { text.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}") } else { text }
}

/// Its columns are taken in their order.
pub(crate) struct SqlRow {
    stored: Stored,
    taken: usize,
}

enum Stored {
    Sqlite { values: Vec<Value>, types: Arc<[String]> },
    Postgres(PgRow),
}

pub(crate) trait FromRow: Sized + Send + 'static {
    fn read(row: &mut SqlRow) -> StoreResult<Self>;
}

impl SqlRow {
    pub(super) fn of_sqlite(values: Vec<Value>, types: Arc<[String]>) -> Self {
        Self { stored: Stored::Sqlite { values, types }, taken: 0 }
    }

    pub(super) fn of_postgres(row: PgRow) -> Self {
        Self { stored: Stored::Postgres(row), taken: 0 }
    }

    pub(crate) fn take<T: FromRow>(&mut self) -> StoreResult<T> {
        T::read(self)
    }

    fn column<T: FromSql + for<'r> Decode<'r, Postgres> + Type<Postgres>>(&mut self) -> StoreResult<T> {
        let place = self.taken;
        self.taken += 1;
        match &self.stored {
            Stored::Sqlite { values, .. } => {
                let value = values.get(place).and_then(|value| T::column_result(value.into()).ok());
                value.ok_or_else(|| StoreError::Sql(format!("column {place} of a row is not of its type")))
            }
            Stored::Postgres(row) => Ok(row.try_get(place)?),
        }
    }

    /// The declared type of the next column, if there is one.
    fn next_type(&self) -> Option<&str> {
        match &self.stored {
            Stored::Sqlite { types, .. } => Some(types.get(self.taken)?),
            Stored::Postgres(row) => Some(row.columns().get(self.taken)?.type_info().name()),
        }
    }
}

macro_rules! columns {
    ($($plain:ty),*) => {$(
        impl FromRow for $plain {
            fn read(row: &mut SqlRow) -> StoreResult<Self> {
                row.column()
            }
        }
    )*};
}

columns!(i64, Option<i64>, f64, bool, Vec<u8>, Option<Vec<u8>>);

impl FromRow for Option<String> {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        let text: Self = row.column()?;
        Ok(if matches!(row.stored, Stored::Postgres(_)) { text.map(unescaped) } else { text })
    }
}

impl FromRow for String {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        row.take::<Option<Self>>()?.ok_or_else(|| StoreError::Sql("a text is null".into()))
    }
}

/// A whole row of any table.
impl FromRow for Vec<SqlValue> {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        let cell = || {
            Some(match row.next_type()? {
                "INTEGER" | "INT8" => row.take().map(SqlValue::Integer),
                "BLOB" | "BYTEA" => row.take().map(SqlValue::Bytes),
                _ => row.take().map(SqlValue::Text),
            })
        };
        std::iter::from_fn(cell).collect()
    }
}

macro_rules! tuples {
    ($(($($part:ident)*))*) => {$(
        impl<$($part: FromRow),*> FromRow for ($($part),*) {
            fn read(row: &mut SqlRow) -> StoreResult<Self> {
                Ok(($($part::read(row)?),*))
            }
        }
    )*};
}

tuples!((A B) (A B C) (A B C D) (A B C D E) (A B C D E F G H));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_comes_back_from_its_escape_and_keeps_its_place() {
        let spell =
            |number: u32, length| String::from_iter((0..length).map(|at| char::from((number >> (2 * at) & 3) as u8)));
        let mut texts =
            Vec::from_iter((0..6).flat_map(|length| (0..1 << (2 * length)).map(move |it| spell(it, length))));
        texts.sort();
        let stored = Vec::from_iter(texts.iter().cloned().map(escaped));
        assert!(stored.is_sorted() && !stored.concat().contains('\0'));
        assert_eq!(Vec::from_iter(stored.into_iter().map(unescaped)), texts);
    }
}
