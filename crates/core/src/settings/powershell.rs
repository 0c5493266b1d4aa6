//! Defines PowerShell's settings and the result of a run, which the sandbox and `guichet powershell` share.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SERVER: &str = "powershell";
pub const TOOL: &str = "run_powershell";
/// The tool's name at the server that `guichet powershell` replaces.
pub const TOOL_ALIAS: &str = "run-script";
pub const MAX_TIMEOUT_SECONDS: u32 = 3600;

/// Says where PowerShell runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Sandbox,
    /// Scripts run with all the rights of Guichet's user.
    Host,
}

/// The contents of `settings.json`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PowerShellSettings {
    pub max_concurrent: Option<u32>,
    pub timeout_seconds: Option<u32>,
    /// Without a list, any of the host's folders is allowed on the host, and none in the sandbox.
    pub allowed_paths: Option<Vec<PathBuf>>,
    pub validates: bool,
    pub blocks_dangerous: bool,
    pub restricted_commands: Vec<String>,
    /// Without this, the output has the same limit as that of any run.
    pub output_chars: Option<usize>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Streams {
    pub output: String,
    /// Whether there was more output than the limit.
    pub cut: bool,
    /// The first of them, if they are many.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub error_count: u64,
    pub warning_count: u64,
    /// Of `exit`, or else of the last program that it ran.
    pub exit_code: Option<i32>,
}
