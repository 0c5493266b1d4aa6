//! Keeps a secret that a page was given from coming back out of it by another way than text, which the gate masks.

use std::sync::LazyLock;

use guichet_core::error::ToolResult;
use regex::Regex;
use serde_json::Value;

use super::{Page, error::PageResult, introductions::introduce_roots_and_frames};
use crate::state::errors::refused_near_secret;

/// A framework may copy a field's value to an attribute, where a selector could guess it a letter at a time.
pub(super) fn refuse_probing_selectors(page: &Page, request: &Value) -> ToolResult<()> {
    let holds_a_secret = page.tab.state().holds_a_secret();
    if holds_a_secret && has_probing_selector(request) {
        return Err(refused_near_secret("A selector that matches a part of an attribute"));
    }
    Ok(())
}

fn has_probing_selector(request: &Value) -> bool {
    static PART_OF_AN_ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[.*[\^$*~|](=|/\*)").expect("a valid pattern"));
    match request {
        Value::String(text) => PART_OF_AN_ATTRIBUTE.is_match(&text.replace(['\n', '\r'], " ")),
        Value::Object(fields) => fields.iter().any(|(name, field)| name != "text" && has_probing_selector(field)),
        Value::Array(items) => items.iter().any(has_probing_selector),
        _ => false,
    }
}

/// Covers each secret before a picture or a print, in case the page has come to show it.
pub(crate) async fn cover_secrets(page: &Page) -> PageResult<()> {
    let frames = page.tab.state().frame_ids(|_, frame| frame.holds_a_secret);
    for frame in frames {
        introduce_roots_and_frames(page, &frame).await?;
        page.call_script::<()>(&frame, "coverSecrets", Value::Null).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_selector_for_a_part_of_an_attribute_probes() {
        let requests = [
            json!({"target": {"selector": "[value^=a]"}}),
            json!({"target": {"selector": "[name=a]"}}),
            json!({"text": "[value^=a]"}),
        ];
        assert_eq!(requests.each_ref().map(has_probing_selector), [true, false, false]);
    }
}
