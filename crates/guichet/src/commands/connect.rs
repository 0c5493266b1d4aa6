//! `guichet connect` prints the configuration with which an MCP client reaches the project.

use anyhow::ensure;
use guichet_admin::client_setup::{ClientSetup, McpClient, ProjectEndpoint, Snippet};
use guichet_config::{Home, ProjectFolder, ProjectSelection, shell_quote};

use super::{CommandContext, agent::issue_token};
use crate::{
    cli::{ConnectArgs, DEFAULT_PORT},
    control::{client, protocol::Status},
    terminal::{print_line, print_note},
};

pub(crate) async fn run(context: &CommandContext, args: ConnectArgs) -> anyhow::Result<()> {
    let home = &context.home;
    let status = client::status(home).await;
    let folder = context.trusted_folder().await?;
    let token = match &args.agent {
        Some(agent) => Some(issue_token(context, agent).await?),
        None => {
            check_needs_no_token(home, &folder, args.client, status.as_ref())?;
            None
        }
    };
    let url = status.map_or_else(|| format!("http://127.0.0.1:{DEFAULT_PORT}/mcp"), |status| status.url);
    let setup = args.client.setup(&ProjectEndpoint { home, folder: &folder, url: &url, token: token.as_deref() })?;
    if args.config_only {
        return print_line(setup.server.text);
    }
    print_setup(setup)?;
    let Snippet { file, text } = args.client.deny_rules(home, &folder);
    print_line(format_args!(
        "An agent with a shell of its own runs as you, so it could approve its own calls or edit Guichet's files.\n\
         These rules, in {file}, make that harder. Only running Guichet as another user prevents it.\n\n{text}"
    ))
}

/// Fails unless the client would reach the project's `local` without a token. Over HTTP, such a client reaches only the
/// server's first project.
fn check_needs_no_token(
    home: &Home,
    folder: &ProjectFolder,
    client: McpClient,
    status: Option<&Status>,
) -> anyhow::Result<()> {
    let (project, settings) = folder.read_settings()?;
    let mut has_local = settings.has_local();
    if let Some(status) = status {
        let served = status.require_project(folder)?;
        ensure!(
            !served.is_guest || client.uses_stdio(),
            "The server's URL leads to another project than {project}. Give --agent NAME, or serve this project first \
             with `guichet serve --project`."
        );
        if !served.is_guest {
            has_local = status.local_project.as_ref() == Some(&served.name);
        }
    } else if !client.uses_stdio() && ProjectSelection::read_last(home)?.folders(home)?[0] != *folder {
        let path = shell_quote(&folder.path.to_string_lossy());
        print_note(format_args!("The URL leads to {project} once you run `guichet serve --project {path}`."));
    }
    ensure!(has_local, "A client of the project {project} needs a token. Say whose, with --agent NAME.");
    Ok(())
}

fn print_setup(ClientSetup { command, server, remote_text, hook }: ClientSetup) -> anyhow::Result<()> {
    let lead = command.map_or_else(|| "Put".to_owned(), |command| format!("Run:\n\n{command}\n\nOr put"));
    print_line(format_args!("{lead} this in {}:\n\n{}\n", server.file, server.text))?;
    if let Some(text) = remote_text {
        print_line(format_args!(
            "If the client runs as another user or on another machine, put this there instead:\n\n{text}\n"
        ))?;
    }
    if let Some(Snippet { file, text }) = hook {
        print_line(format_args!(
            "So that a new chat gets neither the tabs nor the answers of the last, add this to {file}:\n\n{text}\n"
        ))?;
    }
    Ok(())
}
