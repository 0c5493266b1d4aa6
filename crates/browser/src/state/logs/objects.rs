//! Writes out the values that a page has logged. Chromium's event has only an object's first five fields, one level
//! deep. The rest are read when they are asked for, as in a browser's console, and no code of the page's runs for it.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use serde_json::{Map, Value};

use crate::cdp::{
    Session,
    runtime::{GetProperties, ObjectPreview, PropertyPreview, RemoteObject},
};

const MAX_DEPTH: usize = 5;
/// Limits the fields of all the objects of one message.
const MAX_FIELDS: usize = 200;
/// Chromium would send every item of a longer array.
const MAX_ARRAY_LENGTH: usize = 10_000;
const MAX_STORED_BYTES: usize = 16 << 10;
const OMITTED: &str = "…";

/// Writes a value of the page's as the console would print it.
pub(crate) fn format_value(object: &RemoteObject) -> String {
    match (&object.value, &object.preview, object.subtype.as_deref()) {
        (Some(Value::String(text)), ..) => text.clone(),
        (Some(primitive), ..) => primitive.to_string(),
        (None, Some(preview), Some("array")) => format!("[{}]", join_properties(preview, format_property_value)),
        (None, Some(preview), None) => format!("{{{}}}", join_properties(preview, format_property)),
        (None, ..) => object.description.as_ref().unwrap_or(&object.kind).clone(),
    }
}

fn join_properties(preview: &ObjectPreview, format: fn(&PropertyPreview) -> String) -> String {
    let mut parts = Vec::from_iter(preview.properties.iter().map(format));
    if preview.overflow {
        parts.push(OMITTED.to_owned());
    }
    parts.join(", ")
}

fn format_property(property: &PropertyPreview) -> String {
    format!("{}: {}", Value::from(property.name.as_str()), format_property_value(property))
}

fn format_property_value(property: &PropertyPreview) -> String {
    let value = property.value.as_deref().unwrap_or_default();
    if property.kind == "string" { Value::from(value).to_string() } else { value.to_owned() }
}

#[derive(Clone)]
pub(crate) struct LoggedValues {
    session: Session,
    values: Arc<[RemoteObject]>,
}

impl LoggedValues {
    /// Keeps the values if there is more to read of them, unless they are too large.
    pub(super) fn if_abridged(session: Session, values: Vec<RemoteObject>) -> Option<Self> {
        if !values.iter().any(is_abridged) || values.iter().map(stored_bytes).sum::<usize>() > MAX_STORED_BYTES {
            return None;
        }
        Some(Self { session, values: values.into() })
    }

    /// Returns the message with its objects as JSON, or `None` once their page has gone.
    pub(crate) async fn expand(&self) -> Option<String> {
        let mut fields_left = MAX_FIELDS;
        let mut parts = Vec::new();
        for value in self.values.iter() {
            if is_abridged(value) {
                parts.push(self.read(value, MAX_DEPTH, &mut fields_left).await?.to_string());
            } else {
                parts.push(format_value(value));
            }
        }
        Some(parts.join(" "))
    }

    fn read<'a>(
        &'a self,
        object: &'a RemoteObject,
        depth_left: usize,
        fields_left: &'a mut usize,
    ) -> BoxFuture<'a, Option<Value>> {
        async move {
            if !has_fields(object) {
                return Some(summarize(object));
            }
            if depth_left == 0 || *fields_left == 0 {
                return Some(OMITTED.into());
            }
            let command = GetProperties { object_id: object.object_id.as_deref()?, own_properties: true };
            let mut properties = self.session.call(command).await.ok()?.result;
            properties.retain(|property| property.enumerable);
            let mut fields = Map::new();
            for property in properties {
                if *fields_left == 0 {
                    fields.insert(OMITTED.to_owned(), OMITTED.into());
                    break;
                }
                *fields_left -= 1;
                let value = match &property.value {
                    Some(value) => self.read(value, depth_left - 1, fields_left).await?,
                    None => "(getter)".into(),
                };
                fields.insert(property.name, value);
            }
            let is_array = object.subtype.as_deref() == Some("array");
            Some(if is_array { fields.into_iter().map(|(_, item)| item).collect() } else { fields.into() })
        }
        .boxed()
    }
}

/// Whether it is a plain object or an array, and not such as an element, a date or a window.
fn has_fields(object: &RemoteObject) -> bool {
    match object.subtype.as_deref() {
        None => object.kind == "object" && object.class_name.as_deref() != Some("Window"),
        Some("array") => array_length(object).is_some_and(|length| length <= MAX_ARRAY_LENGTH),
        Some(_) => false,
    }
}

/// An array is described as `Array(3)`.
fn array_length(array: &RemoteObject) -> Option<usize> {
    array.description.as_ref()?.split(['(', ')']).nth(1)?.parse().ok()
}

fn is_abridged(object: &RemoteObject) -> bool {
    let is_cut = |property: &PropertyPreview| {
        let is_an_object = property.kind == "object" && property.subtype.as_deref() != Some("null");
        is_an_object || property.value.as_ref().is_some_and(|value| value.contains(OMITTED))
    };
    has_fields(object)
        && object.preview.as_ref().is_none_or(|preview| preview.overflow || preview.properties.iter().any(is_cut))
}

fn stored_bytes(object: &RemoteObject) -> usize {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let properties = object.preview.iter().flat_map(|preview| &preview.properties);
    let property_bytes =
        |property: &PropertyPreview| size_of::<PropertyPreview>() + property.name.len() + length(&property.value);
    let preview_bytes: usize = properties.map(property_bytes).sum();
    let text_bytes = object.as_str().map_or(0, str::len) + length(&object.unserializable_value);
    size_of::<RemoteObject>() + text_bytes + length(&object.class_name) + length(&object.description) + preview_bytes
}

fn summarize(object: &RemoteObject) -> Value {
    match &object.value {
        Some(primitive) => primitive.clone(),
        // A function's description is its whole source.
        None if object.kind == "function" => "(function)".into(),
        None => format_value(object).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_written_as_the_console_prints_it() {
        let properties =
            json!([{"name": "a", "type": "string", "value": "x"}, {"name": "b", "type": "number", "value": "1"}]);
        let preview = |overflow| json!({"overflow": overflow, "properties": properties});
        let cases = [
            (json!({"type": "string", "value": "plain"}), "plain"),
            (json!({"type": "undefined"}), "undefined"),
            (json!({"type": "object", "subtype": "null", "value": null}), "null"),
            (json!({"type": "object", "preview": preview(false)}), r#"{"a": "x", "b": 1}"#),
            (json!({"type": "object", "subtype": "array", "preview": preview(true)}), r#"["x", 1, …]"#),
        ];
        for (object, expected) in cases {
            assert_eq!(format_value(&serde_json::from_value(object).unwrap()), expected);
        }
    }
}
