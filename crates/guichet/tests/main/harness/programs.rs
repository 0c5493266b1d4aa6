//! Lets the agent `local` run programs, and reads the results of its runs.

use guichet_testkit::require;
use serde_json::{Value, json};

use super::{assertions::text, client::Client, settings::ALLOW_ALL, setup::Setup};

/// Grants `run_command`, `run_python` and `run_powershell`, with typed results.
pub(crate) const GRANT_PROGRAMS: &str = "[agents.local]\nfence = false\n\
    [agents.local.grants]\nworkspace = {}\npowershell = {}\nbrowser = {}\nscript = {}\n";

impl Setup {
    /// Makes a project in which programs run without approval.
    pub(crate) fn for_programs(settings: &str) -> Self {
        require("bwrap");
        Self::new(&format!("{GRANT_PROGRAMS}{ALLOW_ALL}{settings}"), &[])
    }
}

impl Client {
    /// Returns the typed result of a run, with its text under `said`, and under `failed` whether it is an error.
    pub(crate) async fn run_program(&self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments).await;
        let mut run = result["structuredContent"].take();
        assert!(run.is_object(), "{result}");
        run["said"] = result["content"][0]["text"].take();
        run["failed"] = result["isError"].take();
        run
    }

    pub(crate) async fn bash(&self, command: &str) -> Value {
        self.run_program("run_command", json!({"command": command})).await
    }

    pub(crate) async fn python(&self, code: &str) -> Value {
        self.run_program("run_python", json!({"code": code})).await
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub(crate) async fn bash_output(&self, command: &str) -> String {
        let run = self.bash(command).await;
        assert_eq!(run["failed"], false, "{command}: {run}");
        text(&run["stdout"]).trim_end().to_owned()
    }
}
