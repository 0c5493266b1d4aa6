//! A server that runs, as the operator's doors reach it.

use std::sync::Arc;

use guichet_gate::Gate;
use guichet_os::{open_files, process::this_program};
use guichet_store::nodes::Topic;

use crate::{Home, OperatorAudit, gateway::Gateway, parts::Parts, projects::Projects};

pub struct Running {
    pub home: Home,
    pub parts: Arc<Parts>,
    pub gate: Arc<Gate>,
    pub projects: Arc<Projects>,
    /// Where it serves MCP.
    pub url: String,
    pub console_port: u16,
}

impl Running {
    /// Makes the changes to the files, the vault, the tokens and the stops hold now.
    pub async fn apply(&self) {
        self.projects.reload();
        let _ = self.take_up(Topic::Access).await;
    }

    pub fn metrics(&self) -> String {
        self.gate.metrics([
            (
                "process_resident_memory_bytes",
                "Of the server, without its children",
                this_program::resident_bytes() as usize,
            ),
            ("process_open_fds", "The server's open descriptors", open_files::count()),
        ])
    }

    pub fn gateway(&self, operator_audit: OperatorAudit) -> Gateway<'_> {
        let upstreams = &self.parts.upstreams;
        let health = &self.gate.health;
        Gateway { upstreams, health, projects: Some(&self.projects), console_port: self.console_port, operator_audit }
    }
}
