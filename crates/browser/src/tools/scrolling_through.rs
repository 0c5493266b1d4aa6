//! The `scroll` argument of `get_table` and `extract`.

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::call::Call,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::page::{Page, target::Target};

pub(super) const SCROLL_ADVICE: &str =
    "The page draws only a part of its rows. To read them all, call get_table or extract with scroll.";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Scrolling {
    /// Scrolls through a list that draws or loads its rows as they come into view, and then back.
    scroll: Option<bool>,
}

/// The two functions of our script that read one kind of list, and where they read it.
pub(super) struct Reader<'a> {
    pub(super) page: &'a Page,
    pub(super) target: &'a Target,
    pub(super) read: &'static str,
    pub(super) start_scan: &'static str,
}

impl Scrolling {
    /// Also returns whether it scrolled. A script would not notice that it was given a part, so by default it gets all.
    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        Reader { page, target, read, start_scan }: Reader<'_>,
        call: &Call,
        mut request: Value,
    ) -> ToolResult<(T, bool)> {
        let mut reply: Value = page.read(target, read, request.clone()).await?;
        let must_scroll = self.scroll.unwrap_or(call.is_nested() && reply["partial"].is_string());
        if must_scroll {
            page.scan(target, start_scan, &request).await?;
            request["isScanned"] = true.into();
            reply = page.script(&page.frame_of(target)?, read, request).await?;
        }
        let unreadable = |error: serde_json::Error| {
            ToolError::failed("The page could not be read. Try again.").with_detail(error.to_string())
        };
        Ok((serde_json::from_value(reply).map_err(unreadable)?, must_scroll))
    }
}
