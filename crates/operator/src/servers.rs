//! Declares and removes upstreams, and sets each server's ceiling.

use std::collections::BTreeSet;

use anyhow::Context;
use guichet_core::{names::SecretName, settings::upstream::Auth};
use serde_json::json;
use toml_edit::{InlineTable, Table};

use crate::{
    Operator,
    files::{
        choices::{Choice, Seen},
        servers,
    },
    library,
    trust::exposures_of_upstream,
};

pub struct NewServer {
    pub name: String,
    /// Default: that of the library's server of this name.
    pub url: Option<String>,
    pub transport: Option<String>,
    pub is_oauth: bool,
    /// What goes with each request, as a bearer token.
    pub secret: Option<SecretName>,
}

impl Operator {
    /// Returns how it signs in, which the library may have said.
    pub async fn add_server(
        &self,
        NewServer { name, url, transport, is_oauth, secret }: &NewServer,
    ) -> anyhow::Result<Auth> {
        servers::check_name(name, &self.folder.tools())?;
        let mut table = match url {
            Some(url) => library::find(|_, known| known == url).unwrap_or_else(|| Table::from_iter([("url", url)])),
            None => library::find(|known, _| known == name)
                .with_context(|| format!("The library has no {name}. Give its URL after its name."))?,
        };
        table.extend(transport.as_ref().map(|transport| ("transport", transport)));
        table.extend(is_oauth.then_some(("auth", "oauth")));
        table.extend(secret.as_ref().map(|secret| ("auth", InlineTable::from_iter([("secret", secret.as_str())]))));
        self.declare_server(name, table).await
    }

    pub async fn declare_server(&self, name: &str, table: Table) -> anyhow::Result<Auth> {
        let settings = servers::check(&table)?;
        // The rest of an address may hold a key.
        let site = settings.url.as_ref().map(|url| url.plain.origin().ascii_serialization());
        let arguments = json!({"server": name, "site": site, "auth": settings.auth.name()});
        let add = async { servers::add(self.folder_to_edit(exposures_of_upstream(&settings))?, name, table) };
        self.operator_audit.record("server_add", arguments, add).await?;
        Ok(settings.auth)
    }

    /// `auth` is `oauth` or `none`.
    pub async fn set_auth(&self, name: &str, auth: &str) -> anyhow::Result<()> {
        let arguments = json!({"server": name, "auth": auth});
        self.operator_audit
            .record("server_auth", arguments, async { servers::set_auth(&self.folder, name, auth) })
            .await
    }

    /// What is stored of it stays, for [`crate::gateway::Gateway::forget`].
    pub async fn remove_server(&self, name: &str) -> anyhow::Result<()> {
        self.operator_audit
            .record("server_remove", json!({"server": name}), async { servers::remove(&self.folder, name) })
            .await
    }

    pub async fn set_ceiling(&self, name: &str, choice: &Choice, seen: &Seen) -> anyhow::Result<()> {
        let arguments = json!({"server": name, "tools": choice.describe()});
        let set = async { servers::set_ceiling(self.folder_to_edit(BTreeSet::new())?, name, choice, seen) };
        self.operator_audit.record("server_ceiling", arguments, set).await
    }
}
