//! `guichet connect` prints the configuration with which an MCP client reaches the project.

use anyhow::ensure;
use guichet_admin::clients::{ClientConfiguration, McpClient, ProjectEndpoint};
use guichet_config::ProjectFolder;

use super::{CommandContext, agent::issue_token};
use crate::{
    cli::{ConnectArgs, DEFAULT_PORT},
    control::{client, protocol::Status},
    terminal::print_line,
};

pub(crate) async fn run(context: &CommandContext, args: ConnectArgs) -> anyhow::Result<()> {
    let home = &context.home;
    let status = client::status(home).await;
    let folder = context.trusted_folder().await?;
    let token = match &args.agent {
        Some(agent) => Some(issue_token(context, agent).await?),
        None => {
            check_needs_no_token(&folder, status.as_ref())?;
            None
        }
    };
    let url = status.map_or_else(|| format!("http://127.0.0.1:{DEFAULT_PORT}/mcp"), |status| status.url);
    let endpoint = ProjectEndpoint { home, folder: &folder, url: &url, token: token.as_deref() };
    let configuration = endpoint.configuration(args.client)?;
    if args.config_only {
        return print_line(configuration.server.text());
    }
    print_configuration(args.client, configuration)
}

/// Fails unless a client would reach the project's `local` without a token.
pub(super) fn check_needs_no_token(folder: &ProjectFolder, status: Option<&Status>) -> anyhow::Result<()> {
    let (project, settings) = folder.read_settings()?;
    let mut has_local = settings.has_local();
    if let Some(status) = status {
        let served = status.require_project(folder)?;
        if !served.is_guest {
            has_local = status.local_project.as_ref() == Some(&served.name);
        }
    }
    ensure!(
        has_local,
        "A client of the project {project} needs a token. `guichet connect CLIENT --agent NAME` says whose."
    );
    Ok(())
}

fn print_configuration(client: McpClient, configuration: ClientConfiguration) -> anyhow::Result<()> {
    let ClientConfiguration { command, server, remote, settings, deny_rules } = configuration;
    let lead = command.map_or_else(|| "Put".to_owned(), |command| format!("Run:\n\n{command}\n\nOr put"));
    print_line(format_args!("{lead} this in {}:\n\n{}\n", server.shown_path(), server.text()))?;
    if let Some(remote) = remote {
        let lead = "If the client runs as another user or on another machine, put this there instead:";
        print_line(format_args!("{lead}\n\n{}\n", remote.text()))?;
    }
    if let Some(settings) = settings {
        let lead = if client == McpClient::Codex {
            format!("So that Codex waits for Guichet to start, put this at the top of {}:", settings.shown_path())
        } else {
            format!("So that only Guichet asks you, add this to {}:", settings.shown_path())
        };
        print_line(format_args!("{lead}\n\n{}\n", settings.text()))?;
    }
    if let Some(advice) = client.approval_advice() {
        print_line(format_args!("{advice}\n"))?;
    }
    let Some(rules) = deny_rules else { return Ok(()) };
    let scope = if client == McpClient::Cursor { " They bind Cursor's CLI, and not its editor." } else { "" };
    print_line(format_args!(
        "An agent with a shell of its own runs as you, so it could approve its own calls or edit Guichet's files.\n\
         These rules, in {}, make that harder.{scope} Only running Guichet as another user prevents it.\n\n{}",
        rules.shown_path(),
        rules.text()
    ))
}
