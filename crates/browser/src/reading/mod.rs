//! Reads pages: their outline, their text, and whatever else a function of our script gives.

pub(crate) mod changes;
pub(crate) mod scan;
pub(crate) mod snapshot;
pub(crate) mod text;
pub(crate) mod view;

use guichet_core::error::ToolResult;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::page::{Page, introductions::read_with_closed_roots, locator::Locator};

/// Calls a function of our script that reads an element or a whole frame, closed shadow roots included.
pub(crate) async fn read<T: DeserializeOwned>(
    page: &Page,
    locator: &Locator,
    function: &str,
    request: Value,
) -> ToolResult<T> {
    let frame = &locator.frame(page)?;
    let read = |_| read_with_closed_roots(page, frame, || page.call_script_with_refs(frame, function, request.clone()));
    Ok(locator.retry_until_ready(page, frame, read).await?)
}
