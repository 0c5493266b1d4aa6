//! `click`, `click_at`, `drag`, `hover` and `scroll`.

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    OnTab,
    action::{Action, ORDINARY, element},
};
use crate::{
    page::{
        Page,
        aim::Aim,
        mouse::{Point, Press, Purpose},
        report::Report,
        target::Target,
    },
    state::browser::Browser,
};

/// Clicks an element with the mouse, and says what followed. It waits briefly for the element to be ready, and
/// clicks nothing if something covers it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Click {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    press: Press,
}

impl Action for Click {
    const NAME: &str = "click";
    const POLICY: ToolPolicy = ORDINARY.everyday().bound(&[Binding::promise("dom.click(selector)")]);
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![element(&self.target)?])
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        page.check_reachable(&self.target, Purpose::Use).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Report> {
        let done = page.click(&page.frame_of(&self.target)?, &self.target, &self.press).await?;
        Ok(page.tell(done).await)
    }
}

/// Clicks a point of the window, as on a canvas or a map, and says what was there. For an element, use click.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ClickAt {
    /// Pixels from the left, as in a screenshot of the window.
    #[schemars(range(min = 0, max = 100_000))]
    x: f64,
    /// Pixels from the top.
    #[schemars(range(min = 0, max = 100_000))]
    y: f64,
    #[serde(flatten)]
    press: Press,
}

impl Action for ClickAt {
    const NAME: &str = "click_at";
    const POLICY: ToolPolicy = ORDINARY;
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![Aim::Point(Point { x: self.x, y: self.y })])
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Report> {
        let done = page.click_at(Point { x: self.x, y: self.y }, &self.press).await?;
        Ok(page.tell(done).await)
    }
}

/// Drags an element with the mouse, onto another or by a distance. From a point, as on a canvas, it drags by a distance.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Drag {
    #[serde(flatten)]
    target: Target,
    /// With y, the point of the window to start from, in place of an element.
    #[schemars(range(min = 0, max = 100_000))]
    x: Option<f64>,
    /// Pixels from the top.
    #[schemars(range(min = 0, max = 100_000))]
    y: Option<f64>,
    /// The ref of the element to drop it on.
    to_ref: Option<String>,
    /// A CSS selector, in place of to_ref.
    to_selector: Option<String>,
    /// Pixels to the right, in place of an element to drop it on.
    #[schemars(range(min = -100_000, max = 100_000))]
    by_x: Option<f64>,
    /// Pixels down.
    #[schemars(range(min = -100_000, max = 100_000))]
    by_y: Option<f64>,
}

impl Drag {
    /// Models fill a number that they do not need with 0.
    fn start_point(&self) -> ToolResult<Option<Point>> {
        let is_unset = [self.x, self.y].map(Option::unwrap_or_default) == [0.0; 2];
        match (self.target.is_given(), self.x.zip(self.y)) {
            (true, _) if is_unset => Ok(None),
            (false, Some(_)) if self.to().is_given() => {
                Err(ToolError::invalid("A drag from a point goes by a distance. Give by_x and by_y."))
            }
            (false, Some((x, y))) => Ok(Some(Point { x, y })),
            _ => Err(ToolError::invalid("Say where from: either ref or selector, or x and y.")),
        }
    }

    fn to(&self) -> Target {
        Target { reference: self.to_ref.clone(), selector: self.to_selector.clone(), ..self.target.clone() }
    }

    fn by(&self) -> [f64; 2] {
        [self.by_x, self.by_y].map(Option::unwrap_or_default)
    }
}

impl Action for Drag {
    const NAME: &str = "drag";
    const POLICY: ToolPolicy = ORDINARY;
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        if self.to().is_given() == (self.by() != [0.0; 2]) {
            return Err(ToolError::invalid("Say where to: either to_ref or to_selector, or by_x and by_y."));
        }
        if let Some(point) = self.start_point()? {
            return Ok(vec![Aim::Point(point)]);
        }
        Ok([element(&self.target)?].into_iter().chain(element(&self.to())).collect())
    }

    fn check(&self, page: &Page, _: &Call) -> ToolResult<()> {
        page.refuse_near_secret("Dragging")
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        if !self.target.is_given() {
            return Ok(());
        }
        if self.to().is_given() {
            page.check_reachable(&self.to(), Purpose::Hover).await?;
        }
        page.check_reachable(&self.target, Purpose::Use).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Report> {
        let to = self.to();
        let [x, y] = self.by();
        let done = match self.start_point()? {
            Some(point) => page.drag_point_by(point, x, y).await?,
            None if to.is_given() => page.drag_onto(&self.target, &to).await?,
            None => page.drag_by(&self.target, x, y).await?,
        };
        Ok(page.tell(done).await)
    }
}

/// Moves the pointer onto an element, as to open a menu or a tooltip.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Hover {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for Hover {
    const NAME: &str = "hover";
    const POLICY: ToolPolicy = ToolPolicy::MOVES;
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        element(&self.target)?;
        let mut page = Page::open(browser, call, self.on.id()).await?;
        page.watch_effects();
        let done = page.hover(&self.target).await?;
        Ok(page.tell(done).await)
    }
}

/// Scrolls the page, or the pane around an element, as to make more of a list load. Given only an element, it brings
/// that into view. Reading and clicking need no scrolling.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Scroll {
    /// Default without an element: down.
    direction: Option<Direction>,
    /// In pixels. Default: nearly a screenful.
    #[schemars(range(min = 1))]
    amount: Option<u32>,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Down,
    Up,
    Left,
    Right,
    Top,
    Bottom,
}

impl Builtin<Browser> for Scroll {
    const NAME: &str = "scroll";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("dom.scroll(direction)")]);
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let direction =
            self.direction.or((!self.target.is_given() || self.amount.is_some()).then_some(Direction::Down));
        let request = json!({"target": self.target, "direction": direction, "amount": self.amount});
        let frame = &page.frame_of(&self.target)?;
        page.uncover(frame).await?;
        let done: String = page.script_on(frame, &self.target, "scroll", &request).await?;
        Ok(page.tell(done).await)
    }
}
