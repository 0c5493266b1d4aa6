//! Spells what the gate presents as MCP's blocks, contents and messages.

use guichet_core::tool::output::{Body, Media, OutputPart};
use guichet_gate::output::{CallResponse, CallStatus};
use rmcp::model::{CallToolResult, ContentBlock, PromptMessage, ResourceContents, Role};
use serde_json::{Value, json};

/// These fields of a block hold its body.
const BODY_FIELDS: [&str; 3] = ["text", "data", "blob"];

pub(super) fn to_tool_result(mut response: CallResponse) -> CallToolResult {
    let value = response.value.take();
    let is_done = response.status == CallStatus::Done;
    let mut result = CallToolResult::success(into_parts(response).into_iter().map(to_block).collect());
    result.structured_content = value;
    result.is_error = Some(!is_done);
    result
}

pub(super) fn to_prompt_messages(response: CallResponse) -> Vec<PromptMessage> {
    let to_message = |part: OutputPart| {
        let role = if part.is_the_assistants { Role::Assistant } else { Role::User };
        PromptMessage::new(role, to_block(part))
    };
    into_parts(response).into_iter().map(to_message).collect()
}

pub(super) fn to_resource_contents(response: CallResponse, uri: &str) -> Vec<ResourceContents> {
    let to_contents = |part: OutputPart| match restore_upstream_block(&part) {
        Some(ContentBlock::Resource(embedded)) => embedded.resource,
        _ => plain_contents(part.body, uri),
    };
    into_parts(response).into_iter().map(to_contents).collect()
}

fn into_parts(CallResponse { text, media, parts, .. }: CallResponse) -> Vec<OutputPart> {
    if !parts.is_empty() {
        return parts;
    }
    let bodies = [Body::Text(text)].into_iter().chain(media.into_iter().map(Body::Media));
    bodies.map(|body| OutputPart { body, is_the_assistants: false, frame: Value::Null }).collect()
}

fn plain_contents(body: Body, uri: &str) -> ResourceContents {
    match body {
        Body::Text(text) => ResourceContents::text(text, uri),
        Body::Media(Media { mime_type, base64 }) => ResourceContents::blob(base64, uri).with_mime_type(mime_type),
    }
}

fn to_block(part: OutputPart) -> ContentBlock {
    if let Some(block) = restore_upstream_block(&part) {
        return block;
    }
    match part.body {
        Body::Text(text) => ContentBlock::text(text),
        Body::Media(media) if media.mime_type.starts_with("image/") => {
            ContentBlock::image(media.base64, media.mime_type)
        }
        Body::Media(media) if media.mime_type.starts_with("audio/") => {
            ContentBlock::audio(media.base64, media.mime_type)
        }
        file @ Body::Media(_) => ContentBlock::resource(plain_contents(file, "guichet://media")),
    }
}

/// Puts the body back in the frame that its upstream gave it, if that makes a valid block.
fn restore_upstream_block(OutputPart { body, frame, .. }: &OutputPart) -> Option<ContentBlock> {
    let kind = frame["type"].as_str()?;
    let mut block = frame.clone();
    let holder = if kind == "resource" { block.get_mut("resource")? } else { &mut block };
    let fields = holder.as_object_mut()?;
    fields.retain(|name, _| !BODY_FIELDS.contains(&name.as_str()));
    match body {
        Body::Text(_) if kind == "resource_link" => {}
        Body::Text(text) => {
            fields.insert("text".to_owned(), json!(text));
        }
        Body::Media(Media { mime_type, base64 }) => {
            let body_field = if kind == "resource" { "blob" } else { "data" };
            fields.insert(body_field.to_owned(), json!(base64));
            fields.insert("mimeType".to_owned(), json!(mime_type));
        }
    }
    serde_json::from_value(block).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_block(frame: Value) -> Value {
        json!(to_block(OutputPart { body: Body::Text("masked".to_owned()), is_the_assistants: false, frame }))
    }

    #[test]
    fn the_gates_text_replaces_any_that_the_frame_holds() {
        assert_eq!(
            text_block(json!({"type": "resource", "resource": {"uri": "file:///a", "text": "secret"}})),
            json!({"type": "resource", "resource": {"uri": "file:///a", "text": "masked"}})
        );
    }

    #[test]
    fn a_frame_of_an_unknown_type_gives_a_plain_block() {
        assert_eq!(text_block(json!({"type": "hologram"})), json!({"type": "text", "text": "masked"}));
    }
}
