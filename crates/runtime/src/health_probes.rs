//! Tries each server that has gone without a call for a while, so that its health is known before it is needed.

use std::{sync::Arc, time::Duration};

use guichet_config::{Projects, built_in::built_in_servers};
use guichet_core::{
    error::{ErrorCause, ToolError, ToolResult},
    settings::project::Project,
};
use guichet_gate::Gate;
use tokio::time::{sleep, timeout};

use crate::providers::Providers;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Runs for as long as the server does.
pub(crate) async fn probe_idle_servers(gate: Arc<Gate>, providers: Arc<Providers>, projects: Arc<Projects>) {
    let projects = projects.subscribe();
    let built_in = built_in_servers();
    loop {
        for project in projects.iter().map(|project| project.borrow().clone()) {
            // A local server is started only by a call.
            let remote = project.settings.upstreams().filter(|(_, server)| server.url.is_some());
            let servers = built_in.iter().copied().chain(remote.map(|(name, _)| name));
            for server in servers.filter(|server| gate.health.is_probe_due(&project, server)) {
                // The server's breaker gives no turn while it is open.
                let Ok(turn) = gate.health.acquire_permit(&project, server) else { continue };
                let gate = gate.clone();
                let providers = providers.clone();
                let project = project.clone();
                let server = server.to_owned();
                guichet_core::spawn(async move {
                    let outcome = probe(&providers, &project, &server).await;
                    gate.health.record_result(&project, &server, turn, outcome.as_ref().err());
                });
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

async fn probe(providers: &Providers, project: &Arc<Project>, server: &str) -> ToolResult<()> {
    let settings = project.settings.server(server);
    if settings.url.is_some() {
        return providers.upstreams.probe(project, server).await;
    }
    let probe = async {
        if server == "browser" {
            providers.browser.check().await
        } else {
            // Every other built-in server works if the database does.
            Ok(providers.store.probe().await?)
        }
    };
    let timed_out = |_| ToolError::failed("The probe got no answer in time.").caused_by(ErrorCause::Server);
    timeout(settings.call_timeout(), probe).await.map_err(timed_out)?
}
