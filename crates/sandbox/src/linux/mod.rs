//! The sandbox of Linux, which is bubblewrap.

mod arguments;
mod broker;
mod bubblewrap;
mod devices;
mod entry;
mod seccomp;
mod server;
mod switch_user;
mod usage;

use std::{io, path::PathBuf};

use guichet_os::process::{
    inherited::keep_parents_handles_from_children,
    stdio::{StdioChild, StdioStreams},
    supervised::CapturedOutput,
    tree,
};

pub use self::{
    broker::FileBroker, bubblewrap::Bubblewrap as SystemSandbox, entry::receive_handles, switch_user::user_for,
};
use crate::server::ServerPlan;

/// Gives the function that this binary must run if it was started again with `argument`. That returns only if it fails.
pub fn find_helper(argument: &str) -> Option<fn() -> io::Error> {
    match argument {
        switch_user::ARGUMENT => Some(switch_user::run),
        devices::ARGUMENT => Some(devices::run),
        entry::ARGUMENT => Some(entry::run),
        _ => None,
    }
}

impl SystemSandbox {
    pub(crate) fn find(hidden_folders: Vec<PathBuf>) -> Result<Self, &'static str> {
        keep_parents_handles_from_children();
        if tree::is_supported() {
            Ok(Self { hidden_folders })
        } else {
            Err("The kernel lacks CONFIG_PROC_CHILDREN, so limits could not be kept.")
        }
    }

    pub(crate) fn start_server(&self, plan: ServerPlan) -> io::Result<(StdioChild, StdioStreams)> {
        server::start(plan)
    }

    pub(crate) fn failed_to_start(output: &CapturedOutput) -> bool {
        let speakers = ["bwrap: ", switch_user::ERROR_PREFIX, "prlimit: "];
        output.stdout.is_empty() && speakers.iter().any(|speaker| output.stderr.starts_with(speaker))
    }

    pub(crate) fn remedy() -> &'static str {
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
