//! Reads a page's outline a budget at a time, going into each frame where it stands.

use guichet_core::{error::ToolError, text::limit::TextLimit};
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::{self, PartKind};
use crate::{
    page::{
        Page,
        error::{PageError, PageResult},
        introductions::read_with_closed_roots,
        locator::Locator,
    },
    state::tab::snapshots::{OpenFrame, SnapshotPart, SnapshotProgress},
};

/// The next lines of one frame. They end with the frame, with the budget, or at a frame within it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lines {
    text: String,
    is_done: bool,
    frame: Option<String>,
    depth: Option<usize>,
}

pub(super) struct Outline {
    pub(super) text: String,
    pub(super) is_whole: bool,
}

/// Reads the first part of a snapshot, which stays within `budget`.
pub(crate) async fn start_snapshot(page: &mut Page, locator: &Locator, budget: TextLimit) -> PageResult<SnapshotPart> {
    let number = take_progress(page).map_or(0, |progress| progress.number) + 1;
    let frame = locator.frame(page)?;
    let is_of_the_page = !locator.is_given() && frame == page.main_frame();
    let mut open_frames = vec![OpenFrame { id: frame, depth: 0 }];
    let text = read_part(page, &mut open_frames, Some(locator.clone()), budget).await?;
    let kind = if is_of_the_page { PartKind::TopOfPage } else { PartKind::Element };
    changes::note_part_read(page, kind, &text, open_frames.is_empty());
    Ok(finish_part(page, number, open_frames, None, text))
}

/// Reads the part that `cursor` names. The last part can be asked for again, in case its reply was lost.
pub(crate) async fn continue_snapshot(page: &mut Page, cursor: &str, budget: TextLimit) -> PageResult<SnapshotPart> {
    match take_progress(page) {
        Some(progress) if progress.last_part.cursor.as_deref() == Some(cursor) => {
            let mut open_frames = progress.open_frames;
            let text = read_part(page, &mut open_frames, None, budget).await?;
            changes::note_part_read(page, PartKind::Continuation, &text, open_frames.is_empty());
            Ok(finish_part(page, progress.number + 1, open_frames, Some(cursor), text))
        }
        Some(progress) if progress.last_cursor.as_deref() == Some(cursor) => {
            page.check_listed(page.main_frame())?;
            let part = progress.last_part.clone();
            store_progress(page, Some(SnapshotProgress { number: progress.number + 1, ..progress }));
            Ok(part)
        }
        progress => {
            store_progress(page, progress);
            Err(ToolError::failed("That cursor is not this tab's latest. Call snapshot without it.").into())
        }
    }
}

/// Reads the outline from its start. This ends any reading by cursor.
pub(super) async fn read_outline(page: &mut Page, budget: TextLimit) -> PageResult<Outline> {
    store_progress(page, None);
    let mut open_frames = vec![OpenFrame { id: page.main_frame().to_owned(), depth: 0 }];
    let text = read_part(page, &mut open_frames, Some(Locator::default()), budget).await?;
    Ok(Outline { text, is_whole: open_frames.is_empty() })
}

fn take_progress(page: &mut Page) -> Option<SnapshotProgress> {
    page.snapshot_memory()?.progress.take()
}

fn store_progress(page: &mut Page, progress: Option<SnapshotProgress>) {
    if let Some(memory) = page.snapshot_memory() {
        memory.progress = progress;
    }
}

fn finish_part(
    page: &mut Page,
    number: u64,
    open_frames: Vec<OpenFrame>,
    cursor: Option<&str>,
    text: String,
) -> SnapshotPart {
    let next_cursor = if open_frames.is_empty() { None } else { Some(format!("c{number}")) };
    let part = SnapshotPart { text, cursor: next_cursor };
    let last_cursor = cursor.map(str::to_owned);
    store_progress(page, Some(SnapshotProgress { number, open_frames, last_cursor, last_part: part.clone() }));
    part
}

/// `start` says where to begin in the innermost frame. Without it, that frame goes on from where it stopped.
async fn read_part(
    page: &Page,
    open_frames: &mut Vec<OpenFrame>,
    mut start: Option<Locator>,
    budget: TextLimit,
) -> PageResult<String> {
    let mut text = String::new();
    let mut room = budget;
    while let Some(frame) = open_frames.last() {
        let request = json!({"start": start, "depth": frame.depth, "room": room, "mustAdvance": text.is_empty()});
        let lines = match read_lines(page, &frame.id, start.take(), request).await {
            Err(error @ (PageError::Dialog(_) | PageError::Crashed | PageError::OutOfMemory | PageError::Closed)) => {
                return Err(error);
            }
            Err(_) if frame.depth > 0 => {
                let indent = "  ".repeat(frame.depth);
                let text = format!("{indent}(not shown: this frame is blocked, or has not loaded)\n");
                Lines { text, is_done: true, frame: None, depth: None }
            }
            lines => lines?,
        };
        text += &lines.text;
        room = room.after(&lines.text);
        if let Some((id, depth)) = lines.frame.zip(lines.depth) {
            open_frames.push(OpenFrame { id, depth });
            start = Some(Locator::default());
        } else if lines.is_done {
            open_frames.pop();
        } else {
            break;
        }
    }
    Ok(text)
}

async fn read_lines(page: &Page, frame: &str, start: Option<Locator>, request: Value) -> PageResult<Lines> {
    let is_first_reading = start.is_some();
    let read = |_| async {
        let read = || page.call_script_with_refs::<Lines>(frame, "nextLines", request.clone());
        if is_first_reading { read_with_closed_roots(page, frame, read).await } else { read().await }
    };
    start.unwrap_or_default().retry_until_ready(page, frame, read).await
}
