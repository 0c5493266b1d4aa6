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
    action::{Action, ORDINARY_ACTION},
};
use crate::{
    acting::{
        click::{ClickOptions, click, click_at},
        drag::{drag_element_by, drag_onto, drag_point_by},
        pointer::{Point, PointerUse, check_reachable, hover},
        target::ActionTarget,
    },
    page::{Page, effects, introductions::introduce_roots_and_frames, locator::Locator, report::PageReport},
    state::{browser::Browser, context::taint},
};

/// Clicks an element with the mouse, and says what followed. It waits briefly for the element to be ready, and
/// clicks nothing if something covers it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Click {
    #[serde(flatten)]
    locator: Locator,
    #[serde(flatten)]
    options: ClickOptions,
}

impl Action for Click {
    const NAME: &str = "click";
    const POLICY: ToolPolicy = ORDINARY_ACTION.everyday().bound(&[Binding::promise("dom.click(selector)")]);
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::element(&self.locator)?])
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        check_reachable(page, &self.locator, PointerUse::Operate).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<PageReport> {
        let done = click(page, &self.locator.frame(page)?, &self.locator, &self.options).await?;
        Ok(PageReport::after_action(page, done).await)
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
    options: ClickOptions,
}

impl Action for ClickAt {
    const NAME: &str = "click_at";
    const POLICY: ToolPolicy = ORDINARY_ACTION;
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::Point(Point { x: self.x, y: self.y })])
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<PageReport> {
        let done = click_at(page, Point { x: self.x, y: self.y }, &self.options).await?;
        Ok(PageReport::after_action(page, done).await)
    }
}

/// Drags an element with the mouse, onto another or by a distance. From a point, as on a canvas, it drags by a distance.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Drag {
    #[serde(flatten)]
    locator: Locator,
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
        match (self.locator.is_given(), self.x.zip(self.y)) {
            (true, _) if is_unset => Ok(None),
            (false, Some(_)) if self.destination().is_given() => {
                Err(ToolError::invalid("A drag from a point goes by a distance. Give by_x and by_y."))
            }
            (false, Some((x, y))) => Ok(Some(Point { x, y })),
            _ => Err(ToolError::invalid("Say where from: either ref or selector, or x and y.")),
        }
    }

    fn destination(&self) -> Locator {
        Locator { reference: self.to_ref.clone(), selector: self.to_selector.clone(), ..self.locator.clone() }
    }

    fn distance(&self) -> [f64; 2] {
        [self.by_x, self.by_y].map(Option::unwrap_or_default)
    }
}

impl Action for Drag {
    const NAME: &str = "drag";
    const POLICY: ToolPolicy = ORDINARY_ACTION;
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        if self.destination().is_given() == (self.distance() != [0.0; 2]) {
            return Err(ToolError::invalid("Say where to: either to_ref or to_selector, or by_x and by_y."));
        }
        if let Some(point) = self.start_point()? {
            return Ok(vec![ActionTarget::Point(point)]);
        }
        let mut targets = vec![ActionTarget::element(&self.locator)?];
        if self.destination().is_given() {
            targets.push(ActionTarget::Element(self.destination()));
        }
        Ok(targets)
    }

    fn check(&self, page: &Page, _: &Call) -> ToolResult<()> {
        taint::refuse_near_secret(&page.context, &page.tab, "Dragging")
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        if !self.locator.is_given() {
            return Ok(());
        }
        if self.destination().is_given() {
            check_reachable(page, &self.destination(), PointerUse::Hover).await?;
        }
        check_reachable(page, &self.locator, PointerUse::Operate).await
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<PageReport> {
        let to = self.destination();
        let [x, y] = self.distance();
        let done = match self.start_point()? {
            Some(point) => drag_point_by(page, point, x, y).await?,
            None if to.is_given() => drag_onto(page, &self.locator, &to).await?,
            None => drag_element_by(page, &self.locator, x, y).await?,
        };
        Ok(PageReport::after_action(page, done).await)
    }
}

/// Moves the pointer onto an element, as to open a menu or a tooltip.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Hover {
    #[serde(flatten)]
    locator: Locator,
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for Hover {
    const NAME: &str = "hover";
    const POLICY: ToolPolicy = ToolPolicy::MOVES;
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        ActionTarget::element(&self.locator)?;
        let mut page = Page::open(browser, call, self.on.id()).await?;
        effects::start_watching(&mut page);
        let done = hover(&page, &self.locator).await?;
        Ok(PageReport::after_action(&page, done).await)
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
    locator: Locator,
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
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let only_brings_into_view = self.locator.is_given() && self.amount.is_none();
        let direction = self.direction.or(if only_brings_into_view { None } else { Some(Direction::Down) });
        let request = json!({"target": self.locator, "direction": direction, "amount": self.amount});
        let frame = &self.locator.frame(&page)?;
        introduce_roots_and_frames(&page, frame).await?;
        let done = self.locator.call_script_in(&page, frame, "scroll", &request).await?;
        Ok(PageReport::after_action(&page, done).await)
    }
}
