//! `guichet call` calls one tool as the operator, through the running server.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    names::ConversationId,
    spec::Arguments,
    tool::{
        call::Progress,
        output::{Body, Media},
    },
};
use serde_json::json;

use super::CommandContext;
use crate::{
    cli::CallArgs,
    control::{
        client,
        protocol::{CallEvent, CallResponse, CallStatus, CallTool, GetStatus},
    },
    terminal::{print_json, print_line, print_note},
};

pub(crate) async fn run(context: &CommandContext, args: CallArgs) -> anyhow::Result<()> {
    let arguments = parse_arguments(&args.arguments)?;
    let mut result = call_tool(context, args.conversation, args.tool, arguments, |_| Ok(())).await?;
    if result.status != CallStatus::Done {
        if args.json
            && let Some(value) = &result.value
        {
            print_json(value)?;
        }
        bail!(result.text);
    }
    merge_parts(&mut result);
    save_image(result.media.first(), args.output.as_deref())?;
    if args.json {
        print_json(&result.value.unwrap_or_else(|| json!({"text": result.text})))
    } else {
        print_line(result.text)
    }
}

pub(super) fn parse_arguments(json: &str) -> anyhow::Result<Arguments> {
    serde_json::from_str(json).map_err(|error| {
        anyhow!("The arguments are not a JSON object: {error}. Write them like '{{\"url\": \"https://example.com\"}}'.")
    })
}

pub(super) async fn call_tool(
    context: &CommandContext,
    conversation: ConversationId,
    tool: String,
    arguments: Arguments,
    mut on_progress: impl FnMut(Progress) -> anyhow::Result<()>,
) -> anyhow::Result<CallResponse> {
    let folder = context.trusted_folder().await?;
    let project = context.ask(GetStatus).await?.require_project(&folder)?.name.clone();
    let request = CallTool { project, conversation, tool, arguments };
    let mut events = client::send(&context.home.control_socket(), request).await?;
    loop {
        match events.next().await? {
            CallEvent::Progress(progress) => on_progress(progress)?,
            CallEvent::End(result) => return Ok(result),
        }
    }
}

/// Moves the parts of a result that has several into its text and its media.
fn merge_parts(result: &mut CallResponse) {
    for part in std::mem::take(&mut result.parts) {
        match part.body {
            Body::Text(text) if result.text.is_empty() => result.text = text,
            Body::Text(text) => result.text += &format!("\n{text}"),
            Body::Media(media) => result.media.push(media),
        }
    }
}

fn save_image(image: Option<&Media>, file: Option<&Path>) -> anyhow::Result<()> {
    match (image, file) {
        (Some(image), Some(file)) => {
            let bytes = BASE64_STANDARD.decode(&image.base64)?;
            std::fs::write(file, bytes).with_context(|| format!("{} cannot be written", file.display()))?;
        }
        (None, Some(_)) => print_note("The result has no image, so no file was written."),
        (Some(_), None) => print_note("The result has an image. To save it, add --output FILE."),
        (None, None) => {}
    }
    Ok(())
}
