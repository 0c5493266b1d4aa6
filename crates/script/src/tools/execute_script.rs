//! The tool `execute_script`.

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
use crate::{run::result::ScriptResult, service::ScriptService};

/// Runs JavaScript that drives the browser, the store, queues and HTTP through g.*: see script_api. It is approved
/// once, and only what it returns and logs comes back. To run code in a page, use evaluate.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ExecuteScript {
    /// The source. It may use await and return at the top level.
    script: String,
    #[serde(flatten)]
    options: RunOptions,
}

impl Builtin<Arc<ScriptService>> for ExecuteScript {
    const NAME: &str = "execute_script";
    const POLICY: ToolPolicy = ACTS.everyday().bound(&[Binding::promise("script.execute(script)")]);
    type Reply = ScriptResult;

    async fn inspect(&self, _: &Arc<ScriptService>, call: &Call) -> ToolResult<CallInspection> {
        Ok(self.options.outbound(call, &self.script)?.into())
    }

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<ScriptResult> {
        self.options.run(scripts, call, self.script).await
    }
}
