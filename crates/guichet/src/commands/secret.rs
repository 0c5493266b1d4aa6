//! `guichet secret`. It opens the vault itself, so it needs no server.

use std::io::{IsTerminal, Read};

use anyhow::{Context, ensure};
use guichet_core::{names::SecretName, network::domain::DomainPattern};
use guichet_os::{terminal::discard_pasted, terminal::read_password};
use guichet_store::vault::MAX_VALUE_BYTES;
use serde_json::json;

use super::Place;
use crate::{
    cli::Secret,
    terminal::{say, say_json, table},
};

pub(super) async fn run(place: &Place, command: Secret) -> anyhow::Result<()> {
    let operator = match command {
        Secret::Remove { .. } => place.emergency_operator().await?,
        Secret::Set { .. } | Secret::List(_) => place.operator().await?,
    };
    let project = operator.project()?;
    match command {
        Secret::Set { name, host } => {
            let hosts = operator.set_secret(&name, host, &read_value(&name)?).await?;
            place.apply_edit(None).await;
            Ok(say(match listed(&hosts) {
                none if none.is_empty() => {
                    format!("Set {name} in {project}. With no --host, only your own files and scripts can use it.")
                }
                hosts => format!("Set {name} in {project}, for {hosts}."),
            })?)
        }
        Secret::Remove { name } => {
            operator.remove_secret(&name).await?;
            place.apply_edit(None).await;
            Ok(say(format_args!("Removed {name}."))?)
        }
        Secret::List(listing) => {
            let secrets = operator.operator_audit.store.vault.secrets(&project).await?;
            if listing.json {
                return say_json(&Vec::from_iter(
                    secrets.all().map(|it| json!({"name": it.name, "hosts": it.hosts, "owner": it.owner})),
                ));
            }
            let rows = secrets.all().map(|it| [it.name.to_string(), listed(&it.hosts), it.owner.to_string()]);
            table(["NAME", "HOSTS", "SET BY"], rows.collect(), "There is no secret.")
        }
    }
}

fn listed(hosts: &[DomainPattern]) -> String {
    Vec::from_iter(hosts.iter().map(ToString::to_string)).join(", ")
}

/// Without the line's end that `echo` and editors add.
fn read_value(name: &SecretName) -> anyhow::Result<String> {
    if std::io::stdin().is_terminal() {
        let value = read_password(&format!("The value of {name} (hidden): "))?;
        // The other lines of a pasted key would go to the shell.
        ensure!(
            !discard_pasted(),
            "That was more than one line, and nothing was set. Give it as: guichet secret set {name} < FILE"
        );
        return Ok(value);
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(4 * MAX_VALUE_BYTES as u64).read_to_end(&mut bytes).context("The value cannot be read")?;
    let (value, _, is_lossy) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_lossy, "The value is not text in UTF-8.");
    Ok(value.trim_end_matches(['\r', '\n']).to_owned())
}
