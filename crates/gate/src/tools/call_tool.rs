//! `call_tool`, through which a client that lists few tools calls any of them.

use guichet_core::{
    error::{ToolError, ToolResult},
    names::fold_tool_name,
    spec::{Arguments, ToolPolicy, ToolSpec},
    tool::{builtin::Builtin, call::Call, output::Done},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::find_tools::FindTools;

/// Calls any tool by its name, listed or not. It is granted, approved and audited as that tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CallTool {
    /// As find_tools gives it.
    pub(super) name: String,
    /// That tool's arguments.
    pub(super) arguments: Option<Arguments>,
}

impl CallTool {
    /// Reads a call to `call_tool`, so that the gate sees only the call that it stands for. Arguments that cannot be
    /// read give `None`, and then meet the validator like those of any tool.
    pub(super) fn parse(name: &str, arguments: &Arguments) -> Option<Self> {
        if fold_tool_name(name) != fold_tool_name(Self::NAME) {
            return None;
        }
        Self::deserialize(arguments).ok()
    }
}

impl Builtin<()> for CallTool {
    const NAME: &str = "call_tool";
    const POLICY: ToolPolicy =
        ToolPolicy { effect: ToolPolicy::ACTS.effect, ..FindTools::POLICY }.sensitive(&["arguments"]);
    type Reply = Done;

    /// Only a call that names this tool again gets here.
    async fn run(self, (): &(), _: &Call) -> ToolResult<Done> {
        Err(ToolError::invalid("call_tool cannot call itself. Give the name of the tool to call."))
    }
}

/// The result of `call_tool` has the shape of whichever tool it calls.
pub(super) fn has_no_fixed_result(spec: &ToolSpec) -> bool {
    spec.name == CallTool::NAME
}
