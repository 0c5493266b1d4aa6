//! Real mouse events, aimed through frames and checked for where they landed.

use guichet_core::error::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Page,
    keyboard::key_event,
    page_error::{Fault, PageError, PageResult},
    target::Target,
};
use crate::{
    acting::keys::{HeldKeys, Modifier},
    state::context::overrides::Command,
};

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Press {
    /// Default: left.
    #[serde(default)]
    button: Button,
    /// Whether to click twice.
    double: Option<bool>,
    /// Keys to hold meanwhile.
    modifiers: Option<Vec<Modifier>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Button {
    #[default]
    Left,
    Right,
}

/// In CSS pixels from the window's top left corner.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Point {
    #[serde(deserialize_with = "guichet_core::json::float")]
    pub(crate) x: f64,
    #[serde(deserialize_with = "guichet_core::json::float")]
    pub(crate) y: f64,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Purpose {
    /// A press that would land elsewhere is withheld.
    Press,
    /// The element must be as ready as for a press, and is worked by other means.
    Use,
    Hover,
}

/// A place in the window, and what lies there.
#[derive(Deserialize)]
pub(crate) struct Spot {
    #[serde(flatten)]
    pub(crate) point: Point,
    pub(crate) description: String,
    /// From the one that holds the element out to the main one.
    #[serde(skip)]
    pub(crate) frames: Vec<String>,
    /// The frame that lies there, which has more to say.
    frame: Option<String>,
}

#[derive(Deserialize)]
struct Placed {
    #[serde(flatten)]
    corner: Point,
    width: f64,
    height: f64,
}

/// See click_guard.js.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    None,
    Pressed,
    Hit,
    Missed,
    Displaced,
    Fled,
    Reacted,
    Halved,
}

pub(super) fn mouse(kind: &str, Point { x, y }: Point, mut more: Value) -> Command {
    (more["type"], more["x"], more["y"]) = (kind.into(), x.into(), y.into());
    ("Input.dispatchMouseEvent", more)
}

impl Page {
    /// Clicks the element or nothing, and says what was done.
    pub(crate) async fn click(&self, frame: &str, target: &Target, press: &Press) -> PageResult<String> {
        let click = |attempt| async move {
            self.press_on(self.aim(frame, target, attempt, Purpose::Press).await?, press).await
        };
        self.when_ready(frame, target, click).await
    }

    /// What was at the point is what was meant, so there is no second try.
    pub(crate) async fn click_at(&self, point: Point, press: &Press) -> PageResult<String> {
        self.press_on(self.look_at(point, Purpose::Press).await?, press).await
    }

    pub(crate) async fn hover(&self, target: &Target) -> PageResult<String> {
        let spot = self.reach(&self.frame_of(target)?, target, Purpose::Hover).await?;
        self.dispatch([mouse("mouseMoved", spot.point, Value::Null)]).await?;
        Ok(format!("The pointer is on {}.", spot.description))
    }

    /// Waits until the pointer could reach the element.
    pub(super) async fn reach(&self, frame: &str, target: &Target, purpose: Purpose) -> PageResult<Spot> {
        self.when_ready(frame, target, |attempt| self.aim(frame, target, attempt, purpose)).await
    }

    async fn aim(&self, frame: &str, target: &Target, attempt: u32, purpose: Purpose) -> PageResult<Spot> {
        let frames = self.frames_around(frame);
        let request = json!({"target": target, "attempt": attempt, "isInFrame": frames.len() > 1, "purpose": purpose});
        let spot: Spot = self.script(frame, "aim", request).await?;
        Ok(Spot { point: self.carry_out(&frames, spot.point, Some(purpose)).await?, frames, ..spot })
    }

    /// Scrolls the element into view, and gives two opposite corners of it, whatever covers it.
    pub(crate) async fn corners(&self, target: &Target) -> PageResult<[Point; 2]> {
        let frame = &self.frame_of(target)?;
        let Placed { corner, width, height } = self.script_on(frame, target, "place", &json!(target)).await?;
        let frames = &self.frames_around(frame);
        let far = Point { x: corner.x + width, y: corner.y + height };
        let carry = |point| self.when_ready(frame, target, move |_| self.carry_out(frames, point, None));
        Ok(futures::try_join!(carry(corner), carry(far))?.into())
    }

    pub(super) fn frames_around(&self, frame: &str) -> Vec<String> {
        self.tab.state().lineage(frame).map(|(id, _)| id.to_owned()).collect()
    }

    pub(super) async fn carry_out(
        &self,
        frames: &[String],
        mut point: Point,
        purpose: Option<Purpose>,
    ) -> PageResult<Point> {
        for [inner, outer] in frames.array_windows() {
            self.introduce_frames(outer).await?;
            let request = json!({"frame": inner, "x": point.x, "y": point.y, "purpose": purpose});
            point = self.script(outer, "aimThrough", request).await?;
        }
        Ok(point)
    }

    pub(super) async fn look_at(&self, point: Point, purpose: Purpose) -> PageResult<Spot> {
        let mut frames = vec![self.main_frame().to_owned()];
        let mut inner = point;
        loop {
            self.uncover(&frames[0]).await?;
            let spot: Spot =
                self.script(&frames[0], "aimAt", json!({"x": inner.x, "y": inner.y, "purpose": purpose})).await?;
            let Some(frame) = spot.frame else { return Ok(Spot { point, frames, ..spot }) };
            frames.insert(0, frame);
            inner = spot.point;
        }
    }

    async fn press_on(&self, spot: Spot, Press { button, double, modifiers }: &Press) -> PageResult<String> {
        self.check_approved(spot.frames.first().ok_or(PageError::Replaced)?)?;
        let held = HeldKeys::new(modifiers.as_deref().unwrap_or_default());
        let event = |kind, count| {
            mouse(kind, spot.point, json!({"button": button, "clickCount": count, "modifiers": held.bits()}))
        };
        let clicks = 1..=if *double == Some(true) { 2 } else { 1 };
        let presses = clicks.flat_map(|count| [event("mousePressed", count), event("mouseReleased", count)]);
        let mut events = Vec::from_iter(held.down_events().map(key_event));
        events.push(mouse("mouseMoved", spot.point, json!({"modifiers": held.bits()})));
        events.extend(presses);
        events.extend(held.up_events().map(key_event));
        self.dispatch(events).await?;

        let verdicts = spot.frames.iter().map(|frame| async {
            // A click that missed was withheld, so it cannot have led to a dialog or a new page.
            PageResult::Ok(self.after_input(frame, "takeVerdict", Value::Null).await?.flatten().unwrap_or(Verdict::Hit))
        });
        let (verdicts, rest) = futures::join!(futures::future::try_join_all(verdicts), self.rest());
        let verdicts = verdicts?;
        self.heard.lock().rest = rest.ok().filter(|_| spot.frames.len() == 1);
        let failed = |message| Err(ToolError::failed(message).with_detail(&spot.description).into());
        match verdicts[0] {
            Verdict::Hit => Ok(format!("Clicked {}.", spot.description)),
            Verdict::Reacted | Verdict::Pressed => Ok(format!(
                "Pressed {}. The page answered before the button came up, so the release fell on something else.",
                spot.description
            )),
            Verdict::Fled => {
                failed("The element moved or was disabled while the button was down, so it was not clicked.")
            }
            Verdict::Halved => failed("The element was clicked once and then went, so the second click was withheld."),
            Verdict::None if !verdicts.contains(&Verdict::Missed) => {
                failed("The click did not reach the element. A frame may have come over it and taken the click.")
            }
            Verdict::None | Verdict::Missed | Verdict::Displaced => {
                let message = "Something else comes under the pointer, so nothing was clicked.".to_owned();
                Err(PageError::Fault(Fault { message, detail: None, is_passing: true, is_ambiguous: false }))
            }
        }
    }
}
