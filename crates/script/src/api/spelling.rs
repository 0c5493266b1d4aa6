//! Tools spell their fields in snake case, and scripts in camel case. Only a field that a schema declares is
//! respelled, so that people's own JSON stays as it is.

use heck::ToLowerCamelCase;
use serde_json::{Map, Value};

pub(super) type Schema = Map<String, Value>;

pub(super) fn properties(schema: &Schema) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

pub(super) fn is_required(schema: &Schema, name: &str) -> bool {
    schema.get("required").and_then(Value::as_array).is_some_and(|names| names.iter().any(|required| required == name))
}

/// Gives the alternatives of a schema that has `anyOf` or `oneOf`.
pub(super) fn branches(schema: &Schema) -> impl Iterator<Item = &Schema> {
    ["anyOf", "oneOf"]
        .into_iter()
        .filter_map(|keyword| schema.get(keyword)?.as_array())
        .flatten()
        .filter_map(Value::as_object)
}

fn find_property<'a>(schema: &'a Schema, name: &str) -> Option<&'a Value> {
    schema
        .get("properties")
        .and_then(|properties| properties.get(name))
        .or_else(|| branches(schema).find_map(|branch| find_property(branch, name)))
}

pub(super) fn to_script_spelling(schema: Option<&Schema>, value: Value) -> Value {
    match (schema, value) {
        (Some(schema), Value::Array(items)) => items
            .into_iter()
            .map(|item| to_script_spelling(schema.get("items").and_then(Value::as_object), item))
            .collect(),
        (Some(schema), Value::Object(fields)) => {
            let respell = |(name, field): (String, Value)| match find_property(schema, &name) {
                Some(schema) => (name.to_lower_camel_case(), to_script_spelling(schema.as_object(), field)),
                None => (name, field),
            };
            Value::Object(fields.into_iter().map(respell).collect())
        }
        (_, value) => value,
    }
}

pub(super) fn to_tool_spelling(schema: &Schema, fields: Map<String, Value>) -> Map<String, Value> {
    let respell = |(script_name, field): (String, Value)| {
        let exact = properties(schema).find(|(name, _)| **name == script_name);
        match exact.or_else(|| properties(schema).find(|(name, _)| name.to_lower_camel_case() == script_name)) {
            // JSON writes null for an argument that is undefined.
            Some((name, _)) if field.is_null() && !is_required(schema, name) => None,
            Some((name, schema)) => Some((name.clone(), coerce(schema, field))),
            None => Some((script_name, field)),
        }
    };
    fields.into_iter().filter_map(respell).collect()
}

/// Converts between numbers and text as the schema asks, since JavaScript and its authors are loose about the two.
fn coerce(schema: &Value, value: Value) -> Value {
    match (schema["type"].as_str(), value) {
        (Some("string"), Value::Number(number)) => number.to_string().into(),
        (Some("integer"), Value::String(text)) => text.parse::<i64>().map_or(Value::String(text), Value::from),
        (_, Value::Array(items)) => items.into_iter().map(|item| coerce(&schema["items"], item)).collect(),
        (_, Value::Object(fields)) => match schema.as_object() {
            Some(schema) => to_tool_spelling(schema, fields).into(),
            None => fields.into(),
        },
        (_, value) => value,
    }
}
