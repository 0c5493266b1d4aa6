//! `run_powershell`.

mod folders;
mod pool;
mod worker;

use std::{sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    policy::flow::{Outbound, Source},
    settings::{
        powershell::{MAX_TIMEOUT_SECONDS, Mode, OLD_TOOL, SERVER, Streams, TOOL},
        project::Project,
    },
    spec::{Audience, ToolPolicy},
    tool::{
        builtin::Builtin,
        call::{Call, Subject},
        output::Reply,
    },
};
use guichet_store::workspace::Returned;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use self::pool::Pool;
use self::worker::{Ending, Order, Setup};
use crate::{
    RUNS, Runner, acquire_slot,
    limits::{Limit, advice_on_files, saved_line},
    sources::note_every_file,
    supervision::{Lent, cancelled},
};

const USUAL_SECONDS: u32 = 300;
const USUALLY_AT_ONCE: u32 = 10;

/// Runs a PowerShell 7 script in a fresh runspace. Unless the operator has chosen the host, it runs in a sandbox with
/// no network, whose current folder holds uploads/ (read-only), work/ and outputs/.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct RunPowerShell {
    /// The whole script.
    script: String,
    /// Bound by name to the script's param block. An object becomes a hashtable.
    parameters: Option<Map<String, Value>>,
    /// The folder to start in, such as work.
    working_directory: Option<String>,
    /// Default: 30 in the sandbox and 300 on the host, unless the operator has set another.
    timeout_seconds: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ran {
    #[serde(flatten)]
    streams: Streams,
    /// The limit that it met.
    limit: Option<Limit>,
    /// The files that are new or changed.
    saved: Vec<String>,
    #[serde(skip)]
    advice: Vec<String>,
}

impl Reply for Ran {
    fn text(&self) -> String {
        let Streams { output, errors, warnings, .. } = &self.streams;
        let list = |label: &str, all: &[String]| (!all.is_empty()).then(|| format!("[{label}]\n{}", all.join("\n")));
        let output = Some(output.clone()).filter(|output| !output.is_empty());
        let mut parts = [output, list("errors", errors), list("warnings", warnings), saved_line(&self.saved)];
        // Only the start of a long result is shown.
        if self.streams.output.len() > 4000 {
            parts.rotate_left(1);
        }
        Self::lines_or(parts.into_iter().flatten(), "It printed nothing.")
    }

    fn advice(&self) -> Option<String> {
        (!self.advice.is_empty()).then(|| self.advice.join(" "))
    }

    fn has_failed(&self) -> bool {
        self.streams.error_count > 0
    }
}

impl Builtin<Arc<Runner>> for RunPowerShell {
    const NAME: &str = TOOL;
    const POLICY: ToolPolicy = RUNS.audience(Audience::NotThePublic).alias(OLD_TOOL).everyday();
    type Reply = Ran;

    async fn inspect(&self, _: &Arc<Runner>, call: &Call) -> ToolResult<Subject> {
        if call.conversation.project().settings.server(SERVER).mode == Mode::Sandbox {
            return Ok(Subject::default());
        }
        let warning = "It runs on this machine with your rights, outside the sandbox.";
        Ok(Subject { warning: Some(warning.to_owned()), ..Outbound::Service(Source::Machine).into() })
    }

    async fn run(self, runner: &Arc<Runner>, call: &Call) -> ToolResult<Ran> {
        if call.conversation.project().settings.server(SERVER).mode == Mode::Sandbox {
            note_every_file(&runner.workspaces, call).await?;
        }
        runner.run_powershell(Some(call), call.conversation.clone(), self).await
    }
}

impl RunPowerShell {
    fn seconds(&self, project: &Project) -> u32 {
        let own = project.settings.server("workspace");
        let set = project.powershell.timeout_seconds;
        let (usual, longest) = match project.settings.server(SERVER).mode {
            Mode::Host => (USUAL_SECONDS, MAX_TIMEOUT_SECONDS),
            Mode::Sandbox => (own.timeout_seconds.get(), own.max_timeout_seconds.get().max(set.unwrap_or(1))),
        };
        self.timeout_seconds.unwrap_or(set.unwrap_or(usual).into()).clamp(1, longest.into()) as u32
    }
}

impl Runner {
    /// Runs a script as a call would, and returns PowerShell's version.
    pub async fn try_powershell(self: &Arc<Self>, conversation: Arc<Conversation>) -> ToolResult<String> {
        let asked = RunPowerShell { script: r#""$($PSVersionTable.PSVersion)""#.to_owned(), ..Default::default() };
        let ran = self.run_powershell(None, conversation, asked).await?;
        if ran.has_failed() { Err(ToolError::failed(ran.text())) } else { Ok(ran.text()) }
    }

    /// Starts a worker on the host, for whichever conversation calls first.
    pub async fn warm_powershell(&self, project: &Project) -> ToolResult<()> {
        let setup = Setup::of(project, self.pwsh.as_deref())?;
        // One in a sandbox can be started only for a conversation.
        if setup.mode == Mode::Host { self.warm(setup, project).await } else { Ok(()) }
    }

    async fn run_powershell(
        self: &Arc<Self>,
        call: Option<&Call>,
        conversation: Arc<Conversation>,
        asked: RunPowerShell,
    ) -> ToolResult<Ran> {
        let project = conversation.project();
        let began = Instant::now();
        let seconds = asked.seconds(&project);
        let at_once = project.powershell.most_at_once.unwrap_or(USUALLY_AT_ONCE);
        let setup = Setup::of(&project, self.pwsh.as_deref())?;
        let time_limit = Duration::from_secs(seconds.into());
        let folder = folders::working_directory(&project, asked.working_directory.as_deref())?;
        let slots = self.powershell_scripts.slots(project.name.clone(), at_once as usize);
        let slot = timeout(time_limit, acquire_slot(call, slots)).await.map_err(|_| {
            ToolError::failed(format!(
                "The script did not run: it timed out after {seconds} s, waiting behind the limit of {at_once} at once."
            ))
        })??;
        let order = Order {
            script: asked.script,
            parameters: asked.parameters.unwrap_or_default(),
            folder,
            milliseconds: time_limit.saturating_sub(began.elapsed()).as_millis() as u64,
            most_chars: project.powershell.output_chars.unwrap_or(setup.limits.output_bytes),
            validates: project.powershell.validates,
            blocks_dangerous: project.powershell.blocks_dangerous,
            restricted: project.powershell.restricted_commands.clone(),
        };
        let runner = self.clone();
        self.see_through(async move |cancel| {
            let _slot = slot;
            runner.carry_out(&conversation, setup, &order, seconds, &cancel).await
        })
        .await
    }

    async fn carry_out(
        &self,
        conversation: &Arc<Conversation>,
        mut setup: Setup,
        order: &Order,
        seconds: u32,
        cancel: &CancellationToken,
    ) -> ToolResult<Ran> {
        let limits = setup.limits;
        let workspace = self.workspaces.of(conversation);
        let lent = match setup.mode {
            Mode::Sandbox => Some(Lent::begin(workspace, limits).await?),
            Mode::Host => None,
        };
        setup.workspace = lent.as_ref().map(|lent| lent.loan.root_id);
        let mut worker = self.worker(conversation, setup, lent.as_ref(), cancel).await?;
        let (mut streams, ending) = worker.run(order, lent.as_ref(), cancel).await;
        match ending {
            Ending::Done => self.workers.keep(worker, conversation, lent.clone()).await,
            Ending::Met(_) | Ending::Died | Ending::Cancelled => worker.process.kill().await,
        }
        let returned = if let Some(lent) = &lent { lent.end().await? } else { Returned::default() };
        let errors = streams.errors.join("\n");
        let limit = match (ending, &lent) {
            (Ending::Cancelled, _) => return Err(cancelled()),
            (Ending::Met(limit), _) => Some(limit),
            (_, Some(lent)) => Limit::passed_by(returned.usage, &lent.loan),
            (_, None) => None,
        };
        let met = limit.map(|limit| limit.explain(limits, seconds));
        streams.error_count += u64::from(met.is_some());
        streams.errors.extend(met.clone());
        let suspected = Limit::complained_of(&errors).filter(|_| limit.is_none() && lent.is_some());
        let met = met.or(suspected.map(|limit| limit.suspect(limits)));
        let limit = limit.or(suspected);
        let advice = [
            met.or((streams.error_count > 0).then(|| "The script had errors.".to_owned())),
            streams.exit_code.filter(|code| *code != 0).map(|code| format!("The last exit code was {code}.")),
            streams.cut.then(|| format!("Its output was cut at the limit of {} characters.", order.most_chars)),
            lent.and_then(|_| advice_on_files(&returned, &errors)),
        ];
        Ok(Ran { streams, limit, saved: returned.saved, advice: advice.into_iter().flatten().collect() })
    }
}
