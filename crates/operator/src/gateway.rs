//! Tests upstreams, signs in to them, and says how every server stands.

use std::{collections::BTreeMap, sync::Arc};

use guichet_core::{
    error::ToolResult,
    names::{AgentName, ProjectName},
    policy::rule::usual_decision,
    settings::{
        project::Project,
        rule::Decision,
        upstream::{Auth, Transport},
    },
    text::count,
};
use guichet_gate::health::{Health, Standing, Turn};
use guichet_store::Store;
use guichet_upstream::{Changes, Login, Report, Upstreams};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::{OperatorAudit, parts::built_in_servers, projects::Projects};

/// Where, on the console's port, a browser comes back from a sign-in.
pub const CALLBACK: &str = "/oauth/callback";

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    /// These three are null for a built-in server.
    pub url: Option<String>,
    pub transport: Option<Transport>,
    pub auth: Option<String>,
    /// For OAuth.
    pub signed_in: Option<bool>,
    pub discovered: Option<Timestamp>,
    /// By its own name, each tool's name for agents.
    pub tools: BTreeMap<String, String>,
    /// By its own name, whether each tool runs unasked, asks or is denied.
    pub decisions: BTreeMap<String, Decision>,
    #[serde(flatten)]
    pub standing: Standing,
}

impl Row {
    /// What keeps it from serving, if anything does.
    pub fn page_error(&self) -> Option<String> {
        Some(match (self.standing.open_seconds, self.standing.failures) {
            (Some(seconds), _) => format!("breaker open for {seconds} s"),
            (_, failures @ 1..) => count(failures.into(), "failure"),
            _ if self.signed_in == Some(false) => "not signed in".to_owned(),
            _ if self.standing.last_error.is_some() => "not usable".to_owned(),
            _ if self.url.is_some() && self.discovered.is_none() => "not discovered".to_owned(),
            _ => return None,
        })
    }
}

pub struct Gateway<'a> {
    pub upstreams: &'a Arc<Upstreams>,
    pub health: &'a Health,
    /// Those of a running server, whose agents must learn of a discovery.
    pub projects: Option<&'a Projects>,
    pub console_port: u16,
    pub operator_audit: OperatorAudit,
}

/// What each discovery of a server changed, newest first.
pub async fn history(store: &Store, project: &ProjectName, server: &str) -> anyhow::Result<Vec<(Timestamp, Changes)>> {
    let stored = store.upstreams.named(project, server).history().await?;
    stored.into_iter().map(|(time, changes)| Ok((time, serde_json::from_str(&changes)?))).collect()
}

impl Gateway<'_> {
    pub async fn test(&self, project: &Arc<Project>, server: &str) -> anyhow::Result<Report> {
        let test = async {
            let report = self.upstreams.discover(project, server).await;
            self.health.note(project, server, Turn::OPERATORS, report.as_ref().err());
            self.projects.inspect(|projects| projects.publish_again(&project.name));
            report
        };
        self.operator_audit.record("server_test", json!({"server": server}), test).await
    }

    /// `None` if it needs no browser, and is done.
    pub async fn begin_login(&self, project: &Arc<Project>, server: &str) -> anyhow::Result<Option<Login>> {
        let redirect = Url::parse(&format!("http://127.0.0.1:{}{CALLBACK}", self.console_port))?;
        let begin = self.upstreams.login(project, server, &redirect);
        let login = self.operator_audit.record("server_login", json!({"server": server}), begin).await?;
        if login.is_none() {
            self.signed_in(project, server);
        }
        Ok(login)
    }

    /// Its failures may have been its authorization server's.
    pub fn signed_in(&self, project: &Project, server: &str) {
        self.health.forget(project, server);
    }

    pub async fn logout(&self, project: &Project, server: &str) -> anyhow::Result<()> {
        self.operator_audit
            .record("server_logout", json!({"server": server}), self.upstreams.logout(&project.name, server))
            .await
    }

    /// For a server that has been removed.
    pub async fn forget(&self, project: &Project, server: &str) -> ToolResult<()> {
        let outcome = self.upstreams.forget(&project.name, server).await;
        self.projects.inspect(|projects| projects.publish_again(&project.name));
        outcome
    }

    pub async fn rows(&self, project: &Project) -> ToolResult<Vec<Row>> {
        let specs = self.upstreams.specs(project);
        let mut rows = Vec::new();
        let decide = |spec: &_| usual_decision(&project.settings.rules, &AgentName::local(), spec);
        for name in project.settings.upstreams().map(|(name, _)| name).chain(built_in_servers()) {
            let settings = Some(project.settings.server(name)).filter(|settings| settings.url.is_some());
            let discovered = settings.and(self.upstreams.discovery(&project.name, name)).map(|found| found.time);
            let mut standing = self.health.standing(project, name);
            standing.last_good_contact = standing.last_good_contact.max(discovered);
            let tools = specs.iter().filter(|spec| spec.server == name);
            rows.push(Row {
                name: name.to_owned(),
                url: settings.and_then(|it| Some(it.url.as_ref()?.written.clone())),
                transport: settings.map(|it| it.transport),
                auth: settings.map(|it| it.auth.name().to_owned()),
                signed_in: match settings.map(|it| &it.auth) {
                    Some(Auth::OAuth(_)) => Some(self.upstreams.is_signed_in(project, name).await?),
                    _ => None,
                },
                discovered,
                decisions: tools.clone().map(|spec| (spec.listed_name().to_owned(), decide(spec))).collect(),
                tools: tools
                    .filter_map(|spec| Some((spec.foreign.as_ref()?.name.clone(), spec.name.clone())))
                    .collect(),
                standing,
            });
        }
        Ok(rows)
    }
}
