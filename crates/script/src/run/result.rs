//! Tells the agent what a script returned and printed.

use guichet_core::{text::as_text, tool::output::Reply};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::log::LOG_HEADING;

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct ScriptResult {
    /// What the script returned.
    result: Value,
    /// What it printed.
    logs: Vec<String>,
    /// In the place of both, for a script in the background.
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<String>,
}

impl ScriptResult {
    pub(crate) fn finished(result: Value, logs: Vec<String>) -> Self {
        Self { result, logs, task_id: None }
    }

    pub(crate) fn in_background(task_id: String) -> Self {
        Self { task_id: Some(task_id), ..Self::default() }
    }
}

impl Reply for ScriptResult {
    fn text(&self) -> String {
        let result = as_text(&self.result);
        match &self.task_id {
            Some(id) => serde_json::json!({"task_id": id}).to_string(),
            None if self.logs.is_empty() => result,
            None => format!("{result}\n{LOG_HEADING}{}", self.logs.join("\n")),
        }
    }

    fn advice(&self) -> Option<String> {
        self.task_id.as_ref().map(|_| "The script runs in the background. Call task_get with that id.".to_owned())
    }
}
