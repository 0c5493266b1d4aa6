//! Reads a page's text, with that of each frame where the frame stands.

use guichet_core::error::ToolResult;
use serde::Deserialize;
use serde_json::json;

use super::read;
use crate::page::{Page, introductions::read_with_closed_roots, locator::Locator};

/// Our script puts this where a frame stands, and takes it out of the page's own text.
const FRAME_MARK: char = '\0';

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PageText {
    pub(crate) text: String,
    /// There is a frame for each mark in the text.
    frames: Vec<String>,
    /// Whether a list or an editor in it is drawn only in part.
    pub(crate) is_partial: bool,
}

/// `function` names the writer in our script.
pub(crate) async fn read_text(page: &Page, locator: &Locator, function: &str) -> ToolResult<PageText> {
    let outer = read(page, locator, function, json!(locator)).await?;
    insert_frames(page, outer, function).await
}

async fn insert_frames(page: &Page, outer: PageText, function: &str) -> ToolResult<PageText> {
    if outer.frames.is_empty() {
        return Ok(outer);
    }
    let mut whole = PageText { is_partial: outer.is_partial, ..PageText::default() };
    let mut frames = outer.frames.iter();
    for piece in outer.text.split(FRAME_MARK) {
        whole.text += piece;
        let Some(frame) = frames.next() else { continue };
        let read = || page.call_script(frame, function, json!(Locator::default()));
        let inner = match read_with_closed_roots(page, frame, read).await {
            Err(error) if error.may_be_of_one_frame() => continue,
            inner => Box::pin(insert_frames(page, inner?, function)).await?,
        };
        whole.text += &inner.text;
        whole.is_partial |= inner.is_partial;
    }
    Ok(whole)
}
