//! `guichet secret` sets, lists and removes secrets. It opens the vault itself, so it needs no server.

use std::io::{IsTerminal, Read};

use anyhow::{Context, ensure};
use guichet_admin::secrets::{self, MAX_SECRET_BYTES, SecretSummary};
use guichet_core::{names::SecretName, network::domain::DomainPattern};
use guichet_os::terminal::{discard_pasted, read_password};

use super::CommandContext;
use crate::{
    cli::SecretCommand,
    terminal::{comma_separated, print_json, print_line, print_table},
};

/// This is enough for the longest value in UTF-16 too, and for the vault to refuse one that is longer.
const MAX_INPUT_BYTES: u64 = 4 * MAX_SECRET_BYTES as u64;

pub(crate) async fn run(context: &CommandContext, command: SecretCommand) -> anyhow::Result<()> {
    match command {
        SecretCommand::Set { name, host } => set(context, &name, host).await,
        SecretCommand::List(output) => list(context, output.json).await,
        SecretCommand::Remove { name } => {
            secrets::remove(&context.emergency_admin().await?, &name).await?;
            context.reload_server().await;
            print_line(format_args!("Removed {name}."))
        }
    }
}

async fn set(context: &CommandContext, name: &SecretName, hosts: Vec<DomainPattern>) -> anyhow::Result<()> {
    let admin = context.project_admin().await?;
    let value = if std::io::stdin().is_terminal() { prompt_for_value(name)? } else { read_piped_value()? };
    let hosts = secrets::set(&admin, name, hosts, &value).await?;
    context.reload_server().await;
    let project = admin.name();
    if hosts.is_empty() {
        print_line(format_args!("Set {name} in {project}. With no --host, only your own files and scripts can use it."))
    } else {
        let warnings = guichet_admin::domains::breadth_warnings(&hosts);
        print_line(format_args!("Set {name} in {project}, for {}.{warnings}", comma_separated(hosts)))
    }
}

async fn list(context: &CommandContext, as_json: bool) -> anyhow::Result<()> {
    let secrets = secrets::list(&context.project_admin().await?).await?;
    if as_json {
        return print_json(&secrets);
    }
    let cells = |SecretSummary { name, hosts, owner }| [name.to_string(), comma_separated(hosts), owner.to_string()];
    print_table(["NAME", "HOSTS", "SET BY"], secrets.into_iter().map(cells), "There is no secret.")
}

fn prompt_for_value(name: &SecretName) -> anyhow::Result<String> {
    let value = read_password(&format!("The value of {name} (hidden): "))?;
    // The other lines of a pasted key would go to the shell.
    ensure!(
        !discard_pasted(),
        "That was more than one line, and nothing was set. Give it as: guichet secret set {name} < FILE"
    );
    Ok(value)
}

/// Leaves out the line's end that `echo` and editors add.
fn read_piped_value() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes).context("The value cannot be read")?;
    let (value, _, is_lossy) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_lossy, "The value is not text in UTF-8.");
    Ok(value.trim_end_matches(['\r', '\n']).to_owned())
}
