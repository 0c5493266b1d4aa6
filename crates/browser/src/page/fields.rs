//! Fills a field of any kind, and reads back that the page kept what it was given.

use guichet_core::error::{ToolError, ToolResult};
use serde::Deserialize;
use serde_json::json;

use super::{
    Page,
    mouse::{Press, Purpose},
    settle::Rest,
    target::Target,
};
use crate::keys::Chord;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Text {
    Plain,
    /// From the vault.
    Secret,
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
    takes_keys: bool,
    is_code_editor: bool,
    is_password: bool,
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
    pub(crate) async fn type_into(&self, target: &Target, text: &str, kind: Text) -> ToolResult<Typed> {
        let frame = &self.frame_of(target)?;
        let Field { description, is_secret, .. } = self.put_text(frame, target, text, kind).await?;
        let stirs = self.tab.state().stirs;
        let Some(ReadBack { outcome, shown, focus, rest }) =
            self.after_input(frame, "readBack", json!({"text": text})).await?
        else {
            let done = format!("Typed into {description}, and the page moved on before the text could be checked.");
            return Ok(Typed { done, is_harmless: false, has_focus: false });
        };
        self.heard.lock().rest = (frame == self.main_frame()).then_some((stirs, rest));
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

    async fn put_text(&self, frame: &str, target: &Target, text: &str, kind: Text) -> ToolResult<Field> {
        let request = json!({"target": target, "hasLineBreak": text.contains(['\n', '\r']), "needsSecretField": kind == Text::Secret});
        let mut field: Field = self.script_on(frame, target, "readyField", &request).await?;
        // Only a click is sure to send the keys that follow to a frame in another process.
        if frame != self.main_frame() && field.takes_keys {
            self.click(frame, target, Press::default()).await?;
            field = self.script_on(frame, target, "readyField", &request).await?;
        }
        if field.is_secret {
            self.tab.conversation.passwords.lock().add(text);
        }
        self.tab.note_typed(frame, text, field.is_secret);
        self.check_approved(frame)?;
        if kind == Text::Secret {
            self.context.entrust(&self.tab, frame)?;
        }
        if !field.takes_keys {
            match self.script::<()>(frame, "setValue", json!({"text": text})).await {
                Err(trouble) if !trouble.may_follow_input() => return Err(trouble.into()),
                _ => {}
            }
        } else if field.is_code_editor {
            self.press(&Chord::parse("Control+a")?).await?;
            if text.is_empty() {
                self.press(&Chord::parse("Delete")?).await?;
            } else if !self.script::<bool>(frame, "paste", json!({"text": text})).await? {
                self.insert(text).await?;
            }
        } else if field.is_password && !text.chars().all(|c| c.is_ascii_digit()) {
            // Key by key, a page that logs or sends each state would spell it out, where only the whole is masked.
            // Digits may be a code that moves from box to box.
            self.insert(text).await?;
            self.press(&Chord::parse("End")?).await?;
        } else if !text.is_empty() {
            self.type_out(text).await?;
        } else if !field.is_empty {
            self.press(&Chord::parse("Delete")?).await?;
        }
        Ok(field)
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
        let (frame, state) = (&self.frame_of(target)?, if is_wanted { "checked" } else { "unchecked" });
        let found: Checkable = self.script_on(frame, target, "checkedState", &json!(target)).await?;
        let needs_click = found.needs_click(is_wanted)?;
        let description = found.description;
        if !needs_click {
            return Ok(format!("{description} was {state} already."));
        }
        self.click(frame, target, Press::default()).await?;
        match self.after_input::<Checkable>(frame, "checkedState", json!(target)).await {
            Ok(Some(after)) if after.is_checked == is_wanted => Ok(format!("{description} is {state}.")),
            Ok(Some(_)) => Err(ToolError::failed(format!("The element was clicked, but the page has not {state} it."))
                .with_detail(description)),
            _ => Ok(format!("Clicked {description}, and the page moved on before its state could be checked.")),
        }
    }
}
