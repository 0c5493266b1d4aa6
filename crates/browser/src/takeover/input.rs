//! The operator's mouse, keys and address bar. None of it is recorded.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    network::site::read_url,
};
use serde::Deserialize;
use tokio::time::timeout;

use super::{
    page_controls::{self, ChosenFile},
    passwords,
};
use crate::{
    cdp::{
        AnyCommand,
        input::{
            DispatchKeyEvent, DispatchMouseEvent, InsertText, KeyEventKind, Modifiers, MouseButton, MouseEventKind,
            WheelDelta,
        },
        page::{self, BringToFront, GetNavigationHistory, HandleJavaScriptDialog, Navigate, NavigateToHistoryEntry},
    },
    state::{browser::Browser, context::Context, conversation::ConversationBrowser, tab::Tab},
};

/// A key or a click that opens a dialog is not answered until that is.
const PRESS_TIMEOUT: Duration = Duration::from_millis(250);
const HISTORY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum OperatorInput {
    /// The point is in CSS pixels, and `buttons` is as the DOM has it.
    Mouse {
        step: MouseStep,
        x: f64,
        y: f64,
        button: MouseButton,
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
    /// This text was pasted, or comes from an input method.
    Text {
        text: String,
    },
    /// Chooses in the list that has the focus.
    Choose {
        index: usize,
    },
    /// Answers the page's file chooser.
    Files {
        files: Vec<ChosenFile>,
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

impl OperatorInput {
    /// What the page logs of a key must come while it is still left unrecorded. And a click must have moved the focus,
    /// perhaps to another process, before the next key is sent after it.
    fn must_be_awaited(&self) -> bool {
        matches!(
            self,
            Self::Text { .. }
                | Self::Key { is_down: true, .. }
                | Self::Mouse { step: MouseStep::Down | MouseStep::Up, .. }
        )
    }

    /// Gives `None` for an input that this has carried out itself.
    async fn into_command(self, context: &Context, tab: &Tab) -> ToolResult<Option<AnyCommand>> {
        Ok(Some(match self {
            Self::Mouse { step, x, y, button, buttons, clicks, modifiers } => {
                let kind = match step {
                    MouseStep::Down => MouseEventKind::Pressed,
                    MouseStep::Up => MouseEventKind::Released,
                    MouseStep::Move => MouseEventKind::Moved,
                };
                let buttons = Some(buttons);
                DispatchMouseEvent { kind, x, y, button, buttons, click_count: clicks, modifiers, wheel: None }.into()
            }
            Self::Wheel { x, y, right, down } => {
                let wheel = Some(WheelDelta { delta_x: right, delta_y: down });
                DispatchMouseEvent { wheel, ..DispatchMouseEvent::new(MouseEventKind::Wheel, x, y) }.into()
            }
            Self::Key { is_down, key, code, number, text, modifiers } => {
                let down = if text.is_empty() { KeyEventKind::RawDown } else { KeyEventKind::Down };
                let kind = if is_down { down } else { KeyEventKind::Up };
                let windows_virtual_key_code = number.into();
                DispatchKeyEvent { kind, key, code, windows_virtual_key_code, modifiers, text, commands: &[] }.into()
            }
            Self::Text { text } => InsertText { text: &text }.into(),
            Self::Go { url } => match read_url(&url) {
                Some(url) if matches!(url.scheme(), "http" | "https") => {
                    Navigate { url: url.as_str(), frame_id: None }.into()
                }
                _ => return Err(ToolError::invalid("That is not a web address. Give one such as example.com.")),
            },
            Self::Back => history_command(tab, -1).await?.into(),
            Self::Forward => history_command(tab, 1).await?.into(),
            Self::Reload => page::Reload {}.into(),
            Self::Dialog { accept, text } => {
                HandleJavaScriptDialog { accept: accept.is_some(), prompt_text: Some(&text.unwrap_or_default()) }.into()
            }
            Self::Select | Self::Open => BringToFront {}.into(),
            Self::Close => page::Close {}.into(),
            Self::Choose { index } => {
                page_controls::choose_option(tab, index).await;
                return Ok(None);
            }
            Self::Files { files } => return page_controls::give_files(context, tab, &files).map(|()| None),
        }))
    }
}

pub(super) async fn send_operator_input(
    browser: &Browser,
    conversation: &Arc<Conversation>,
    tab: Option<&str>,
    input: OperatorInput,
) -> ToolResult<()> {
    let owner = browser.for_conversation(conversation);
    check_operator_driving(&owner)?;
    let context = browser.context(conversation).await?;
    let tab = match input {
        OperatorInput::Open => context.open_tab().await?,
        _ => context.find_or_open_tab(tab).await?,
    };
    passwords::observe_input(&owner, &tab, &input).await;
    // The browser may have been handed back meanwhile, and a key must not reach a page that the agent can read.
    check_operator_driving(&owner)?;
    match &input {
        OperatorInput::Key { text, .. } | OperatorInput::Text { text } if !text.trim().is_empty() => {
            mark_holding_a_secret(&tab)
        }
        OperatorInput::Files { .. } => mark_holding_a_secret(&tab),
        OperatorInput::Select | OperatorInput::Open => context.select_tab(&tab),
        _ => {}
    }
    let must_be_awaited = input.must_be_awaited();
    let Some(command) = input.into_command(&context, &tab).await? else { return Ok(()) };
    if must_be_awaited {
        // The operator sees in the picture whether the input had its effect.
        let _ = timeout(PRESS_TIMEOUT, tab.session.call_any(&command)).await;
    } else {
        tab.session.send(command);
    }
    Ok(())
}

pub(super) fn check_operator_driving(owner: &ConversationBrowser) -> ToolResult<()> {
    if !owner.network.is_operator_driving() {
        return Err(ToolError::failed("The agent has this browser. Take it over first."));
    }
    Ok(())
}

/// What the operator types may be a password, in any frame, so the page is then kept as after `fill_secret`.
fn mark_holding_a_secret(tab: &Tab) {
    tab.update(|state| {
        for frame in state.frames.values_mut() {
            if frame.our_world.is_some() && !frame.is_error_page {
                frame.holds_a_secret = true;
            }
        }
    });
}

async fn history_command(tab: &Tab, offset: isize) -> ToolResult<NavigateToHistoryEntry> {
    let history = timeout(HISTORY_TIMEOUT, tab.session.call(GetNavigationHistory {})).await;
    let history = history.map_err(|_| ToolError::failed("The page does not answer."))??;
    let entry = history.entry_at(offset).ok_or_else(|| ToolError::failed("There is no page that way."))?;
    Ok(NavigateToHistoryEntry { entry_id: entry.id })
}
