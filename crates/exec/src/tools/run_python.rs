//! The tool `run_python`.

use std::{num::NonZeroU32, sync::Arc};

use guichet_core::{
    error::ToolResult,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::RUNS;
use crate::command::{CommandRequest, CommandResult, CommandRunner, Language};

/// Runs Python 3 in a sandbox with no network. The current folder holds uploads/ (read-only), work/ and outputs/.
/// Only files in the last two outlast the call. Print what you want to see.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunPython {
    /// The whole program.
    code: String,
    /// Default: 30, and at most 120, unless the operator has set others.
    timeout_seconds: Option<NonZeroU32>,
}

impl Builtin<Arc<CommandRunner>> for RunPython {
    const NAME: &str = "run_python";
    const POLICY: ToolPolicy = RUNS.everyday();
    type Reply = CommandResult;

    async fn run(self, runner: &Arc<CommandRunner>, call: &Call) -> ToolResult<CommandResult> {
        let request =
            CommandRequest { language: Language::Python, source: self.code, timeout_seconds: self.timeout_seconds };
        runner.run(Some(call), call.conversation.clone(), request).await
    }
}
