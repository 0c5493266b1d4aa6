//! `guichet agent` declares agents, manages their tokens and stops them.

use anyhow::ensure;
use guichet_admin::{
    ProjectAdmin,
    agents::{self, AgentSummary},
};
use guichet_core::{names::AgentName, text::count};

use super::CommandContext;
use crate::{
    cli::AgentCommand,
    terminal::{print_json, print_line, print_table},
};

pub(crate) async fn run(context: &CommandContext, command: AgentCommand) -> anyhow::Result<()> {
    match command {
        AgentCommand::Add { name, grant } => add(context, &name, &grant).await,
        AgentCommand::Token { name } => print_line(issue_token(context, &name).await?),
        AgentCommand::Revoke { name } => {
            let revoked = agents::revoke_tokens(&admin_of_existing(context, &name).await?, &name).await?;
            context.reload_server().await;
            print_line(format_args!("Revoked {} of {name}.", count(revoked, "token")))
        }
        AgentCommand::Stop { name } => {
            agents::stop(&admin_of_existing(context, &name).await?, &name).await?;
            context.reload_server().await;
            print_line(format_args!("Stopped {name}. Its calls are refused until `guichet agent resume {name}`."))
        }
        AgentCommand::Resume { name } => {
            agents::resume(&admin_of_existing(context, &name).await?, &name).await?;
            context.reload_server().await;
            print_line(format_args!("{name} may call again."))
        }
        AgentCommand::List(output) => list(context, output.json).await,
    }
}

async fn add(context: &CommandContext, name: &AgentName, granted_servers: &[String]) -> anyhow::Result<()> {
    let admin = context.project_admin().await?;
    let (_, before) = admin.folder().read_settings()?;
    agents::add(&admin, name, granted_servers).await?;
    context.reload_project(admin.folder()).await;
    let file = admin.folder().settings_file();
    if before.agents.contains_key(name) {
        return print_line(format_args!("{name} now has {} too, in {}.", granted_servers.join(", "), file.display()));
    }
    print_line(format_args!("Added the agent {name} to {}.", file.display()))?;
    if *name == AgentName::local() {
        return print_line("It keeps its default tools.");
    }
    if granted_servers.is_empty() {
        let key = toml_edit::Key::new(name.as_str());
        print_line(format_args!(
            "It has no tools yet. To grant the browser, write `browser = {{}}` under [agents.{key}.grants]."
        ))?;
    }
    print_line(format_args!("`guichet agent token {name}` makes its token."))?;
    if before.agents.is_empty() {
        print_line(
            "From now on a request without a token is refused. To keep the agent local, run `guichet agent add local`.",
        )?;
    }
    Ok(())
}

pub(super) async fn issue_token(context: &CommandContext, name: &AgentName) -> anyhow::Result<String> {
    let admin = context.project_admin().await?;
    let token = agents::issue_token(&admin, name).await?;
    // The agent may have been written into the file a moment ago.
    context.reload_project(admin.folder()).await;
    Ok(token)
}

/// Catches a mistyped name. The store is asked first, and any name passes while the settings are broken.
async fn admin_of_existing(context: &CommandContext, name: &AgentName) -> anyhow::Result<ProjectAdmin> {
    let admin = context.emergency_admin().await?;
    let exists = *name == AgentName::local()
        || agents::token_count(&admin, name).await? > 0
        || agents::is_stopped(&admin, name).await?
        || admin.folder().read_settings().map_or(true, |(_, settings)| settings.agents.contains_key(name));
    ensure!(exists, "There is no agent {name}. `guichet agent list` shows them.");
    Ok(admin)
}

async fn list(context: &CommandContext, as_json: bool) -> anyhow::Result<()> {
    let agents = agents::list(&context.project_admin().await?).await?;
    if as_json {
        return print_json(&agents);
    }
    let rows = agents.into_iter().map(|AgentSummary { name, surface, tokens, stopped, tools }| {
        let name = if stopped { format!("{name} (stopped)") } else { name.to_string() };
        [name, format!("{surface:?}").to_lowercase(), tokens.to_string(), tools.len().to_string()]
    });
    print_table(["NAME", "SURFACE", "TOKENS", "TOOLS"], rows, "")
}
