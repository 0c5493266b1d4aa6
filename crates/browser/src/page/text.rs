//! Reads a page's text, with that of each frame where the frame stands.

use guichet_core::error::ToolResult;
use serde::Deserialize;
use serde_json::json;

use super::{Page, page_error::PageError, target::Target};

/// Our script takes it out of the page's own text.
const FRAME_MARK: char = '\0';

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PageText {
    pub(crate) text: String,
    /// One for each mark in the text.
    frames: Vec<String>,
    /// Whether a list or an editor in it is drawn only in part.
    pub(crate) is_partial: bool,
}

impl Page {
    /// `function` names the writer in our script.
    pub(crate) async fn read_text(&self, target: &Target, function: &str) -> ToolResult<PageText> {
        let outer = self.read(target, function, json!(target)).await?;
        self.with_frames(outer, function).await
    }

    async fn with_frames(&self, outer: PageText, function: &str) -> ToolResult<PageText> {
        if outer.frames.is_empty() {
            return Ok(outer);
        }
        let mut whole = PageText { is_partial: outer.is_partial, ..PageText::default() };
        let mut frames = outer.frames.iter();
        for piece in outer.text.split(FRAME_MARK) {
            whole.text += piece;
            let Some(frame) = frames.next() else { continue };
            let read = || self.script(frame, function, json!(Target::default()));
            let inner = match self.uncovered(frame, read).await {
                // As a snapshot shows, a frame can be blocked or not loaded.
                Err(PageError::Other(_) | PageError::Replaced | PageError::Stalled) => continue,
                inner => Box::pin(self.with_frames(inner?, function)).await?,
            };
            whole.text += &inner.text;
            whole.is_partial |= inner.is_partial;
        }
        Ok(whole)
    }
}
