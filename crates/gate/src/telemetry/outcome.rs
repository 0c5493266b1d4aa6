//! Names the way in which a call ended, for metrics and spans alike.

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::output::Output,
};

pub(super) const SUCCESS_LABEL: &str = "ok";

/// Returns `ok`, `error` or the name of a refusal.
pub(crate) fn outcome_label(result: &ToolResult<Output>) -> &'static str {
    match result {
        Ok(output) if !output.has_failed => SUCCESS_LABEL,
        Err(ToolError { refusal: Some(refusal), .. }) => refusal.name(),
        Ok(_) | Err(_) => "error",
    }
}
