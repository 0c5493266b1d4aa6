//! Stands in for the sandbox on a system that has none. It cannot be made, so nothing can be started in it.

use std::{
    io,
    path::{Path, PathBuf},
};

use guichet_os::{
    fs::{access::UserId, stamp::FileId},
    process::{
        stdio::{ChildInput, StdioChild, StdioStreams},
        supervised::{CapturedOutput, SupervisedChild},
        tree::ProcessId,
    },
};
use tokio::net::TcpListener;

use crate::{
    plan::{Limits, Plan, SandboxUsage, WorkspaceMount},
    server::{ServerPlan, WritePolicy},
};

const REASON: &str = "Guichet has a sandbox only on Linux, and runs no code outside one in its place.";

pub enum SystemSandbox {}

impl SystemSandbox {
    pub(crate) fn find(_: Vec<PathBuf>) -> Result<Self, &'static str> {
        Err(REASON)
    }

    pub(crate) fn start(&self, _: WorkspaceMount<'_>, _: Limits, _: Plan<'_>) -> io::Result<SupervisedChild> {
        match *self {}
    }

    pub(crate) fn start_server(&self, _: ServerPlan) -> io::Result<(StdioChild, StdioStreams)> {
        match *self {}
    }

    pub(crate) fn failed_to_start(_: &CapturedOutput) -> bool {
        false
    }

    pub(crate) fn remedy() -> &'static str {
        "For a sandbox, run Guichet on Linux, or in a virtual machine such as WSL 2."
    }
}

pub enum FileBroker {}

impl FileBroker {
    pub fn start(self, _: WritePolicy) -> io::Result<()> {
        match self {}
    }
}

impl SandboxUsage {
    pub fn measure(_: ProcessId, _workspace: &Path, _memory_limit: u64) -> Self {
        Self::default()
    }
}

pub fn find_helper(_: &str) -> Option<fn() -> io::Error> {
    None
}

pub fn user_for(_: FileId) -> Option<UserId> {
    None
}

pub async fn receive_handles(_: &ChildInput) -> io::Result<(TcpListener, Option<FileBroker>)> {
    Err(io::Error::other(REASON))
}
