//! Real key events.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Page,
    mouse::{Point, Purpose},
    page_error::PageResult,
    target::Target,
};
use crate::{acting::keys::Chord, state::context::overrides::Command};

/// Of a longer text, all but this many characters at its end are inserted at once, as an input method does.
pub(super) const MAX_KEYSTROKES: usize = 200;
/// A rich editor is given time to draw each line of a text that has no more than this many.
const MAX_PACED_LINES: usize = 60;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KeyTarget {
    frame: Option<String>,
    pub(crate) description: String,
    pub(crate) is_harmless: bool,
    pub(crate) kind: Receiver,
    /// Whether it is a field that holds nothing.
    pub(super) is_empty: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Receiver {
    Field,
    /// Such as a grid's cell or a canvas, which may take keys though it is no field.
    Surface,
    Other,
}

pub(super) fn key_event(event: Value) -> Command {
    ("Input.dispatchKeyEvent", event)
}

fn insertion(text: &str) -> Command {
    ("Input.insertText", json!({"text": text}))
}

/// What Enter does in an editor, without the key, which would send a half-written message.
fn new_paragraph() -> Vec<Command> {
    vec![
        key_event(json!({"type": "rawKeyDown", "key": "Unidentified", "commands": ["insertParagraph"]})),
        key_event(json!({"type": "keyUp", "key": "Unidentified"})),
    ]
}

fn strokes(chord: &Chord) -> Vec<Command> {
    chord.events().into_iter().map(key_event).collect()
}

impl Page {
    pub(crate) async fn press(&self, chord: &Chord) -> PageResult<()> {
        self.dispatch(strokes(chord)).await
    }

    /// All at once, as an input method does.
    pub(super) async fn insert(&self, text: &str) -> PageResult<()> {
        self.dispatch([insertion(text)]).await
    }

    pub(super) async fn type_out(&self, text: &str) -> PageResult<()> {
        let text = text.replace("\r\n", "\n");
        let keyed = text.char_indices().rev().take(MAX_KEYSTROKES).last().map_or(0, |(start, _)| start);
        let insert = |text: &str| vec![insertion(text)];
        let mut events = if keyed > 0 { insert(&text[..keyed]) } else { Vec::new() };
        for character in text[keyed..].chars() {
            // The Enter key would send a half-written message, and the Tab key would leave the field.
            events.extend(if character.is_control() {
                insert(&character.to_string())
            } else {
                strokes(&Chord::of_character(character))
            });
        }
        self.dispatch(events).await
    }

    /// Gives a rich editor a paragraph for each line. Only the last word is typed key by key, since such an editor
    /// turns the keys of "1. " or "- " into a list.
    pub(super) async fn type_paragraphs(&self, frame: &str, text: &str) -> PageResult<()> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (start, last_word) = text.split_at(text.rfind([' ', '\n']).map_or(0, |at| at + 1));
        let mut steps = Vec::new();
        for (number, line) in start.split('\n').enumerate() {
            if number > 0 {
                steps.push(new_paragraph());
            }
            if !line.is_empty() {
                steps.push(vec![insertion(line)]);
            }
        }
        if text.lines().count() > MAX_PACED_LINES {
            steps = vec![steps.concat()];
        }
        for step in steps {
            self.dispatch(step).await?;
            if self.after_input::<()>(frame, "catchUp", Value::Null).await?.is_none() {
                return Ok(());
            }
        }
        self.type_out(last_word).await
    }

    /// Fails if something lies over `target` or, if that names nothing, over what has the focus in `frame`.
    pub(crate) async fn check_uncovered(&self, frame: &str, target: &Target) -> PageResult<()> {
        self.find_opening(frame, target, "checkKeyTarget", &json!(target)).await.map(drop)
    }

    /// Calls a function that gives an uncovered point in `frame`, and holds the frames around it to the same.
    pub(super) async fn find_opening(
        &self,
        frame: &str,
        target: &Target,
        name: &str,
        request: &Value,
    ) -> PageResult<Option<Point>> {
        let frames = &self.frames_around(frame);
        let find = |attempt| async move {
            let mut request = request.clone();
            request["mustScroll"] = (attempt > 0 && frames.len() > 1).into();
            let Some(point) = self.script(frame, name, request).await? else { return Ok(None) };
            self.carry_out(frames, point, Some(Purpose::Use)).await.map(Some)
        };
        self.when_ready(frame, target, find).await
    }

    /// The frame that has the focus, and the element in it.
    pub(crate) async fn key_target(&self) -> PageResult<(String, KeyTarget)> {
        let mut frame = self.main_frame().to_owned();
        loop {
            self.introduce_frames(&frame).await?;
            let mut target: KeyTarget = self.script(&frame, "keyTarget", Value::Null).await?;
            match target.frame.take() {
                Some(inner) => frame = inner,
                None => return Ok((frame, target)),
            }
        }
    }
}
