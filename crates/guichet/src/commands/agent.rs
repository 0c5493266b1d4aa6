//! `guichet agent`.

use anyhow::ensure;
use guichet_core::{
    names::AgentName,
    policy::grant::{Who, access},
    settings::{Settings, Surface, project::Project},
    spec::Visibility,
    text::count,
};
use guichet_net::Dialer;
use guichet_operator::{Operator, parts};
use serde::Serialize;

use super::Place;
use crate::{
    cli::Agent,
    terminal::{say, say_json, table},
};

#[derive(Serialize)]
struct Listed {
    name: AgentName,
    surface: Surface,
    tokens: u64,
    stopped: bool,
    /// What its grants and the project's ceilings come to.
    tools: Vec<String>,
}

pub(super) async fn run(place: &Place, command: Agent) -> anyhow::Result<()> {
    match command {
        Agent::Add { name, grant } => add(place, &name, &grant).await,
        Agent::Token { name } => Ok(say(issue_token(place, &name).await?)?),
        Agent::Revoke { name } => revoke(place, &name).await,
        Agent::Stop { name } => {
            set_stopped(place, &name, true).await?;
            Ok(say(format_args!("Stopped {name}. Its calls are refused until `guichet agent resume {name}`."))?)
        }
        Agent::Resume { name } => {
            set_stopped(place, &name, false).await?;
            Ok(say(format_args!("{name} may call again."))?)
        }
        Agent::List(listing) => list(place, listing.json).await,
    }
}

async fn add(place: &Place, name: &AgentName, grants: &[String]) -> anyhow::Result<()> {
    let operator = place.operator().await?;
    let (_, before) = operator.folder.settings()?;
    operator.add_agent(name, grants).await?;
    place.apply_edit(Some(&operator.folder)).await;
    say(format_args!("Added the agent {name} to {}.", operator.folder.settings_file().display()))?;
    if *name != AgentName::local() {
        advise(name, &before, grants.is_empty())?;
    }
    Ok(())
}

async fn revoke(place: &Place, name: &AgentName) -> anyhow::Result<()> {
    let operator = place.emergency_operator().await?;
    check_exists(&operator, name).await?;
    let revoked = operator.revoke_tokens(name).await?;
    place.apply_edit(None).await;
    Ok(say(format_args!("Revoked {} of {name}.", count(revoked, "token")))?)
}

async fn set_stopped(place: &Place, name: &AgentName, is_stopped: bool) -> anyhow::Result<()> {
    let operator = place.emergency_operator().await?;
    check_exists(&operator, name).await?;
    operator.set_stopped(name, is_stopped).await?;
    place.apply_edit(None).await;
    Ok(())
}

/// Catches a mistyped name. The store is asked first, because the settings may be broken.
async fn check_exists(operator: &Operator, name: &AgentName) -> anyhow::Result<()> {
    let project = operator.project()?;
    let store = &operator.operator_audit.store;
    let exists = *name == AgentName::local()
        || store.tokens.count(&project, name).await? > 0
        || store.stops.has(&project, name).await?
        || operator.folder.settings().map_or(true, |(_, settings)| settings.agents.contains_key(name));
    ensure!(exists, "There is no agent {name}. `guichet agent list` shows them.");
    Ok(())
}

async fn list(place: &Place, is_json: bool) -> anyhow::Result<()> {
    let operator = place.operator().await?;
    let folder = &operator.folder;
    let store = &operator.operator_audit.store;
    let (project, settings) = folder.settings()?;
    let tools = folder.tools();
    let upstreams = parts::upstreams(store.clone(), Dialer::default());
    upstreams.load(&project).await?;
    let discovered = upstreams.specs(&Project { settings: folder.settings()?.1, ..Project::named(project.clone()) });
    let implied = settings.agents.is_empty().then(|| (AgentName::local(), Surface::Api));
    let mut rows = Vec::new();
    for (name, surface) in settings.agents.iter().map(|(name, agent)| (name.clone(), agent.surface)).chain(implied) {
        let granted = tools.iter().chain(&discovered).filter(|tool| {
            tool.policy.visibility != Visibility::Unlisted
                && access(&settings, Who { agent: &name, user: None }, tool).is_some()
        });
        let tools = granted.map(|tool| tool.name.clone()).collect();
        let tokens = store.tokens.count(&project, &name).await?;
        let stopped = store.stops.has(&project, &name).await?;
        rows.push(Listed { tokens, stopped, name, surface, tools });
    }
    if is_json {
        return say_json(&rows);
    }
    let cells = rows.into_iter().map(|Listed { name, surface, tokens, stopped, tools }| {
        [
            format!("{name}{}", if stopped { " (stopped)" } else { "" }),
            format!("{surface:?}").to_lowercase(),
            tokens.to_string(),
            tools.len().to_string(),
        ]
    });
    table(["NAME", "SURFACE", "TOKENS", "TOOLS"], cells.collect(), "")
}

pub(super) async fn issue_token(place: &Place, name: &AgentName) -> anyhow::Result<String> {
    let operator = place.operator().await?;
    let token = operator.issue_token(name).await?;
    // The agent may have been written into the file a moment ago.
    place.apply_edit(Some(&operator.folder)).await;
    Ok(token)
}

fn advise(name: &AgentName, before: &Settings, has_no_tools: bool) -> anyhow::Result<()> {
    if has_no_tools {
        let key = toml_edit::Key::new(name.as_str());
        say(format_args!(
            "It has no tools yet. To grant the browser, write `browser = {{}}` under [agents.{key}.grants]."
        ))?;
    }
    say(format_args!("`guichet agent token {name}` makes its token."))?;
    if before.agents.is_empty() {
        say(
            "From now on a request without a token is refused. To keep the agent local, run `guichet agent add local`.",
        )?;
    }
    Ok(())
}
