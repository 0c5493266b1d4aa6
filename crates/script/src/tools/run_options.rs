//! The arguments that `execute_script` and `script_run` share, and the run that they ask for.

use std::time::Duration;

use guichet_core::{error::ToolResult, policy::flow::Outbound, spec::Arguments, tool::call::Call};
use schemars::JsonSchema;
use serde::Deserialize;

use super::SERVER;
use crate::{
    run::{Execution, ExecutionKind, foreground::run_in_foreground, result::ScriptResult},
    service::ScriptService,
    sites::{ScriptText, Sites},
};

const DEFAULT_BACKGROUND_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Deserialize, JsonSchema)]
pub(super) struct RunOptions {
    /// What the script reads as args.
    args: Option<Arguments>,
    /// Default: 60, or 3,600 in the background.
    #[schemars(range(min = 0.001, max = 604_800))]
    timeout_seconds: Option<f64>,
    /// Whether to answer at once, with an id for task_get.
    background: Option<bool>,
    #[serde(flatten)]
    sites: Sites,
}

impl RunOptions {
    pub(super) fn outbound(&self, call: &Call, source: &str) -> ToolResult<Outbound> {
        self.sites.outbound_from_current_page(call, ScriptText { source, args: self.args.as_ref() })
    }

    pub(super) async fn run(self, scripts: &ScriptService, call: &Call, source: String) -> ToolResult<ScriptResult> {
        let is_background = self.background == Some(true);
        let timeout = match self.timeout_seconds {
            Some(seconds) => Duration::from_secs_f64(seconds),
            None if is_background => DEFAULT_BACKGROUND_TIMEOUT,
            None => call.conversation.project().settings.server(SERVER).call_timeout(),
        };
        let execution = Execution {
            source,
            args: self.args.unwrap_or_default().into(),
            timeout,
            caller_context: call.delegate(),
            invoker: call.invoker.clone(),
            kind: ExecutionKind::Script,
        };
        if is_background {
            scripts.tasks.start(call, execution).map(ScriptResult::in_background)
        } else {
            run_in_foreground(&execution, &scripts.slots, call).await
        }
    }
}
