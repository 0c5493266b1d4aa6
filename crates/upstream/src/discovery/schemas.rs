//! Makes a tool's schemas valid where their meaning is plain. Real clients refuse a whole list for one that is not.

use serde_json::{Map, Value, json};

use super::lists::Entry;
use crate::transport::headers::take_mirrored_arguments;

/// Each of these keywords holds schemas by their names.
const NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// Each of these keywords holds a schema or a list of them.
const INNER_SCHEMAS: [&str; 7] = ["items", "prefixItems", "additionalProperties", "not", "allOf", "anyOf", "oneOf"];

/// The error says why the tool must be left out.
pub(super) fn repair_tool_schemas(tool: &mut Entry) -> Result<(), String> {
    if tool.get("outputSchema").is_some_and(|schema| check_schema(schema).is_err()) {
        tool.shift_remove("outputSchema");
    }
    let schema = tool.entry("inputSchema").or_insert_with(|| json!({}));
    if check_schema(schema).is_err() {
        modernise(schema);
        if let Some(fields) = schema.as_object_mut() {
            fields.shift_remove("$schema");
            fields.entry("type").or_insert_with(|| "object".into());
        }
        check_schema(schema)?;
    }
    take_mirrored_arguments(&mut schema.clone())?;
    Ok(())
}

fn check_schema(schema: &Value) -> Result<(), String> {
    let has_objects =
        schema["properties"].as_object().is_none_or(|properties| properties.values().all(Value::is_object));
    if schema["type"] != "object" || !has_objects {
        return Err("Its inputSchema does not describe an object with a schema for each property.".to_owned());
    }
    jsonschema::validator_for(schema).map_err(|error| format!("Its inputSchema is not valid: {error}."))?;
    Ok(())
}

/// Respells what older drafts had, and drops nulls and patterns of another dialect. The upstream checks those itself.
fn modernise(schema: &mut Value) {
    match schema {
        Value::Object(fields) => modernise_keywords(fields),
        // PHP writes an empty object as an empty list.
        Value::Array(schemas) if schemas.is_empty() => *schema = json!({}),
        Value::Array(schemas) => {
            for schema in schemas {
                modernise(schema);
            }
        }
        _ => {}
    }
}

fn modernise_keywords(fields: &mut Map<String, Value>) {
    fields.retain(|key, value| match key.as_str() {
        "const" | "default" => true,
        "pattern" => jsonschema::validator_for(&json!({"pattern": value})).is_ok(),
        "required" if value.is_boolean() => false,
        "prefixItems" | "allOf" | "anyOf" | "oneOf" if *value == json!([]) => false,
        _ => !value.is_null(),
    });
    if fields.get("items").and_then(Value::as_array).is_some_and(|tuple| !tuple.is_empty()) {
        rename_keyword(fields, "items", "prefixItems");
        rename_keyword(fields, "additionalItems", "items");
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = fields.get(flag) {
            fields.shift_remove(flag);
            if is_exclusive {
                rename_keyword(fields, bound, flag);
            }
        }
    }
    for (key, value) in fields {
        match value {
            Value::Object(named) if NAMED_SCHEMAS.contains(&key.as_str()) => {
                for inner in named.values_mut() {
                    if let Value::Bool(allows_anything) = *inner {
                        *inner = if allows_anything { json!({}) } else { json!({"not": {}}) };
                    }
                    modernise(inner);
                }
            }
            empty if NAMED_SCHEMAS.contains(&key.as_str()) && *empty == json!([]) => *empty = json!({}),
            inner if INNER_SCHEMAS.contains(&key.as_str()) => modernise(inner),
            _ => {}
        }
    }
}

fn rename_keyword(fields: &mut Map<String, Value>, old: &str, new: &str) {
    if let Some(value) = fields.shift_remove(old) {
        fields.insert(new.to_owned(), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_of_another_draft_or_dialect_keeps_its_tool() {
        let cases = [
            (json!({"items": [{}], "additionalItems": false}), json!({"prefixItems": [{}], "items": false})),
            (json!({"minimum": 1, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 1})),
            (json!({"maximum": 1, "exclusiveMaximum": false}), json!({"maximum": 1})),
            (json!({"anyOf": [{"description": null, "default": null}]}), json!({"anyOf": [{"default": null}]})),
            (json!({"type": "string", "pattern": "(?<", "required": true}), json!({"type": "string"})),
            (json!(true), json!({})),
            (json!([]), json!({})),
            (
                json!({"properties": [], "items": [], "required": []}),
                json!({"properties": {}, "items": {}, "required": []}),
            ),
        ];
        for (given, repaired) in cases {
            let mut tool = Entry::from_iter([("inputSchema".to_owned(), json!({"properties": {"pattern": given}}))]);
            assert_eq!(repair_tool_schemas(&mut tool), Ok(()));
            assert_eq!(tool["inputSchema"], json!({"type": "object", "properties": {"pattern": repaired}}));
        }
    }
}
