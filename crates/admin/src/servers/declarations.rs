//! Declares and removes upstreams in `guichet.toml`, and sets each server's ceiling.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use guichet_config::{built_in::check_upstream_name, trust::exposures_of_upstream};
use guichet_core::{
    names::SecretName,
    settings::{ServerSettings, upstream::Auth},
};
use serde_json::json;
use toml_edit::{InlineTable, Table, value};

use super::{library, local};
use crate::{
    edit,
    grants::ToolChoice,
    handles::ProjectAdmin,
    trust::{prepare_edit, prepare_exposing_edit},
};

pub struct NewServer {
    pub name: String,
    /// Without an address, the library's server of this name is meant.
    pub url: Option<String>,
    pub transport: Option<String>,
    pub uses_oauth: bool,
    /// This secret goes with each request, as a bearer token.
    pub secret: Option<SecretName>,
}

/// The values of `auth` that are a single word.
#[derive(Clone, Copy)]
pub enum AuthMode {
    None,
    OAuth,
}

impl AuthMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::OAuth => "oauth",
        }
    }
}

/// Returns how the server signs in, which the library may have said.
pub async fn add(admin: &ProjectAdmin, new: &NewServer) -> anyhow::Result<Auth> {
    let name = &new.name;
    check_upstream_name(name)?;
    let mut table = match &new.url {
        Some(url) => library::find_by_url(url).unwrap_or_else(|| Table::from_iter([("url", url)])),
        None => library::find_by_name(name)
            .with_context(|| format!("The library has no {name}. Give its URL after its name."))?,
    };
    if let Some(transport) = &new.transport {
        table["transport"] = value(transport);
    }
    if let Some(secret) = &new.secret {
        table["auth"] = value(InlineTable::from_iter([("secret", secret.as_str())]));
    } else if new.uses_oauth {
        table["auth"] = value(AuthMode::OAuth.as_str());
    }
    declare(admin, name, table).await
}

pub(super) async fn declare(admin: &ProjectAdmin, name: &str, table: Table) -> anyhow::Result<Auth> {
    let settings = parse_declaration(&table)?;
    // The rest of an address may hold a key.
    let site = settings.url.as_ref().map(|url| url.plain.origin().ascii_serialization());
    let arguments = json!({"server": name, "site": site, "local": settings.local, "auth": settings.auth.name()});
    let add =
        async { edit::servers::add(prepare_exposing_edit(admin, exposures_of_upstream(&settings))?, name, table) };
    admin.audit().record("server_add", arguments, add).await?;
    Ok(settings.auth)
}

pub(super) fn parse_declaration(table: &Table) -> anyhow::Result<ServerSettings> {
    toml_edit::de::from_str(&table.to_string()).map_err(|error| anyhow!("{}", error.message()))
}

pub async fn set_auth(admin: &ProjectAdmin, name: &str, auth: AuthMode) -> anyhow::Result<()> {
    let set = async { edit::servers::set_auth(admin.folder(), name, auth.as_str()) };
    admin.audit().record("server_auth", json!({"server": name, "auth": auth.as_str()}), set).await
}

/// What is stored of the server stays until [`super::UpstreamAdmin::forget`]. Returns the folder in which a local
/// server's files are left, if it has any.
pub async fn remove(admin: &ProjectAdmin, name: &str) -> anyhow::Result<Option<PathBuf>> {
    let remove = async {
        let local_name = admin.folder().read_settings()?.1.server(name).local.clone();
        edit::servers::remove(admin.folder(), name)?;
        local_name.map_or(Ok(None), |local_name| local::remove_if_unused(admin.home(), &local_name))
    };
    admin.audit().record("server_remove", json!({"server": name}), remove).await
}

pub async fn set_ceiling(admin: &ProjectAdmin, name: &str, choice: &ToolChoice) -> anyhow::Result<()> {
    let set = async { edit::servers::set_ceiling(prepare_edit(admin)?, name, choice) };
    admin.audit().record("server_ceiling", json!({"server": name, "tools": choice.tools_for_audit()}), set).await
}
