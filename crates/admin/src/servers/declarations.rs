//! Declares and removes upstreams in `guichet.toml`, and sets each server's ceiling.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use guichet_config::{built_in::check_upstream_name, trust::exposures_of_upstream};
use guichet_core::{
    names::SecretName,
    settings::{ServerSettings, upstream::Auth},
};
use serde_json::json;
use toml_edit::{InlineTable, Table, Value, value};
use url::Url;

use super::{
    found_secrets::FoundSecrets,
    import::remote::extract_from_address,
    library, local,
    used_secrets::{delete_unused_secrets, new_secrets_for, secrets_in},
};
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
    pub sign_in: SignIn,
}

#[derive(Clone, PartialEq)]
pub enum SignIn {
    /// A new server that the library has signs in as the library says.
    None,
    OAuth,
    /// This secret goes with each request, as a bearer token.
    Secret(SecretName),
    /// The token is a secret with a new name, which the operator has yet to set.
    Token,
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
    let secrets = new_secrets_for(admin, name).await?;
    let (url, secrets) = extract_from_address(new.url.as_deref().unwrap_or_default(), secrets)?;
    let mut table = match &new.url {
        Some(_) => library::find_by_url(&url).unwrap_or_else(|| Table::from_iter([("url", &url)])),
        None => library::find_by_name(name)
            .with_context(|| format!("The library has no {name}. Give its URL after its name."))?,
    };
    if let Some(transport) = &new.transport {
        table["transport"] = value(transport);
    }
    if new.sign_in != SignIn::None {
        table["auth"] = value(auth_setting(&new.sign_in, &secrets)?);
    } else if let Auth::Secret { secret, .. } = parse_declaration(&table)?.auth
        && admin.folder().read_settings()?.1.upstreams().any(|(_, other)| secrets_in(other).contains(&secret))
    {
        // The library's name for the token is another server's, whose token must not go to this one.
        table["auth"]["secret"] = value(secrets.name_for("token", "")?.as_str());
    }
    let auth = declare(admin, name, table).await?;
    secrets.store(admin).await?;
    Ok(auth)
}

fn auth_setting(sign_in: &SignIn, secrets: &FoundSecrets) -> anyhow::Result<Value> {
    let with_secret = |secret: &SecretName| InlineTable::from_iter([("secret", secret.as_str())]).into();
    Ok(match sign_in {
        SignIn::None => AuthMode::None.as_str().into(),
        SignIn::OAuth => AuthMode::OAuth.as_str().into(),
        SignIn::Secret(secret) => with_secret(secret),
        SignIn::Token => with_secret(&secrets.name_for("token", "")?),
    })
}

/// Changes a server's address, transport and kind of sign-in. No secret follows the server to another address, so a
/// token must then be set anew. Returns the secrets that this has deleted, since the server no longer uses them.
pub async fn change(admin: &ProjectAdmin, new: &NewServer) -> anyhow::Result<Vec<SecretName>> {
    let name = &new.name;
    let (_, settings) = admin.folder().read_settings()?;
    let old = settings.server(name);
    let old_url = &old.url.as_ref().with_context(|| format!("{name} has no address."))?.written;
    let secrets = new_secrets_for(admin, name).await?;
    let (url, secrets) = match &new.url {
        Some(url) if url != old_url => extract_from_address(url, secrets)?,
        _ => (old_url.clone(), secrets),
    };
    let has_moved = url.split('?').next() != old_url.split('?').next();
    let mut changes =
        Table::from_iter([("url", url.as_str()), ("transport", new.transport.as_deref().unwrap_or("http"))]);
    let keeps_sign_in = matches!(
        (&old.auth, &new.sign_in),
        (Auth::None, SignIn::None) | (Auth::OAuth(_), SignIn::OAuth) | (Auth::Secret { .. }, SignIn::Token)
    );
    if !keeps_sign_in {
        changes["auth"] = value(auth_setting(&new.sign_in, &secrets)?);
    } else if has_moved && let Auth::Secret { header, prefix, .. } = &old.auth {
        let secret = secrets.name_for("token", "")?;
        let fields = [("secret", secret.as_str()), ("header", header), ("prefix", prefix)];
        changes["auth"] = value(InlineTable::from_iter(fields));
    }
    let change = async {
        let changed = edit::servers::preview_change(admin.folder(), name, &changes)?;
        if has_moved && let Some(secret) = secrets_in(&changed).intersection(&secrets_in(old)).next() {
            bail!("The secret {secret} would go to the new address. Take it out, or make that change in guichet.toml.");
        }
        edit::servers::change(prepare_exposing_edit(admin, exposures_of_upstream(&changed))?, name, &changes)
    };
    let site = Url::parse(&url).ok().map(|url| url.origin().ascii_serialization());
    admin.audit().record("server_change", json!({"server": name, "site": site}), change).await?;
    secrets.store(admin).await?;
    delete_unused_secrets(admin, name, &secrets_in(old)).await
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
