//! Fills a field of any kind, and reads back that the page kept what it was given.

use guichet_core::error::{ToolError, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Page,
    keyboard::{MAX_KEYSTROKES, Receiver},
    mouse::{Press, Purpose},
    settle::Rest,
    target::Target,
};
use crate::acting::keys::Chord;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Text {
    Plain,
    /// From the vault.
    Secret,
    /// A one-time code, made from a key in the vault.
    Code,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Placement {
    Replace,
    Append,
    Caret,
}

/// A text, and where it is to go.
#[derive(Clone, Copy)]
pub(crate) struct TextInput<'a> {
    /// If it names nothing, the field is the one that has the focus.
    pub(crate) target: &'a Target,
    pub(crate) text: &'a str,
    pub(crate) kind: Text,
    pub(crate) placement: Placement,
}

impl<'a> TextInput<'a> {
    pub(crate) fn replacing(target: &'a Target, text: &'a str, kind: Text) -> Self {
        Self { target, text, kind, placement: Placement::Replace }
    }

    fn has_line_break(&self) -> bool {
        self.text.contains(['\n', '\r'])
    }

    /// What our script needs to find the field and judge it.
    pub(super) fn request(&self) -> Value {
        json!({"target": self.target, "kind": self.kind, "placement": self.placement, "hasLineBreak": self.has_line_break()})
    }
}

pub(crate) struct Typed {
    pub(crate) done: String,
    /// Whether the text is known to be no password.
    pub(crate) is_harmless: bool,
    pub(crate) has_focus: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    description: String,
    is_secret: bool,
    is_empty: bool,
    kind: FieldKind,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FieldKind {
    Plain,
    Password,
    /// Such as a date, whose value is set.
    Value,
    Rich,
    /// A rich editor that takes a new paragraph only from the Enter key or from a paste.
    Draft,
    Code,
}

#[derive(Deserialize)]
struct ReadBack {
    outcome: Outcome,
    /// Absent for a password.
    shown: Option<String>,
    /// Where the focus went, if it left.
    focus: Option<String>,
    rest: Rest,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Same,
    Formatted,
    Different,
    /// A code editor shows its field only a part of its text.
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkable {
    is_checked: bool,
    is_radio: bool,
    description: String,
}

impl Checkable {
    fn needs_click(&self, is_wanted: bool) -> ToolResult<bool> {
        if self.is_radio && self.is_checked && !is_wanted {
            return Err(ToolError::failed("A radio button cannot be unchecked. Check another of its group."));
        }
        Ok(self.is_checked != is_wanted)
    }
}

impl Page {
    pub(crate) async fn type_into(&self, frame: &str, input: TextInput<'_>) -> ToolResult<Typed> {
        let TextInput { text, kind, placement, .. } = input;
        let Field { description, is_secret, kind: field_kind, .. } = self.put_text(frame, input).await?;
        // A code editor gives its whole text only as a copy of its selection.
        let must_select_all = field_kind == FieldKind::Code && placement != Placement::Caret;
        if must_select_all {
            self.press(&Chord::parse("Control+a")?).await?;
        }
        let stirs = self.tab.state().stirs;
        let Some(ReadBack { outcome, shown, focus, rest }) =
            self.after_input(frame, "readBack", json!({"text": text, "placement": placement})).await?
        else {
            let done = format!("Typed into {description}, and the page moved on before the text could be checked.");
            return Ok(Typed { done, is_harmless: false, has_focus: false });
        };
        self.heard.lock().rest = (frame == self.main_frame()).then_some((stirs, rest));
        if must_select_all && focus.is_none() {
            self.press(&Chord::parse("Control+End")?).await?;
        }
        let shown = shown.filter(|_| kind == Text::Plain);
        let holds = shown.as_ref().map(|shown| format!("It holds {shown}."));
        let left = focus.as_ref().map(|focus| format!("The focus went to {focus}."));
        if outcome == Outcome::Different {
            let message = "The field does not hold the text that was typed: the page changed, cut or refused it.";
            let detail = holds.into_iter().chain(left).reduce(|first, second| format!("{first} {second}"));
            return Err(ToolError { detail, ..ToolError::failed(message) });
        }
        let unchecked = "The editor does not give its whole text back, so that was not checked.".to_owned();
        let remark =
            if outcome == Outcome::Unknown { Some(unchecked) } else { holds.filter(|_| outcome == Outcome::Formatted) };
        let remarks = remark.into_iter().chain(left);
        let done = remarks.fold(format!("Typed into {description}."), |done, remark| format!("{done} {remark}"));
        Ok(Typed { done, is_harmless: shown.is_some() && !is_secret, has_focus: focus.is_none() })
    }

    /// Types where the focus is. A grid's cell answers the first key by opening a field, which then takes the rest.
    pub(crate) async fn type_at_focus(&self, input: TextInput<'_>) -> ToolResult<(String, Typed)> {
        let (frame, focused) = self.key_target().await?;
        let is_all_keys = input.text.chars().count() <= MAX_KEYSTROKES && !input.text.contains(char::is_control);
        let first = match (focused.kind, input.text.chars().next()) {
            (Receiver::Field, _) => return self.type_into(&frame, input).await.map(|typed| (frame, typed)),
            (Receiver::Surface, Some(first)) if is_all_keys => first,
            _ => return Err(no_field_has_the_focus(focused.description)),
        };
        self.check_uncovered(&frame, input.target).await?;
        self.tab.note_typed(&frame, input.text, false);
        self.check_approved(&frame)?;
        self.press(&Chord::of_character(first)).await?;
        self.after_input::<()>(&frame, "catchUp", Value::Null).await?;
        let rest = &input.text[first.len_utf8()..];
        let (frame, now) = self.key_target().await?;
        let typed = match now.kind {
            Receiver::Field => {
                let text = if now.is_empty { input.text } else { rest };
                self.type_into(&frame, TextInput { text, placement: Placement::Caret, ..input }).await?
            }
            Receiver::Surface => {
                self.check_approved(&frame)?;
                self.type_out(rest).await?;
                let done =
                    format!("Pressed the keys on {}. It is no field, so nothing was read back.", now.description);
                Typed { done, is_harmless: now.is_harmless, has_focus: true }
            }
            Receiver::Other => {
                let message = "Only the first key was pressed, since the page then moved the focus.";
                return Err(ToolError::failed(message).with_detail(now.description));
            }
        };
        Ok((frame, typed))
    }

    async fn put_text(&self, frame: &str, input: TextInput<'_>) -> ToolResult<Field> {
        let TextInput { text, placement, .. } = input;
        let field = self.ready_field(frame, input).await?;
        let is_secret = field.is_secret || input.kind != Text::Plain;
        if is_secret {
            self.tab.conversation.passwords.lock().add(text);
        }
        self.tab.note_typed(frame, text, is_secret);
        self.check_approved(frame)?;
        if input.kind != Text::Plain {
            self.context.entrust(&self.tab, frame)?;
        }
        match field.kind {
            FieldKind::Value => match self.script::<()>(frame, "setValue", json!({"text": text})).await {
                Err(page_error) if !page_error.may_follow_input() => return Err(page_error.into()),
                _ => {}
            },
            FieldKind::Code => self.paste_code(frame, text, placement).await?,
            _ if text.is_empty() => {
                if placement == Placement::Replace && !field.is_empty {
                    self.press(&Chord::parse("Delete")?).await?;
                }
            }
            // Key by key, a page that logs or sends each state would spell it out, where only the whole is masked.
            // Digits may be a code that moves from box to box.
            FieldKind::Password if !text.chars().all(|c| c.is_ascii_digit()) => {
                self.insert(text).await?;
                self.press(&Chord::parse("End")?).await?;
            }
            FieldKind::Rich if input.has_line_break() => self.type_paragraphs(frame, text).await?,
            FieldKind::Draft if input.has_line_break() => {
                self.after_input::<bool>(frame, "paste", json!({"text": text})).await?;
            }
            FieldKind::Plain | FieldKind::Password | FieldKind::Rich | FieldKind::Draft => self.type_out(text).await?,
        }
        Ok(field)
    }

    async fn ready_field(&self, frame: &str, input: TextInput<'_>) -> ToolResult<Field> {
        let target = input.target;
        let request = &input.request();
        if frame == self.main_frame() {
            return Ok(self.script_on(frame, target, "readyField", request).await?);
        }
        let opening = self.find_opening(frame, target, "checkField", request).await?;
        let field: Field = self.script_on(frame, target, "readyField", request).await?;
        let is_in_our_process = self.our_world(frame).await?.session.id == self.tab.session.id;
        if is_in_our_process || !target.is_given() {
            return Ok(field);
        }
        // Only a click is sure to send the keys that follow to a frame in another process.
        match (field.kind, opening) {
            (FieldKind::Value, _) => return Ok(field),
            (FieldKind::Code, Some(point)) => self.click_at(point, &Press::default()).await?,
            _ => self.click(frame, target, &Press::default()).await?,
        };
        Ok(self.script_on(frame, target, "readyField", request).await?)
    }

    async fn paste_code(&self, frame: &str, text: &str, placement: Placement) -> ToolResult<()> {
        match placement {
            Placement::Replace => self.press(&Chord::parse("Control+a")?).await?,
            Placement::Append => self.press(&Chord::parse("Control+End")?).await?,
            Placement::Caret => {}
        }
        if text.is_empty() && placement == Placement::Replace {
            self.press(&Chord::parse("Delete")?).await?;
        } else if !text.is_empty() && !self.script::<bool>(frame, "paste", json!({"text": text})).await? {
            self.insert(text).await?;
        }
        Ok(())
    }

    pub(crate) async fn commit_field(&self, target: &Target) -> ToolResult<()> {
        let Ok(frame) = self.frame_of(target) else { return Ok(()) };
        Ok(self.after_input::<()>(&frame, "commitField", json!(null)).await.map(drop)?)
    }

    pub(crate) async fn choose(&self, target: &Target, values: &[String]) -> ToolResult<String> {
        let frame = &self.frame_of(target)?;
        let list = self.reach(frame, target, Purpose::Use).await?.description;
        let choose = |_| async {
            self.check_approved(frame)?;
            self.after_input::<String>(frame, "choose", json!({"target": target, "values": values})).await
        };
        Ok(match self.when_ready(frame, target, choose).await? {
            Some(labels) if labels.is_empty() => format!("Chose nothing in {list}."),
            Some(labels) => format!("Chose {labels} in {list}."),
            None => format!("Chose in {list}, and the page moved on before the choice could be checked."),
        })
    }

    /// Fails where [`Self::set_checked`] would before it clicks.
    pub(crate) async fn check_checkable(&self, target: &Target, is_wanted: bool) -> ToolResult<()> {
        let found: Checkable = self.script_on(&self.frame_of(target)?, target, "checkedState", &json!(target)).await?;
        if found.needs_click(is_wanted)? {
            self.check_reachable(target, Purpose::Use).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_checked(&self, target: &Target, is_wanted: bool) -> ToolResult<String> {
        let frame = &self.frame_of(target)?;
        let state = if is_wanted { "checked" } else { "unchecked" };
        let found: Checkable = self.script_on(frame, target, "checkedState", &json!(target)).await?;
        let needs_click = found.needs_click(is_wanted)?;
        let description = found.description;
        if !needs_click {
            return Ok(format!("{description} was {state} already."));
        }
        self.click(frame, target, &Press::default()).await?;
        match self.after_input::<Checkable>(frame, "checkedState", json!(target)).await {
            Ok(Some(after)) if after.is_checked == is_wanted => Ok(format!("{description} is {state}.")),
            Ok(Some(_)) => Err(ToolError::failed(format!("The element was clicked, but the page has not {state} it."))
                .with_detail(description)),
            _ => Ok(format!("Clicked {description}, and the page moved on before its state could be checked.")),
        }
    }
}

pub(super) fn no_field_has_the_focus(focused: String) -> ToolError {
    ToolError::failed("No field has the focus, so nothing was typed. Name one, with ref or selector.")
        .with_detail(format!("The focus is on {focused}."))
}
