//! Reads an upstream's result as texts and media. A block of a kind that is not known becomes text.

use guichet_core::{
    error::{ToolError, ToolResult},
    text::cut,
    tool::output::{Body, Output, Part},
};
use serde_json::{Value, json};

use crate::media::admit;

const MAX_COMPLETIONS: usize = 100;

/// For text that came in base64.
type Mask<'a> = &'a (dyn Fn(&mut String) + Sync);

struct Reading<'a> {
    parts: Vec<Part>,
    /// Why media was left out.
    notes: Vec<String>,
    mask: Mask<'a>,
}

fn take(value: &mut Value, key: &str) -> Value {
    value.as_object_mut().and_then(|fields| fields.shift_remove(key)).unwrap_or_default()
}

fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

pub(crate) fn of_tool(server: &str, mut result: Value, mask: Mask<'_>) -> ToolResult<Output> {
    let mut reading = Reading { parts: Vec::new(), notes: Vec::new(), mask };
    let content = take(&mut result, "content");
    let structured = take(&mut result, "structuredContent");
    let is_error = take(&mut result, "isError") == true;
    let _ = [take(&mut result, "resultType"), take(&mut result, "_meta")];
    // A bare server may answer with any JSON.
    let is_bare = content.is_null() && structured.is_null() && result != json!({});
    items(if is_bare { result } else { content }).into_iter().for_each(|block| reading.block(block, false));

    // A fenced reader gets no typed value, so the text must hold all that it does.
    let says_it = |part: &Part| matches!(&part.body, Body::Text(text) if says(text, &structured));
    let missing = (!structured.is_null() && !reading.parts.iter().any(says_it)).then(|| structured.to_string());
    let mut output = reading.finish(structured);
    if let Some(json) = missing {
        output.text = if output.text.is_empty() { json } else { format!("{}\n{json}", output.text) };
    }
    if is_error {
        Err(ToolError::failed(format!("The tool of {server} reported an error.")).with_detail(output.text))
    } else {
        Ok(output)
    }
}

pub(crate) fn of_resource(mut result: Value, mask: Mask<'_>) -> Output {
    let mut reading = Reading { parts: Vec::new(), notes: Vec::new(), mask };
    for contents in items(take(&mut result, "contents")) {
        reading.block(json!({"type": "resource", "resource": contents}), false);
    }
    reading.finish(Value::Null)
}

pub(crate) fn of_prompt(mut result: Value, mask: Mask<'_>) -> Output {
    let mut reading = Reading { parts: Vec::new(), notes: Vec::new(), mask };
    for mut message in items(take(&mut result, "messages")) {
        let is_the_assistants = message["role"] == "assistant";
        items(take(&mut message, "content")).into_iter().for_each(|block| reading.block(block, is_the_assistants));
    }
    reading.finish(Value::Null)
}

pub(crate) fn of_completion(result: &Value) -> Output {
    let values = result["completion"]["values"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let values = Vec::from_iter(values.take(MAX_COMPLETIONS).map(|value| cut(value, 200)));
    Output { text: values.join("\n"), value: json!({"values": values}), ..Output::default() }
}

/// Media in a shape that is not known cannot be checked, and would reach the model as text.
fn drop_bytes(block: &mut Value) {
    let is_base64 =
        |text: &str| text.len() > 64 && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"+/=\r\n".contains(&c));
    for (key, value) in block.as_object_mut().into_iter().flatten() {
        match value.as_str() {
            Some(text) if matches!(key.as_str(), "data" | "blob") && is_base64(text) => *value = "(left out)".into(),
            _ => drop_bytes(value),
        }
    }
}

/// Python's servers wrap a value that is no object as `{"result": …}`.
fn says(text: &str, structured: &Value) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    wrapped.is_some_and(|it| it == text)
        || serde_json::from_str::<Value>(text).is_ok_and(|it| it == *structured || Some(&it) == wrapped)
}

impl Reading<'_> {
    fn block(&mut self, mut block: Value, is_the_assistants: bool) {
        let kind = block["type"].as_str().unwrap_or_default().to_owned();
        let mut text_at = |pointer: &str| match block.pointer_mut(pointer) {
            Some(Value::String(text)) => Some(std::mem::take(text)),
            _ => None,
        };
        let body = match kind.as_str() {
            "text" if let Some(text) = text_at("/text") => Ok(Body::Text(text)),
            "image" | "audio" if let Some(data) = text_at("/data") => admit(data, Some(&kind)),
            "resource" if let Some(text) = text_at("/resource/text") => Ok(Body::Text(text)),
            "resource" if let Some(blob) = text_at("/resource/blob") => admit(blob, None).map(|mut body| {
                if let Body::Text(text) = &mut body {
                    (self.mask)(text);
                }
                body
            }),
            "resource_link" => Ok(Body::Text(block.to_string())),
            _ => match std::mem::take(&mut block) {
                Value::String(text) => Ok(Body::Text(text)),
                mut unknown => {
                    if unknown.get("type").is_some() {
                        drop_bytes(&mut unknown);
                    }
                    Ok(Body::Text(unknown.to_string()))
                }
            },
        };
        match body {
            Ok(body) => self.parts.push(Part { body, is_the_assistants, frame: block }),
            Err(note) if self.notes.contains(&note) => {}
            Err(note) => self.notes.push(note),
        }
    }

    fn finish(self, value: Value) -> Output {
        let texts = self
            .parts
            .iter()
            .filter_map(|part| if let Body::Text(text) = &part.body { Some(text.as_str()) } else { None });
        let text = Vec::from_iter(texts).join("\n");
        let advice = (!self.notes.is_empty()).then(|| self.notes.join("\n"));
        Output { value, text, advice, parts: self.parts, ..Output::default() }
    }
}
