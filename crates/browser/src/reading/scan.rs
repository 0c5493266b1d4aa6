//! Scrolls through a list that draws a part of its rows at a time.

use std::time::Duration;

use guichet_core::error::{ToolError, ToolResult};
use serde_json::Value;
use tokio::time::Instant;

use crate::page::{Page, locator::Locator, settle::settle};

/// This leaves time to answer within a call's minute.
const SCAN_TIMEOUT: Duration = Duration::from_secs(45);

/// `start` names the function of our script that begins the scan. The script keeps the rows for the next reading.
pub(crate) async fn scan_rows(page: &Page, locator: &Locator, start: &str, request: &Value) -> ToolResult<()> {
    let frame = &locator.frame(page)?;
    let deadline = Instant::now() + SCAN_TIMEOUT;
    locator.call_script_in::<()>(page, frame, start, request).await?;
    while !page.call_script::<bool>(frame, "advanceScan", Value::Null).await? {
        if Instant::now() > deadline {
            page.call_script::<()>(frame, "stopScan", Value::Null).await?;
            return Err(ToolError::failed(format!(
                "Scrolling through the rows took more than {} s. Ask for fewer with limit and offset, or narrow the \
                 list with the page's own filters.",
                SCAN_TIMEOUT.as_secs()
            )));
        }
        // The page may be fetching the rows that have come into view.
        settle(page, Instant::now()).await;
    }
    Ok(())
}
