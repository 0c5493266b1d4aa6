//! Scrolls through a list that draws a part of its rows at a time.

use std::time::Duration;

use guichet_core::error::{ToolError, ToolResult};
use serde_json::Value;
use tokio::time::Instant;

use super::{Page, target::Target};

/// It leaves time to answer within a call's minute.
const SCAN_TIMEOUT: Duration = Duration::from_secs(45);

impl Page {
    /// `start` names the function of our script that begins the scan. The script keeps the rows for the next reading.
    pub(crate) async fn scan(&self, target: &Target, start: &str, request: &Value) -> ToolResult<()> {
        let frame = &self.frame_of(target)?;
        let deadline = Instant::now() + SCAN_TIMEOUT;
        self.script_on::<()>(frame, target, start, request).await?;
        while !self.script::<bool>(frame, "advanceScan", Value::Null).await? {
            if Instant::now() > deadline {
                self.script::<()>(frame, "stopScan", Value::Null).await?;
                return Err(ToolError::failed(format!(
                    "Scrolling through the rows took more than {} s. Ask for fewer with limit and offset, or narrow \
                     the list with the page's own filters.",
                    SCAN_TIMEOUT.as_secs()
                )));
            }
            // The page may be fetching the rows that have come into view.
            self.settle(Instant::now()).await;
        }
        Ok(())
    }
}
