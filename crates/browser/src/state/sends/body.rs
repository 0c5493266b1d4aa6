//! Reads the body of a send into fields: a form in either encoding, or JSON.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::{Map, Value};

use super::graphql;
use crate::cdp::network::{PostDataEntry, Request};

/// Stands for a part that Chromium does not give, such as a file on the disk.
const WITHHELD: &[u8] = b"\xff(withheld)\xff";
/// A longer text could hold millions of fields, each of which takes far more memory than its bytes.
const MAX_PARSED_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq)]
pub(super) enum Body {
    Empty,
    Fields(Value),
    Text(String),
    /// JSON that would not be the same if it were read into fields.
    Ambiguous(String),
    /// A text that is too long to be read into fields.
    Oversized(String),
    Unreadable,
}

impl Body {
    pub(super) fn read(request: &Request) -> Self {
        let Some(entries) = &request.post_data_entries else {
            return if request.has_post_data { Self::Unreadable } else { Self::Empty };
        };
        let decode = |entry: &PostDataEntry| BASE64_STANDARD.decode(entry.bytes.as_ref()?).ok();
        let bytes = Vec::from_iter(entries.iter().flat_map(|entry| decode(entry).unwrap_or_else(|| WITHHELD.to_vec())));
        Self::parse(bytes, request.headers.get("content-type").unwrap_or_default())
    }

    fn parse(bytes: Vec<u8>, content_type: &str) -> Self {
        let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        if bytes.is_empty() {
            return Self::Empty;
        }
        if kind == "multipart/form-data"
            && let Some(fields) = multipart_fields(&bytes, content_type)
        {
            return Self::Fields(fields);
        }
        let Ok(text) = String::from_utf8(bytes) else { return Self::Unreadable };
        if text.len() > MAX_PARSED_BYTES {
            return Self::Oversized(text);
        }
        // Pages send JSON under any type, to spare themselves a preflight.
        match serde_json::from_str(&text) {
            Ok(fields @ (Value::Object(_) | Value::Array(_))) if is_faithful(&fields, &text) => Self::Fields(fields),
            Ok(Value::Object(_) | Value::Array(_)) => Self::Ambiguous(text),
            _ if kind == "application/x-www-form-urlencoded" => Self::Fields(fields_of(text.as_bytes())),
            _ => Self::Text(text),
        }
    }

    pub(super) fn fields(&self) -> Option<&Value> {
        if let Self::Fields(fields) = self { Some(fields) } else { None }
    }

    pub(super) fn graphql_operations(&self) -> Vec<String> {
        match self {
            Self::Fields(fields) => graphql::operations(fields),
            Self::Text(text) | Self::Ambiguous(text) => graphql::operations_in_document(text),
            Self::Empty | Self::Oversized(_) | Self::Unreadable => Vec::new(),
        }
    }
}

/// Whether no field and no digit of `json` was lost in reading it.
fn is_faithful(read: &Value, json: &str) -> bool {
    static STRINGS_AND_SPACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|\s+"#).expect("a valid pattern"));
    let skeleton = |json: &str| STRINGS_AND_SPACES.replace_all(json.as_bytes(), b"").into_owned();
    skeleton(json) == skeleton(&read.to_string())
}

/// Reads the fields of a query, or of a form that is encoded as one.
pub(super) fn fields_of(encoded: &[u8]) -> Value {
    group_by_name(url::form_urlencoded::parse(encoded).into_owned())
}

/// A name that comes several times gets a list, so that no value hides another.
fn group_by_name(pairs: impl IntoIterator<Item = (String, String)>) -> Value {
    let mut fields = Map::new();
    for (name, value) in pairs {
        match fields.get_mut(&name) {
            None => {
                fields.insert(name, value.into());
            }
            Some(Value::Array(values)) => values.push(value.into()),
            Some(first) => *first = vec![first.take(), value.into()].into(),
        }
    }
    fields.into()
}

/// Returns nothing unless every byte of the body belongs to a part.
fn multipart_fields(body: &[u8], content_type: &str) -> Option<Value> {
    let boundary = content_type.split_once("boundary=")?.1.split(';').next()?.trim().trim_matches('"');
    let delimiter = Regex::new(&format!(r"(?:\A|\r\n)--{}", regex::escape(boundary))).ok()?;
    let pieces = Vec::from_iter(delimiter.split(body));
    let [b"", parts @ .., b"--" | b"--\r\n"] = &pieces[..] else { return None };
    Some(group_by_name(parts.iter().map(|part| read_part(part)).collect::<Option<Vec<_>>>()?))
}

fn read_part(part: &[u8]) -> Option<(String, String)> {
    let end_of_head = part.windows(4).position(|bytes| bytes == b"\r\n\r\n")?;
    let head = String::from_utf8_lossy(&part[..end_of_head]);
    let content = &part[end_of_head + 4..];
    let parameter = |name: &str| Some(head.split_once(&format!("; {name}=\""))?.1.split_once('"')?.0.to_owned());
    let value = match parameter("filename") {
        None if content.len() > MAX_PARSED_BYTES => return None,
        None => String::from_utf8_lossy(content).into_owned(),
        Some(file) if file.is_empty() && content.is_empty() => "(no file)".to_owned(),
        Some(file) if content == WITHHELD => format!("(the file {file})"),
        Some(file) => format!("(the file {file}, {} bytes)", content.len()),
    };
    Some((parameter("name")?, value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MULTIPART: &str = "multipart/form-data; boundary=--x";

    #[test]
    fn each_encoding_is_read_into_fields_and_anything_else_is_shown_as_it_is() {
        let part =
            |head: &str, content: &str| format!("----x\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n");
        let parts = part("name=\"a\"", "1\r\n2") + &part("name=\"f\"; filename=\"b.txt\"", "abc") + "----x--\r\n";
        let trailed = format!("{parts}to=eve");
        let cases = [
            (
                "application/x-www-form-urlencoded; charset=UTF-8",
                "a=1+2&b=%C3%A9&a=3",
                Body::Fields(json!({"a": ["1 2", "3"], "b": "é"})),
            ),
            ("text/plain", r#"{"a": [1]}"#, Body::Fields(json!({"a": [1]}))),
            (MULTIPART, &parts, Body::Fields(json!({"a": "1\r\n2", "f": "(the file b.txt, 3 bytes)"}))),
            (MULTIPART, &trailed, Body::Text(trailed.clone())),
            ("application/json", "{broken", Body::Text("{broken".to_owned())),
            ("", "", Body::Empty),
        ];
        for (content_type, body, expected) in cases {
            assert_eq!(Body::parse(body.into(), content_type), expected, "{body}");
        }
    }

    #[test]
    fn a_long_text_is_not_read_into_fields_but_an_upload_is() {
        let long = format!("[{}0]", "0,".repeat(MAX_PARSED_BYTES / 2));
        let part = |head: &str| format!("----x\r\nContent-Disposition: form-data; {head}\r\n\r\n{long}\r\n----x--");
        let form = "application/x-www-form-urlencoded";
        for (content_type, body) in [("", long.clone()), (form, long.clone()), (MULTIPART, part("name=\"a\""))] {
            assert!(matches!(Body::parse(body.into(), content_type), Body::Oversized(_)), "{content_type}");
        }
        let upload = Body::parse(part("name=\"a\"; filename=\"b\"").into(), MULTIPART);
        assert_eq!(upload, Body::Fields(json!({"a": "(the file b, 4194307 bytes)"})));
    }

    #[test]
    fn a_body_that_chromium_withholds_is_not_taken_for_an_empty_one() {
        for entries in [Value::Null, json!([{}])] {
            let request =
                json!({"url": "", "method": "POST", "headers": {}, "hasPostData": true, "postDataEntries": entries});
            assert_eq!(Body::read(&serde_json::from_value(request).unwrap()), Body::Unreadable);
        }
    }
}
