//! The tool `run_powershell`.

use std::sync::Arc;

use guichet_core::{
    error::ToolResult,
    policy::flow::{Outbound, Source},
    settings::powershell::{Mode, SERVER, TOOL, TOOL_ALIAS},
    spec::{Audience, ToolPolicy},
    tool::{
        builtin::Builtin,
        call::{Call, CallInspection},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::RUNS;
use crate::{
    flow_sources::note_every_file,
    powershell::{PowerShellRequest, PowerShellResult, PowerShellRunner},
};

/// Runs a PowerShell 7 script in a fresh runspace. Unless the operator has chosen the host, it runs in a sandbox with
/// no network, whose current folder holds uploads/ (read-only), work/ and outputs/.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunPowerShell {
    /// The whole script.
    script: String,
    /// Bound by name to the script's param block. An object becomes a hashtable.
    parameters: Option<Map<String, Value>>,
    /// The folder to start in, such as work.
    working_directory: Option<String>,
    /// Default: 30 in the sandbox and 300 on the host, unless the operator has set another.
    timeout_seconds: Option<i64>,
}

impl Builtin<Arc<PowerShellRunner>> for RunPowerShell {
    const NAME: &str = TOOL;
    const POLICY: ToolPolicy = RUNS.audience(Audience::NotThePublic).alias(TOOL_ALIAS).everyday();
    type Reply = PowerShellResult;

    async fn inspect(&self, _: &Arc<PowerShellRunner>, call: &Call) -> ToolResult<CallInspection> {
        if is_sandboxed(call) {
            return Ok(CallInspection::default());
        }
        let warning = "It runs on this machine with your rights, outside the sandbox.";
        Ok(CallInspection { warning: Some(warning.to_owned()), ..Outbound::Service(Source::Machine).into() })
    }

    async fn run(self, runner: &Arc<PowerShellRunner>, call: &Call) -> ToolResult<PowerShellResult> {
        if is_sandboxed(call) {
            note_every_file(&runner.workspaces, call).await?;
        }
        let request = PowerShellRequest {
            script: self.script,
            parameters: self.parameters.unwrap_or_default(),
            working_directory: self.working_directory,
            timeout_seconds: self.timeout_seconds,
        };
        runner.run(Some(call), call.conversation.clone(), request).await
    }
}

fn is_sandboxed(call: &Call) -> bool {
    call.conversation.project().settings.server(SERVER).mode == Mode::Sandbox
}
