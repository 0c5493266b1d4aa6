//! The tool `run_command`.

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

/// Runs a bash command in a sandbox with no network. The current folder holds uploads/ (read-only), work/ and
/// outputs/. Only files in the last two outlast the call.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunCommand {
    /// Such as: sort uploads/names.txt > outputs/names.txt
    command: String,
    /// Default: 30, and at most 120, unless the operator has set others.
    timeout_seconds: Option<NonZeroU32>,
}

impl Builtin<Arc<CommandRunner>> for RunCommand {
    const NAME: &str = "run_command";
    const POLICY: ToolPolicy = RUNS.everyday();
    type Reply = CommandResult;

    async fn run(self, runner: &Arc<CommandRunner>, call: &Call) -> ToolResult<CommandResult> {
        let request =
            CommandRequest { language: Language::Bash, source: self.command, timeout_seconds: self.timeout_seconds };
        runner.run(Some(call), call.conversation.clone(), request).await
    }
}
