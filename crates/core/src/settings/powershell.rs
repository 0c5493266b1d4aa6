//! What the operator has said of PowerShell, and what a script's run comes to.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SERVER: &str = "powershell";
pub const TOOL: &str = "run_powershell";
/// Its name at the server that `guichet powershell` replaces.
pub const OLD_TOOL: &str = "run-script";
pub const MAX_TIMEOUT_SECONDS: u32 = 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Sandbox,
    /// With all the rights of Guichet's user.
    Host,
}

/// From `settings.json`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PowerShellSettings {
    pub most_at_once: Option<u32>,
    pub timeout_seconds: Option<u32>,
    /// Absent: any folder on the host, and none in the sandbox.
    pub allowed_paths: Option<Vec<PathBuf>>,
    pub validates: bool,
    pub blocks_dangerous: bool,
    pub restricted_commands: Vec<String>,
    /// Absent: as for any run.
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
