//! `guichet call`.

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{spec::Arguments, tool::output::Body};
use guichet_gate::present;

use super::Place;
use crate::{
    cli::Call,
    terminal::{note, say, say_json},
};

pub(super) async fn run(
    place: &Place,
    Call { tool, arguments, conversation, json, output }: Call,
) -> anyhow::Result<()> {
    let arguments = read_arguments(&arguments)?;
    let mut presented = place.call(conversation, tool, arguments, |_| Ok(())).await?;
    if presented.status != present::Status::Done {
        presented.value.iter().filter(|_| json).try_for_each(say_json)?;
        bail!(presented.text);
    }

    for part in std::mem::take(&mut presented.parts) {
        match part.body {
            Body::Text(text) if presented.text.is_empty() => presented.text = text,
            Body::Text(text) => presented.text += &format!("\n{text}"),
            Body::Media(media) => presented.media.push(media),
        }
    }
    match (output, presented.media.first()) {
        (Some(file), Some(media)) => {
            let bytes = BASE64_STANDARD.decode(&media.base64)?;
            std::fs::write(&file, bytes).with_context(|| format!("{} cannot be written", file.display()))?;
        }
        (Some(_), None) => note("The result has no image, so no file was written."),
        (None, Some(_)) => note("The result has an image. To save it, add --output FILE."),
        (None, None) => {}
    }
    if json {
        say_json(&presented.value.unwrap_or_else(|| serde_json::json!({"text": presented.text})))
    } else {
        Ok(say(presented.text)?)
    }
}

pub(super) fn read_arguments(json: &str) -> anyhow::Result<Arguments> {
    serde_json::from_str(json).map_err(|error| {
        anyhow!("The arguments are not a JSON object: {error}. Write them like '{{\"url\": \"https://example.com\"}}'.")
    })
}
