//! Lets a call that moves or acts also read the page that it leads to, which saves the model a turn.
//!
//! The reading is a call of its own through the gate, so grants, rules and the audit log apply to it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use guichet_core::{
    error::ToolResult,
    spec::{Arguments, ToolSpec},
    tool::{
        Tool,
        call::{ApprovalPreview, Call, CallInspection},
        invoker::CallerContext,
        output::Output,
    },
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::join_advice;

/// These tools often lead to a new page. Each one more lengthens the list of tools that a model reads up front.
const TOOLS: [&str; 4] = ["navigate", "click", "type_text", "fill_secret"];
const THEN_SNAPSHOT: &str = "then_snapshot";
const THEN_FIND: &str = "then_find";
const MAX_MATCHES: u64 = 20;
/// A slow reading must not use up the call's time, or the action would seem to have failed.
const READING_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct ThenReadTool {
    tool: Arc<dyn Tool>,
    spec: ToolSpec,
}

/// Adds the two arguments to the tools that take them.
pub(super) fn with_then_arguments(mut spec: ToolSpec) -> ToolSpec {
    if TOOLS.contains(&spec.name.as_str()) {
        let arguments = &mut Arc::make_mut(&mut spec.input_schema)["properties"];
        arguments[THEN_SNAPSHOT] = json!({"type": "boolean", "description": "Adds a snapshot."});
        arguments[THEN_FIND] = json!({"type": "string", "description": "Adds a find for this text."});
        if let Some(schema) = &mut spec.output_schema {
            let description = "What then_snapshot and then_find read.";
            Arc::make_mut(schema)["properties"]["read"] = json!({"type": "string", "description": description});
        }
    }
    spec
}

impl ThenReadTool {
    pub(super) fn wrap(tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        if !TOOLS.contains(&tool.spec().name.as_str()) {
            return tool;
        }
        Arc::new(Self { spec: with_then_arguments(tool.spec().clone()), tool })
    }
}

/// Lists the calls that were asked for, each as a tool's name and its arguments.
fn requested_readings(arguments: &Arguments, tab: &Value) -> Vec<(&'static str, Value)> {
    let mut readings = Vec::new();
    if arguments.get(THEN_SNAPSHOT) == Some(&Value::Bool(true)) {
        readings.push(("snapshot", json!({"changed": true, "tab": tab})));
    }
    if let Some(Value::String(text)) = arguments.get(THEN_FIND)
        && !text.is_empty()
    {
        readings.push(("find", json!({"text": text, "limit": MAX_MATCHES, "tab": tab})));
    }
    readings
}

/// The action has been done, so a reading that fails is only remarked on.
async fn append_reading(call: &Call, tool: &str, arguments: Value, output: &mut Output) {
    let caller_context = CallerContext { is_read_by_model: !call.is_nested(), ..call.delegate() };
    let arguments = arguments.as_object().cloned().unwrap_or_default();
    let advice = match timeout(READING_TIMEOUT, call.invoker.invoke(&caller_context, tool, arguments)).await {
        Ok(Ok(reading)) => {
            // A snapshot begins with the tab's line, which the action's reply has already.
            let has_news = reading.value["events"].as_array().is_some_and(|events| !events.is_empty());
            let text = match reading.value["outline"].as_str() {
                Some(outline) if !outline.is_empty() && !has_news => outline,
                _ => &reading.text,
            };
            let text = format!("\n\n{}", text.trim_end());
            output.value["read"] = (output.value["read"].as_str().unwrap_or_default().to_owned() + &text).trim().into();
            output.text += &text;
            // The advice of `find` is to call again, which here would repeat the action.
            if tool == "find" { advise_on_matches(&reading.value) } else { reading.advice }
        }
        Ok(Err(error)) => Some(format!("The {tool} afterwards failed: {}", error.message)),
        Err(_) => Some(format!("The {tool} afterwards took too long. Call {tool} by itself.")),
    };
    output.advice = join_advice(output.advice.take().into_iter().chain(advice));
}

fn advise_on_matches(listing: &Value) -> Option<String> {
    let total = listing["total"].as_u64()?;
    if total > MAX_MATCHES {
        Some(format!("There are more matches: call find with offset {MAX_MATCHES}."))
    } else {
        None
    }
}

#[async_trait]
impl Tool for ThenReadTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        self.tool.inspect(call, arguments).await
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        self.tool.describe(call, arguments).await
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let mut output = self.tool.run(call, arguments).await?;
        for (tool, arguments) in requested_readings(arguments, &output.value["tab"]) {
            append_reading(call, tool, arguments, &mut output).await;
        }
        Ok(output)
    }
}
