//! Reads a client's file as a value, and changes its text no more than it takes to give it another value.

use std::path::Path;

use anyhow::{Context, ensure};
use guichet_config::SourceFile;
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde::Serialize;
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table, TableLike, ser::ValueSerializer};

type Fields = Map<String, Value>;

/// An empty or missing file reads as null.
pub(crate) fn parse(source: &SourceFile) -> anyhow::Result<Value> {
    if is_toml(&source.path) && !source.text.is_empty() {
        return source.parse_toml();
    }
    Ok(source.parse_json()?.map(Value::from).unwrap_or_default())
}

/// Writes `value` in the format of the file at `path`.
pub(crate) fn render(path: &Path, value: &Value) -> String {
    match value {
        Value::String(text) => text.trim_end().to_owned(),
        Value::Object(fields) if is_toml(path) => {
            let mut document = DocumentMut::new();
            update_table(document.as_table_mut(), true, &Fields::new(), fields);
            document.to_string().trim().to_owned()
        }
        _ => format!("{value:#}"),
    }
}

/// Returns the file's text, with its comments and its layout, but with `new` as its value.
pub(crate) fn with_value(source: &SourceFile, new: &Value) -> anyhow::Result<String> {
    let fields_of = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let old = fields_of(&parse(source)?);
    let new = fields_of(new);
    let text = if is_toml(&source.path) {
        let mut document: DocumentMut = source.text.parse()?;
        update_table(document.as_table_mut(), true, &old, &new);
        document.to_string()
    } else {
        let root = CstRootNode::parse(&source.text, &ParseOptions::default())?;
        update_object(&root.object_value_or_create().context("It holds no JSON object.")?, &old, &new);
        root.to_string()
    };
    let edited = SourceFile { text, ..source.clone() };
    ensure!(fields_of(&parse(&edited)?) == new, "It cannot be edited safely. It may have a key twice.");
    Ok(edited.text)
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn update_object(object: &CstObject, old: &Fields, new: &Fields) {
    for property in old.keys().filter(|key| !new.contains_key(*key)).filter_map(|key| object.get(key)) {
        property.remove();
    }
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        match (object.get(key), old.get(key), value) {
            (None, ..) => drop(object.append(key, to_input(value))),
            (Some(property), Some(Value::Object(old)), Value::Object(new)) => {
                update_object(&property.object_value_or_set(), old, new);
            }
            (Some(property), Some(Value::Array(old)), Value::Array(new)) => {
                let list = property.array_value_or_set();
                let mut wanted = new.iter().peekable();
                for (element, item) in list.elements().into_iter().zip(old) {
                    if wanted.next_if_eq(&item).is_none() {
                        element.remove();
                    }
                }
                wanted.for_each(|item| drop(list.append(to_input(item))));
            }
            (Some(property), ..) => property.set_value(to_input(value)),
        }
    }
}

fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), to_input(value))).collect())
        }
    }
}

/// An inline table can hold no table with a header.
fn update_table(table: &mut dyn TableLike, takes_headers: bool, old: &Fields, new: &Fields) {
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        table.remove(key);
    }
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        if takes_headers && value.is_object() && !table.contains_key(key) {
            let mut added = Table::new();
            added.set_implicit(true);
            table.insert(key, Item::Table(added));
        }
        let has_header = table.get(key).is_some_and(Item::is_table);
        if let Value::Object(new) = value
            && let Some(inner) = table.get_mut(key).and_then(Item::as_table_like_mut)
        {
            let old = old.get(key).and_then(Value::as_object).cloned().unwrap_or_default();
            update_table(inner, has_header, &old, new);
        } else if let Some(number) = value.as_i64() {
            // serde_json keeps a number as text, which the serializer would write as a table.
            table.insert(key, toml_edit::value(number));
        } else if let Ok(value) = value.serialize(ValueSerializer::new()) {
            // Only a null cannot be written, and no client's entry has one.
            table.insert(key, Item::Value(value));
        }
    }
}
