//! Declares the servers of another client's file, and moves their tokens into the vault.

use std::path::Path;

use anyhow::{Context, ensure};
use guichet_config::{
    SourceFile,
    built_in::{MAX_SERVER_NAME_LENGTH, check_upstream_name},
};
use guichet_core::secret::Secret;
use toml_edit::{Table, value};

pub use super::client_files::ClientEntry;
use super::{
    client_files::{self, Declaration, FoundSecret},
    declarations::{declare, parse_declaration},
    library,
};
use crate::{handles::ProjectAdmin, secrets};

pub struct ImportedServer {
    /// Gives the server's name, what was done, and what the operator has left to do.
    pub summary: String,
    /// Whether a token of the client's file is now in the vault too.
    pub has_copied_token: bool,
}

pub fn read_client_file(path: &Path) -> anyhow::Result<Vec<ClientEntry>> {
    let source = SourceFile::read(path)?;
    ensure!(source.exists, "{} does not exist.", path.display());
    client_files::list_entries(&source)
}

pub async fn import_server(admin: &ProjectAdmin, entry: &ClientEntry) -> anyhow::Result<ImportedServer> {
    let (_, settings) = admin.folder().read_settings()?;
    let name = server_name_for(&entry.name)?;
    let Declaration { mut table, secrets, remarks, .. } = client_files::convert(&name, &entry.settings)?;
    ensure!(!settings.servers.contains_key(&name), "A server of that name is declared already.");
    if !table.contains_key("auth") && secrets.is_empty() && is_known_to_use_oauth(&table) {
        table["auth"] = value("oauth");
    }
    // No secret may be stored for a server that would then be refused.
    parse_declaration(&table)?;

    let mut sentences = vec![format!("{name}.")];
    sentences.extend(store_secrets(admin, &secrets).await?);
    if table.get("auth").is_some_and(|auth| auth.as_str() == Some("oauth") || auth.get("oauth").is_some()) {
        sentences.push(format!("Sign in with `guichet server login {name}`."));
    }
    sentences.extend(remarks);
    declare(admin, &name, table).await?;
    let has_copied_token = secrets.iter().any(|secret| secret.value.is_some());
    Ok(ImportedServer { summary: sentences.join(" "), has_copied_token })
}

/// Makes a name that an upstream may have out of the one that the client used.
fn server_name_for(given: &str) -> anyhow::Result<String> {
    let or_hyphen = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name = String::from_iter(given.chars().map(or_hyphen).take(MAX_SERVER_NAME_LENGTH));
    ensure!(!name.eq_ignore_ascii_case("guichet"), "It is Guichet itself.");
    Ok(if check_upstream_name(&name).is_ok() { name } else { format!("{name}-mcp") })
}

fn is_known_to_use_oauth(table: &Table) -> bool {
    let known = table["url"].as_str().and_then(|url| library::find_by_url(url.trim_end_matches('/')));
    known.is_some_and(|known| known["auth"].as_str() == Some("oauth"))
}

/// Returns a sentence about each secret. Nothing is stored if one of them would replace another value.
async fn store_secrets(admin: &ProjectAdmin, found: &[FoundSecret]) -> anyhow::Result<Vec<String>> {
    let vault = admin.store().vault.secrets(admin.name()).await?;
    for FoundSecret { name, value } in found {
        if let (Some(value), Ok(stored)) = (value, vault.operator_secret(name).map(Secret::expose)) {
            ensure!(value == stored, "The vault has another secret named {name}.");
        }
    }
    let mut sentences = Vec::new();
    for FoundSecret { name, value } in found {
        let is_stored = vault.operator_secret(name).is_ok();
        sentences.push(match value {
            Some(value) => {
                if !is_stored {
                    let set = secrets::set(admin, name, Vec::new(), value).await;
                    set.with_context(|| format!("{name} cannot be kept"))?;
                }
                format!("The vault now has {name}.")
            }
            None if is_stored => format!("It uses the secret {name}."),
            None => format!("The file has only a variable for a value of its: run `guichet secret set {name}`."),
        });
    }
    Ok(sentences)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clients_name_is_made_fit_for_an_upstream() {
        let names = ["my server/2", "browser"].map(|given| server_name_for(given).unwrap());
        assert_eq!(names, ["my-server-2", "browser-mcp"]);
    }
}
