//! Takes a script's calls to the gate.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    names::fold_tool_name,
    spec::{Arguments, ToolSpec},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{Part, Run};
use crate::{api::Function, wire::Answer};

pub(super) struct Calls<'a> {
    pub(super) run: &'a Run,
    pub(super) functions: Vec<Function<'a>>,
}

pub(super) fn parse<T: DeserializeOwned>(json: &RawValue) -> ToolResult<T> {
    serde_json::from_str(json.get()).map_err(|_| {
        ToolError::invalid("A script's result, or the list of a call's arguments, may nest 127 levels deep at most.")
    })
}

impl Calls<'_> {
    /// The line that answers a call.
    pub(super) async fn answer(&self, id: u64, function: String, given: Box<RawValue>) -> String {
        let answer = match async { self.call(&function, parse(&given)?).await }.await {
            Ok(value) => Answer { id, value, error: None, code: None },
            Err(error) => {
                // A tool that is not granted must look like one that does not exist.
                let refusal = error.refusal.map(|it| if it == Refusal::NotGranted { Refusal::UnknownTool } else { it });
                Answer { id, value: Value::Null, error: Some(error.to_string()), code: refusal.map(Refusal::name) }
            }
        };
        serde_json::to_string(&answer).unwrap_or_default()
    }

    async fn call(&self, name: &str, mut given: Vec<Value>) -> ToolResult<Value> {
        if let Some(function) = self.functions.iter().find(|function| function.name == name) {
            let value = self.invoke(&function.spec.name, Some(function.spec), function.arguments(given)?).await?;
            return Ok(function.result(value));
        }
        given.resize(2, Value::Null);
        match (name, &mut given[..], &self.run.part) {
            ("worker.tab", _, Part::Worker { tab, .. }) => tab.id().await.map(Value::from),
            ("tools.call", [Value::String(tool), arguments @ (Value::Object(_) | Value::Null)], _) => {
                let folded = fold_tool_name(tool);
                let arguments = arguments.as_object_mut().map(std::mem::take);
                let known = self.functions.iter().map(|it| it.spec).find(|spec| fold_tool_name(&spec.name) == folded);
                self.invoke(tool, known, arguments.unwrap_or_default()).await
            }
            _ => Err(ToolError::invalid("g.tools.call takes a tool's name, and an object of its arguments.")),
        }
    }

    async fn invoke(&self, tool: &str, spec: Option<&ToolSpec>, mut arguments: Arguments) -> ToolResult<Value> {
        let is_of_a_page =
            |spec: &ToolSpec| spec.server == "browser" && spec.argument_names().any(|name| name == "tab");
        if let Part::Worker { tab, .. } = &self.run.part
            && spec.is_some_and(is_of_a_page)
            && arguments.get("tab").is_none_or(|given| given.is_null() || given == "")
        {
            arguments.insert("tab".to_owned(), tab.id().await?.into());
        }
        Ok(self.run.invoker.invoke(&self.run.caller_context, tool, arguments).await?.value)
    }
}
