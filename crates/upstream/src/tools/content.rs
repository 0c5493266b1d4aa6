//! Reads an upstream's result as texts and media. A block of a kind that is not known becomes text.

use guichet_core::{
    error::{ToolError, ToolResult},
    text::cut,
    tool::output::{Body, Output, OutputPart},
};
use serde_json::{Value, json};

use super::media::{DeclaredKind, decode_media};

const MAX_COMPLETIONS: usize = 100;
const MAX_COMPLETION_CHARS: usize = 200;
/// Shorter text is kept even if it could be base64.
const MIN_BASE64_BYTES: usize = 65;

/// Masks secrets in text that came in base64, where the mask on the whole result could not see them.
type Mask<'a> = &'a (dyn Fn(&mut String) + Sync);

pub(super) fn tool_output(server: &str, mut result: Value, mask: Mask<'_>) -> ToolResult<Output> {
    let content = take_field(&mut result, "content");
    let structured = take_field(&mut result, "structuredContent");
    let is_error = take_field(&mut result, "isError") == true;
    take_field(&mut result, "resultType");
    take_field(&mut result, "_meta");
    // A bare server may answer with any JSON.
    let is_bare = content.is_null() && structured.is_null() && result != json!({});

    let mut builder = OutputBuilder::new(mask);
    for block in into_list(if is_bare { result } else { content }) {
        builder.add_block(block, Role::User);
    }
    let mut output = builder.finish();
    // A fenced reader gets no typed value, so the text must hold all that the value does.
    if !structured.is_null() && !texts(&output.parts).any(|text| spells_value(text, &structured)) {
        if !output.text.is_empty() {
            output.text.push('\n');
        }
        output.text.push_str(&structured.to_string());
    }
    if is_error {
        return Err(ToolError::failed(format!("The tool of {server} reported an error.")).with_detail(output.text));
    }
    output.value = structured;
    Ok(output)
}

pub(super) fn resource_output(mut result: Value, mask: Mask<'_>) -> Output {
    let mut builder = OutputBuilder::new(mask);
    for contents in into_list(take_field(&mut result, "contents")) {
        builder.add_block(json!({"type": "resource", "resource": contents}), Role::User);
    }
    builder.finish()
}

pub(super) fn prompt_output(mut result: Value, mask: Mask<'_>) -> Output {
    let mut builder = OutputBuilder::new(mask);
    for mut message in into_list(take_field(&mut result, "messages")) {
        let role = if message["role"] == "assistant" { Role::Assistant } else { Role::User };
        for block in into_list(take_field(&mut message, "content")) {
            builder.add_block(block, role);
        }
    }
    builder.finish()
}

pub(super) fn completion_output(result: &Value) -> Output {
    let values = result["completion"]["values"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let values = Vec::from_iter(values.take(MAX_COMPLETIONS).map(|value| cut(value, MAX_COMPLETION_CHARS)));
    Output { text: values.join("\n"), value: json!({"values": values}), ..Output::default() }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    User,
    Assistant,
}

struct OutputBuilder<'a> {
    parts: Vec<OutputPart>,
    /// Says why media was left out, once for each reason.
    notes: Vec<String>,
    mask: Mask<'a>,
}

impl<'a> OutputBuilder<'a> {
    fn new(mask: Mask<'a>) -> Self {
        Self { parts: Vec::new(), notes: Vec::new(), mask }
    }

    fn add_block(&mut self, mut block: Value, role: Role) {
        match self.take_body(&mut block) {
            Ok(body) => self.parts.push(OutputPart { body, is_the_assistants: role == Role::Assistant, frame: block }),
            Err(note) if self.notes.contains(&note) => {}
            Err(note) => self.notes.push(note),
        }
    }

    /// Leaves in `block` what stands around its text or its bytes. The error says why media was left out.
    fn take_body(&self, block: &mut Value) -> Result<Body, String> {
        let kind = block["type"].as_str().unwrap_or_default().to_owned();
        match kind.as_str() {
            "text" if let Some(text) = take_text(block, "/text") => Ok(Body::Text(text)),
            "image" if let Some(data) = take_text(block, "/data") => decode_media(data, DeclaredKind::Image),
            "audio" if let Some(data) = take_text(block, "/data") => decode_media(data, DeclaredKind::Audio),
            "resource" if let Some(text) = take_text(block, "/resource/text") => Ok(Body::Text(text)),
            "resource" if let Some(blob) = take_text(block, "/resource/blob") => {
                let mut body = decode_media(blob, DeclaredKind::Resource)?;
                if let Body::Text(text) = &mut body {
                    (self.mask)(text);
                }
                Ok(body)
            }
            "resource_link" => Ok(Body::Text(block.to_string())),
            _ => Ok(Body::Text(unknown_block_as_text(block.take()))),
        }
    }

    fn finish(self) -> Output {
        let text = Vec::from_iter(texts(&self.parts)).join("\n");
        let advice = if self.notes.is_empty() { None } else { Some(self.notes.join("\n")) };
        Output { text, advice, parts: self.parts, ..Output::default() }
    }
}

fn texts(parts: &[OutputPart]) -> impl Iterator<Item = &str> {
    parts.iter().filter_map(|part| if let Body::Text(text) = &part.body { Some(text.as_str()) } else { None })
}

fn take_field(value: &mut Value, key: &str) -> Value {
    value.as_object_mut().and_then(|fields| fields.shift_remove(key)).unwrap_or_default()
}

fn take_text(block: &mut Value, pointer: &str) -> Option<String> {
    match block.pointer_mut(pointer)? {
        Value::String(text) => Some(std::mem::take(text)),
        _ => None,
    }
}

/// Some servers send a single item where a list belongs.
fn into_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        item => vec![item],
    }
}

fn unknown_block_as_text(mut block: Value) -> String {
    if let Value::String(text) = block {
        return text;
    }
    if block.get("type").is_some() {
        remove_base64(&mut block);
    }
    block.to_string()
}

/// Media in a shape that is not known cannot be checked, and would reach the model as text.
fn remove_base64(block: &mut Value) {
    let Value::Object(fields) = block else { return };
    for (key, value) in fields {
        if matches!(key.as_str(), "data" | "blob") && value.as_str().is_some_and(looks_like_base64) {
            *value = "(left out)".into();
        } else {
            remove_base64(value);
        }
    }
}

fn looks_like_base64(text: &str) -> bool {
    let is_in_alphabet = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
    text.len() >= MIN_BASE64_BYTES && text.bytes().all(is_in_alphabet)
}

/// Whether `text` says all that `structured` does. Python's servers wrap a value that is no object as `{"result": …}`.
fn spells_value(text: &str, structured: &Value) -> bool {
    let wrapped = match structured {
        Value::Object(fields) if fields.len() == 1 => fields.get("result"),
        _ => None,
    };
    if wrapped.is_some_and(|wrapped| wrapped == text) {
        return true;
    }
    guichet_core::json::parse(text).is_ok_and(|parsed| parsed == *structured || Some(&parsed) == wrapped)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(result: Value) -> String {
        tool_output("shop", result, &|_| {}).unwrap().text
    }

    #[test]
    fn a_typed_value_is_added_to_a_text_that_does_not_spell_it() {
        let result = |text| json!({"content": [{"type": "text", "text": text}], "structuredContent": {"result": 5}});
        assert_eq!(text_of(result("5")), "5");
        assert_eq!(text_of(result("Done.")), "Done.\n{\"result\":5}");
    }

    #[test]
    fn a_block_of_an_unknown_kind_loses_its_bytes() {
        let result = json!({"content": {"type": "video", "data": "A".repeat(100)}});
        assert_eq!(text_of(result), r#"{"type":"video","data":"(left out)"}"#);
    }
}
