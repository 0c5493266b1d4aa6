//! `screenshot`.

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::ToolPolicy,
    tool::{
        builtin::Builtin,
        call::Call,
        output::{Media, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OnTab;
use crate::{
    acting::pointer::{Bounds, Point, find_bounds},
    cdp::page::{CaptureScreenshot, Clip},
    page::{Page, locator::Locator, secrets::cover_secrets},
    reading::view::{View, measure_view},
    state::{browser::Browser, tab::urls::short_url},
};

/// Model APIs refuse an image with a side over 8,000 pixels, or over 5 MB in base64.
const MAX_SIDE_PIXELS: u32 = 7900;
const MAX_BASE64_BYTES: usize = 4_500_000;
/// A picture that is too large is taken again at the next of these scales.
const SCALES: [f64; 3] = [1.0, 0.5, 0.25];

/// Takes a PNG picture of the window, the page or one element. To read or act on it, snapshot serves better.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Screenshot {
    /// The page from its top, up to 7,900 pixels, and not only what the window shows.
    full_page: Option<bool>,
    #[serde(flatten)]
    locator: Locator,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ScreenshotReply {
    url: String,
    /// Of the part of the page that is shown, in CSS pixels.
    width: u32,
    height: u32,
    /// Below 1 if the picture was shrunk to keep its size down.
    scale: f64,
    /// Whether the page or the element goes on beyond the picture.
    cut_off: bool,
    #[serde(skip)]
    base64: String,
}

impl Reply for ScreenshotReply {
    fn text(&self) -> String {
        let shrunk = if self.scale < 1.0 { format!(", shrunk to {:.0}%", self.scale * 100.0) } else { String::new() };
        let cut_off = if self.cut_off { ". It goes on beyond the picture" } else { "" };
        format!("A picture of {}, {}x{}{shrunk}{cut_off}.", self.url, self.width, self.height)
    }

    fn take_media(&mut self) -> Vec<Media> {
        vec![Media { mime_type: "image/png".to_owned(), base64: std::mem::take(&mut self.base64) }]
    }
}

impl Builtin<Browser> for Screenshot {
    const NAME: &str = "screenshot";
    const POLICY: ToolPolicy = ToolPolicy::READS.everyday();
    type Reply = ScreenshotReply;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<ScreenshotReply> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let element = if self.locator.is_given() { Some(find_bounds(&page, &self.locator).await?) } else { None };
        let is_full_page = self.full_page == Some(true);
        cover_secrets(&page).await?;
        // A picture of the window needs no measures, so the page is measured while Chromium encodes it.
        let capture_window = async {
            if element.is_some() || is_full_page {
                return None;
            }
            Some(page.call(CaptureScreenshot { optimize_for_speed: true, ..CaptureScreenshot::default() }).await)
        };
        let (mut of_window, view) = futures::join!(capture_window, measure_view(&page));
        let area = Area::choose(&view?, element, is_full_page);
        for scale in SCALES {
            let base64 = match of_window.take() {
                Some(picture) => picture?.data,
                None => page.call(area.capture_command(scale)).await?.data,
            };
            page.check_all_listed()?;
            if base64.len() <= MAX_BASE64_BYTES {
                let Area { width, height, is_cut_off, .. } = area;
                let url = short_url(&page.tab.url());
                return Ok(ScreenshotReply { url, width, height, scale, cut_off: is_cut_off, base64 });
            }
        }
        Err(ToolError::failed("The picture is too large even when shrunk. Take it without full_page."))
    }
}

/// The part of the page that a picture shows, in CSS pixels.
#[derive(Debug, PartialEq)]
struct Area {
    top_left: Point,
    width: u32,
    height: u32,
    is_cut_off: bool,
    is_the_window: bool,
    is_beyond_the_window: bool,
}

impl Area {
    fn choose(view: &View, element: Option<Bounds>, is_full_page: bool) -> Self {
        let scroll = Point { x: view.scroll_x as f64, y: view.scroll_y as f64 };
        let (top_left, full_width, full_height) = match element {
            Some(bounds) => {
                let top_left = scroll.offset(bounds.top_left.x, bounds.top_left.y);
                (top_left, bounds.width().ceil() as u32, bounds.height().ceil() as u32)
            }
            None if is_full_page => (Point { x: 0.0, y: 0.0 }, view.page_width, view.page_height),
            None => (scroll, view.width, view.height),
        };
        let width = full_width.clamp(1, MAX_SIDE_PIXELS);
        let height = full_height.clamp(1, MAX_SIDE_PIXELS);
        // An element has been scrolled into view.
        let starts_elsewhere = top_left != scroll && element.is_none();
        Self {
            top_left,
            width,
            height,
            is_cut_off: full_width.max(full_height) > MAX_SIDE_PIXELS,
            is_the_window: top_left == scroll && full_width == view.width && full_height == view.height,
            is_beyond_the_window: starts_elsewhere || width > view.width || height > view.height,
        }
    }

    fn capture_command(&self, scale: f64) -> CaptureScreenshot {
        let clip = Clip { x: self.top_left.x, y: self.top_left.y, width: self.width, height: self.height, scale };
        CaptureScreenshot {
            clip: if self.is_the_window && scale == 1.0 { None } else { Some(clip) },
            capture_beyond_viewport: self.is_beyond_the_window,
            optimize_for_speed: !self.is_beyond_the_window,
            ..CaptureScreenshot::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_page_is_taken_from_its_top_and_cut_off() {
        let view = View { width: 800, height: 600, page_width: 800, page_height: 9000, scroll_x: 0, scroll_y: 50 };
        let expected = Area {
            top_left: Point { x: 0.0, y: 0.0 },
            width: 800,
            height: MAX_SIDE_PIXELS,
            is_cut_off: true,
            is_the_window: false,
            is_beyond_the_window: true,
        };
        assert_eq!(Area::choose(&view, None, true), expected);
    }
}
