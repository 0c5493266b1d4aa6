//! `run_python` and `run_command`.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::ToolResult,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_os::process::supervised::SupervisedChild;
use guichet_sandbox::{Limits, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    RUNS, Runner, acquire_slot,
    limits::{Limit, advice_on_files, saved_line},
    ready::{Language, Ready},
    sources::note_every_file,
    supervision::{Lent, cancelled, no_sandbox},
};

const MAX_COMMANDS_PER_AGENT: usize = 16;

/// Runs Python 3 in a sandbox with no network. The current folder holds uploads/ (read-only), work/ and outputs/.
/// Only files in the last two outlast the call. Print what you want to see.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunPython {
    /// The whole program.
    code: String,
    /// Default: 30, and at most 120, unless the operator has set others.
    timeout_seconds: Option<NonZeroU32>,
}

impl Builtin<Arc<Runner>> for RunPython {
    const NAME: &str = "run_python";
    const POLICY: ToolPolicy = RUNS.everyday();
    type Reply = Ran;

    async fn run(self, runner: &Arc<Runner>, call: &Call) -> ToolResult<Ran> {
        runner.run(Some(call), call.conversation.clone(), Language::Python, self.code, self.timeout_seconds).await
    }
}

/// Runs a bash command in a sandbox with no network. The current folder holds uploads/ (read-only), work/ and
/// outputs/. Only files in the last two outlast the call.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunCommand {
    /// Such as: sort uploads/names.txt > outputs/names.txt
    command: String,
    /// Default: 30, and at most 120, unless the operator has set others.
    timeout_seconds: Option<NonZeroU32>,
}

impl Builtin<Arc<Runner>> for RunCommand {
    const NAME: &str = "run_command";
    const POLICY: ToolPolicy = RUNS.everyday();
    type Reply = Ran;

    async fn run(self, runner: &Arc<Runner>, call: &Call) -> ToolResult<Ran> {
        runner.run(Some(call), call.conversation.clone(), Language::Bash, self.command, self.timeout_seconds).await
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ran {
    stdout: String,
    stderr: String,
    /// Null if it was stopped.
    exit_code: Option<i32>,
    /// The limit that it met.
    limit: Option<Limit>,
    /// Whether it printed more than the limit.
    cut: bool,
    /// The files that are new or changed.
    saved: Vec<String>,
    #[serde(skip)]
    advice: Vec<String>,
}

impl Reply for Ran {
    fn text(&self) -> String {
        let stdout = Some(self.stdout.trim_end_matches('\n').to_owned()).filter(|text| !text.is_empty());
        let stderr = (!self.stderr.is_empty()).then(|| format!("[stderr]\n{}", self.stderr.trim_end()));
        let mut parts = [stdout, stderr, saved_line(&self.saved)];
        // Only the start of a long result is shown.
        if self.stdout.len() > 4000 {
            parts.rotate_left(1);
        }
        Self::lines_or(parts.into_iter().flatten(), "It printed nothing.")
    }

    fn advice(&self) -> Option<String> {
        (!self.advice.is_empty()).then(|| self.advice.join(" "))
    }

    fn has_failed(&self) -> bool {
        self.exit_code != Some(0) || self.limit.is_some()
    }
}

impl Runner {
    /// Runs Python as a call would, and returns its version.
    pub async fn try_sandbox(self: &Arc<Self>, conversation: Arc<Conversation>) -> ToolResult<String> {
        let text = "import sys; print(sys.version.split()[0])".to_owned();
        let ran = self.run(None, conversation, Language::Python, text, None).await?;
        if ran.has_failed() { Err(no_sandbox(ran.text())) } else { Ok(ran.text()) }
    }

    async fn run(
        self: &Arc<Self>,
        call: Option<&Call>,
        conversation: Arc<Conversation>,
        language: Language,
        text: String,
        asked: Option<NonZeroU32>,
    ) -> ToolResult<Ran> {
        let runner = self.clone();
        let slots = self.commands.slots(conversation.key.agent_key(), MAX_COMMANDS_PER_AGENT);
        let slot = acquire_slot(call, slots).await?;
        if let Some(call) = call {
            note_every_file(&self.workspaces, call).await?;
        }
        let project = conversation.project();
        let own = project.settings.server("workspace");
        let limits = Limits::of(&project.settings);
        let seconds = asked.unwrap_or(own.timeout_seconds).min(own.max_timeout_seconds).get();
        self.see_through(async move |cancel| {
            let _slot = slot;
            let lent = Lent::begin(runner.workspaces.of(&conversation), limits).await?;
            let ready = || Ready::start(&runner.sandbox, &lent, language);
            let started = runner.spares.take(&lent, language).map_or_else(ready, Ok).and_then(|it| it.run(&text));
            let (process, _program) = started.map_err(no_sandbox)?;
            ready().into_iter().for_each(|next| runner.spares.keep(next));
            supervise(process, &lent, seconds, &cancel).await
        })
        .await
    }
}

async fn supervise(
    mut process: SupervisedChild,
    lent: &Lent,
    seconds: u32,
    cancel: &CancellationToken,
) -> ToolResult<Ran> {
    let tree = process.id;
    let (exit_code, stopped_at) = tokio::select! {
        code = process.wait() => (Some(code), None),
        limit = lent.watch(tree) => (None, Some(limit)),
        () = sleep(Duration::from_secs(seconds.into())) => (None, Some(Limit::Time)),
        () = cancel.cancelled() => (None, None),
    };
    process.kill().await;
    let returned = lent.end().await?;
    let printed = process.take_output();
    if cancel.is_cancelled() {
        return Err(cancelled());
    }
    if exit_code == Some(1) && Sandbox::failed_to_start(&printed) {
        return Err(no_sandbox(printed.stderr));
    }
    let met = stopped_at.or(Limit::passed_by(returned.usage, &lent.loan));
    let suspected = Limit::complained_of(&printed.stderr).filter(|_| met.is_none());
    let limit = met.or(suspected.filter(|_| exit_code != Some(0)));
    let advice = [
        exit_code.filter(|code| *code != 0).map(|code| format!("It ended with exit code {code}.")),
        met.map(|limit| limit.explain(lent.limits, seconds)),
        suspected.map(|limit| limit.suspect(lent.limits)),
        printed.is_cut.then(|| format!("Its output was cut at the limit of {} KiB.", lent.limits.output_bytes >> 10)),
        advice_on_files(&returned, &printed.stderr),
    ];
    let advice = advice.into_iter().flatten().collect();
    let saved = returned.saved;
    Ok(Ran { stdout: printed.stdout, stderr: printed.stderr, exit_code, limit, cut: printed.is_cut, saved, advice })
}
