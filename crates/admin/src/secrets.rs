//! Sets, binds and deletes the operator's secrets. No function here returns a secret's value.

use anyhow::ensure;
use guichet_core::{
    names::{AgentName, SecretName},
    network::domain::DomainPattern,
    secret::Secret,
};
use guichet_store::StoreResult;
pub use guichet_store::vault::MAX_SECRET_BYTES;
use serde::Serialize;
use serde_json::json;

use crate::handles::ProjectAdmin;

#[derive(Serialize)]
pub struct SecretSummary {
    pub name: SecretName,
    pub hosts: Vec<DomainPattern>,
    /// This agent set the secret, unless it is `operator`.
    pub owner: AgentName,
}

pub async fn list(admin: &ProjectAdmin) -> StoreResult<Vec<SecretSummary>> {
    let secrets = admin.store().vault.secrets(admin.name()).await?;
    let summarize = |secret: &Secret| SecretSummary {
        name: secret.name.clone(),
        hosts: secret.hosts.clone(),
        owner: secret.owner.clone(),
    };
    Ok(secrets.all().map(summarize).collect())
}

/// Whether the operator has set this secret. The operator's files cannot use one that an agent has set.
pub async fn is_set_by_operator(admin: &ProjectAdmin, name: &SecretName) -> StoreResult<bool> {
    Ok(admin.store().vault.secrets(admin.name()).await?.operator_secret(name).is_ok())
}

/// Returns the hosts that the secret is bound to. Without `hosts`, it keeps those that the operator gave before.
pub async fn set(
    admin: &ProjectAdmin,
    name: &SecretName,
    hosts: Vec<DomainPattern>,
    value: &str,
) -> anyhow::Result<Vec<DomainPattern>> {
    let hosts = if hosts.is_empty() { earlier_hosts(admin, name).await } else { hosts };
    let secret = Secret::new(name.clone(), hosts, AgentName::operator(), value);
    let arguments = json!({"name": name, "hosts": secret.hosts});
    admin.audit().record("secret_set", arguments, admin.store().vault.set(admin.name(), &secret)).await?;
    Ok(secret.hosts)
}

async fn earlier_hosts(admin: &ProjectAdmin, name: &SecretName) -> Vec<DomainPattern> {
    // Setting a secret again is the remedy for one that cannot be unsealed, so that must not fail here.
    let Ok(secrets) = admin.store().vault.secrets(admin.name()).await else { return Vec::new() };
    match secrets.get(name) {
        // An agent's choice of hosts must not come to hold for the operator's value.
        Ok(secret) if secret.is_operator_owned() => secret.hosts.clone(),
        _ => Vec::new(),
    }
}

/// The secret becomes the operator's, so that no agent can bind it otherwise.
pub async fn bind(admin: &ProjectAdmin, name: &SecretName, hosts: Vec<DomainPattern>) -> anyhow::Result<()> {
    let vault = &admin.store().vault;
    let earlier = vault.secrets(admin.name()).await?.get(name)?.clone();
    let secret = Secret { hosts, owner: AgentName::operator(), ..earlier };
    let arguments = json!({"name": name, "hosts": secret.hosts});
    admin.audit().record("secret_bind", arguments, vault.set(admin.name(), &secret)).await
}

pub async fn remove(admin: &ProjectAdmin, name: &SecretName) -> anyhow::Result<()> {
    let remove = async {
        let existed = admin.store().vault.delete(admin.name(), name, &AgentName::operator()).await?;
        ensure!(existed, "There is no secret {name}. `guichet secret list` shows them.");
        Ok(())
    };
    admin.audit().record("secret_remove", json!({"name": name}), remove).await
}
