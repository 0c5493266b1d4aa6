//! The tool `script_list`.

use std::sync::Arc;

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::READS;
use crate::{
    saved::{self, SavedScript},
    service::ScriptService,
};

/// Lists the operator's saved scripts, for script_run and workers_start.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ScriptList {}

#[derive(Serialize, JsonSchema)]
pub(super) struct ScriptListReply {
    scripts: Vec<SavedScript>,
}

impl Reply for ScriptListReply {
    fn text(&self) -> String {
        let lines = self.scripts.iter().map(|script| format!("{}: {}", script.name, script.description));
        Self::lines_or(lines, "There is no saved script.")
    }
}

impl Builtin<Arc<ScriptService>> for ScriptList {
    const NAME: &str = "script_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("script.list()").gives("scripts")]);
    type Reply = ScriptListReply;

    async fn run(self, _: &Arc<ScriptService>, call: &Call) -> ToolResult<ScriptListReply> {
        Ok(ScriptListReply { scripts: saved::list(&call.conversation.project()) })
    }
}
