//! The tool `script_run`.

use std::sync::Arc;

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::{Call, CallInspection},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ACTS, run_options::RunOptions};
use crate::{run::result::ScriptResult, saved, service::ScriptService};

/// Runs one of the operator's saved scripts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ScriptRun {
    /// From script_list.
    name: String,
    #[serde(flatten)]
    options: RunOptions,
}

impl Builtin<Arc<ScriptService>> for ScriptRun {
    const NAME: &str = "script_run";
    const POLICY: ToolPolicy = ACTS.bound(&[Binding::promise("script.run(name)")]);
    type Reply = ScriptResult;

    async fn inspect(&self, _: &Arc<ScriptService>, call: &Call) -> ToolResult<CallInspection> {
        let source = saved::read_named(&call.conversation.project(), &self.name)?;
        let outbound = self.options.outbound(call, &source)?;
        Ok(CallInspection { scripts: [(self.name.clone(), source)].into(), ..outbound.into() })
    }

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<ScriptResult> {
        self.options.run(scripts, call, call.saved_script(&self.name)?).await
    }
}
