//! Tells the agent how a command went.

use guichet_core::tool::output::Reply;
use guichet_os::process::supervised::CapturedOutput;
use guichet_sandbox::Limits;
use guichet_store::workspace::RunChanges;
use schemars::JsonSchema;
use serde::Serialize;

use crate::run::{
    limit::Limit,
    report::{advise_on_files, format_result, join_advice},
};

#[derive(Serialize, JsonSchema)]
pub(crate) struct CommandResult {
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

impl Reply for CommandResult {
    fn text(&self) -> String {
        let mut sections = Vec::new();
        if !self.stderr.is_empty() {
            sections.push(format!("[stderr]\n{}", self.stderr.trim_end()));
        }
        format_result(self.stdout.trim_end_matches('\n'), self.stdout.len(), sections, &self.saved)
    }

    fn advice(&self) -> Option<String> {
        join_advice(&self.advice)
    }

    fn has_failed(&self) -> bool {
        self.exit_code != Some(0) || self.limit.is_some()
    }
}

pub(super) struct FinishedCommand {
    pub(super) output: CapturedOutput,
    /// A command that was stopped has no exit code.
    pub(super) exit_code: Option<i32>,
    pub(super) met_limit: Option<Limit>,
    pub(super) files: RunChanges,
}

impl FinishedCommand {
    pub(super) fn into_result(self, limits: Limits, timeout_seconds: u32) -> CommandResult {
        let Self { output, exit_code, met_limit, files } = self;
        let mut limit = met_limit;
        let mut advice = Vec::new();
        if let Some(code) = exit_code
            && code != 0
        {
            advice.push(format!("It ended with exit code {code}."));
        }
        if let Some(met) = met_limit {
            advice.push(met.explain(limits, timeout_seconds));
        } else if let Some(suspected) = Limit::suggested_by(&output.stderr) {
            advice.push(suspected.explain_suspicion(limits));
            // A suspicion does not make a failure of a command that succeeded.
            if exit_code != Some(0) {
                limit = Some(suspected);
            }
        }
        if output.is_cut {
            advice.push(format!("Its output was cut at the limit of {} KiB.", limits.output_bytes >> 10));
        }
        advice.extend(advise_on_files(files.removed, &output.stderr));
        let CapturedOutput { stdout, stderr, is_cut } = output;
        CommandResult { stdout, stderr, exit_code, limit, cut: is_cut, saved: files.saved, advice }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::limit::TEST_LIMITS;

    fn finish(exit_code: Option<i32>, met_limit: Option<Limit>, stderr: &str) -> CommandResult {
        let output = CapturedOutput { stderr: stderr.to_owned(), ..CapturedOutput::default() };
        FinishedCommand { output, exit_code, met_limit, files: RunChanges::default() }.into_result(TEST_LIMITS, 30)
    }

    #[test]
    fn a_limit_that_was_met_leaves_no_room_for_a_suspicion() {
        let result = finish(None, Some(Limit::Time), "MemoryError");
        assert_eq!(result.limit, Some(Limit::Time));
        assert_eq!(result.advice, ["It timed out: it was stopped at the time limit of 30 s."]);
    }

    #[test]
    fn a_suspected_limit_is_reported_only_for_a_failed_command() {
        assert_eq!(finish(Some(1), None, "MemoryError").limit, Some(Limit::Memory));
        assert_eq!(finish(Some(0), None, "MemoryError").limit, None);
    }

    #[test]
    fn a_write_outside_the_workspace_is_explained() {
        let advice = finish(Some(1), None, "touch: Read-only file system").advice;
        assert_eq!(advice, ["It ended with exit code 1.", "Only work/, outputs/ and /tmp can be written."]);
    }
}
