//! Declares agents, grants them tools, gives them tokens and stops them.

use std::collections::BTreeSet;

use anyhow::ensure;
use guichet_core::{names::AgentName, spec::ToolSpec};
use serde_json::json;

use crate::{
    Operator,
    files::{
        agents,
        choices::{Choice, Seen},
    },
};

impl Operator {
    /// `grants` names the servers that it has in full.
    pub async fn add_agent(&self, name: &AgentName, grants: &[String]) -> anyhow::Result<()> {
        let (project, settings) = self.folder.settings()?;
        let store = &self.operator_audit.store;
        let add = async {
            // An earlier agent of that name must not come back to life with its old tokens.
            if !settings.agents.contains_key(name) {
                store.tokens.revoke(&project, name).await?;
            }
            agents::add(self.folder_to_edit(BTreeSet::new())?, name, grants)
        };
        self.operator_audit.record("agent_add", json!({"agent": name, "grants": grants}), add).await
    }

    /// `offered` is every tool of the project, which `local` has most of until it is given grants.
    pub async fn grant(
        &self,
        agent: &AgentName,
        server: &str,
        choice: &Choice,
        seen: &Seen,
        offered: &[ToolSpec],
    ) -> anyhow::Result<()> {
        let arguments = json!({"agent": agent, "server": server, "tools": choice.describe(), "media": choice.media});
        let grant =
            async { agents::grant(self.folder_to_edit(BTreeSet::new())?, agent, server, choice, seen, offered) };
        self.operator_audit.record("agent_grant", arguments, grant).await
    }

    pub async fn issue_token(&self, name: &AgentName) -> anyhow::Result<String> {
        let (project, settings) = self.folder.settings()?;
        ensure!(
            settings.agents.contains_key(name),
            "{project} declares no agent {name}. Run `guichet agent add {name}` first."
        );
        self.operator_audit
            .record("agent_token", json!({"agent": name}), self.operator_audit.store.tokens.issue(&project, name))
            .await
    }

    /// Returns how many there were.
    pub async fn revoke_tokens(&self, name: &AgentName) -> anyhow::Result<u64> {
        let project = self.project()?;
        self.operator_audit
            .record("agent_revoke", json!({"agent": name}), self.operator_audit.store.tokens.revoke(&project, name))
            .await
    }

    /// A stopped agent's calls are refused until it is resumed.
    pub async fn set_stopped(&self, name: &AgentName, is_stopped: bool) -> anyhow::Result<()> {
        ensure!(*name != AgentName::operator(), "\"operator\" stands for you, and is no agent.");
        let project = self.project()?;
        let deed = if is_stopped { "agent_stop" } else { "agent_resume" };
        self.operator_audit
            .record(deed, json!({"agent": name}), self.operator_audit.store.stops.set(&project, name, is_stopped))
            .await
    }
}
