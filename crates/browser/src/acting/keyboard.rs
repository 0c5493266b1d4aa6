//! Sends real key events, and finds where they would go.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    keys::{Chord, new_paragraph_events},
    pointer::{Point, PointerUse, frame_and_ancestors, to_window_point},
    send_input,
};
use crate::{
    cdp::{AnyCommand, input::InsertText},
    page::{Page, error::PageResult, introductions::introduce_frames, locator::Locator},
};

/// Only this many characters at the end of a text are typed key by key. The rest are inserted at once.
pub(super) const MAX_KEYSTROKES: usize = 200;
/// A rich editor is given time to draw each line of a text that has no more than this many.
const MAX_PACED_LINES: usize = 60;

/// The element that has the focus, and the frame that it is in.
pub(crate) struct Focus {
    pub(crate) frame: String,
    pub(crate) element: FocusedElement,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FocusedElement {
    /// If the element is a frame, the focus is within that.
    frame: Option<String>,
    pub(crate) description: String,
    /// Whether what is typed there is known to be no password.
    pub(crate) is_harmless: bool,
    pub(super) kind: FocusKind,
    /// Whether it is a field that holds nothing.
    pub(super) is_empty: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum FocusKind {
    Field,
    /// A grid's cell or a canvas, for example, may take keys though it is no field.
    Surface,
    Other,
}

pub(crate) async fn press(page: &Page, chord: &Chord) -> PageResult<()> {
    send_input(page, key_events(chord).collect()).await
}

/// Presses a key such as `Control+a`.
pub(crate) async fn press_named(page: &Page, name: &str) -> PageResult<()> {
    press(page, &Chord::parse(name)?).await
}

/// Presses Enter, and says what was done. In a text area, the key sends nothing unless the page makes it.
pub(crate) async fn press_enter_to_submit(page: &Page, frame: &str) -> PageResult<&'static str> {
    let count_lines = || page.call_script_after_input::<Option<usize>>(frame, "countFocusedLines", Value::Null);
    let lines_before = count_lines().await?.flatten();
    page.check_approved(frame)?;
    press_named(page, "Enter").await?;
    if lines_before.is_some() && count_lines().await?.flatten() > lines_before {
        return Ok("Pressed Enter, which added a line to the text area. To send its form, click the form's button.");
    }
    Ok("Pressed Enter.")
}

/// Inserts the text all at once, as an input method does.
pub(super) async fn insert_text(page: &Page, text: &str) -> PageResult<()> {
    send_input(page, vec![InsertText { text }.into()]).await
}

pub(super) async fn type_keys(page: &Page, text: &str) -> PageResult<()> {
    send_input(page, typing_events(text, MAX_KEYSTROKES)).await
}

/// Inserts all but the last character. One real key makes Chromium count the page as used by a person.
pub(super) async fn type_last_key(page: &Page, text: &str) -> PageResult<()> {
    send_input(page, typing_events(text, 1)).await
}

fn key_events(chord: &Chord) -> impl Iterator<Item = AnyCommand> + use<> {
    chord.events().into_iter().map(AnyCommand::from)
}

fn typing_events(text: &str, max_keystrokes: usize) -> Vec<AnyCommand> {
    let text = text.replace("\r\n", "\n");
    let first_keystroke = text.char_indices().rev().take(max_keystrokes).last().map_or(0, |(start, _)| start);
    let (inserted, keyed) = text.split_at(first_keystroke);
    let mut events = Vec::new();
    if !inserted.is_empty() {
        events.push(InsertText { text: inserted }.into());
    }
    for character in keyed.chars() {
        if character.is_control() {
            // The Enter key would send a half-written message, and the Tab key would leave the field.
            events.push(InsertText { text: &character.to_string() }.into());
        } else {
            events.extend(key_events(&Chord::of_character(character)));
        }
    }
    events
}

/// Gives a rich editor a paragraph for each line. Only the last word is typed key by key, since such an editor turns
/// the keys of "1. " or "- " into a list.
pub(super) async fn type_paragraphs(page: &Page, frame: &str, text: &str) -> PageResult<()> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (start, last_word) = text.split_at(text.rfind([' ', '\n']).map_or(0, |at| at + 1));
    let mut steps: Vec<Vec<AnyCommand>> = Vec::new();
    for (index, line) in start.split('\n').enumerate() {
        if index > 0 {
            steps.push(new_paragraph_events().map(AnyCommand::from).into());
        }
        if !line.is_empty() {
            steps.push(vec![InsertText { text: line }.into()]);
        }
    }
    if text.lines().count() > MAX_PACED_LINES {
        steps = vec![steps.concat()];
    }
    for step in steps {
        send_input(page, step).await?;
        if page.call_script_after_input::<()>(frame, "catchUp", Value::Null).await?.is_none() {
            return Ok(());
        }
    }
    type_keys(page, last_word).await
}

pub(crate) async fn find_focus(page: &Page) -> PageResult<Focus> {
    let mut frame = page.main_frame().to_owned();
    loop {
        introduce_frames(page, &frame).await?;
        let mut element: FocusedElement = page.call_script(&frame, "keyTarget", Value::Null).await?;
        match element.frame.take() {
            Some(inner) => frame = inner,
            None => return Ok(Focus { frame, element }),
        }
    }
}

/// Fails if something lies over the element or, if `locator` names none, over what has the focus in `frame`.
pub(crate) async fn check_uncovered(page: &Page, frame: &str, locator: &Locator) -> PageResult<()> {
    find_uncovered_point(page, frame, locator, "checkKeyTarget", &json!(locator)).await?;
    Ok(())
}

/// Calls a function that gives an uncovered point in `frame`, and checks that no frame around it covers that point.
pub(super) async fn find_uncovered_point(
    page: &Page,
    frame: &str,
    locator: &Locator,
    function: &str,
    request: &Value,
) -> PageResult<Option<Point>> {
    let frames = &frame_and_ancestors(page, frame);
    let find = |attempt| async move {
        let mut request = request.clone();
        request["mustScroll"] = (attempt > 0 && frames.len() > 1).into();
        let Some(point) = page.call_script(frame, function, request).await? else { return Ok(None) };
        to_window_point(page, frames, point, Some(PointerUse::Operate)).await.map(Some)
    };
    locator.retry_until_ready(page, frame, find).await
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "Input.dispatchKeyEvent";
    const INSERTION: &str = "Input.insertText";

    fn methods(text: &str) -> Vec<&'static str> {
        typing_events(text, MAX_KEYSTROKES).iter().map(|event| event.method).collect()
    }

    #[test]
    fn a_line_break_is_inserted_and_not_pressed() {
        assert_eq!(methods("a\r\n"), [KEY, KEY, INSERTION]);
    }

    #[test]
    fn only_the_end_of_a_long_text_is_typed_key_by_key() {
        let expected = [vec![INSERTION], vec![KEY; 2 * MAX_KEYSTROKES]].concat();
        assert_eq!(methods(&"é".repeat(MAX_KEYSTROKES + 50)), expected);
    }
}
