//! Shows the operator what an action points at, in the page's own words and in a picture. A ref alone says nothing.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    tool::call::{ApprovalPreview, Picture},
};
use serde_json::json;
use tokio::time::timeout;

use super::{
    keyboard::find_focus,
    pointer::{Bounds, PointerUse, find_bounds, hit_test},
    target::{ActionTarget, open_dialog},
};
use crate::{
    cdp::page::{CaptureScreenshot, ImageFormat},
    page::{
        Page,
        error::{PageError, PageResult},
        locator::Locator,
        secrets::cover_secrets,
    },
    reading::view::measure_view,
    state::tab::urls::url_for_approval,
};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);
const PICTURE_TIMEOUT: Duration = Duration::from_secs(3);
/// An element that is not there is not waited for.
const FIND_TIMEOUT: Duration = Duration::from_millis(400);
const MAX_OUTLINED_TARGETS: usize = 8;
const POINT_OUTLINE_RADIUS: f64 = 10.0;
const JPEG_QUALITY: u8 = 70;

/// Describes the targets in words. The preview's mark differs whenever they or their page do.
pub(crate) async fn describe_targets(page: &Page, targets: &[ActionTarget]) -> ToolResult<ApprovalPreview> {
    let url = page.tab.url();
    let mut descriptions = Vec::new();
    let mut mark = vec![page.tab.id.clone(), page.tab.document_id(), url.clone()];
    for target in targets {
        let description = match timeout(DESCRIBE_TIMEOUT, describe_target(page, target)).await {
            Ok(description) => description?,
            Err(_) => Some("(the page does not answer)".to_owned()),
        };
        // A ref stays with its element, whose words may change, as a count does.
        if !matches!(target, ActionTarget::Element(locator) if locator.is_a_ref()) {
            mark.extend(description.clone());
        }
        descriptions.extend(description);
    }
    Ok(ApprovalPreview {
        page: url_for_approval(&url),
        target: if descriptions.is_empty() { None } else { Some(descriptions.join(", ")) },
        fingerprint: json!(mark).to_string(),
        picture: None,
    })
}

/// "Allow once" is for what the operator was shown, and the agent or the page may have changed that since.
pub(crate) async fn check_as_previewed(page: &mut Page, mark: &str, targets: &[ActionTarget]) -> ToolResult<()> {
    page.limit_approval_to_this_document();
    if describe_targets(page, targets).await?.fingerprint != mark {
        return Err(ToolError::refused(
            Refusal::Cancelled,
            "The page or the element changed while the call awaited approval, so it did not run. Look at it again.",
        ));
    }
    Ok(())
}

async fn describe_target(page: &Page, target: &ActionTarget) -> PageResult<Option<String>> {
    Ok(Some(match target {
        ActionTarget::Element(locator) => describe_element(page, locator).await?,
        ActionTarget::Point(point) => hit_test(page, *point, PointerUse::Hover).await?.description,
        ActionTarget::Focus => find_focus(page).await?.element.description,
        ActionTarget::Dialog => {
            let dialog = open_dialog(page)?;
            format!("{} {}", dialog.kind, json!(dialog.message))
        }
        ActionTarget::Document => return Ok(None),
    }))
}

async fn describe_element(page: &Page, locator: &Locator) -> PageResult<String> {
    let frame = &locator.frame(page)?;
    let describe = |_| async {
        match page.call_script(frame, "describeTarget", json!(locator)).await {
            Err(PageError::Fault(fault)) if fault.is_transient => Ok("(matches nothing now)".to_owned()),
            description => description,
        }
    };
    locator.retry_until_ready(page, frame, describe).await
}

/// The request for approval is made without a picture if the page does not give one in time.
pub(crate) async fn take_picture(page: Page, targets: &[ActionTarget]) -> Option<Arc<Picture>> {
    let take = async { capture_with_outlines(&page.lock_tab().await, targets).await };
    let picture = timeout(PICTURE_TIMEOUT, take).await.ok()?.ok()?;
    Some(Arc::new(picture))
}

async fn capture_with_outlines(page: &Page, targets: &[ActionTarget]) -> PageResult<Picture> {
    let mut view = measure_view(page).await?;
    let mut outlines = Vec::new();
    // Finding one target may scroll another away, so the first is found last.
    for target in targets.iter().take(MAX_OUTLINED_TARGETS).rev() {
        let bounds = match target {
            ActionTarget::Element(locator) => {
                timeout(FIND_TIMEOUT, find_bounds(page, locator)).await.ok().and_then(Result::ok)
            }
            ActionTarget::Point(point) => Some(Bounds {
                top_left: point.offset(-POINT_OUTLINE_RADIUS, -POINT_OUTLINE_RADIUS),
                bottom_right: point.offset(POINT_OUTLINE_RADIUS, POINT_OUTLINE_RADIUS),
            }),
            ActionTarget::Focus | ActionTarget::Dialog | ActionTarget::Document => continue,
        };
        let view_now = measure_view(page).await?;
        if view_now != view {
            outlines.clear();
            view = view_now;
        }
        if let Some(bounds) = bounds {
            let outline = [bounds.top_left.x, bounds.top_left.y, bounds.width(), bounds.height()];
            outlines.push(outline.map(|pixels| pixels.round() as i32));
        }
    }
    cover_secrets(page).await?;
    let capture =
        CaptureScreenshot { format: ImageFormat::Jpeg, quality: Some(JPEG_QUALITY), ..CaptureScreenshot::default() };
    let jpeg = page.call(capture).await?.data;
    Ok(Picture { jpeg, size: [view.width, view.height], targets: outlines })
}
