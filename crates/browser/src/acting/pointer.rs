//! Finds the point of the window at which the pointer reaches an element, through any frames around it.

use std::time::Duration;

use guichet_core::error::ToolResult;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::send_input;
use crate::{
    cdp::input::{DispatchMouseEvent, MouseEventKind},
    page::{
        Page,
        error::{PageError, PageResult, ScriptFault},
        introductions::{introduce_frames, introduce_roots_and_frames},
        locator::Locator,
    },
};

/// This is shorter than the time for which click_guard.js stays armed.
const ROUTING_TIMEOUT: Duration = Duration::from_secs(4);
const ROUTING_RETRY_DELAY: Duration = Duration::from_millis(10);

/// A point in CSS pixels from the top left corner of the window, or of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) struct Point {
    pub(crate) x: f64,
    pub(crate) y: f64,
}

impl Point {
    pub(crate) fn offset(self, right: f64, down: f64) -> Self {
        Self { x: self.x + right, y: self.y + down }
    }

    /// Returns the point that lies this fraction of the way to `other`.
    pub(super) fn towards(self, other: Self, fraction: f64) -> Self {
        self.offset((other.x - self.x) * fraction, (other.y - self.y) * fraction)
    }

    pub(super) fn mouse_event(self, kind: MouseEventKind) -> DispatchMouseEvent {
        DispatchMouseEvent::new(kind, self.x, self.y)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) top_left: Point,
    pub(crate) bottom_right: Point,
}

impl Bounds {
    pub(crate) fn width(&self) -> f64 {
        self.bottom_right.x - self.top_left.x
    }

    pub(crate) fn height(&self) -> f64 {
        self.bottom_right.y - self.top_left.y
    }
}

/// Says what the pointer is wanted for, and so how ready the element must be.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PointerUse {
    /// Our script withholds a click that would land elsewhere.
    #[serde(rename = "press")]
    Click,
    /// The element must be as ready as for a click, and is worked by other means.
    #[serde(rename = "use")]
    Operate,
    /// The element may be disabled.
    Hover,
}

/// A point of the window, and what lies there.
pub(crate) struct Hit {
    pub(super) point: Point,
    pub(super) description: String,
    /// The frames from the one that holds the element out to the main one.
    pub(super) frames: Vec<String>,
}

/// What our script finds within one frame.
#[derive(Deserialize)]
struct HitInFrame {
    x: f64,
    y: f64,
    description: String,
    /// If a frame lies at the point, `x` and `y` are within that frame, which has more to say.
    frame: Option<String>,
}

#[derive(Deserialize)]
struct RectInFrame {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// Moves the pointer onto the element, and says what was done.
pub(crate) async fn hover(page: &Page, locator: &Locator) -> PageResult<String> {
    let hit = await_reachable(page, locator, PointerUse::Hover).await?;
    await_routing(page, &hit).await?;
    send_input(page, vec![hit.point.mouse_event(MouseEventKind::Moved).into()]).await?;
    Ok(format!("The pointer is on {}.", hit.description))
}

/// Waits until input at the hit's point goes to the hit's frame.
///
/// Chromium chooses between the processes of a page's frames by the last picture that it drew, which may be older than
/// the layout that our script saw. A picture that is still on its way may show another frame at the point, so the
/// layout has to be drawn first. The pointer is then moved there until the frame feels it.
pub(super) async fn await_routing(page: &Page, hit: &Hit) -> PageResult<()> {
    if !page.tab.state().has_frames_in_other_processes() {
        return Ok(());
    }
    let frame = hit.frames.first().ok_or(PageError::Replaced)?;
    page.call_script::<()>(frame, "waitUntilDrawn", Value::Null).await?;
    let deadline = Instant::now() + ROUTING_TIMEOUT;
    loop {
        send_input(page, vec![hit.point.mouse_event(MouseEventKind::Moved).into()]).await?;
        let has_arrived = page.call_script_after_input(frame, "hasPointerArrived", Value::Null).await?;
        if Instant::now() >= deadline {
            break;
        }
        if has_arrived.unwrap_or(true) {
            return Ok(());
        }
        sleep(ROUTING_RETRY_DELAY).await;
    }
    let message = "Another frame takes the pointer at that place, so nothing was done.".to_owned();
    let detail = Some(hit.description.clone());
    Err(PageError::Fault(ScriptFault { message, detail, is_transient: true, is_ambiguous: false }))
}

pub(crate) async fn check_reachable(page: &Page, locator: &Locator, purpose: PointerUse) -> ToolResult<()> {
    await_reachable(page, locator, purpose).await?;
    Ok(())
}

/// Waits until the element is there, visible and uncovered and, but for a hover, enabled.
pub(super) async fn await_reachable(page: &Page, locator: &Locator, purpose: PointerUse) -> PageResult<Hit> {
    let frame = &locator.frame(page)?;
    locator.retry_until_ready(page, frame, |attempt| find_point(page, frame, locator, attempt, purpose)).await
}

/// Makes one attempt to find an uncovered point of the element.
pub(super) async fn find_point(
    page: &Page,
    frame: &str,
    locator: &Locator,
    attempt: u32,
    purpose: PointerUse,
) -> PageResult<Hit> {
    let frames = frame_and_ancestors(page, frame);
    let request = json!({"target": locator, "attempt": attempt, "isInFrame": frames.len() > 1, "purpose": purpose});
    let HitInFrame { x, y, description, .. } = page.call_script(frame, "aim", request).await?;
    let point = to_window_point(page, &frames, Point { x, y }, Some(purpose)).await?;
    Ok(Hit { point, description, frames })
}

/// Finds what lies at a point of the window.
pub(super) async fn hit_test(page: &Page, point: Point, purpose: PointerUse) -> PageResult<Hit> {
    let mut frames = vec![page.main_frame().to_owned()];
    let mut inner = point;
    loop {
        introduce_roots_and_frames(page, &frames[0]).await?;
        let request = json!({"x": inner.x, "y": inner.y, "purpose": purpose});
        let HitInFrame { x, y, description, frame } = page.call_script(&frames[0], "aimAt", request).await?;
        let Some(frame) = frame else { return Ok(Hit { point, description, frames }) };
        frames.insert(0, frame);
        inner = Point { x, y };
    }
}

/// Scrolls the element into view, and returns where it is in the window, whatever covers it.
pub(crate) async fn find_bounds(page: &Page, locator: &Locator) -> PageResult<Bounds> {
    let frame = &locator.frame(page)?;
    let RectInFrame { x, y, width, height } = locator.call_script_in(page, frame, "place", &json!(locator)).await?;
    let frames = &frame_and_ancestors(page, frame);
    let in_window = |point| locator.retry_until_ready(page, frame, move |_| to_window_point(page, frames, point, None));
    let corner = Point { x, y };
    let (top_left, bottom_right) = futures::try_join!(in_window(corner), in_window(corner.offset(width, height)))?;
    Ok(Bounds { top_left, bottom_right })
}

pub(super) fn frame_and_ancestors(page: &Page, frame: &str) -> Vec<String> {
    page.tab.state().ancestry(frame).map(|(id, _)| id.to_owned()).collect()
}

/// Carries a point out of the first of `frames`. With a `purpose`, it fails if anything covers the point on the way.
pub(super) async fn to_window_point(
    page: &Page,
    frames: &[String],
    mut point: Point,
    purpose: Option<PointerUse>,
) -> PageResult<Point> {
    for [inner, outer] in frames.array_windows() {
        introduce_frames(page, outer).await?;
        let request = json!({"frame": inner, "x": point.x, "y": point.y, "purpose": purpose});
        point = page.call_script(outer, "aimThrough", request).await?;
    }
    Ok(point)
}
