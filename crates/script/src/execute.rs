//! `execute_script` and `script_run`.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{Arguments, ToolPolicy, binding::Binding},
    text::as_text,
    tool::{
        builtin::Builtin,
        call::{Call, Progress, Subject},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ACTS, MAX_PROCESSES, SERVER, Scripts,
    run::{
        Part, Run,
        journal::{Journal, LOG_HEADING},
    },
    saved,
    sites::Sites,
};

const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(3600);
const WAIT_REPORT_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
struct Terms {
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

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Ran {
    /// What the script returned.
    pub(crate) result: Value,
    /// What it printed.
    pub(crate) logs: Vec<String>,
    /// In the place of both, for a script in the background.
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<String>,
}

impl Ran {
    pub(crate) fn new(result: Value, logs: Vec<String>) -> Self {
        Self { result, logs, task_id: None }
    }
}

impl Reply for Ran {
    fn text(&self) -> String {
        let result = as_text(&self.result);
        match &self.task_id {
            Some(id) => serde_json::json!({"task_id": id}).to_string(),
            None if self.logs.is_empty() => result,
            None => format!("{result}\n{LOG_HEADING}{}", self.logs.join("\n")),
        }
    }

    fn advice(&self) -> Option<String> {
        self.task_id.as_ref().map(|_| "The script runs in the background. Call task_get with that id.".to_owned())
    }
}

pub(crate) fn too_many() -> ToolError {
    ToolError::failed(format!(
        "This agent has {MAX_PROCESSES} scripts running, which is the limit. Wait for some to end."
    ))
}

impl Scripts {
    /// Runs a script for a caller who waits.
    pub(crate) async fn run_in_foreground(&self, call: &Call, run: &Run) -> ToolResult<Ran> {
        // A script that waited for a slot while it held one could wait for ever.
        let slots = self.slots(&call.conversation.key, call.is_nested());
        let time_limit = if call.is_nested() { Duration::ZERO } else { run.time };
        let _slot = tokio::time::timeout(time_limit, call.acquire(slots)).await.map_err(|_| too_many())??;
        let journal = Journal::of(call);
        let result = tokio::select! {
            result = run.finish(&journal) => result.map_err(|error| journal.added_to(error))?,
            never = report_approval_waits(call) => match never {},
        };
        Ok(Ran::new(result, journal.lines()))
    }
}

/// A script's own calls have no client, so the script's client is told of their waits.
async fn report_approval_waits(call: &Call) -> Infallible {
    let Some(listener) = call.listener() else { return pending().await };
    let waits = &call.caller_context.waits;
    loop {
        waits.until_waiting().await;
        if let Some(approval) = waits.list().first() {
            listener.tell(Progress::Waiting(approval.to_string())).await;
        }
        let _ = tokio::time::timeout(WAIT_REPORT_INTERVAL, waits.until_answered()).await;
    }
}

impl Terms {
    async fn run(self, scripts: &Arc<Scripts>, call: &Call, source: String) -> ToolResult<Ran> {
        let is_background = self.background == Some(true);
        let usual = if is_background {
            BACKGROUND_TIMEOUT
        } else {
            call.conversation.project().settings.server(SERVER).call_timeout()
        };
        let run = Run {
            source,
            args: self.args.unwrap_or_default().into(),
            time: self.timeout_seconds.map_or(usual, Duration::from_secs_f64),
            caller_context: call.delegate(),
            invoker: call.invoker.clone(),
            part: Part::Script,
        };
        if is_background {
            Ok(Ran { task_id: Some(scripts.start_task(call, run)?), ..Ran::default() })
        } else {
            scripts.run_in_foreground(call, &run).await
        }
    }
}

/// Runs JavaScript that drives the browser, the store, queues and HTTP through g.*: see script_api. It is approved
/// once, and only what it returns and logs comes back. To run code in a page, use evaluate.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ExecuteScript {
    /// The source. It may use await and return at the top level.
    script: String,
    #[serde(flatten)]
    terms: Terms,
}

impl Builtin<Arc<Scripts>> for ExecuteScript {
    const NAME: &str = "execute_script";
    const POLICY: ToolPolicy = ACTS.everyday().bound(&[Binding::promise("script.execute(script)")]);
    type Reply = Ran;

    async fn inspect(&self, _: &Arc<Scripts>, call: &Call) -> ToolResult<Subject> {
        Ok(self.terms.sites.outbound_here(call, (&self.script, self.terms.args.as_ref()))?.into())
    }

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Ran> {
        self.terms.run(scripts, call, self.script).await
    }
}

/// Runs one of the operator's saved scripts.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ScriptRun {
    /// From script_list.
    name: String,
    #[serde(flatten)]
    terms: Terms,
}

impl Builtin<Arc<Scripts>> for ScriptRun {
    const NAME: &str = "script_run";
    const POLICY: ToolPolicy = ACTS.bound(&[Binding::promise("script.run(name)")]);
    type Reply = Ran;

    async fn inspect(&self, _: &Arc<Scripts>, call: &Call) -> ToolResult<Subject> {
        let source = saved::read(&saved::find(&call.conversation.project(), &self.name)?)?;
        let outbound = self.terms.sites.outbound_here(call, (&source, self.terms.args.as_ref()))?;
        Ok(Subject { scripts: [(self.name.clone(), source)].into(), ..outbound.into() })
    }

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Ran> {
        self.terms.run(scripts, call, call.saved_script(&self.name)?).await
    }
}
