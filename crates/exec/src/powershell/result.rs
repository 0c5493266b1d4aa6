//! Tells the agent how a PowerShell script went.

use guichet_core::{settings::powershell::Streams, tool::output::Reply};
use guichet_sandbox::Limits;
use guichet_store::workspace::RunChanges;
use schemars::JsonSchema;
use serde::Serialize;

use crate::run::{
    limit::Limit,
    report::{advise_on_files, format_result, join_advice},
};

#[derive(Serialize, JsonSchema)]
pub(crate) struct PowerShellResult {
    #[serde(flatten)]
    streams: Streams,
    /// The limit that it met.
    limit: Option<Limit>,
    /// The files that are new or changed.
    saved: Vec<String>,
    #[serde(skip)]
    advice: Vec<String>,
}

impl Reply for PowerShellResult {
    fn text(&self) -> String {
        let Streams { output, errors, warnings, .. } = &self.streams;
        let mut sections = Vec::new();
        for (label, messages) in [("errors", errors), ("warnings", warnings)] {
            if !messages.is_empty() {
                sections.push(format!("[{label}]\n{}", messages.join("\n")));
            }
        }
        format_result(output, output.len(), sections, &self.saved)
    }

    fn advice(&self) -> Option<String> {
        join_advice(&self.advice)
    }

    fn has_failed(&self) -> bool {
        self.streams.error_count > 0
    }
}

pub(super) struct FinishedScript {
    pub(super) streams: Streams,
    pub(super) met_limit: Option<Limit>,
    /// A script on the host has no workspace.
    pub(super) files: Option<RunChanges>,
}

impl FinishedScript {
    pub(super) fn into_result(self, limits: Limits, timeout_seconds: u32, max_chars: usize) -> PowerShellResult {
        let Self { mut streams, met_limit, files } = self;
        let is_sandboxed = files.is_some();
        let errors = streams.errors.join("\n");
        let mut limit = met_limit;
        let mut advice = Vec::new();
        if let Some(met) = met_limit {
            let explanation = met.explain(limits, timeout_seconds);
            streams.errors.push(explanation.clone());
            streams.error_count = streams.error_count.saturating_add(1);
            advice.push(explanation);
        } else if is_sandboxed && let Some(suspected) = Limit::suggested_by(&errors) {
            limit = Some(suspected);
            advice.push(suspected.explain_suspicion(limits));
        } else if streams.error_count > 0 {
            advice.push("The script had errors.".to_owned());
        }
        if let Some(code) = streams.exit_code
            && code != 0
        {
            advice.push(format!("The last exit code was {code}."));
        }
        if streams.cut {
            advice.push(format!("Its output was cut at the limit of {max_chars} characters."));
        }
        let mut saved = Vec::new();
        if let Some(files) = files {
            advice.extend(advise_on_files(files.removed, &errors));
            saved = files.saved;
        }
        PowerShellResult { streams, limit, saved, advice }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::limit::TEST_LIMITS;

    #[test]
    fn a_limit_that_was_met_is_one_of_the_errors() {
        let script = FinishedScript { streams: Streams::default(), met_limit: Some(Limit::Time), files: None };
        let result = script.into_result(TEST_LIMITS, 5, 100);
        assert!(result.has_failed());
        assert_eq!(result.text(), "[errors]\nIt timed out: it was stopped at the time limit of 5 s.");
    }

    #[test]
    fn errors_point_to_a_limit_only_in_a_sandbox() {
        let suspect = |files| {
            let streams = Streams { errors: vec!["OutOfMemory".to_owned()], error_count: 1, ..Streams::default() };
            FinishedScript { streams, met_limit: None, files }.into_result(TEST_LIMITS, 5, 100).limit
        };
        assert_eq!(suspect(Some(RunChanges::default())), Some(Limit::Memory));
        assert_eq!(suspect(None), None);
    }
}
