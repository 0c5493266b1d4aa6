//! The headers in which the stateless era repeats parts of a request.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use serde_json::Value;

use crate::upstream_request::UpstreamRequest;

pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const MARK: &str = "x-mcp-header";

/// An argument that its tool's schema wants in a header too.
pub(crate) struct Mirrored {
    header: HeaderName,
    path: Vec<String>,
}

pub(crate) fn mirror(upstream_request: &UpstreamRequest<'_>, headers: &mut HeaderMap) {
    let named = match upstream_request.method {
        "tools/call" | "prompts/get" => upstream_request.params.get("name"),
        "resources/read" => upstream_request.params.get("uri"),
        _ => None,
    };
    let argument =
        |it: &Mirrored| it.path.iter().try_fold(upstream_request.params.get("arguments")?, |value, key| value.get(key));
    let arguments = upstream_request.mirrored.iter().map(|it| (it.header.clone(), argument(it)));
    headers.extend(encoded(upstream_request.method).map(|method| (METHOD, method)));
    headers.extend(arguments.chain([(NAME, named)]).filter_map(|(header, value)| match value? {
        Value::String(text) => Some((header, encoded(text)?)),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
        other => Some((header, encoded(&other.to_string())?)),
    }));
}

fn encoded(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    if is_plain { text.parse() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse() }.ok()
}

/// Takes the marks out of a schema: they are between us and the upstream. A mark that breaks the rules is an error.
pub(crate) fn take_marks(schema: &mut Value) -> Result<Vec<Mirrored>, String> {
    let mut found = Vec::new();
    take_from_properties(schema, &[], &mut found)?;
    if has_mark(schema) { Err(format!("It has {MARK} where none may stand.")) } else { Ok(found) }
}

fn take_from_properties(schema: &mut Value, above: &[String], found: &mut Vec<Mirrored>) -> Result<(), String> {
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let path = [above, std::slice::from_ref(name)].concat();
        if let Some(mark) = property.as_object_mut().and_then(|property| property.shift_remove(MARK)) {
            let is_plain = |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
            let has_plain_type = property["type"]
                .as_array()
                .map_or(is_plain(&property["type"]), |all| all.iter().all(|it| is_plain(it) || it == "null"));
            let header = mark.as_str().filter(|name| !name.is_empty() && has_plain_type);
            let header = header.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
            let header = header.filter(|header| found.iter().all(|other| other.header != *header));
            found.push(Mirrored {
                header: header.ok_or(format!("The {MARK} of {name} is not valid."))?,
                path: path.clone(),
            });
        }
        take_from_properties(property, &path, found)?;
    }
    Ok(())
}

fn has_mark(schema: &Value) -> bool {
    match schema {
        Value::Object(fields) => fields.get(MARK).is_some_and(Value::is_string) || fields.values().any(has_mark),
        Value::Array(items) => items.iter().any(has_mark),
        _ => false,
    }
}
