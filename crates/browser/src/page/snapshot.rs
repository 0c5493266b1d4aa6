//! Reads a page's outline a budget at a time, going into each frame where it stands.

use guichet_core::error::ToolError;
use serde::Deserialize;
use serde_json::json;

use super::{
    Page,
    page_error::{PageError, PageResult},
    target::Target,
};

/// A snapshot that stopped at its budget.
pub(crate) struct Reading {
    number: u64,
    /// The frames that are being read, outermost first.
    frames: Vec<Place>,
    /// The last part and the cursor that gave it, in case that reply was lost.
    last: (Option<String>, Part),
}

struct Place {
    frame: String,
    depth: usize,
    /// Where to begin, until the frame's first lines have been read.
    start: Option<Target>,
}

#[derive(Clone, Default)]
pub(crate) struct Part {
    pub(crate) text: String,
    pub(crate) cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lines {
    text: String,
    is_done: bool,
    frame: Option<String>,
    depth: Option<usize>,
}

impl Page {
    pub(crate) async fn snapshot(&mut self, target: &Target, cursor: Option<&str>, budget: usize) -> PageResult<Part> {
        let previous = self.turn.as_mut().and_then(|memory| memory.reading.take());
        let number = previous.as_ref().map_or(0, |reading| reading.number) + 1;
        let (mut frames, part) = match (cursor, previous) {
            (None, _) => (vec![Place { frame: self.frame_of(target)?, depth: 0, start: Some(target.clone()) }], None),
            (Some(_), Some(reading)) if reading.last.1.cursor.as_deref() == cursor => (reading.frames, None),
            (Some(_), Some(reading)) if reading.last.0.as_deref() == cursor => (reading.frames, Some(reading.last.1)),
            (Some(_), previous) => {
                self.remember(previous);
                return Err(ToolError::failed("That cursor is not this tab's latest. Call snapshot without it.").into());
            }
        };
        let part = match part {
            Some(part) => self.check_listed(self.main_frame()).map(|()| part)?,
            None => {
                let text = self.read_on(&mut frames, budget).await?;
                let is_of_the_page = !target.is_given() && self.frame_of(target)? == self.main_frame();
                self.note_read(&text, cursor.is_some(), is_of_the_page, frames.is_empty());
                Part { text, cursor: (!frames.is_empty()).then(|| format!("c{number}")) }
            }
        };
        self.remember(Some(Reading { number, frames, last: (cursor.map(str::to_owned), part.clone()) }));
        Ok(part)
    }

    /// The outline from its start, and whether that is all of it. It ends any reading by cursor.
    pub(super) async fn outline(&mut self, budget: usize) -> PageResult<(String, bool)> {
        self.remember(None);
        let mut frames = vec![Place { frame: self.main_frame().to_owned(), depth: 0, start: Some(Target::default()) }];
        Ok((self.read_on(&mut frames, budget).await?, frames.is_empty()))
    }

    fn remember(&mut self, reading: Option<Reading>) {
        if let Some(memory) = &mut self.turn {
            memory.reading = reading;
        }
    }

    async fn read_on(&self, frames: &mut Vec<Place>, budget: usize) -> PageResult<String> {
        let mut text = String::new();
        let mut used = 0;
        while let Some(place) = frames.last_mut() {
            let start = place.start.take();
            let indent = "  ".repeat(place.depth);
            let request = json!({"start": start, "depth": place.depth, "room": budget.saturating_sub(used), "mustAdvance": used == 0});
            let read = |_| async {
                let read = || self.script_with_refs::<Lines>(&place.frame, "nextLines", request.clone());
                if start.is_some() { self.uncovered(&place.frame, read).await } else { read().await }
            };
            let lines = match self.when_ready(&place.frame, &start.clone().unwrap_or_default(), read).await {
                Err(
                    page_error @ (PageError::Dialog(_)
                    | PageError::Crashed
                    | PageError::OutOfMemory
                    | PageError::Closed),
                ) => {
                    return Err(page_error);
                }
                Err(_) if place.depth > 0 => {
                    let text = format!("{indent}(not shown: this frame is blocked, or has not loaded)\n");
                    Lines { text, is_done: true, frame: None, depth: None }
                }
                lines => lines?,
            };
            text += &lines.text;
            used += lines.text.chars().count();
            match lines.frame.zip(lines.depth) {
                Some((frame, depth)) => frames.push(Place { frame, depth, start: Some(Target::default()) }),
                None if lines.is_done => drop(frames.pop()),
                None => break,
            }
        }
        Ok(text)
    }
}
