//! The sizes of the window and the page, and how far the page is scrolled.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::page::{Page, error::PageResult};

/// In CSS pixels.
#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct View {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) page_width: u32,
    pub(crate) page_height: u32,
    pub(crate) scroll_x: i64,
    pub(crate) scroll_y: i64,
}

pub(crate) async fn measure_view(page: &Page) -> PageResult<View> {
    page.call_script(page.main_frame(), "measurePage", Value::Null).await
}
