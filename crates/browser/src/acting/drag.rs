//! A drag with the mouse, which serves both HTML's drag and drop and pages that follow the pointer themselves.

use guichet_core::error::ToolError;
use serde_json::Value;

use super::{
    pointer::{Hit, Point, PointerUse, await_reachable, await_routing, find_bounds, hit_test},
    send_input,
};
use crate::{
    cdp::{
        AnyCommand,
        input::{CancelDragging, DispatchMouseEvent, MouseButton, MouseEventKind},
    },
    page::{
        Page,
        error::{PageError, PageResult},
        locator::Locator,
    },
};

/// Libraries look for the place to drop at each move.
const STEPS: u32 = 8;
/// Libraries start a drag only after some pixels.
const FIRST_STEP_PIXELS: f64 = 12.0;

enum DragEnd<'a> {
    /// The hit is where the element was before the drag began.
    Element(&'a Locator, &'a Hit),
    Point(Point),
}

pub(crate) async fn drag_onto(page: &Page, from: &Locator, to: &Locator) -> PageResult<String> {
    let end = await_reachable(page, to, PointerUse::Hover).await?;
    let start = await_reachable(page, from, PointerUse::Operate).await?;
    drag(page, &start, DragEnd::Element(to, &end)).await?;
    Ok(format!("Dragged {} onto {}.", start.description, end.description))
}

pub(crate) async fn drag_element_by(page: &Page, from: &Locator, right: f64, down: f64) -> PageResult<String> {
    drag_by(page, await_reachable(page, from, PointerUse::Operate).await?, right, down).await
}

pub(crate) async fn drag_point_by(page: &Page, from: Point, right: f64, down: f64) -> PageResult<String> {
    drag_by(page, hit_test(page, from, PointerUse::Operate).await?, right, down).await
}

async fn drag_by(page: &Page, start: Hit, right: f64, down: f64) -> PageResult<String> {
    drag(page, &start, DragEnd::Point(start.point.offset(right, down))).await?;
    Ok(format!("Dragged {} by {right},{down}.", start.description))
}

async fn drag(page: &Page, start: &Hit, end: DragEnd<'_>) -> PageResult<()> {
    let start_frame = start.frames.first().ok_or(PageError::Replaced)?;
    let mut frames = vec![start_frame];
    let heading = match end {
        DragEnd::Element(_, hit) => {
            frames.extend(hit.frames.first().filter(|frame| *frame != start_frame));
            hit.point
        }
        DragEnd::Point(point) => point,
    };
    await_routing(page, start).await?;
    // This drops the events of any earlier drag.
    take_drag_events(page, &frames).await?;
    for frame in &frames {
        page.check_approved(frame)?;
    }

    let start = start.point;
    let mut undo = UndoDrag { page, start: Some(start) };
    let press = vec![start.mouse_event(MouseEventKind::Moved).into(), with_left_button(MouseEventKind::Pressed, start)];
    send_input(page, press).await?;
    let first = first_step(start, heading);
    send_input(page, vec![with_left_button(MouseEventKind::Moved, first)]).await?;
    let end = match end {
        // What is being dragged covers the element, and may have moved it, so it is looked for again under way.
        DragEnd::Element(locator, _) => {
            let bounds = find_bounds(page, locator).await?;
            bounds.top_left.towards(bounds.bottom_right, 0.5)
        }
        DragEnd::Point(point) => point,
    };
    for step in (1..=STEPS).chain([STEPS]) {
        let point = first.towards(end, f64::from(step) / f64::from(STEPS));
        send_input(page, vec![with_left_button(MouseEventKind::Moved, point)]).await?;
    }
    page.check_approved(start_frame)?;
    undo.start = None;
    send_input(page, vec![with_left_button(MouseEventKind::Released, end)]).await?;

    if take_drag_events(page, &frames).await?.is_some_and(|events| events == ["dragstart"]) {
        return Err(ToolError::failed("The element was dragged, but the page took no drop at that place.").into());
    }
    Ok(())
}

fn first_step(start: Point, heading: Point) -> Point {
    let distance = (heading.x - start.x).hypot(heading.y - start.y);
    start.towards(heading, (FIRST_STEP_PIXELS / distance).min(1.0))
}

/// Returns the names of the drag and drop events that the frames have seen, or `None` if the page has moved on.
async fn take_drag_events(page: &Page, frames: &[&String]) -> PageResult<Option<Vec<String>>> {
    let mut events = Vec::new();
    for frame in frames {
        match page.call_script_after_input::<Vec<String>>(frame, "takeDragSteps", Value::Null).await? {
            Some(seen) => events.extend(seen),
            None => return Ok(None),
        }
    }
    Ok(Some(events))
}

fn with_left_button(kind: MouseEventKind, point: Point) -> AnyCommand {
    DispatchMouseEvent { button: MouseButton::Left, click_count: 1, ..point.mouse_event(kind) }.into()
}

/// Puts the element back if the drag is not finished, so that the button does not stay down.
struct UndoDrag<'a> {
    page: &'a Page,
    start: Option<Point>,
}

impl Drop for UndoDrag<'_> {
    fn drop(&mut self) {
        let Some(start) = self.start else { return };
        let session = &self.page.tab.session;
        session.send(CancelDragging {});
        session.send(with_left_button(MouseEventKind::Moved, start));
        // With no count, the release makes no click.
        session.send(DispatchMouseEvent { button: MouseButton::Left, ..start.mouse_event(MouseEventKind::Released) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_step_is_short_and_never_passes_the_end() {
        let start = Point { x: 0.0, y: 0.0 };
        let steps = [48.0, 5.0, 0.0].map(|x| first_step(start, Point { x, y: 0.0 }).x);
        assert_eq!(steps, [12.0, 5.0, 0.0]);
    }
}
