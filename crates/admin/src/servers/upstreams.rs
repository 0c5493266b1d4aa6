//! Tests a project's upstreams, signs in to them, and reports on every server.

use std::sync::Arc;

use guichet_config::{built_in::built_in_servers, trust::Trust};
use guichet_core::{
    error::ToolResult,
    names::AgentName,
    policy::{grant::is_within_ceiling, rule::default_decision},
    settings::{project::Project, upstream::Auth},
    spec::ToolSpec,
};
use guichet_gate::health::{BreakerPermit, Health};
use guichet_local::LocalFolders;
use guichet_net::{Dialer, PortReservation};
use guichet_runtime::{Runtime, providers::new_upstreams};
use guichet_store::Store;
use guichet_upstream::{Discovery, DiscoveryReport, OAuthLogin, Upstreams};
use serde_json::json;
use url::Url;

use super::{local::LocalStatus, status::ServerStatus, used_secrets::secrets_of};
use crate::{
    audit::OperatorAudit,
    handles::{ProjectAdmin, RuntimeAdmin},
};

/// A browser comes back from a sign-in to this path, on the console's port.
pub const OAUTH_CALLBACK_PATH: &str = "/oauth/callback";

/// Administers the upstreams of one project.
#[derive(Clone)]
pub struct UpstreamAdmin {
    project: Arc<Project>,
    upstreams: Arc<Upstreams>,
    store: Arc<Store>,
    local_folders: LocalFolders,
    owner: Owner,
    callback_port: u16,
    audit: OperatorAudit,
}

/// Says whose connections to the upstreams these are.
#[derive(Clone)]
enum Owner {
    RunningServer(Arc<Runtime>),
    /// No server serves the project, so the command has made its own.
    Command {
        health: Arc<Health>,
        _own_ports: Arc<[PortReservation]>,
    },
}

/// Takes the query with which a browser came back to the running server, whichever project the sign-in is for.
/// Returns the name of the server that is now signed in to.
pub async fn finish_login(admin: &RuntimeAdmin, query: &str) -> ToolResult<String> {
    admin.runtime().upstreams().finish_login(query).await
}

impl UpstreamAdmin {
    pub fn of_running_server(admin: &RuntimeAdmin, project: Arc<Project>) -> Self {
        Self {
            upstreams: admin.runtime().upstreams().clone(),
            store: admin.runtime().store().clone(),
            local_folders: LocalFolders::in_home(&admin.runtime().home().path),
            owner: Owner::RunningServer(admin.runtime().clone()),
            callback_port: admin.console_port(),
            audit: admin.audit_in(&project.name),
            project,
        }
    }

    /// Use this only if no server serves the project, because only one process may renew an upstream's tokens.
    /// A server of other projects may have `own_ports`, which no upstream may reach.
    pub async fn without_server(admin: &ProjectAdmin, own_ports: &[u16]) -> anyhow::Result<Self> {
        let project = Arc::new(Trust::of(admin.home()).load_project(admin.folder())?);
        let dialer = Dialer::from_environment();
        let _own_ports = own_ports.iter().map(|port| dialer.reserve_port(*port)).collect();
        let upstreams = new_upstreams(admin.home(), admin.store().clone(), dialer);
        upstreams.load_discoveries(&project.name).await?;
        Ok(Self {
            project,
            upstreams,
            store: admin.store().clone(),
            local_folders: LocalFolders::in_home(&admin.home().path),
            owner: Owner::Command { health: Arc::default(), _own_ports },
            callback_port: 0,
            audit: admin.audit(),
        })
    }

    /// Has browsers come back from a sign-in to this port on loopback.
    pub fn set_callback_port(&mut self, port: u16) {
        self.callback_port = port;
    }

    /// Reports on the upstreams, and then on the built-in servers.
    pub async fn statuses(&self) -> ToolResult<Vec<ServerStatus>> {
        let upstream_tools = self.upstreams.tool_specs(&self.project);
        let mut statuses = Vec::new();
        for name in self.project.settings.upstreams().map(|(name, _)| name).chain(built_in_servers()) {
            statuses.push(self.status(name, &upstream_tools).await?);
        }
        Ok(statuses)
    }

    async fn status(&self, name: &str, upstream_tools: &[ToolSpec]) -> ToolResult<ServerStatus> {
        let project = &self.project;
        let mut status = ServerStatus {
            name: name.to_owned(),
            url: None,
            local: LocalStatus::of(project, name, &self.local_folders),
            transport: None,
            auth: None,
            signed_in: None,
            missing_secrets: Vec::new(),
            is_untried: false,
            discovered: None,
            tools: Default::default(),
            decisions: Default::default(),
            blocked: Default::default(),
            health: self.health().server_health(project, name),
        };
        let settings = project.settings.server(name);
        if let Some(url) = &settings.url {
            status.url = Some(url.written.clone());
            status.transport = Some(settings.transport);
            status.auth = Some(settings.auth.name().to_owned());
        }
        if matches!(settings.auth, Auth::OAuth(_)) {
            status.signed_in = Some(self.upstreams.is_signed_in(project, name).await?);
        }
        // A vault that cannot be read shows in the error of a call.
        if let Ok(vault) = self.store.vault.secrets(&project.name).await {
            status.missing_secrets.extend(secrets_of(project, name));
            status.missing_secrets.retain(|secret| vault.operator_secret(secret).is_err());
        }
        status.is_untried = settings.is_upstream() && status.health.last_good_contact.is_none();
        status.discovered = self.last_discovery(name).map(|discovery| discovery.time);
        status.health.last_good_contact = status.health.last_good_contact.max(status.discovered);
        for tool in upstream_tools.iter().filter(|tool| tool.server == name) {
            let listed_name = tool.listed_name().to_owned();
            if is_within_ceiling(&project.settings, tool) {
                let decision = default_decision(&project.settings.rules, &AgentName::local(), tool);
                status.decisions.insert(listed_name, decision);
            } else {
                status.blocked.insert(listed_name);
            }
            if let Some(foreign) = &tool.upstream {
                status.tools.insert(foreign.name.clone(), tool.name.clone());
            }
        }
        Ok(status)
    }

    pub fn last_discovery(&self, server: &str) -> Option<Arc<Discovery>> {
        self.upstreams.discovery(&self.project.name, server)
    }

    /// Discovers what the server offers, and stores that for the agents.
    pub async fn test(&self, server: &str) -> anyhow::Result<DiscoveryReport> {
        let test = async {
            let report = self.upstreams.discover(&self.project, server).await;
            self.health().record_result(&self.project, server, BreakerPermit::FOR_OPERATOR, report.as_ref().err());
            self.tell_agents();
            report
        };
        self.audit.record("server_test", json!({"server": server}), test).await
    }

    /// Gives `None` if the sign-in needs no browser, and is done.
    pub async fn begin_login(&self, server: &str) -> anyhow::Result<Option<OAuthLogin>> {
        let redirect = Url::parse(&format!("http://127.0.0.1:{}{OAUTH_CALLBACK_PATH}", self.callback_port))?;
        let begin = self.upstreams.login(&self.project, server, &redirect);
        let login = self.audit.record("server_login", json!({"server": server}), begin).await?;
        if login.is_none() {
            self.note_signed_in(server);
        }
        Ok(login)
    }

    /// Takes the query with which the browser came back, and returns the name of the server that is now signed in to.
    pub async fn finish_login(&self, query: &str) -> ToolResult<String> {
        self.upstreams.finish_login(query).await
    }

    /// Forgets the server's failures, which may have been those of its sign-in.
    pub fn note_signed_in(&self, server: &str) {
        self.health().reset_breaker(&self.project, server);
    }

    pub async fn logout(&self, server: &str) -> anyhow::Result<()> {
        let logout = self.upstreams.logout(&self.project.name, server);
        self.audit.record("server_logout", json!({"server": server}), logout).await
    }

    /// Deletes the discoveries and the sign-in of a server that has been removed.
    pub async fn forget(&self, server: &str) -> ToolResult<()> {
        let outcome = self.upstreams.forget(&self.project.name, server).await;
        self.tell_agents();
        outcome
    }

    /// Ends a command's own sessions with the upstreams. A running server keeps its sessions.
    pub async fn close(&self) {
        if let Owner::Command { .. } = self.owner {
            self.upstreams.close().await;
        }
    }

    fn health(&self) -> &Health {
        match &self.owner {
            Owner::RunningServer(runtime) => &runtime.gate().health,
            Owner::Command { health, .. } => health,
        }
    }

    /// Tells a running server's agents that the project's tools may have changed.
    fn tell_agents(&self) {
        if let Owner::RunningServer(runtime) = &self.owner {
            runtime.projects().republish(&self.project.name);
        }
    }
}
