//! Moves the servers of other clients' files behind the gate, with their tokens in the vault and their blocked tools blocked.

mod client_files;
mod entry;
mod program;
pub(super) mod remote;
mod tool_limits;
mod variables;

use anyhow::{bail, ensure};
use guichet_config::built_in::{MAX_SERVER_NAME_LENGTH, check_upstream_name};
use guichet_core::{
    names::SecretName,
    settings::{ServerSettings, upstream::Auth},
};
use serde_json::json;

use self::remote::{Declaration, RemoteEndpoint};
pub use self::{
    client_files::{find_users_files, read_client_file},
    entry::ClientEntry,
    program::{LocalProposal, ProposedFolder},
};
use super::{
    declarations::{declare, parse_declaration},
    found_secrets::{StoredSecrets, numbered},
    local::{MachineOwner, find_declaration},
};
use crate::{edit, handles::ProjectAdmin};

/// This many different servers can come over under one name, each with a number.
const MAX_NAMESAKES: usize = 50;
/// The clients' keys that have no counterpart here, each with what the operator is told of it.
const KEYS_LEFT_OUT: [(&str, &str); 2] = [
    ("headersHelper", "Its headersHelper is a program, and was left out."),
    ("envFile", "Its envFile was not read. `guichet server allow` sets a variable."),
];

pub enum ImportStep {
    /// The project has this server already, under this name. What the entry blocks is now blocked there too.
    Known(String),
    /// [`import_remote`] declares it.
    Remote(Box<RemoteProposal>),
    /// The owner must agree first, and [`import_local`] then declares it.
    Local(Box<LocalProposal>),
}

pub struct RemoteProposal {
    pub name: String,
    /// Gives the scheme, the host and the port of its address.
    pub site: String,
    declaration: Declaration,
}

pub struct ImportedServer {
    pub name: String,
    pub secrets: StoredSecrets,
    pub auth: Auth,
    /// Tells the operator what was blocked or left out.
    pub remarks: Vec<String>,
}

impl ImportStep {
    /// Names the stored secrets that the server would get for its variables. A repository's file can lead to any name,
    /// so the operator must agree to these.
    pub async fn reused_secrets(&self, admin: &ProjectAdmin) -> anyhow::Result<Vec<SecretName>> {
        match self {
            Self::Known(_) => Ok(Vec::new()),
            Self::Remote(proposal) => proposal.declaration.secrets.reused(admin).await,
            Self::Local(proposal) => proposal.server.secrets.reused(admin).await,
        }
    }
}

/// The error says why the entry is skipped.
pub async fn begin_import(admin: &ProjectAdmin, entry: &ClientEntry) -> anyhow::Result<ImportStep> {
    ensure!(!entry.is_disabled, "It is disabled.");
    ensure!(!entry.limits.blocks_everything(), "All its tools are blocked.");
    let endpoint = RemoteEndpoint::of(entry);
    ensure!(endpoint.is_some() || !entry.command().is_empty(), "It has neither a url nor a command.");
    let (_, settings) = admin.folder().read_settings()?;
    for name in numbered(&server_name_for(&entry.name)?, "-").take(MAX_NAMESAKES) {
        let existing = settings.servers.get(&name);
        let is_the_same = match &endpoint {
            Some(endpoint) => {
                let declaration = endpoint.to_declaration(&name, entry)?;
                let new = parse_declaration(&declaration.table)?;
                let Some(existing) = existing else {
                    let site = new.url.map(|url| url.plain.origin().ascii_serialization()).unwrap_or_default();
                    return Ok(ImportStep::Remote(Box::new(RemoteProposal { name, site, declaration })));
                };
                is_same_remote(existing, &new) && declaration.secrets.check(admin).await.is_ok()
            }
            None => {
                let proposal = program::propose(&name, entry)?;
                if existing.is_none() {
                    return Ok(ImportStep::Local(Box::new(proposal)));
                }
                find_declaration(admin, &name).is_ok_and(|declared| proposal.matches(&declared))
                    && proposal.server.secrets.check(admin).await.is_ok()
            }
        };
        if is_the_same {
            narrow(admin, &name, entry).await?;
            return Ok(ImportStep::Known(name));
        }
    }
    bail!("{MAX_NAMESAKES} other servers have its name.")
}

/// Declares the server with the rights that the owner has put in `proposal.server`.
pub async fn import_local(
    owner: &MachineOwner<'_>,
    entry: &ClientEntry,
    proposal: &LocalProposal,
) -> anyhow::Result<ImportedServer> {
    let (server, secrets) = owner.add_with_settings(&proposal.server, entry.limits.to_table()).await?;
    let mut remarks = Vec::from_iter(server.installation.package.map(|package| format!("It is pinned to {package}.")));
    remarks.extend(remarks_on(entry));
    Ok(ImportedServer { name: proposal.server.name.clone(), secrets, auth: Auth::None, remarks })
}

pub async fn import_remote(
    admin: &ProjectAdmin,
    entry: &ClientEntry,
    RemoteProposal { name, declaration, .. }: RemoteProposal,
) -> anyhow::Result<ImportedServer> {
    let Declaration { mut table, secrets } = declaration;
    table.extend(entry.limits.to_table());
    // No secret may be stored for a server that would then be refused.
    check_upstream_name(&name)?;
    let secrets = secrets.store(admin).await?;
    let auth = declare(admin, &name, table).await?;
    Ok(ImportedServer { name, secrets, auth, remarks: remarks_on(entry) })
}

/// The operator may have set up a sign-in since, so only a token tells two servers at one address apart.
fn is_same_remote(existing: &ServerSettings, new: &ServerSettings) -> bool {
    let has_other_token = matches!(new.auth, Auth::Secret { .. }) && existing.auth != new.auth;
    existing.url == new.url && existing.headers == new.headers && !has_other_token
}

async fn narrow(admin: &ProjectAdmin, name: &str, entry: &ClientEntry) -> anyhow::Result<()> {
    let allowed = entry.limits.allowed.as_deref();
    let blocked = Vec::from_iter(entry.limits.blocked.iter().cloned());
    if allowed.is_none() && blocked.is_empty() {
        return Ok(());
    }
    let narrow = async { edit::servers::narrow(admin.folder(), name, allowed, &blocked) };
    admin.audit().record("server_ceiling", json!({"server": name, "tools": allowed, "blocked": blocked}), narrow).await
}

fn remarks_on(entry: &ClientEntry) -> Vec<String> {
    let mut remarks = Vec::new();
    match entry.limits.allowed.as_deref() {
        Some([]) => remarks.push("None of its tools is open.".to_owned()),
        Some(allowed) => remarks.push(format!("Only these tools are open: {}.", allowed.join(", "))),
        None => {}
    }
    if !entry.limits.blocked.is_empty() {
        remarks
            .push(format!("These stay blocked: {}.", Vec::from_iter(entry.limits.blocked.iter().cloned()).join(", ")));
    }
    let left_out = KEYS_LEFT_OUT.iter().filter(|(key, _)| !entry.field(key).is_null());
    remarks.extend(left_out.map(|(_, remark)| (*remark).to_owned()));
    remarks
}

/// Makes a name that an upstream may have out of the one that the client used.
fn server_name_for(given: &str) -> anyhow::Result<String> {
    let or_hyphen = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name = String::from_iter(given.chars().map(or_hyphen).take(MAX_SERVER_NAME_LENGTH));
    ensure!(!name.eq_ignore_ascii_case("guichet"), "It is Guichet itself.");
    Ok(if check_upstream_name(&name).is_ok() { name } else { format!("{name}-mcp") })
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
