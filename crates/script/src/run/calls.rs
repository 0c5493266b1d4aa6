//! Takes a script's calls to the gate.

use guichet_core::{
    blocking,
    error::{Refusal, ToolError, ToolResult},
    json::has_more_values_than,
    names::fold_tool_name,
    spec::{Arguments, ToolSpec},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{Execution, ExecutionKind};
use crate::{api::ApiFunction, protocol::CallOutcome};

const MAX_VALUES: usize = 4_000_000;

pub(super) struct CallHandler<'a> {
    pub(super) execution: &'a Execution,
    pub(super) functions: &'a [ApiFunction<'a>],
}

/// Parses JSON that is known to be well formed, so that only its depth or its count of values can be at fault.
pub(super) fn parse_json<T: DeserializeOwned>(json: &RawValue) -> ToolResult<T> {
    let json = json.get();
    if has_more_values_than(MAX_VALUES, json.as_bytes()) {
        return Err(ToolError::invalid(format!(
            "A script's result, or the list of a call's arguments, has more values than the limit of {MAX_VALUES}."
        )));
    }
    blocking::run_if(blocking::is_large(json.len()), || serde_json::from_str(json)).map_err(|_| {
        ToolError::invalid("A script's result, or the list of a call's arguments, may nest 127 levels deep at most.")
    })
}

impl CallHandler<'_> {
    /// Makes a call, and gives the line that responds to it.
    pub(super) async fn respond(&self, id: u64, function: String, args: Box<RawValue>) -> String {
        let response = match self.call_function(&function, &args).await {
            Ok(value) => CallOutcome { id, value, error: None, code: None },
            Err(error) => {
                CallOutcome { id, value: Value::Null, error: Some(error.to_string()), code: error_code(&error) }
            }
        };
        // A response holds nothing that JSON cannot.
        serde_json::to_string(&response).unwrap_or_default()
    }

    async fn call_function(&self, name: &str, args: &RawValue) -> ToolResult<Value> {
        let mut args: Vec<Value> = parse_json(args)?;
        if let Some(function) = self.functions.iter().find(|function| function.name == name) {
            let value = self.invoke(&function.spec.name, Some(function.spec), function.map_arguments(args)?).await?;
            return Ok(function.map_result(value));
        }
        if name == "worker.tab"
            && let ExecutionKind::Worker { tab, .. } = &self.execution.kind
        {
            return tab.id().await.map(Value::from);
        }
        args.resize(2, Value::Null);
        match (name, &mut args[..]) {
            ("tools.call", [Value::String(tool), arguments @ (Value::Object(_) | Value::Null)]) => {
                let arguments = arguments.as_object_mut().map(std::mem::take).unwrap_or_default();
                self.invoke(tool, self.find_spec(tool), arguments).await
            }
            _ => Err(ToolError::invalid("g.tools.call takes a tool's name, and an object of its arguments.")),
        }
    }

    fn find_spec(&self, tool: &str) -> Option<&ToolSpec> {
        let folded = fold_tool_name(tool);
        self.functions.iter().map(|function| function.spec).find(|spec| fold_tool_name(&spec.name) == folded)
    }

    /// A worker's call acts on the worker's own tab, unless it names another.
    async fn invoke(&self, tool: &str, spec: Option<&ToolSpec>, mut arguments: Arguments) -> ToolResult<Value> {
        if let ExecutionKind::Worker { tab, .. } = &self.execution.kind
            && spec.is_some_and(takes_tab)
            && arguments.get("tab").is_none_or(|given| given.is_null() || given == "")
        {
            arguments.insert("tab".to_owned(), tab.id().await?.into());
        }
        let output = self.execution.invoker.invoke(&self.execution.caller_context, tool, arguments).await?;
        Ok(output.value)
    }
}

fn takes_tab(spec: &ToolSpec) -> bool {
    spec.server == "browser" && spec.argument_names().any(|name| name == "tab")
}

/// Gives the `code` of the script's error. A tool that is not granted must look like one that does not exist.
fn error_code(error: &ToolError) -> Option<&'static str> {
    match error.refusal? {
        Refusal::NotGranted => Some(Refusal::UnknownTool.name()),
        refusal => Some(refusal.name()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_that_is_not_granted_looks_like_one_that_does_not_exist() {
        let code = |refusal| error_code(&ToolError::refused(refusal, ""));
        assert_eq!(code(Refusal::NotGranted), Some("unknown_tool"));
        assert_eq!(code(Refusal::Denied), Some("denied"));
    }
}
