//! Keeps a secret that a page was given from coming back out of it by another way than text, which the gate masks.

use std::sync::LazyLock;

use guichet_core::error::{Refusal, ToolError, ToolResult};
use regex::Regex;
use serde_json::Value;

use super::{Page, page_error::PageResult};

impl Page {
    /// `what` is refused until the filled document is gone.
    pub(crate) fn refuse_near_secret(&self, what: &str) -> ToolResult<()> {
        if self.context.is_near_a_secret(&self.tab) { Err(near_a_secret(what)) } else { Ok(()) }
    }

    /// A framework may copy a field's value to an attribute, where a selector could guess it a letter at a time.
    pub(super) fn check_unprobing(&self, request: &Value) -> ToolResult<()> {
        static PART_OF_AN_ATTRIBUTE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[.*[\^$*~|](=|/\*)").expect("a valid pattern"));
        fn probes(value: &Value) -> bool {
            match value {
                Value::String(text) => PART_OF_AN_ATTRIBUTE.is_match(&text.replace(['\n', '\r'], " ")),
                Value::Object(fields) => fields.iter().any(|(name, field)| name != "text" && probes(field)),
                Value::Array(items) => items.iter().any(probes),
                _ => false,
            }
        }
        let is_entrusted = self.tab.state().holds_a_secret();
        if is_entrusted && probes(request) {
            Err(near_a_secret("A selector that matches a part of an attribute"))
        } else {
            Ok(())
        }
    }

    /// Before a picture or a print, in case the page has come to show it.
    pub(crate) async fn cover_secrets(&self) -> PageResult<()> {
        let filled = Vec::from_iter(
            self.tab.state().frames.iter().filter(|(_, frame)| frame.holds_a_secret).map(|(id, _)| id.clone()),
        );
        for frame in filled {
            self.uncover(&frame).await?;
            self.script::<()>(&frame, "coverSecrets", Value::Null).await?;
        }
        Ok(())
    }
}

pub(crate) fn near_a_secret(what: &str) -> ToolError {
    ToolError::refused(
        Refusal::Blocked,
        format!("{what} is refused on a page that holds a secret. Submit the form or leave the page first."),
    )
}
