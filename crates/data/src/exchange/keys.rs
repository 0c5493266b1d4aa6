//! Decides which key each imported record gets.

use guichet_core::error::{ToolError, ToolResult};
use serde_json::{Map, Value};

use super::row::KEY_COLUMN;
use crate::store::RecordArguments;

/// As `key_field`, this asks for numbered rows.
const NUMBER_THE_ROWS: &str = "#";
/// The first of these that the first record has holds the keys, unless `key_field` is given.
const DEFAULT_KEY_FIELDS: [&str; 3] = [KEY_COLUMN, "key", "id"];
const EXPORTED_FIELDS: [&str; 4] = ["key", "data", "created_at", "updated_at"];

/// Says where the keys come from. The first record decides.
#[derive(Debug, PartialEq)]
pub(super) enum KeyStrategy {
    Field(String),
    /// Each value is a key and its data, as `store_export` writes them.
    Exported,
    /// Each key is this prefix and the record's number.
    Numbered(String),
}

impl KeyStrategy {
    pub(super) fn choose(
        first: &Value,
        key_field: Option<&str>,
        make_prefix: impl FnOnce() -> ToolResult<String>,
    ) -> ToolResult<Self> {
        let names = Vec::from_iter(first.as_object().into_iter().flat_map(Map::keys).map(String::as_str));
        let field = match key_field {
            Some(NUMBER_THE_ROWS) => None,
            Some(wanted) => Some(find_field(&names, wanted).ok_or_else(|| {
                ToolError::failed("The first record has no such key_field. It has these.")
                    .with_detail(serde_json::json!(names).to_string())
            })?),
            None if looks_exported(first, &names) => return Ok(Self::Exported),
            None => DEFAULT_KEY_FIELDS.into_iter().find_map(|wanted| find_field(&names, wanted)),
        };
        match field {
            Some(name) => Ok(Self::Field(name.to_owned())),
            None => Ok(Self::Numbered(make_prefix()?)),
        }
    }

    pub(super) fn into_field(self) -> Option<String> {
        match self {
            Self::Field(name) => Some(name),
            Self::Exported => Some("key".to_owned()),
            Self::Numbered(_) => None,
        }
    }

    pub(super) fn assign_key(&self, mut data: Value, number: u64) -> ToolResult<RecordArguments> {
        let key = match self {
            Self::Numbered(prefix) => Some(format!("{prefix}:{number:07}").into()),
            // An export added this column, so it is no part of the data.
            Self::Field(name) if name == KEY_COLUMN => {
                data.as_object_mut().and_then(|fields| fields.shift_remove(name))
            }
            Self::Field(name) => data.get(name).cloned(),
            Self::Exported => {
                let key = data.get("key").cloned();
                data = data.get_mut("data").map(Value::take).ok_or_else(|| ToolError::failed("It has no data."))?;
                key
            }
        };
        let key = key_text(key)?.try_into().map_err(|reason| ToolError::failed(format!("{reason}.")))?;
        Ok(RecordArguments { key, data })
    }
}

/// Prefers the exact name to one that differs in case.
fn find_field<'a>(names: &[&'a str], wanted: &str) -> Option<&'a str> {
    let exact = names.iter().find(|name| **name == wanted);
    exact.or_else(|| names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase())).copied()
}

fn looks_exported(first: &Value, names: &[&str]) -> bool {
    let has_key_and_data = names.contains(&"key") && names.contains(&"data");
    // Any table may have two columns of text with these names.
    let may_be_a_table = names.len() == 2 && first["data"].is_string();
    has_key_and_data && names.iter().all(|name| EXPORTED_FIELDS.contains(name)) && !may_be_a_table
}

fn key_text(key: Option<Value>) -> ToolResult<String> {
    match key {
        Some(Value::String(key)) if !key.is_empty() => Ok(key),
        Some(Value::Number(key)) if key.as_str().contains("e+") => Err(ToolError::failed(
            "Its key is a number with an exponent, which may have lost digits. Write it as text.",
        )),
        Some(Value::Number(key)) => Ok(key.to_string()),
        _ => Err(ToolError::failed("It has no key. Give another key_field, or \"#\" to number the rows.")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn choose(first: &Value, key_field: Option<&str>) -> KeyStrategy {
        KeyStrategy::choose(first, key_field, || Ok("file".to_owned())).unwrap()
    }

    #[test]
    fn a_default_field_is_found_whatever_its_case() {
        assert_eq!(choose(&json!({"name": "Tea", "ID": 1}), None), KeyStrategy::Field("ID".to_owned()));
    }

    #[test]
    fn rows_without_a_key_field_are_numbered() {
        let row = json!({"name": "Tea"});
        assert_eq!(&*choose(&row, None).assign_key(row, 12).unwrap().key, "file:0000012");
    }

    #[test]
    fn rows_are_numbered_on_request_even_if_they_have_an_id() {
        assert_eq!(choose(&json!({"id": 1}), Some("#")), KeyStrategy::Numbered("file".to_owned()));
    }

    #[test]
    fn an_export_is_told_from_a_table_with_the_same_columns() {
        assert_eq!(choose(&json!({"key": "a", "data": {"n": 1}}), None), KeyStrategy::Exported);
        assert_eq!(choose(&json!({"key": "a", "data": "text"}), None), KeyStrategy::Field("key".to_owned()));
    }

    #[test]
    fn the_key_column_of_an_export_is_left_out_of_the_data() {
        let row = json!({"_key": "a", "name": "Tea"});
        let record = choose(&row, None).assign_key(row, 1).unwrap();
        assert_eq!((&*record.key, &record.data), ("a", &json!({"name": "Tea"})));
    }
}
