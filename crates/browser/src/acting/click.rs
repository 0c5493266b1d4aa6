//! Clicks with real mouse events, and checks where the click landed.

use futures::future::try_join_all;
use guichet_core::error::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    keys::{HeldKeys, Modifier},
    pointer::{Hit, Point, PointerUse, await_routing, find_point, hit_test},
    send_input,
};
use crate::{
    cdp::{
        AnyCommand,
        input::{DispatchMouseEvent, MouseButton, MouseEventKind},
    },
    page::{
        Page,
        error::{PageError, PageResult, ScriptFault},
        locator::Locator,
        settle::{cache_observation, observe_frame},
    },
};

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct ClickOptions {
    /// Default: left.
    #[serde(default)]
    button: Button,
    /// Whether to click twice.
    double: Option<bool>,
    /// Keys to hold meanwhile.
    modifiers: Option<Vec<Modifier>>,
}

// The schema shows the default only of a type that can be serialized.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Button {
    #[default]
    Left,
    Right,
}

/// What one frame saw of a click. See click_guard.js.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ClickOutcome {
    None,
    Pressed,
    Hit,
    Missed,
    Displaced,
    Fled,
    Reacted,
    Halved,
}

/// Clicks the element or nothing, and says what was done. `frame` is the one that holds the element.
pub(crate) async fn click(page: &Page, frame: &str, locator: &Locator, options: &ClickOptions) -> PageResult<String> {
    let attempt = |attempt| async move {
        let hit = find_point(page, frame, locator, attempt, PointerUse::Click).await?;
        send_click(page, hit, options).await
    };
    locator.retry_until_ready(page, frame, attempt).await
}

/// Whatever is at the point is what was meant, so there is no second try.
pub(crate) async fn click_at(page: &Page, point: Point, options: &ClickOptions) -> PageResult<String> {
    send_click(page, hit_test(page, point, PointerUse::Click).await?, options).await
}

async fn send_click(page: &Page, hit: Hit, options: &ClickOptions) -> PageResult<String> {
    await_routing(page, &hit).await?;
    page.check_approved(hit.frames.first().ok_or(PageError::Replaced)?)?;
    send_input(page, click_events(hit.point, options)).await?;

    let outcomes = try_join_all(hit.frames.iter().map(|frame| take_outcome(page, frame)));
    let (outcomes, observation) = futures::join!(outcomes, observe_frame(page));
    let outcomes = outcomes?;
    if hit.frames.len() == 1
        && let Ok(observation) = observation
    {
        cache_observation(page, observation);
    }
    describe_click(&outcomes, options.button, &hit.description)
}

fn click_events(point: Point, options: &ClickOptions) -> Vec<AnyCommand> {
    let held_keys = HeldKeys::new(options.modifiers.as_deref().unwrap_or_default());
    let modifiers = held_keys.modifiers();
    let button = match options.button {
        Button::Left => MouseButton::Left,
        Button::Right => MouseButton::Right,
    };
    let clicks = if options.double == Some(true) { 2 } else { 1 };

    let mut events = Vec::from_iter(held_keys.down_events().map(AnyCommand::from));
    events.push(DispatchMouseEvent { modifiers, ..point.mouse_event(MouseEventKind::Moved) }.into());
    for click_count in 1..=clicks {
        for kind in [MouseEventKind::Pressed, MouseEventKind::Released] {
            events.push(DispatchMouseEvent { button, click_count, modifiers, ..point.mouse_event(kind) }.into());
        }
    }
    events.extend(held_keys.up_events().map(AnyCommand::from));
    events
}

async fn take_outcome(page: &Page, frame: &str) -> PageResult<ClickOutcome> {
    let outcome = page.call_script_after_input(frame, "takeVerdict", Value::Null).await?;
    // A click that missed was withheld, so it cannot have led to a dialog or a new page.
    Ok(outcome.flatten().unwrap_or(ClickOutcome::Hit))
}

/// `outcomes` begins with that of the element's own frame.
fn describe_click(outcomes: &[ClickOutcome], button: Button, element: &str) -> PageResult<String> {
    let failed = |message| Err(ToolError::failed(message).with_detail(element).into());
    match outcomes[0] {
        ClickOutcome::Hit => Ok(format!("Clicked {element}.")),
        // A context menu opens on the press, under the pointer.
        ClickOutcome::Reacted if matches!(button, Button::Right) => Ok(format!("Clicked {element}.")),
        ClickOutcome::Reacted | ClickOutcome::Pressed => Ok(format!(
            "Pressed {element}. The page answered before the button came up, so the release fell on something \
             else."
        )),
        ClickOutcome::Fled => {
            failed("The element moved or was disabled while the button was down, so it was not clicked.")
        }
        ClickOutcome::Halved => failed("The element was clicked once and then went, so the second click was withheld."),
        ClickOutcome::None if !outcomes.contains(&ClickOutcome::Missed) => {
            failed("The click did not reach the element. A frame may have come over it and taken the click.")
        }
        ClickOutcome::None | ClickOutcome::Missed | ClickOutcome::Displaced => {
            let message = "Something else comes under the pointer, so nothing was clicked.".to_owned();
            Err(PageError::Fault(ScriptFault { message, detail: None, is_transient: true, is_ambiguous: false }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_click_is_tried_again_only_if_it_is_known_to_have_been_withheld() {
        let is_retried = |outcomes: &[ClickOutcome]| matches!(describe_click(outcomes, Button::Left, "button"), Err(PageError::Fault(fault)) if fault.is_transient);
        assert!(is_retried(&[ClickOutcome::None, ClickOutcome::Missed]));
        assert!(!is_retried(&[ClickOutcome::None, ClickOutcome::None]));
    }
}
