//! Declares agents, grants them tools, gives them tokens and stops them.

use anyhow::{Context, ensure};
use guichet_core::{
    names::AgentName,
    policy::grant::{Principal, access},
    settings::{Settings, Surface, project::Project},
    spec::{ToolSpec, Visibility},
    text::cut,
};
use guichet_net::Dialer;
use guichet_runtime::providers::new_upstreams;
use guichet_store::{StoreResult, tokens::TokenHash};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{edit, grants::ToolChoice, handles::ProjectAdmin, secrets, trust::prepare_edit};

/// A token is known by this many digits of its hash.
const TOKEN_ID_DIGITS: usize = 8;

pub struct TokenSummary {
    pub id: String,
    pub issued: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct AgentSummary {
    pub name: AgentName,
    pub surface: Surface,
    pub tokens: u64,
    pub stopped: bool,
    /// The agent's grants and the project's ceilings come to these tools.
    pub tools: Vec<String>,
}

/// Describes each agent from the project's files and its stored discoveries.
pub async fn list(admin: &ProjectAdmin) -> anyhow::Result<Vec<AgentSummary>> {
    let (name, settings) = admin.folder().read_settings()?;
    let project = Project { settings, ..Project::named(name) };
    let upstreams = new_upstreams(admin.home(), admin.store().clone(), Dialer::default());
    upstreams.load_discoveries(&project.name).await?;
    let all_tools = [admin.folder().read_tools(), upstreams.tool_specs(&project)].concat();
    let mut agents = Vec::from_iter(project.settings.agents.iter().map(|(name, agent)| (name.clone(), agent.surface)));
    if agents.is_empty() {
        agents.push((AgentName::local(), Surface::Api));
    }
    let mut summaries = Vec::new();
    for (name, surface) in agents {
        summaries.push(AgentSummary {
            tokens: admin.store().tokens.count(&project.name, &name).await?,
            stopped: admin.store().stopped_agents.contains(&project.name, &name).await?,
            tools: listed_tools(&project.settings, &name, &all_tools),
            name,
            surface,
        });
    }
    Ok(summaries)
}

/// Names the tools of the agent's `tools/list`. The two that only the compact list has just find and call these.
fn listed_tools(settings: &Settings, agent: &AgentName, all_tools: &[ToolSpec]) -> Vec<String> {
    let listed =
        all_tools.iter().filter(|tool| matches!(tool.policy.visibility, Visibility::Full | Visibility::Everyday));
    let granted = listed.filter(|tool| access(settings, Principal { agent, user: None }, tool).is_some());
    granted.map(|tool| tool.name.clone()).collect()
}

pub async fn token_count(admin: &ProjectAdmin, agent: &AgentName) -> StoreResult<u64> {
    admin.store().tokens.count(admin.name(), agent).await
}

pub async fn is_stopped(admin: &ProjectAdmin, agent: &AgentName) -> StoreResult<bool> {
    admin.store().stopped_agents.contains(admin.name(), agent).await
}

/// Declares an agent, unless it exists, and gives it the tools of `granted_servers`.
pub async fn add(admin: &ProjectAdmin, name: &AgentName, granted_servers: &[String]) -> anyhow::Result<()> {
    let (project, settings) = admin.folder().read_settings()?;
    let add = async {
        // An earlier agent of that name must not come back to life with its old tokens.
        if !settings.agents.contains_key(name) {
            admin.store().tokens.revoke(&project, name).await?;
        }
        edit::agents::add(prepare_edit(admin)?, name, granted_servers)
    };
    admin.audit().record("agent_add", json!({"agent": name, "grants": granted_servers}), add).await
}

/// Declares an agent that has no tools, even if it is `local`.
pub async fn add_without_tools(admin: &ProjectAdmin, name: &AgentName) -> anyhow::Result<()> {
    if *name != AgentName::local() {
        return add(admin, name, &[]).await;
    }
    let add = async {
        ensure!(!admin.folder().read_settings()?.1.has_local(), "The agent local exists already.");
        admin.store().tokens.revoke(admin.name(), name).await?;
        edit::agents::add_local_without_tools(prepare_edit(admin)?)
    };
    admin.audit().record("agent_add", json!({"agent": name, "grants": []}), add).await
}

/// Deletes an agent with its grants, its tokens, the rules that allow it things and the secrets that it has set. Its
/// files and its rows of the audit log stay.
pub async fn remove(admin: &ProjectAdmin, name: &AgentName) -> anyhow::Result<()> {
    let remove = async {
        edit::agents::remove(prepare_edit(admin)?, name)?;
        admin.store().tokens.revoke(admin.name(), name).await?;
        for secret in secrets::list(admin).await?.iter().filter(|secret| secret.owner == *name) {
            secrets::remove(admin, &secret.name).await?;
        }
        anyhow::Ok(admin.store().stopped_agents.set(admin.name(), name, false).await?)
    };
    admin.audit().record("agent_remove", json!({"agent": name}), remove).await
}

/// `all_tools` are the project's, of which `local` has most until it is given grants.
pub async fn set_grant(
    admin: &ProjectAdmin,
    agent: &AgentName,
    server: &str,
    choice: &ToolChoice,
    all_tools: &[ToolSpec],
) -> anyhow::Result<()> {
    let arguments = json!({"agent": agent, "server": server, "tools": choice.tools_for_audit(), "media": choice.media});
    let grant = async { edit::agents::set_grant(prepare_edit(admin)?, agent, server, choice, all_tools) };
    admin.audit().record("agent_grant", arguments, grant).await
}

pub async fn issue_token(admin: &ProjectAdmin, name: &AgentName) -> anyhow::Result<String> {
    let (project, settings) = admin.folder().read_settings()?;
    let is_declared = settings.agents.contains_key(name);
    ensure!(is_declared, "{project} declares no agent {name}. Run `guichet agent add {name}` first.");
    admin.audit().record("agent_token", json!({"agent": name}), admin.store().tokens.issue(&project, name)).await
}

pub async fn list_tokens(admin: &ProjectAdmin, name: &AgentName) -> StoreResult<Vec<TokenSummary>> {
    let summarize = |(hash, issued): (String, String)| TokenSummary {
        id: cut(&hash, TOKEN_ID_DIGITS).to_owned(),
        issued: issued.parse().ok(),
    };
    Ok(admin.store().tokens.list(admin.name(), name).await?.into_iter().map(summarize).collect())
}

/// Returns the id under which [`list_tokens`] gives the token.
pub fn token_id(token: &str) -> String {
    cut(&TokenHash::of(token).0, TOKEN_ID_DIGITS).to_owned()
}

pub async fn revoke_token(admin: &ProjectAdmin, name: &AgentName, id: &str) -> anyhow::Result<()> {
    let tokens = &admin.store().tokens;
    let revoke = async {
        let mut hashes = tokens.list(admin.name(), name).await?.into_iter().map(|(hash, _)| hash);
        let hash = hashes.find(|hash| cut(hash, TOKEN_ID_DIGITS) == id).context("That token was revoked already.")?;
        tokens.revoke_one(admin.name(), &TokenHash(hash)).await?;
        anyhow::Ok(())
    };
    admin.audit().record("agent_revoke", json!({"agent": name, "id": id}), revoke).await
}

/// Returns how many tokens there were.
pub async fn revoke_tokens(admin: &ProjectAdmin, name: &AgentName) -> anyhow::Result<u64> {
    admin.audit().record("agent_revoke", json!({"agent": name}), admin.store().tokens.revoke(admin.name(), name)).await
}

/// Has the agent's calls refused until it is resumed.
pub async fn stop(admin: &ProjectAdmin, name: &AgentName) -> anyhow::Result<()> {
    check_is_not_operator(name)?;
    admin
        .audit()
        .record("agent_stop", json!({"agent": name}), admin.store().stopped_agents.set(admin.name(), name, true))
        .await
}

pub async fn resume(admin: &ProjectAdmin, name: &AgentName) -> anyhow::Result<()> {
    check_is_not_operator(name)?;
    let resume = admin.store().stopped_agents.set(admin.name(), name, false);
    admin.audit().record("agent_resume", json!({"agent": name}), resume).await
}

fn check_is_not_operator(name: &AgentName) -> anyhow::Result<()> {
    ensure!(*name != AgentName::operator(), "\"operator\" stands for you, and is no agent.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use guichet_config::built_in::BUILT_IN_TOOLS;

    use super::*;

    #[test]
    fn an_agents_tools_are_those_of_its_full_list() {
        let settings = toml_edit::de::from_str("[agents.reader.grants]\nbrowser = { tools = ['navigate'] }").unwrap();
        let tools = listed_tools(&settings, &"reader".parse().unwrap(), &BUILT_IN_TOOLS);
        assert_eq!(tools, ["navigate", "read_tool_result"]);
    }
}
