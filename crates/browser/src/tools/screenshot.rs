//! `screenshot`.

use futures::future::OptionFuture;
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
use serde_json::{Value, json};

use super::{OnTab, reading::View};
use crate::{
    page::{Page, target::Target},
    state::{browser::Browser, chromium::cdp::text, tab::event::short_url},
};

/// Model APIs refuse an image with a side over 8,000 pixels, or over 5 MB in base64.
const MAX_SIDE_PIXELS: u32 = 7900;
const MAX_BASE64_BYTES: usize = 4_500_000;

/// Takes a PNG picture of the window, the page or one element. To read or act on it, snapshot serves better.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Screenshot {
    /// The page from its top, up to 7,900 pixels, and not only what the window shows.
    full_page: Option<bool>,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Picture {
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

impl Reply for Picture {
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
    type Reply = Picture;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Picture> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let corners = if self.target.is_given() { Some(page.corners(&self.target).await?) } else { None };
        page.cover_secrets().await?;
        let capture = |params| page.command("Page.captureScreenshot", params);
        // A picture of the window needs no measures, so it is taken meanwhile.
        let is_of_the_window = corners.is_none() && self.full_page != Some(true);
        let early = OptionFuture::from(is_of_the_window.then(|| capture(json!({"optimizeForSpeed": true}))));
        let (view, mut early) =
            futures::join!(page.script::<View>(page.main_frame(), "measurePage", Value::Null), early);
        let view = view?;
        let scroll = [view.scroll_x as f64, view.scroll_y as f64];
        let window = [view.width, view.height];
        let ([x, y], whole) = match corners {
            Some([near, far]) => (
                [scroll[0] + near.x, scroll[1] + near.y],
                [far.x - near.x, far.y - near.y].map(|side| side.ceil() as u32),
            ),
            None if self.full_page == Some(true) => ([0.0; 2], [view.page_width, view.page_height]),
            None => (scroll, window),
        };
        let [width, height] = whole.map(|side| side.clamp(1, MAX_SIDE_PIXELS));
        let is_beyond = [x, y] != scroll && corners.is_none() || width > window[0] || height > window[1];
        for scale in [1.0, 0.5, 0.25] {
            let mut params =
                json!({"format": "png", "optimizeForSpeed": !is_beyond, "captureBeyondViewport": is_beyond});
            if ([x, y], whole, scale) != (scroll, window, 1.0) {
                params["clip"] = json!({"x": x, "y": y, "width": width, "height": height, "scale": scale});
            }
            let reply = if let Some(reply) = early.take() { reply? } else { capture(params).await? };
            page.check_all_listed()?;
            if text(&reply["data"]).len() <= MAX_BASE64_BYTES {
                let url = short_url(&page.tab.url());
                let base64 = text(&reply["data"]).to_owned();
                return Ok(Picture {
                    url,
                    width,
                    height,
                    scale,
                    cut_off: whole.iter().any(|side| *side > MAX_SIDE_PIXELS),
                    base64,
                });
            }
        }
        Err(ToolError::failed("The picture is too large even when shrunk. Take it without full_page."))
    }
}
