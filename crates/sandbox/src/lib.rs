//! The sandbox, in which an agent's programs and local servers see what they were given, and nothing else.

mod arguments;
mod bubblewrap;
mod plan;
mod seccomp;
pub mod server;
pub mod switch_user;
mod usage;

use std::{io, path::PathBuf};

use guichet_os::process::{
    inherited::keep_parents_handles_from_children,
    stdio::{StdioChild, StdioStreams},
    supervised::{CapturedOutput, SupervisedChild},
    tree,
};

pub use crate::{
    bubblewrap::Bubblewrap,
    plan::{DeferredFile, Limits, MEMORY_FOLDER, Plan, RUN_FOLDER, WORKSPACE_FOLDER, WorkspaceMount},
    switch_user::user_for,
    usage::SandboxUsage,
};

/// The sandbox of this system.
pub enum Sandbox {
    Bubblewrap(Bubblewrap),
    /// This system has none, so every start is refused. Nothing ever runs on the host instead.
    Unavailable {
        reason: &'static str,
    },
}

impl Sandbox {
    /// No program sees `hidden_folders`, even where one lies in a folder that it does see.
    pub fn of_this_system(hidden_folders: Vec<PathBuf>) -> Self {
        keep_parents_handles_from_children();
        if tree::is_supported() {
            Self::Bubblewrap(Bubblewrap { hidden_folders })
        } else {
            Self::Unavailable { reason: "The kernel lacks CONFIG_PROC_CHILDREN, so limits could not be kept." }
        }
    }

    pub fn start(&self, workspace: WorkspaceMount<'_>, limits: Limits, plan: Plan<'_>) -> io::Result<SupervisedChild> {
        match self {
            Self::Bubblewrap(bubblewrap) => bubblewrap.start(workspace, limits, plan),
            Self::Unavailable { reason } => Err(io::Error::other(*reason)),
        }
    }

    /// Starts a local server. [`server::receive_listener`] must be the first use of its input.
    pub fn start_server(&self, plan: server::ServerPlan) -> io::Result<(StdioChild, StdioStreams)> {
        match self {
            Self::Bubblewrap(_) => server::start(plan),
            Self::Unavailable { reason } => Err(io::Error::other(*reason)),
        }
    }

    /// Whether `output` is the complaint of a sandbox that never came to start its program.
    pub fn failed_to_start(output: &CapturedOutput) -> bool {
        let speakers = ["bwrap: ", switch_user::ERROR_PREFIX, "prlimit: "];
        output.stdout.is_empty() && speakers.iter().any(|speaker| output.stderr.starts_with(speaker))
    }

    /// Tells the operator what is likely to mend a sandbox that does not start.
    pub fn remedy() -> &'static str {
        let is_set = |setting: &str, value: &str| {
            std::fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|found| found.trim() == value)
        };
        if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
            "AppArmor forbids user namespaces here. Allow them to bwrap alone, as docs/sandbox.md shows."
        } else if is_set("user/max_user_namespaces", "0") || is_set("kernel/unprivileged_userns_clone", "0") {
            "User namespaces are off. See the sysctl settings user.max_user_namespaces and kernel.unprivileged_userns_clone."
        } else {
            "It needs the packages bubblewrap (0.8 or later) and python3, and user namespaces, which a container may forbid."
        }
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
