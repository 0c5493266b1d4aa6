//! Parses an upstream's `auth`, which is a word or a table.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};
use url::Url;

use crate::names::SecretName;

/// Says how Guichet signs in to an upstream.
#[derive(Clone, Debug, PartialEq)]
pub enum Auth {
    None,
    Secret { secret: SecretName, header: String, prefix: String },
    OAuth(Box<OAuth>),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<SecretName>,
    pub client_metadata_url: Option<Url>,
    /// Without this key, Guichet asks for the scopes that the server wants.
    pub scopes: Option<Vec<String>>,
    pub grant: GrantType,
    /// The authorization server's metadata may name this issuer in place of the one that the upstream names.
    pub issuer: Option<String>,
    /// Whether the authorization server checks PKCE although its metadata says nothing of it.
    pub assume_pkce: bool,
    /// The client is registered for this address, to which the browser must come back.
    pub redirect_uri: Option<LoopbackUrl>,
}

/// An http address of this machine that has a port.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct LoopbackUrl {
    pub url: Url,
    pub port: u16,
}

impl TryFrom<String> for LoopbackUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(text.trim()).ok();
        if let Some(url) = url
            && url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1"))
            && let Some(port) = url.port()
        {
            return Ok(Self { url, port });
        }
        Err("redirect_uri is an address of this machine, such as \"http://localhost:8080/callback\".")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantType {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

impl Auth {
    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Secret { .. } => "secret",
            Self::OAuth(_) => "oauth",
        }
    }
}

/// The table as it is written, before its keys are checked against each other.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AuthTable {
    secret: Option<SecretName>,
    header: Option<String>,
    prefix: Option<String>,
    oauth: Option<OAuth>,
}

impl AuthTable {
    fn into_auth(self) -> Result<Auth, &'static str> {
        match self {
            Self { secret: Some(secret), header, prefix, oauth: None } => {
                let header = header.unwrap_or_else(|| "Authorization".to_owned());
                let default_prefix = if header.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" };
                let prefix = prefix.unwrap_or_else(|| default_prefix.to_owned());
                Ok(Auth::Secret { secret, header, prefix })
            }
            Self { secret: None, header: None, prefix: None, oauth: Some(oauth) } => match &oauth {
                OAuth { client_id: None, client_secret: Some(_), .. } => Err("client_secret needs a client_id."),
                OAuth { grant: GrantType::ClientCredentials, client_secret: None, .. } => {
                    Err("The grant client_credentials needs a client_id and a client_secret.")
                }
                _ => Ok(Auth::OAuth(Box::new(oauth))),
            },
            _ => Err("auth takes either secret, with header and prefix, or oauth."),
        }
    }
}

// This is written by hand, because an untagged enum would not say which key is mistyped.
impl<'de> Deserialize<'de> for Auth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AuthVisitor)
    }
}

struct AuthVisitor;

impl<'de> Visitor<'de> for AuthVisitor {
    type Value = Auth;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""none", "oauth" or a table such as { secret = "NAME" }"#)
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Auth, E> {
        match word {
            "none" => Ok(Auth::None),
            "oauth" => Ok(Auth::OAuth(Box::default())),
            // The word may be a token that was pasted here, so it is not repeated.
            _ => Err(E::custom(r#"auth is "none", "oauth" or a table such as { secret = "NAME" }."#)),
        }
    }

    fn visit_map<Table: MapAccess<'de>>(self, table: Table) -> Result<Auth, Table::Error> {
        AuthTable::deserialize(MapAccessDeserializer::new(table))?.into_auth().map_err(Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(auth: Value) -> Result<Auth, String> {
        serde_json::from_value(auth).map_err(|error| error.to_string())
    }

    #[test]
    fn only_the_authorization_header_gets_bearer_by_default() {
        let in_header = |header: &str, prefix: &str| {
            Ok(Auth::Secret { secret: "KEY".parse().unwrap(), header: header.to_owned(), prefix: prefix.to_owned() })
        };
        assert_eq!(parse(json!({"secret": "KEY"})), in_header("Authorization", "Bearer "));
        assert_eq!(parse(json!({"secret": "KEY", "header": "X-Key"})), in_header("X-Key", ""));
    }

    #[test]
    fn a_secret_cannot_be_combined_with_oauth() {
        let error = parse(json!({"secret": "KEY", "oauth": {}})).unwrap_err();
        assert_eq!(error, "auth takes either secret, with header and prefix, or oauth.");
    }
}
