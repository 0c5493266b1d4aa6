//! The tool `script_run`.

use std::sync::Arc;

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::{Call, Subject},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ACTS, run_options::RunOptions};
use crate::{run::result::ScriptResult, saved, service::Scripts};

/// Runs one of the operator's saved scripts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ScriptRun {
    /// From script_list.
    name: String,
    #[serde(flatten)]
    options: RunOptions,
}

impl Builtin<Arc<Scripts>> for ScriptRun {
    const NAME: &str = "script_run";
    const POLICY: ToolPolicy = ACTS.bound(&[Binding::promise("script.run(name)")]);
    type Reply = ScriptResult;

    async fn inspect(&self, _: &Arc<Scripts>, call: &Call) -> ToolResult<Subject> {
        let source = saved::read_named(&call.conversation.project(), &self.name)?;
        let outbound = self.options.outbound(call, &source)?;
        Ok(Subject { scripts: [(self.name.clone(), source)].into(), ..outbound.into() })
    }

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<ScriptResult> {
        self.options.run(scripts, call, call.saved_script(&self.name)?).await
    }
}
