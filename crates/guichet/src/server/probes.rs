//! Tries each server that has gone without a call for a while, so that its health is known before it is needed.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{Blame, ToolError, ToolResult},
    settings::project::Project,
};
use guichet_gate::Gate;
use guichet_operator::{
    parts::{Parts, built_in_servers},
    projects::Projects,
};
use tokio::time::{sleep, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn run(gate: Arc<Gate>, parts: Arc<Parts>, projects: Arc<Projects>) {
    let projects = projects.receivers();
    let built_in = built_in_servers();
    loop {
        for project in projects.iter().map(|project| project.borrow().clone()) {
            let servers = built_in.iter().copied().chain(project.settings.upstreams().map(|(name, _)| name));
            for server in servers.filter(|server| gate.health.is_due(&project, server)) {
                let Ok(turn) = gate.health.take_turn(&project, server) else { continue };
                let gate = gate.clone();
                let parts = parts.clone();
                let project = project.clone();
                let server = server.to_owned();
                tokio::spawn(async move {
                    let outcome = probe(&parts, &project, &server).await;
                    gate.health.note(&project, &server, turn, outcome.as_ref().err());
                });
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

async fn probe(parts: &Parts, project: &Arc<Project>, server: &str) -> ToolResult<()> {
    let settings = project.settings.server(server);
    if settings.url.is_some() {
        return parts.upstreams.probe(project, server).await;
    }
    // Every other built-in server works if the database does.
    let probe =
        async { if server == "browser" { parts.browser.check().await } else { Ok(parts.store.probe().await?) } };
    let late = |_| ToolError::failed("The probe got no answer in time.").blaming(Blame::Server);
    timeout(settings.call_timeout(), probe).await.map_err(late)?
}
