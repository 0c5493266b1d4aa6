//! Types into a field of any kind, and reads back that the page kept what it was given.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::may_encode_a_link,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    click::{ClickOptions, click, click_at},
    keyboard::{
        Focus, FocusKind, MAX_KEYSTROKES, check_uncovered, find_focus, find_uncovered_point, insert_text, press,
        press_named, type_keys, type_last_key, type_paragraphs,
    },
    keys::Chord,
};
use crate::{
    page::{
        Page,
        error::{PageResult, ignore_effects_of_input},
        locator::Locator,
        settle::{FrameObservation, FrameReport, cache_observation},
    },
    state::{context::taint, tab::flow},
};

/// A page that takes up the call later than this gets keys.
const INSERTION_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TextKind {
    Plain,
    /// A secret from the vault.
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
    /// If this names no element, the field is the one that has the focus.
    pub(crate) locator: &'a Locator,
    pub(crate) text: &'a str,
    pub(crate) kind: TextKind,
    pub(crate) placement: Placement,
}

impl<'a> TextInput<'a> {
    pub(crate) fn replacing(locator: &'a Locator, text: &'a str, kind: TextKind) -> Self {
        Self { locator, text, kind, placement: Placement::Replace }
    }

    fn has_line_break(&self) -> bool {
        self.text.contains(['\n', '\r'])
    }

    /// Whether no guard has to be told of the text before a field has it, unless that field is for a secret.
    fn needs_no_guard(&self) -> bool {
        self.kind == TextKind::Plain && !may_encode_a_link(self.text)
    }

    /// Returns what our script needs to find the field and judge it.
    fn script_request(&self) -> Value {
        json!({
            "target": self.locator,
            "kind": self.kind,
            "placement": self.placement,
            "hasLineBreak": self.has_line_break(),
        })
    }
}

pub(crate) struct TypingOutcome {
    /// The frame that holds the field.
    pub(crate) frame: String,
    /// Says what was done.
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
    /// Whether the page has a listener that could tell keys from a text that is inserted.
    hears_keys: bool,
    kind: FieldKind,
    /// This is there if the text went in as the field was readied. See unheard.js.
    read_back: Option<ReadBack>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FieldKind {
    Plain,
    Password,
    /// A field such as a date, whose value is set.
    Value,
    Rich,
    /// A rich editor that takes a new paragraph only from the Enter key or from a paste.
    Draft,
    Code,
}

#[derive(Deserialize)]
struct ReadBack {
    outcome: TextMatch,
    /// The field's text. A password's is not given.
    shown: Option<String>,
    /// Says where the focus went, if it left.
    focus: Option<String>,
    rest: FrameReport,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum TextMatch {
    Same,
    Formatted,
    Different,
    /// A code editor shows its field only a part of its text.
    Unknown,
}

/// Types into the element that the input names, or else where the focus is.
pub(crate) async fn type_text(page: &Page, input: TextInput<'_>) -> ToolResult<TypingOutcome> {
    if input.locator.is_given() {
        type_into_field(page, input.locator.frame(page)?, input).await
    } else {
        type_at_focus(page, input).await
    }
}

pub(crate) async fn check_typable(page: &Page, input: TextInput<'_>) -> ToolResult<()> {
    let frame = if input.locator.is_given() {
        input.locator.frame(page)?
    } else {
        let Focus { frame, element } = find_focus(page).await?;
        match element.kind {
            FocusKind::Field => frame,
            FocusKind::Surface => return Ok(check_uncovered(page, &frame, input.locator).await?),
            FocusKind::Other => return Err(no_field_has_the_focus(&element.description)),
        }
    };
    find_uncovered_point(page, &frame, input.locator, "checkField", &input.script_request()).await?;
    Ok(())
}

/// Takes the focus from the last field for a moment, since only then does the page hear of its change.
pub(crate) async fn commit_field(page: &Page, locator: &Locator) -> ToolResult<()> {
    // A field that has gone with its page has nothing to commit.
    let Ok(frame) = locator.frame(page) else { return Ok(()) };
    page.call_script_after_input::<()>(&frame, "commitField", Value::Null).await?;
    Ok(())
}

async fn type_into_field(page: &Page, frame: String, input: TextInput<'_>) -> ToolResult<TypingOutcome> {
    let activity_before = page.tab.state().activity;
    let mut field = focus_field(page, &frame, input).await?;
    let read_back = match field.read_back.take() {
        Some(read_back) => Some((read_back, activity_before)),
        None => {
            apply_guards(page, &frame, &field, input)?;
            enter_text(page, &frame, &field, input).await?;
            read_field(page, &frame, &field, input).await?
        }
    };
    let Some((ReadBack { outcome, shown, focus, rest }, activity_before)) = read_back else {
        let done = format!("Typed into {}, and the page moved on before the text could be checked.", field.description);
        return Ok(TypingOutcome { frame, done, is_harmless: false, has_focus: false });
    };
    if frame == page.main_frame() {
        cache_observation(page, FrameObservation { activity_before, report: rest });
    }
    if must_select_all(&field, input) && focus.is_none() {
        press_named(page, "Control+End").await?;
    }
    let shown = if input.kind == TextKind::Plain { shown } else { None };
    let done = describe_typing(&field.description, outcome, shown.as_deref(), focus.as_deref())?;
    Ok(TypingOutcome { frame, done, is_harmless: shown.is_some() && !field.is_secret, has_focus: focus.is_none() })
}

/// Gives the tab's count of activity from before the reading too, or nothing if the page has moved on.
async fn read_field(
    page: &Page,
    frame: &str,
    field: &Field,
    input: TextInput<'_>,
) -> ToolResult<Option<(ReadBack, u64)>> {
    if must_select_all(field, input) {
        press_named(page, "Control+a").await?;
    }
    let activity_before = page.tab.state().activity;
    let request = json!({"text": input.text, "placement": input.placement});
    let read_back = page.call_script_after_input(frame, "readBack", request).await?;
    Ok(read_back.map(|read_back| (read_back, activity_before)))
}

/// A code editor gives its whole text only as a copy of its selection.
fn must_select_all(field: &Field, input: TextInput<'_>) -> bool {
    field.kind == FieldKind::Code && input.placement != Placement::Caret
}

fn describe_typing(field: &str, outcome: TextMatch, shown: Option<&str>, focus: Option<&str>) -> ToolResult<String> {
    let mut remarks = Vec::new();
    match (outcome, shown) {
        (TextMatch::Formatted | TextMatch::Different, Some(shown)) => remarks.push(format!("It holds {shown}.")),
        (TextMatch::Unknown, _) => {
            remarks.push("The editor does not give its whole text back, so that was not checked.".to_owned());
        }
        (TextMatch::Same, _) | (_, None) => {}
    }
    if let Some(focus) = focus {
        remarks.push(format!("The focus went to {focus}."));
    }
    if outcome == TextMatch::Different {
        let message = "The field does not hold the text that was typed: the page changed, cut or refused it.";
        let detail = if remarks.is_empty() { None } else { Some(remarks.join(" ")) };
        return Err(ToolError { detail, ..ToolError::failed(message) });
    }
    remarks.insert(0, format!("Typed into {field}."));
    Ok(remarks.join(" "))
}

/// A grid's cell answers the first key by opening a field, which then takes the rest.
async fn type_at_focus(page: &Page, input: TextInput<'_>) -> ToolResult<TypingOutcome> {
    let Focus { frame, element } = find_focus(page).await?;
    let is_all_keys = input.text.chars().count() <= MAX_KEYSTROKES && !input.text.contains(char::is_control);
    let first = match (element.kind, input.text.chars().next()) {
        (FocusKind::Field, _) => return type_into_field(page, frame, input).await,
        (FocusKind::Surface, Some(first)) if is_all_keys => first,
        _ => return Err(no_field_has_the_focus(&element.description)),
    };
    check_uncovered(page, &frame, input.locator).await?;
    flow::note_text_typed(&page.tab, &frame, input.text);
    page.check_approved(&frame)?;
    press(page, &Chord::of_character(first)).await?;
    page.call_script_after_input::<()>(&frame, "catchUp", Value::Null).await?;

    let rest = &input.text[first.len_utf8()..];
    let Focus { frame, element } = find_focus(page).await?;
    match element.kind {
        FocusKind::Field => {
            let text = if element.is_empty { input.text } else { rest };
            type_into_field(page, frame, TextInput { text, placement: Placement::Caret, ..input }).await
        }
        FocusKind::Surface => {
            page.check_approved(&frame)?;
            type_keys(page, rest).await?;
            let done =
                format!("Pressed the keys on {}. It is no field, so nothing was read back.", element.description);
            Ok(TypingOutcome { frame, done, is_harmless: element.is_harmless, has_focus: true })
        }
        FocusKind::Other => {
            let message = "Only the first key was pressed, since the page then moved the focus.";
            Err(ToolError::failed(message).with_detail(element.description))
        }
    }
}

async fn focus_field(page: &Page, frame: &str, input: TextInput<'_>) -> ToolResult<Field> {
    let locator = input.locator;
    let request = &input.script_request();
    let ready_field = || locator.call_script_in::<Field>(page, frame, "readyField", request);
    if frame == page.main_frame() {
        let may_insert = input.needs_no_guard() && !input.text.is_empty();
        return Ok(if may_insert { ready_and_insert(page, input).await? } else { ready_field().await? });
    }
    let uncovered_point = find_uncovered_point(page, frame, locator, "checkField", request).await?;
    let field = ready_field().await?;
    let is_in_tabs_process = page.our_world(frame).await?.session == page.tab.session;
    if is_in_tabs_process || !locator.is_given() {
        return Ok(field);
    }
    // Only a click is sure to send the keys that follow to a frame in another process.
    match (field.kind, uncovered_point) {
        (FieldKind::Value, _) => return Ok(field),
        (FieldKind::Code, Some(point)) => click_at(page, point, &ClickOptions::default()).await?,
        _ => click(page, frame, locator, &ClickOptions::default()).await?,
    };
    Ok(ready_field().await?)
}

/// Readies a field of the main frame, and lets our script insert the text at once if the page could not tell.
async fn ready_and_insert(page: &Page, input: TextInput<'_>) -> PageResult<Field> {
    let attempt = |_| {
        let mut request = input.script_request();
        request["text"] = input.text.into();
        request["deadline"] = (Timestamp::now() + INSERTION_TIMEOUT).as_millisecond().into();
        page.call_script_if_approved(page.main_frame(), "readyFieldAndInsert", request)
    };
    let field: PageResult<Field> = input.locator.retry_until_ready(page, page.main_frame(), attempt).await;
    match &field {
        Ok(Field { read_back: Some(_), .. }) => page.grant_user_activation(),
        // The call may still be queued behind a dialog, so its deadline has to pass before the agent can answer that.
        Err(error) if error.may_follow_input() => sleep(INSERTION_TIMEOUT).await,
        Ok(_) | Err(_) => {}
    }
    field
}

/// Tells the masks and the guards of the text, before the page has any of it.
fn apply_guards(page: &Page, frame: &str, field: &Field, input: TextInput<'_>) -> ToolResult<()> {
    let is_from_vault = input.kind != TextKind::Plain;
    if field.is_secret || is_from_vault {
        page.tab.conversation.passwords.lock().add(input.text);
        flow::note_password_given(&page.tab, frame);
    } else {
        flow::note_text_typed(&page.tab, frame, input.text);
    }
    page.check_approved(frame)?;
    if is_from_vault {
        taint::mark_holding_a_secret(&page.context, &page.tab, frame)?;
    }
    Ok(())
}

async fn enter_text(page: &Page, frame: &str, field: &Field, input: TextInput<'_>) -> ToolResult<()> {
    let TextInput { text, placement, .. } = input;
    match field.kind {
        FieldKind::Value => {
            ignore_effects_of_input(page.call_script::<()>(frame, "setValue", json!({"text": text})).await)?;
        }
        FieldKind::Code => paste_code(page, frame, text, placement).await?,
        _ if text.is_empty() => {
            if placement == Placement::Replace && !field.is_empty {
                press_named(page, "Delete").await?;
            }
        }
        // Key by key, a page that logs or sends each state would spell it out, where only the whole is masked.
        // Digits may be a code that moves from box to box.
        FieldKind::Password if !text.chars().all(|character| character.is_ascii_digit()) => {
            insert_text(page, text).await?;
            press_named(page, "End").await?;
        }
        FieldKind::Rich if input.has_line_break() => type_paragraphs(page, frame, text).await?,
        FieldKind::Draft if input.has_line_break() => {
            page.call_script_after_input::<bool>(frame, "paste", json!({"text": text})).await?;
        }
        FieldKind::Plain if !field.hears_keys => type_last_key(page, text).await?,
        FieldKind::Plain | FieldKind::Password | FieldKind::Rich | FieldKind::Draft => type_keys(page, text).await?,
    }
    Ok(())
}

async fn paste_code(page: &Page, frame: &str, text: &str, placement: Placement) -> ToolResult<()> {
    match placement {
        Placement::Replace => press_named(page, "Control+a").await?,
        Placement::Append => press_named(page, "Control+End").await?,
        Placement::Caret => {}
    }
    if text.is_empty() && placement == Placement::Replace {
        press_named(page, "Delete").await?;
    } else if !text.is_empty() && !page.call_script::<bool>(frame, "paste", json!({"text": text})).await? {
        insert_text(page, text).await?;
    }
    Ok(())
}

fn no_field_has_the_focus(focused: &str) -> ToolError {
    ToolError::failed("No field has the focus, so nothing was typed. Name one, with ref or selector.")
        .with_detail(format!("The focus is on {focused}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_s_text_is_told_only_if_the_page_formatted_it() {
        let describe = |outcome| describe_typing("the box", outcome, Some("1 234"), None).unwrap();
        assert_eq!(describe(TextMatch::Same), "Typed into the box.");
        assert_eq!(describe(TextMatch::Formatted), "Typed into the box. It holds 1 234.");
    }

    #[test]
    fn a_text_that_the_page_changed_is_an_error_that_says_what_became_of_it() {
        let error = describe_typing("the box", TextMatch::Different, Some("12"), Some("the next")).unwrap_err();
        assert_eq!(error.detail.unwrap(), "It holds 12. The focus went to the next.");
    }
}
