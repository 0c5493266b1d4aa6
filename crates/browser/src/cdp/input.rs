//! The `Input` domain: the mouse and the keyboard.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "Input.cancelDragging": CancelDragging;
    "Input.dispatchKeyEvent": DispatchKeyEvent;
    "Input.dispatchMouseEvent": DispatchMouseEvent;
    "Input.insertText": InsertText<'_>;
}

/// The modifier keys that are held, as a sum of [`ALT`], [`CONTROL`], [`META`] and [`SHIFT`].
pub(crate) type Modifiers = u8;
pub(crate) const ALT: Modifiers = 1;
pub(crate) const CONTROL: Modifiers = 2;
pub(crate) const META: Modifiers = 4;
pub(crate) const SHIFT: Modifiers = 8;

#[derive(Serialize)]
pub(crate) struct CancelDragging {}

/// An empty text or a zero means the same to Chromium as a field that is left out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DispatchKeyEvent {
    #[serde(rename = "type")]
    pub(crate) kind: KeyEventKind,
    pub(crate) key: String,
    /// The physical key, such as `KeyA`.
    pub(crate) code: String,
    pub(crate) windows_virtual_key_code: u32,
    pub(crate) modifiers: Modifiers,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
    /// The editing commands that the key stands for.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub(crate) commands: &'static [&'static str],
}

#[derive(Clone, Copy, Serialize)]
pub(crate) enum KeyEventKind {
    /// A key goes down and types its text.
    #[serde(rename = "keyDown")]
    Down,
    /// A key goes down and types nothing.
    #[serde(rename = "rawKeyDown")]
    RawDown,
    #[serde(rename = "keyUp")]
    Up,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DispatchMouseEvent {
    #[serde(rename = "type")]
    pub(crate) kind: MouseEventKind,
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) button: MouseButton,
    /// The buttons that are down, as the DOM counts them. If it is left out, Chromium takes it from `button`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) buttons: Option<u8>,
    pub(crate) click_count: u8,
    pub(crate) modifiers: Modifiers,
    #[serde(flatten)]
    pub(crate) wheel: Option<WheelDelta>,
}

impl DispatchMouseEvent {
    /// Makes an event with no button and no modifier.
    pub(crate) fn new(kind: MouseEventKind, x: f64, y: f64) -> Self {
        Self { kind, x, y, button: MouseButton::None, buttons: None, click_count: 0, modifiers: 0, wheel: None }
    }
}

#[derive(Clone, Copy, Serialize)]
pub(crate) enum MouseEventKind {
    #[serde(rename = "mousePressed")]
    Pressed,
    #[serde(rename = "mouseReleased")]
    Released,
    #[serde(rename = "mouseMoved")]
    Moved,
    #[serde(rename = "mouseWheel")]
    Wheel,
}

/// This is `pub` because `OperatorInput` holds it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MouseButton {
    None,
    Left,
    Middle,
    Right,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WheelDelta {
    pub(crate) delta_x: f64,
    pub(crate) delta_y: f64,
}

#[derive(Serialize)]
pub(crate) struct InsertText<'a> {
    pub(crate) text: &'a str,
}
