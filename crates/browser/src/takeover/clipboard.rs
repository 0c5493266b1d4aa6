//! Reads for the operator what a page's own "Copy" button has put in Chromium's clipboard.

use std::time::Duration;

use guichet_core::error::{ToolError, ToolResult};
use tokio::time::timeout;

use crate::{
    cdp::{
        input::{DispatchKeyEvent, KeyEventKind},
        runtime::Evaluate,
    },
    state::{context::Context, tab::Tab},
};

const PASTE_TIMEOUT: Duration = Duration::from_secs(3);
const KEEP_PASTED_TEXT: &str =
    "addEventListener('paste', (event) => { name = event.clipboardData.getData('text').slice(0, 100_000) })";

/// Conversations share the clipboard, so no page may see it. It is pasted into a blank tab of its own.
pub(super) async fn read_text(context: &Context) -> ToolResult<String> {
    let tab = context.open_background_tab().await?;
    let pasted = timeout(PASTE_TIMEOUT, paste_into(&tab)).await;
    tab.close();
    pasted.map_err(|_| ToolError::failed("The browser does not answer."))?
}

async fn paste_into(tab: &Tab) -> ToolResult<String> {
    let evaluate = |expression| tab.session.call(Evaluate { expression, return_by_value: true, ..Evaluate::default() });
    evaluate(KEEP_PASTED_TEXT).await?;
    let paste = DispatchKeyEvent {
        kind: KeyEventKind::RawDown,
        key: "Paste".to_owned(),
        code: "Paste".to_owned(),
        windows_virtual_key_code: 0,
        modifiers: 0,
        text: String::new(),
        commands: &["paste"],
    };
    tab.session.call(paste).await?;
    Ok(evaluate("name.toWellFormed()").await?.result.as_str().unwrap_or_default().to_owned())
}
