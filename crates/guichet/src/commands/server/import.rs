//! `guichet server import`: declares the servers of another client's file, with their tokens in the vault.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use guichet_core::{
    secret::Secret,
    text::{count, visible},
};
use guichet_operator::{
    Operator,
    files::{
        Source, clients,
        servers::{self, check_name},
    },
    library,
};

use crate::{commands::Place, terminal::say};

pub(super) async fn run(place: &Place, file: &Path) -> anyhow::Result<()> {
    let source = Source::read(file)?;
    ensure!(source.exists, "{} does not exist.", file.display());
    let mut imported = 0;
    let mut has_moved_tokens = false;
    let entries = clients::servers_in(&source)?;
    let operator = place.operator().await?;
    for (name, entry) in &entries {
        match import(&operator, name, entry).await {
            Ok((said, has_tokens)) => {
                say(format_args!("Imported {said}"))?;
                (imported, has_moved_tokens) = (imported + 1, has_moved_tokens || has_tokens);
            }
            Err(why) => say(format_args!("Skipped {}: {why:#}", visible(name)))?,
        }
    }
    place.apply_edit(Some(&place.folder().await?)).await;
    say(format_args!(
        "\n{} of {}. `guichet server test NAME` discovers a server's tools.",
        imported,
        count(entries.len() as u64, "server")
    ))?;
    if has_moved_tokens {
        say(format_args!("{} is unchanged and still holds the tokens. Remove those servers from it.", file.display()))?;
    }
    Ok(())
}

/// What was done, and whether a token went into the vault.
async fn import(operator: &Operator, given: &str, entry: &serde_json::Value) -> anyhow::Result<(String, bool)> {
    let folder = &operator.folder;
    let (project, settings) = folder.settings()?;
    let tools = folder.tools();
    let vault = &operator.operator_audit.store.vault;
    let is_fit = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let name = String::from_iter(given.chars().map(|c| if is_fit(c) { c } else { '-' }).take(servers::MAX_NAME_LENGTH));
    ensure!(!name.eq_ignore_ascii_case("guichet"), "It is Guichet itself.");
    let name = if check_name(&name, &tools).is_ok() { name } else { format!("{name}-mcp") };
    let clients::Remote { mut table, secrets, remarks } = clients::remote(&name, entry)?;
    if settings.servers.contains_key(&name) {
        bail!("A server of that name is declared already.");
    }
    if !table.contains_key("auth")
        && secrets.is_empty()
        && let Some(known) =
            library::find(|_, url| Some(url) == table["url"].as_str().map(|it| it.trim_end_matches('/')))
        && known["auth"].as_str() == Some("oauth")
    {
        table["auth"] = toml_edit::value("oauth");
    }
    servers::check(&table)?;

    let held = vault.secrets(&project).await?;
    let mut said = vec![format!("{name}.")];
    for (secret, value) in &secrets {
        let earlier = held.operators(secret).ok().map(Secret::expose);
        ensure!(
            value.is_none() || earlier.is_none() || earlier == value.as_deref(),
            "The vault has another secret named {secret}."
        );
    }
    for (secret, value) in &secrets {
        said.push(match value {
            Some(value) => {
                if held.operators(secret).is_err() {
                    operator
                        .set_secret(secret, Vec::new(), value)
                        .await
                        .with_context(|| format!("{secret} cannot be kept"))?;
                }
                format!("The vault now has {secret}.")
            }
            None if held.operators(secret).is_ok() => format!("It uses the secret {secret}."),
            None => format!("The file has only a variable for a value of its: run `guichet secret set {secret}`."),
        });
    }
    if table.get("auth").is_some_and(|auth| auth.as_str() == Some("oauth") || auth.get("oauth").is_some()) {
        said.push(format!("Sign in with `guichet server login {name}`."));
    }
    operator.declare_server(&name, table).await?;
    Ok(([said, remarks].concat().join(" "), secrets.iter().any(|(_, value)| value.is_some())))
}
