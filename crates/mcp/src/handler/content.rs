//! Spells what the gate presents as MCP's blocks, contents and messages.

use guichet_core::tool::output::{Body, Media, Part};
use guichet_gate::output::Presented;
use rmcp::model::{ContentBlock, PromptMessage, ResourceContents, Role};
use serde_json::{Value, json};

fn parts(Presented { text, media, parts, .. }: Presented) -> Vec<Part> {
    let bodies = [Body::Text(text)].into_iter().chain(media.into_iter().map(Body::Media));
    if parts.is_empty() {
        bodies.map(|body| Part { body, is_the_assistants: false, frame: Value::Null }).collect()
    } else {
        parts
    }
}

pub(crate) fn blocks(presented: Presented) -> Vec<ContentBlock> {
    parts(presented).into_iter().map(block).collect()
}

pub(crate) fn messages(presented: Presented) -> Vec<PromptMessage> {
    let message =
        |part: Part| PromptMessage::new(if part.is_the_assistants { Role::Assistant } else { Role::User }, block(part));
    parts(presented).into_iter().map(message).collect()
}

pub(crate) fn contents(presented: Presented, uri: &str) -> Vec<ResourceContents> {
    let contents = |part: Part| match framed(&part) {
        Some(ContentBlock::Resource(embedded)) => embedded.resource,
        _ => plain_contents(part.body, uri),
    };
    parts(presented).into_iter().map(contents).collect()
}

fn plain_contents(body: Body, uri: &str) -> ResourceContents {
    match body {
        Body::Text(text) => ResourceContents::text(text, uri),
        Body::Media(Media { mime_type, base64 }) => ResourceContents::blob(base64, uri).with_mime_type(mime_type),
    }
}

fn block(part: Part) -> ContentBlock {
    match (framed(&part), part.body) {
        (Some(block), _) => block,
        (None, Body::Text(text)) => ContentBlock::text(text),
        (None, Body::Media(it)) if it.mime_type.starts_with("image/") => ContentBlock::image(it.base64, it.mime_type),
        (None, Body::Media(it)) if it.mime_type.starts_with("audio/") => ContentBlock::audio(it.base64, it.mime_type),
        (None, file) => ContentBlock::resource(plain_contents(file, "guichet://media")),
    }
}

/// The block as its upstream gave it, if that is a valid one.
fn framed(Part { body, frame, .. }: &Part) -> Option<ContentBlock> {
    let kind = frame["type"].as_str()?;
    let mut block = frame.clone();
    let holder = if kind == "resource" { block.get_mut("resource")? } else { &mut block }.as_object_mut()?;
    holder.retain(|key, _| !["text", "data", "blob"].contains(&key.as_str()));
    match body {
        Body::Text(_) if kind == "resource_link" => {}
        Body::Text(text) => drop(holder.insert("text".to_owned(), json!(text))),
        Body::Media(Media { mime_type, base64 }) => {
            let key = if kind == "resource" { "blob" } else { "data" };
            holder.extend([(key.to_owned(), json!(base64)), ("mimeType".to_owned(), json!(mime_type))]);
        }
    }
    serde_json::from_value(block).ok()
}
