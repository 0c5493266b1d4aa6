//! A picture of the page for an approval request, with the places that the call points at.

use std::{sync::Arc, time::Duration};

use guichet_core::tool::call::Picture;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Page, aim::Aim, mouse::Point};
use crate::state::chromium::cdp::text;

const PICTURE_TIMEOUT: Duration = Duration::from_secs(3);
/// An element that is not there is not waited for.
const FIND_TIMEOUT: Duration = Duration::from_millis(400);
const MAX_TARGETS: usize = 8;
const AROUND_A_POINT: f64 = 10.0;

impl Page {
    /// The request is made without one if the page does not give it in time.
    pub(crate) async fn picture(self, aims: &[Aim]) -> Option<Arc<Picture>> {
        let take = async { self.take_turn().await.take_picture(aims).await };
        timeout(PICTURE_TIMEOUT, take).await.ok()?.map(Arc::new)
    }

    async fn take_picture(&self, aims: &[Aim]) -> Option<Picture> {
        let measure = async || self.script::<Value>(self.main_frame(), "measurePage", Value::Null).await.ok();
        let mut view = measure().await?;
        let mut targets = Vec::new();
        // Finding one may scroll another away, so the first is found last.
        for aim in aims.iter().take(MAX_TARGETS).rev() {
            let corners = match aim {
                Aim::Element(target) => timeout(FIND_TIMEOUT, self.corners(target)).await.ok().and_then(Result::ok),
                Aim::Point(Point { x, y }) => {
                    Some([-AROUND_A_POINT, AROUND_A_POINT].map(|by| Point { x: x + by, y: y + by }))
                }
                Aim::Focus | Aim::Dialog | Aim::Document => continue,
            };
            let now = measure().await?;
            if std::mem::replace(&mut view, now) != view {
                targets.clear();
            }
            let outline = |[near, far]: [Point; 2]| [near.x, near.y, far.x - near.x, far.y - near.y];
            targets.extend(corners.map(|corners| outline(corners).map(|pixels| pixels.round() as i32)));
        }
        self.cover_secrets().await.ok()?;
        let shot = self.command("Page.captureScreenshot", json!({"format": "jpeg", "quality": 70})).await.ok()?;
        let size = serde_json::from_value(json!([view["width"], view["height"]])).ok()?;
        Some(Picture { jpeg: text(&shot["data"]).to_owned(), size, targets })
    }
}
