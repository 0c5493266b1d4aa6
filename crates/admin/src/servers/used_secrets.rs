//! Says which of the vault's secrets a project's servers use, so that none passes from one server to another unasked.

use std::collections::BTreeSet;

use guichet_config::trust::{Trust, exposures_of, exposures_of_upstream};
use guichet_core::{
    names::{AgentName, SecretName},
    settings::{ServerSettings, project::Project},
};

use super::found_secrets::FoundSecrets;
use crate::{handles::ProjectAdmin, secrets};

pub fn secrets_of(project: &Project, server: &str) -> BTreeSet<SecretName> {
    let mut names = secrets_in(project.settings.server(server));
    names.extend(project.local_server(server).iter().flat_map(|local| local.secrets()));
    names
}

pub(super) fn secrets_in(server: &ServerSettings) -> BTreeSet<SecretName> {
    exposures_of_upstream(server).iter().filter_map(|exposure| exposure.secret().cloned()).collect()
}

fn secrets_in_files(admin: &ProjectAdmin) -> anyhow::Result<BTreeSet<SecretName>> {
    let project = Trust::of(admin.home()).load_project(admin.folder())?;
    let (_, settings) = admin.folder().read_settings()?;
    let mut names =
        BTreeSet::from_iter(exposures_of(&project).iter().filter_map(|exposure| exposure.secret().cloned()));
    for (name, server) in settings.upstreams() {
        names.extend(secrets_in(server).into_iter().chain(secrets_of(&project, name)));
    }
    names.extend(settings.approvals.webhook.iter().flat_map(|webhook| webhook.url.template.secrets().cloned()));
    Ok(names)
}

/// The server's new secrets get names that neither the vault nor another server has.
pub(super) async fn new_secrets_for(admin: &ProjectAdmin, server: &str) -> anyhow::Result<FoundSecrets> {
    // A vault that cannot be read fails later, and only if a secret is to be stored.
    let stored = secrets::list(admin).await.unwrap_or_default().into_iter().map(|secret| secret.name);
    let mut found = FoundSecrets::of_server(server);
    found.taken_names = stored.chain(secrets_in_files(admin)?).map(|name| name.to_string()).collect();
    Ok(found)
}

/// Deletes those of `former` that were named for the server, and that nothing else uses. Returns their names.
pub async fn delete_unused_secrets(
    admin: &ProjectAdmin,
    server: &str,
    former: &BTreeSet<SecretName>,
) -> anyhow::Result<Vec<SecretName>> {
    let prefix = server.to_uppercase().replace('-', "_") + "_";
    let in_use = secrets_in_files(admin)?;
    let mut deleted = Vec::new();
    for secret in secrets::list(admin).await? {
        let is_the_servers = former.contains(&secret.name) && secret.name.as_str().starts_with(&prefix);
        let is_for_agents = !secret.hosts.is_empty() || secret.owner != AgentName::operator();
        if is_the_servers && !is_for_agents && !in_use.contains(&secret.name) {
            secrets::remove(admin, &secret.name).await?;
            deleted.push(secret.name);
        }
    }
    Ok(deleted)
}
