//! The sandbox, in which an agent's programs and local servers see what they were given, and nothing else.

#[cfg(target_os = "linux")]
mod linux;
mod plan;
pub mod server;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::{io, path::PathBuf};

use guichet_os::process::{
    stdio::{StdioChild, StdioStreams},
    supervised::{CapturedOutput, SupervisedChild},
};

#[cfg(target_os = "linux")]
use crate::linux as system;
#[cfg(not(target_os = "linux"))]
use crate::unsupported as system;
pub use crate::{
    plan::{DeferredFile, Limits, MEMORY_FOLDER, Plan, RUN_FOLDER, SandboxUsage, WORKSPACE_FOLDER, WorkspaceMount},
    system::{FileBroker, SystemSandbox, find_helper, receive_handles, user_for},
};

/// The sandbox of this system.
pub enum Sandbox {
    Available(SystemSandbox),
    /// This system has none, so every start is refused. Nothing ever runs on the host instead.
    Unavailable {
        reason: &'static str,
    },
}

impl Sandbox {
    /// No program sees `hidden_folders`, even where one lies in a folder that it does see.
    pub fn of_this_system(hidden_folders: Vec<PathBuf>) -> Self {
        SystemSandbox::find(hidden_folders).map_or_else(|reason| Self::Unavailable { reason }, Self::Available)
    }

    pub fn start(&self, workspace: WorkspaceMount<'_>, limits: Limits, plan: Plan<'_>) -> io::Result<SupervisedChild> {
        self.require()?.start(workspace, limits, plan)
    }

    /// Starts a local server. [`receive_handles`] must be the first use of its input.
    pub fn start_server(&self, plan: server::ServerPlan) -> io::Result<(StdioChild, StdioStreams)> {
        self.require()?.start_server(plan)
    }

    /// Fails with the reason for which this system has no sandbox.
    pub fn require(&self) -> io::Result<&SystemSandbox> {
        match self {
            Self::Available(sandbox) => Ok(sandbox),
            Self::Unavailable { reason } => Err(io::Error::other(*reason)),
        }
    }

    /// Whether `output` is the complaint of a sandbox that never came to start its program.
    pub fn failed_to_start(output: &CapturedOutput) -> bool {
        SystemSandbox::failed_to_start(output)
    }

    /// Tells the operator what is likely to mend a sandbox that does not start.
    pub fn remedy() -> &'static str {
        SystemSandbox::remedy()
    }
}

#[cfg(test)]
mod tests {
    use guichet_core::settings::Settings;

    use super::*;

    #[test]
    fn a_system_without_a_sandbox_refuses_with_its_reason() {
        let workspace = WorkspaceMount { root: "workspace".as_ref(), user: None };
        let plan = Plan { command: vec!["true".into()], ..Plan::default() };
        let sandbox = Sandbox::Unavailable { reason: "There is none." };
        let refusal = sandbox.start(workspace, Limits::of(&Settings::default()), plan).err().unwrap();
        assert_eq!(refusal.to_string(), "There is none.");
    }
}
