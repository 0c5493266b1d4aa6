//! `guichet setup` adds Guichet to the user's clients, and `--undo` takes it out again.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, bail, ensure};
use guichet_admin::{
    clients::{McpClient, ProjectEndpoint, Snippet, StdioCommand, setup},
    diagnostics,
    servers::import::{find_users_files, read_client_file},
    serving,
};
use guichet_core::text::count;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::{CommandContext, connect::check_needs_no_token, console, server};
use crate::{
    cli::{ImportArgs, ServerCommand, SetupArgs},
    control::client,
    terminal::{comma_separated, confirm, print_line, print_note},
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn run(context: &CommandContext, args: SetupArgs) -> anyhow::Result<()> {
    if args.undo {
        return undo(context);
    }
    let home = &context.home;
    let folder = context.trusted_folder().await?;
    check_needs_no_token(&folder, client::status(home).await.as_ref())?;
    let endpoint = ProjectEndpoint { home, folder: &folder, url: "", token: None };
    let clients = if args.clients.is_empty() { setup::installed_clients()? } else { args.clients };
    ensure!(
        !clients.is_empty(),
        "No client was found. Install one, or name it, as in `guichet setup claude`. The names are {}.",
        comma_separated(McpClient::ALL.map(McpClient::name))
    );

    let mut plans = print_plans(&endpoint, &clients)?;
    if plans.iter().any(|(_, snippets)| !snippets.is_empty()) {
        ensure!(args.yes || confirm("Make these changes?")?, "Nothing was changed.");
        plans.retain(|(client, snippets)| {
            let outcome = setup::apply(home, snippets);
            outcome
                .inspect_err(|error| print_note(format_args!("{} is left as it is. {error:#}", client.title())))
                .is_ok()
        });
        print_line(format_args!(
            "Changed {}. {} has a copy of each that existed, and `guichet setup --undo` takes the changes back.",
            count(plans.iter().map(|(_, snippets)| snippets.len() as u64).sum(), "file"),
            setup::copies_folder(home).display()
        ))?;
    }
    ensure!(!plans.is_empty(), "No client was set up.");
    offer_import(context, &endpoint, args.yes).await?;

    serving::clear_stopped(home)?;
    for (client, _) in &plans {
        let checked = check_command(endpoint.stdio_command(*client)?).await;
        checked.with_context(|| format!("The command that {} runs does not work", client.title()))?;
        print_line(format_args!("{} reaches Guichet. Restart it if it is open.", client.title()))?;
        if let Some(advice) = client.approval_advice() {
            print_line(format_args!("  {advice}"))?;
        }
    }
    if let Err(error) = diagnostics::find_browser(home) {
        print_note(error);
    }
    print_line("Answer your agents' requests in the console. `guichet console` opens it again.")?;
    console::run(context, true).await
}

/// Returns what each client's files lack. A client whose files cannot be changed is left out.
fn print_plans(
    endpoint: &ProjectEndpoint<'_>,
    clients: &[McpClient],
) -> anyhow::Result<Vec<(McpClient, Vec<Snippet>)>> {
    let mut plans = Vec::new();
    for client in clients {
        let title = client.title();
        let snippets = match setup::plan(endpoint, *client) {
            Ok(snippets) => snippets,
            Err(error) => {
                print_line(format_args!("{title} is left as it is. {error:#}"))?;
                continue;
            }
        };
        if snippets.is_empty() {
            print_line(format_args!("{title} is set up already."))?;
        }
        for snippet in &snippets {
            let text = snippet.text().replace('\n', "\n    ");
            print_line(format_args!("{title} gets this in {}:\n\n    {text}\n", snippet.shown_path()))?;
        }
        plans.push((*client, snippets));
    }
    Ok(plans)
}

/// `--yes` is no answer to the questions of an import, which are about running other people's programs.
async fn offer_import(
    context: &CommandContext,
    endpoint: &ProjectEndpoint<'_>,
    is_unattended: bool,
) -> anyhow::Result<()> {
    let files = find_users_files()?;
    // The import itself reports a file that cannot be read.
    let entries = files.iter().flat_map(|file| read_client_file(file, &endpoint.folder.path).unwrap_or_default());
    let others = entries.filter(|entry| !entry.is_guichet()).count();
    if others == 0 {
        return Ok(());
    }
    print_line(format_args!("Your clients have {} of their own.", count(others as u64, "MCP server")))?;
    if !is_unattended && confirm("Import those behind the gate now?")? {
        return server::run(context, ServerCommand::Import(ImportArgs::default())).await;
    }
    print_line("`guichet server import` puts those behind the gate.")
}

/// Runs the command as a client would, which starts the server.
async fn check_command(StdioCommand { program, arguments, variables }: StdioCommand) -> anyhow::Result<()> {
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).env_remove("GUICHET_TOKEN").kill_on_drop(true);
    let mut relay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    relay.stdin.take().context("It has no input.")?.write_all(format!("{request}\n").as_bytes()).await?;
    let ended = timeout(CHECK_TIMEOUT, relay.wait_with_output()).await.context("It did not answer.")??;
    let reply: Value = serde_json::from_slice(&ended.stdout).unwrap_or_default();
    match (reply["result"]["tools"].as_array(), reply["error"]["message"].as_str()) {
        (Some(_), _) => Ok(()),
        (None, Some(message)) => bail!("{message}"),
        (None, None) => bail!("{}", String::from_utf8_lossy(&ended.stderr).trim()),
    }
}

fn undo(context: &CommandContext) -> anyhow::Result<()> {
    let edits = setup::list_edits(&context.home)?;
    if edits.is_empty() {
        return print_line("There is nothing to undo.");
    }
    let mut failures = 0;
    for edit in edits.iter().rev() {
        match setup::undo(&context.home, edit) {
            Ok(true) => print_line(format_args!("Took Guichet out of {}.", edit.file.display()))?,
            Ok(false) => print_line(format_args!("You have changed {}, so it stays.", edit.file.display()))?,
            Err(error) => {
                print_note(format_args!("{error:#}"));
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "Guichet is still in {}.", count(failures, "file"));
    print_line("Your data and any imported servers stay. `guichet stop` stops the server.")
}
