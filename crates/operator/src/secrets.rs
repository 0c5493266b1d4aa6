//! Sets, binds and deletes the operator's secrets.

use anyhow::ensure;
use guichet_core::{
    names::{AgentName, SecretName},
    network::domain::DomainPattern,
    secret::Secret,
};
use serde_json::json;

use crate::Operator;

impl Operator {
    /// Without `hosts`, it keeps those that the operator gave before. Returns the hosts that it has.
    pub async fn set_secret(
        &self,
        name: &SecretName,
        mut hosts: Vec<DomainPattern>,
        value: &str,
    ) -> anyhow::Result<Vec<DomainPattern>> {
        let project = self.project()?;
        let vault = &self.operator_audit.store.vault;
        if hosts.is_empty() {
            // An agent's choice of hosts must not come to hold for the operator's value.
            let earlier = vault.secrets(&project).await.ok();
            if let Some(Ok(secret)) = earlier.as_ref().map(|all| all.get(name))
                && secret.is_the_operators()
            {
                hosts.clone_from(&secret.hosts);
            }
        }
        let secret = Secret::new(name.clone(), hosts, AgentName::operator(), value);
        self.operator_audit
            .record("secret_set", json!({"name": name, "hosts": secret.hosts}), vault.set(&project, &secret))
            .await?;
        Ok(secret.hosts)
    }

    /// It becomes the operator's, so that no agent can bind it otherwise.
    pub async fn bind_secret(&self, name: &SecretName, hosts: Vec<DomainPattern>) -> anyhow::Result<()> {
        let project = self.project()?;
        let vault = &self.operator_audit.store.vault;
        let secret =
            Secret { hosts, owner: AgentName::operator(), ..vault.secrets(&project).await?.get(name)?.clone() };
        self.operator_audit
            .record("secret_bind", json!({"name": name, "hosts": secret.hosts}), vault.set(&project, &secret))
            .await
    }

    pub async fn remove_secret(&self, name: &SecretName) -> anyhow::Result<()> {
        let remove = async {
            let was_there =
                self.operator_audit.store.vault.delete(&self.project()?, name, &AgentName::operator()).await?;
            ensure!(was_there, "There is no secret {name}. `guichet secret list` shows them.");
            Ok(())
        };
        self.operator_audit.record("secret_remove", json!({"name": name}), remove).await
    }
}
