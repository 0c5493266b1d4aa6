//! A drag with the mouse, which serves both HTML's drag and drop and pages that follow the pointer themselves.

use guichet_core::error::ToolError;
use serde_json::{Value, json};

use super::{
    Page,
    mouse::{Point, Purpose, Spot, mouse},
    page_error::{PageError, PageResult},
    target::Target,
};

/// Libraries start a drag only after some pixels, and look for the place to drop at each move.
const STEPS: u32 = 8;
const FIRST_STEP: f64 = 12.0;

impl Page {
    pub(crate) async fn drag_onto(&self, from: &Target, to: &Target) -> PageResult<String> {
        let end = self.reach(&self.frame_of(to)?, to, Purpose::Hover).await?;
        // What is being dragged covers the place, and may have moved it, so it is looked for again under way.
        let middle = async |_| {
            let [near, far] = self.corners(to).await?;
            Ok(between(near, far, 0.5))
        };
        let start = self.reach(&self.frame_of(from)?, from, Purpose::Use).await?;
        let dragged = self.drag(start, |_| end.point, middle, &end.frames).await?;
        Ok(format!("Dragged {dragged} onto {}.", end.description))
    }

    pub(crate) async fn drag_by(&self, from: &Target, x: f64, y: f64) -> PageResult<String> {
        self.drag_spot_by(self.reach(&self.frame_of(from)?, from, Purpose::Use).await?, x, y).await
    }

    pub(crate) async fn drag_point_by(&self, from: Point, x: f64, y: f64) -> PageResult<String> {
        self.drag_spot_by(self.look_at(from, Purpose::Use).await?, x, y).await
    }

    async fn drag_spot_by(&self, from: Spot, x: f64, y: f64) -> PageResult<String> {
        let end = |start: Point| Point { x: start.x + x, y: start.y + y };
        let dragged = self.drag(from, end, async |start| Ok(end(start)), &[]).await?;
        Ok(format!("Dragged {dragged} by {x},{y}."))
    }

    async fn drag(
        &self,
        spot: Spot,
        heading: impl FnOnce(Point) -> Point,
        end: impl AsyncFnOnce(Point) -> PageResult<Point>,
        end_frames: &[String],
    ) -> PageResult<String> {
        let frame = spot.frames.first().ok_or(PageError::Replaced)?;
        let start = spot.point;
        let mut frames = vec![frame];
        frames.extend(end_frames.first().filter(|other| *other != frame));
        self.drag_steps(&frames).await?;
        frames.iter().try_for_each(|frame| self.check_approved(frame))?;

        let mut held = Held { page: self, start: Some(start) };
        self.dispatch([mouse("mouseMoved", start, Value::Null), mouse("mousePressed", start, left())]).await?;
        let heading = heading(start);
        let first = between(start, heading, (FIRST_STEP / (heading.x - start.x).hypot(heading.y - start.y)).min(1.0));
        self.dispatch([mouse("mouseMoved", first, left())]).await?;
        let end = end(start).await?;
        for step in (1..=STEPS).chain([STEPS]) {
            let point = between(first, end, f64::from(step) / f64::from(STEPS));
            self.dispatch([mouse("mouseMoved", point, left())]).await?;
        }
        self.check_approved(frame)?;
        held.start = None;
        self.dispatch([mouse("mouseReleased", end, left())]).await?;
        match self.drag_steps(&frames).await? {
            Some(steps) if steps == ["dragstart"] => {
                Err(ToolError::failed("The element was dragged, but the page took no drop at that place.").into())
            }
            _ => Ok(spot.description),
        }
    }

    async fn drag_steps(&self, frames: &[&String]) -> PageResult<Option<Vec<String>>> {
        let mut all = Vec::new();
        for frame in frames {
            let Some(steps) = self.after_input::<Vec<String>>(frame, "takeDragSteps", Value::Null).await? else {
                return Ok(None);
            };
            all.extend(steps);
        }
        Ok(Some(all))
    }
}

/// Puts the element back if the drag is not finished, so that the button does not stay down.
struct Held<'a> {
    page: &'a Page,
    start: Option<Point>,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Some(start) = self.start else { return };
        let back = [("Input.cancelDragging", json!({})), mouse("mouseMoved", start, left())];
        // With no count, the release makes no click.
        for (method, params) in back.into_iter().chain([mouse("mouseReleased", start, json!({"button": "left"}))]) {
            self.page.tab.session.send(method, params);
        }
    }
}

fn left() -> Value {
    json!({"button": "left", "clickCount": 1})
}

fn between(from: Point, to: Point, part: f64) -> Point {
    Point { x: from.x + (to.x - from.x) * part, y: from.y + (to.y - from.y) * part }
}
