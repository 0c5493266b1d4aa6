//! Names MCP's HTTP headers, and repeats parts of a request in them as the stateless era wants.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use serde_json::{Map, Value};

pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(super) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// With this keyword, a tool's schema asks for an argument to be repeated in a header.
const HEADER_KEYWORD: &str = "x-mcp-header";

/// An argument that its tool's schema wants in a header too.
#[derive(Debug, PartialEq)]
pub(crate) struct MirroredArgument {
    header: HeaderName,
    path: Vec<String>,
}

impl MirroredArgument {
    fn value_in<'a>(&self, params: &'a Map<String, Value>) -> Option<&'a Value> {
        self.path.iter().try_fold(params.get("arguments")?, |value, key| value.get(key))
    }
}

pub(crate) fn add_mirrored_headers(
    headers: &mut HeaderMap,
    method: &str,
    params: &Map<String, Value>,
    arguments: &[MirroredArgument],
) {
    if let Some(method) = encode_text(method) {
        headers.insert(METHOD, method);
    }
    for argument in arguments {
        if let Some(value) = argument.value_in(params).and_then(encode_scalar) {
            headers.insert(argument.header.clone(), value);
        }
    }
    let name = match method {
        "tools/call" | "prompts/get" => params.get("name"),
        "resources/read" => params.get("uri"),
        _ => None,
    };
    if let Some(name) = name.and_then(encode_scalar) {
        headers.insert(NAME, name);
    }
}

fn encode_scalar(value: &Value) -> Option<HeaderValue> {
    match value {
        Value::String(text) => encode_text(text),
        Value::Bool(_) | Value::Number(_) => encode_text(&value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Text that a header cannot carry as it is goes in base64, so every text has a value.
fn encode_text(text: &str) -> Option<HeaderValue> {
    let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    if is_printable && text.trim() == text && !looks_encoded {
        text.parse().ok()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse().ok()
    }
}

/// Takes the keywords out of a schema, since they are between us and the upstream. One that breaks the specification's
/// rules is an error.
pub(crate) fn take_mirrored_arguments(schema: &mut Value) -> Result<Vec<MirroredArgument>, String> {
    let mut arguments = Vec::new();
    take_from_properties(schema, &[], &mut arguments)?;
    if has_header_keyword(schema) {
        return Err(format!("It has {HEADER_KEYWORD} where none may stand."));
    }
    Ok(arguments)
}

fn take_from_properties(
    schema: &mut Value,
    parent_path: &[String],
    arguments: &mut Vec<MirroredArgument>,
) -> Result<(), String> {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return Ok(()) };
    for (name, property) in properties {
        let mut path = parent_path.to_vec();
        path.push(name.clone());
        if let Some(keyword) = property.as_object_mut().and_then(|property| property.shift_remove(HEADER_KEYWORD)) {
            match parameter_header(&keyword) {
                Some(header) if has_scalar_type(property) && arguments.iter().all(|other| other.header != header) => {
                    arguments.push(MirroredArgument { header, path: path.clone() });
                }
                _ => return Err(format!("The {HEADER_KEYWORD} of {name} is not valid.")),
            }
        }
        take_from_properties(property, &path, arguments)?;
    }
    Ok(())
}

fn parameter_header(keyword: &Value) -> Option<HeaderName> {
    match keyword.as_str()? {
        "" => None,
        name => HeaderName::try_from(format!("mcp-param-{name}")).ok(),
    }
}

fn has_scalar_type(property: &Value) -> bool {
    let is_scalar = |name: &Value| matches!(name.as_str(), Some("string" | "integer" | "boolean"));
    match &property["type"] {
        Value::Array(names) => names.iter().all(|name| is_scalar(name) || name == "null"),
        name => is_scalar(name),
    }
}

fn has_header_keyword(schema: &Value) -> bool {
    match schema {
        Value::Object(fields) => {
            fields.get(HEADER_KEYWORD).is_some_and(Value::is_string) || fields.values().any(has_header_keyword)
        }
        Value::Array(items) => items.iter().any(has_header_keyword),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_that_a_header_would_change_goes_in_base64() {
        let encoded = ["a b", " a", "é"].map(|text| encode_text(text).unwrap());
        assert_eq!(encoded, ["a b", "=?base64?IGE=?=", "=?base64?w6k=?="]);
    }

    #[test]
    fn the_keyword_is_taken_out_of_the_schema() {
        let mut schema = json!({"properties": {"region": {"type": "string", HEADER_KEYWORD: "Region"}}});
        let header = HeaderName::from_static("mcp-param-region");
        let expected = MirroredArgument { header, path: vec!["region".to_owned()] };
        assert_eq!(take_mirrored_arguments(&mut schema), Ok(vec![expected]));
        assert_eq!(schema, json!({"properties": {"region": {"type": "string"}}}));
    }

    #[test]
    fn an_object_cannot_be_mirrored() {
        let mut schema = json!({"properties": {"filter": {"type": "object", HEADER_KEYWORD: "Filter"}}});
        assert_eq!(take_mirrored_arguments(&mut schema), Err("The x-mcp-header of filter is not valid.".to_owned()));
    }
}
