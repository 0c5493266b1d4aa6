//! Decides which key each imported record gets.

use guichet_core::error::{ToolError, ToolResult};
use serde_json::{Map, Value};

use super::formula_guard::KEY_COLUMN;
use crate::store::RecordArguments;

/// Where the keys come from. The first record decides.
pub(super) enum KeyStrategy {
    Field(String),
    /// Each value is a key and its data, as `store_export` writes them.
    Exported,
    /// Each is this prefix and the record's number.
    Numbered(String),
}

impl KeyStrategy {
    /// Gives `None` if the records are to be numbered.
    pub(super) fn of(first: &Value, asked: Option<&str>) -> ToolResult<Option<Self>> {
        let names = Vec::from_iter(first.as_object().into_iter().flat_map(Map::keys));
        let named = |wanted: &str| {
            let alike = || names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
            names.iter().find(|name| **name == wanted).or_else(alike).map(|name| Self::Field((*name).clone()))
        };
        let is_exported = first.get("key").and(first.get("data")).is_some()
            && names.iter().all(|name| ["key", "data", "created_at", "updated_at"].contains(&name.as_str()));
        match asked {
            Some("#") => Ok(None),
            Some(asked) => named(asked).map(Some).ok_or_else(|| {
                ToolError::failed("The first record has no such key_field. It has these.")
                    .with_detail(serde_json::json!(names).to_string())
            }),
            None if is_exported && (names.len() > 2 || !first["data"].is_string()) => Ok(Some(Self::Exported)),
            None => Ok([KEY_COLUMN, "key", "id"].into_iter().find_map(named)),
        }
    }

    pub(super) fn into_field(self) -> Option<String> {
        match self {
            Self::Field(name) => Some(name),
            Self::Exported => Some("key".to_owned()),
            Self::Numbered(_) => None,
        }
    }

    pub(super) fn entry(&self, mut data: Value, number: u64) -> ToolResult<RecordArguments> {
        let key = match self {
            Self::Numbered(prefix) => Some(format!("{prefix}:{number:07}").into()),
            Self::Field(name) if name == KEY_COLUMN => data.as_object_mut().and_then(|it| it.shift_remove(name)),
            Self::Field(name) => data.get(name).cloned(),
            Self::Exported => {
                let key = data.get("key").cloned();
                data = data.get_mut("data").map(Value::take).ok_or_else(|| ToolError::failed("It has no data."))?;
                key
            }
        };
        let key = match key {
            Some(Value::String(key)) if !key.is_empty() => key,
            Some(Value::Number(key)) if key.as_str().contains("e+") => {
                return Err(ToolError::failed(
                    "Its key is a number with an exponent, which may have lost digits. Write it as text.",
                ));
            }
            Some(Value::Number(key)) => key.to_string(),
            _ => return Err(ToolError::failed("It has no key. Give another key_field, or \"#\" to number the rows.")),
        };
        Ok(RecordArguments { key: key.try_into().map_err(|why| ToolError::failed(format!("{why}.")))?, data })
    }
}
