//! The `scroll` argument of `get_table` and `extract`.

use guichet_core::{error::ToolResult, tool::call::Call};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    page::{Page, error::unreadable_page, locator::Locator},
    reading::{self, scan::scan_rows},
};

pub(super) const SCROLL_ADVICE: &str =
    "The page draws only a part of its rows. To read them all, call get_table or extract with scroll.";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Scrolling {
    /// Scrolls through a list that draws or loads its rows as they come into view, and then back.
    scroll: Option<bool>,
}

/// The two functions of our script that read one kind of list, and where they read it.
pub(super) struct RowReader<'a> {
    pub(super) page: &'a Page,
    pub(super) locator: &'a Locator,
    pub(super) read: &'static str,
    pub(super) start_scan: &'static str,
}

impl Scrolling {
    /// Returns the rows, and whether it scrolled. An agent's script would not notice a cut, so by default it gets all.
    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        RowReader { page, locator, read, start_scan }: RowReader<'_>,
        call: &Call,
        mut request: Value,
    ) -> ToolResult<(T, bool)> {
        let mut reply: Value = reading::read(page, locator, read, request.clone()).await?;
        let must_scroll = self.scroll.unwrap_or(call.is_nested() && reply["partial"].is_string());
        if must_scroll {
            scan_rows(page, locator, start_scan, &request).await?;
            request["isScanned"] = true.into();
            reply = page.call_script(&locator.frame(page)?, read, request).await?;
        }
        let rows = serde_json::from_value(reply).map_err(|error| unreadable_page(&error.to_string()))?;
        Ok((rows, must_scroll))
    }
}
