//! The operator's mouse, keys and address bar. None of it is recorded.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    network::site::read_url,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::state::{browser::Browser, context::no_such_tab, tab::Tab};

/// A key or a click that opens a dialog is not answered until that is.
const PRESS_TIMEOUT: Duration = Duration::from_millis(250);

/// Alt is 1, Control 2, Meta 4 and Shift 8, as Chromium has them.
type Modifiers = u8;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Input {
    /// In CSS pixels. `buttons` is as the DOM has it.
    Mouse {
        step: MouseStep,
        x: f64,
        y: f64,
        button: Button,
        buttons: u8,
        clicks: u8,
        modifiers: Modifiers,
    },
    Wheel {
        x: f64,
        y: f64,
        right: f64,
        down: f64,
    },
    /// `text` is what the key types, if it does.
    Key {
        is_down: bool,
        key: String,
        code: String,
        number: u16,
        text: String,
        modifiers: Modifiers,
    },
    /// Pasted, or from an input method.
    Text {
        text: String,
    },
    Go {
        url: String,
    },
    Back,
    Forward,
    Reload,
    /// Without `accept`, it is cancelled.
    Dialog {
        accept: Option<String>,
        text: Option<String>,
    },
    Select,
    Open,
    Close,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MouseStep {
    Down,
    Up,
    Move,
}

#[derive(Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    None,
    Left,
    Middle,
    Right,
}

impl Browser {
    /// Without a `tab`, on the current one.
    pub async fn drive(&self, conversation: &Arc<Conversation>, tab: Option<&str>, input: Input) -> ToolResult<()> {
        if !self.seat(conversation).network.is_operator_driving() {
            return Err(not_taken_over());
        }
        let context = self.context(conversation).await?;
        let tab = match (tab, &input) {
            (_, Input::Open) => context.open_tab().await?,
            (Some(id), _) => context.tabs().into_iter().find(|tab| tab.id == id).ok_or_else(|| no_such_tab(id))?,
            (None, _) => context.tab(None).await?,
        };
        self.seat(conversation).typed_password.observe(&tab, &input).await;
        // The browser may have been handed back meanwhile, and a key must not reach a page that the agent can read.
        if !self.seat(conversation).network.is_operator_driving() {
            return Err(not_taken_over());
        }
        let is_awaited = matches!(
            input,
            Input::Text { .. }
                | Input::Key { is_down: true, .. }
                | Input::Mouse { step: MouseStep::Down | MouseStep::Up, .. }
        );
        let (method, params) = match input {
            Input::Mouse { step, x, y, button, buttons, clicks, modifiers } => {
                let kind = match step {
                    MouseStep::Down => "mousePressed",
                    MouseStep::Up => "mouseReleased",
                    MouseStep::Move => "mouseMoved",
                };
                let params = json!({"type": kind, "x": x, "y": y, "button": button, "buttons": buttons, "clickCount": clicks, "modifiers": modifiers});
                ("Input.dispatchMouseEvent", params)
            }
            Input::Wheel { x, y, right, down } => (
                "Input.dispatchMouseEvent",
                json!({"type": "mouseWheel", "x": x, "y": y, "deltaX": right, "deltaY": down}),
            ),
            Input::Key { is_down, key, code, number, text, modifiers } => {
                entrust(&tab, &text);
                let kind = match (is_down, text.is_empty()) {
                    (false, _) => "keyUp",
                    (true, true) => "rawKeyDown",
                    (true, false) => "keyDown",
                };
                let params = json!({"type": kind, "key": key, "code": code, "windowsVirtualKeyCode": number, "text": text, "modifiers": modifiers});
                ("Input.dispatchKeyEvent", params)
            }
            Input::Text { text } => {
                entrust(&tab, &text);
                ("Input.insertText", json!({"text": text}))
            }
            Input::Go { url } => {
                let url = read_url(&url).filter(|url| matches!(url.scheme(), "http" | "https"));
                let url =
                    url.ok_or_else(|| ToolError::invalid("That is not a web address. Give one such as example.com."))?;
                ("Page.navigate", json!({"url": url}))
            }
            Input::Back => travel(&tab, -1).await?,
            Input::Forward => travel(&tab, 1).await?,
            Input::Reload => ("Page.reload", json!({})),
            Input::Dialog { accept, text } => (
                "Page.handleJavaScriptDialog",
                json!({"accept": accept.is_some(), "promptText": text.unwrap_or_default()}),
            ),
            Input::Select | Input::Open => {
                context.select(&tab);
                ("Page.bringToFront", json!({}))
            }
            Input::Close => ("Page.close", json!({})),
        };
        if is_awaited {
            // What the page logs of a key must come while it is still left unrecorded. And a click must have moved the
            // focus, perhaps to another process, before the next key is sent after it.
            let _ = timeout(PRESS_TIMEOUT, tab.session.call(method, params)).await;
        } else {
            tab.session.send(method, params);
        }
        Ok(())
    }
}

fn not_taken_over() -> ToolError {
    ToolError::failed("The agent has this browser. Take it over first.")
}

/// What the operator types may be a password, in any frame, so the page is then kept as after `fill_secret`.
fn entrust(tab: &Tab, text: &str) {
    if !text.trim().is_empty() {
        tab.change(|state| {
            let shown = state.frames.values_mut().filter(|frame| frame.our_world.is_some() && !frame.is_error_page);
            shown.for_each(|frame| frame.holds_a_secret = true);
        });
    }
}

async fn travel(tab: &Tab, step: isize) -> ToolResult<(&'static str, Value)> {
    let history = timeout(super::CLOSE_TIMEOUT, tab.session.call("Page.getNavigationHistory", json!({})));
    let history = history.await.map_err(|_| ToolError::failed("The page does not answer."))??;
    let place = history["currentIndex"].as_u64().and_then(|place| (place as usize).checked_add_signed(step));
    let entry = place.and_then(|place| history["entries"].get(place));
    let entry = entry.ok_or_else(|| ToolError::failed("There is no page that way."))?;
    Ok(("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})))
}
