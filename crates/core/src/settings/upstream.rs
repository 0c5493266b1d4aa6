//! How `guichet.toml` says where another's MCP server is, and how to sign in to it.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};
use url::Url;

use crate::{
    error::{ToolError, ToolResult},
    names::SecretName,
    network::domain::Destination,
    secret::{
        Secrets,
        template::{Part, Template, percent_encoded},
    },
    text::spelling::nearest,
};

pub const NO_STDIO: &str = "Guichet does not start servers over stdio: that would run someone else's program with \
    the rights that guard your secrets. Run it behind HTTP, and give its url.";

/// An http or https URL, whose path and query may name secrets.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    pub written: String,
    /// With nothing in the secrets' places.
    pub plain: Url,
    pub template: Template,
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let written = written.trim().to_owned();
        let HeaderText(template) = written.clone().try_into()?;
        let read = |filling: &str| {
            let text = template.fill(|_, _| Ok(filling.to_owned()), |_, _| Ok(String::new())).ok()?;
            Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
        };
        match read("").filter(|url| Destination::of(url).is_some()) {
            None if written.contains(' ') || written.starts_with("stdio") || !written.contains(['.', ':']) => {
                Err(NO_STDIO.to_owned())
            }
            None => Err("url is not a web address. Write one such as \"https://mcp.example.com/mcp\".".to_owned()),
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("url may hold no user name or password. Put it in the vault, and name it in auth.".to_owned())
            }
            Some(url) if read("1").is_none_or(|filled| filled.origin() != url.origin()) => {
                Err("A secret may stand in the path or the query of url, and not in its host.".to_owned())
            }
            Some(plain) => Ok(Self { written, plain, template }),
        }
    }
}

impl Address {
    pub fn fill(&self, secrets: &Secrets) -> ToolResult<Url> {
        if self.template.secrets().next().is_none() {
            return Ok(self.plain.clone());
        }
        let secret = |name: &SecretName, _: &str| Ok(percent_encoded(secrets.operators(name)?.expose()));
        let text = self.template.fill(secret, |_, _| Ok(String::new()))?;
        text.parse().map_err(|_| ToolError::failed("The server's url is not an address. Tell the user."))
    }
}

/// Text that may name secrets, and has no arguments.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HeaderText(pub Template);

impl TryFrom<String> for HeaderText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let plain = |part| if let Part::Argument(name) = part { Part::Text(format!("{{{name}}}")) } else { part };
        Ok(Self(Template { parts: text.parse::<Template>()?.parts.into_iter().map(plain).collect() }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", rename_all = "lowercase")]
pub enum Transport {
    /// Streamable HTTP, with or without sessions.
    Http,
    /// The HTTP and SSE transport of 2024-11-05.
    Sse,
    /// JSON-RPC with no handshake.
    Jsonrpc,
}

impl TryFrom<String> for Transport {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.as_str() {
            "http" => Ok(Self::Http),
            "sse" => Ok(Self::Sse),
            "jsonrpc" => Ok(Self::Jsonrpc),
            "stdio" => Err(NO_STDIO.to_owned()),
            _ => {
                let near = nearest(&name, ["http", "sse", "jsonrpc"]).unwrap_or("http");
                Err(format!("{name:?} is not a transport. Did you mean {near:?}? There are http, sse and jsonrpc."))
            }
        }
    }
}

/// A key that other programs use for a server over stdio. Whatever its value, it is refused with the reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stdio {}

impl<'de> Deserialize<'de> for Stdio {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(D::Error::custom(NO_STDIO))
    }
}

/// Which of an upstream's tools ask for approval, going by their own hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ask {
    None,
    /// Those that say neither that they only read nor that they destroy nothing, as MCP reads absent hints.
    Destructive,
    /// Those that do not say that they only read.
    Writes,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Auth {
    None,
    Secret { secret: SecretName, header: String, prefix: String },
    OAuth(OAuth),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<SecretName>,
    pub client_metadata_url: Option<Url>,
    /// Absent: those that the server asks for.
    pub scopes: Option<Vec<String>>,
    pub grant: GrantType,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AuthTable {
    secret: Option<SecretName>,
    header: Option<String>,
    prefix: Option<String>,
    oauth: Option<OAuth>,
}

impl AuthTable {
    fn read(self) -> Result<Auth, &'static str> {
        match self {
            Self { secret: Some(secret), header, prefix, oauth: None } => {
                let header = header.unwrap_or_else(|| "Authorization".to_owned());
                let usual = if header.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" };
                Ok(Auth::Secret { secret, header, prefix: prefix.unwrap_or_else(|| usual.to_owned()) })
            }
            Self { secret: None, header: None, prefix: None, oauth: Some(oauth) } => match &oauth {
                OAuth { client_id: None, client_secret: Some(_), .. } => Err("client_secret needs a client_id."),
                OAuth { grant: GrantType::ClientCredentials, client_secret: None, .. } => {
                    Err("The grant client_credentials needs a client_id and a client_secret.")
                }
                _ => Ok(Auth::OAuth(oauth)),
            },
            _ => Err("auth takes either secret, with header and prefix, or oauth."),
        }
    }
}

/// An untagged enum would not say which key is mistyped.
impl<'de> Deserialize<'de> for Auth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WordOrTable;

        impl<'de> Visitor<'de> for WordOrTable {
            type Value = Auth;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#""none", "oauth" or a table such as { secret = "NAME" }"#)
            }

            fn visit_str<E: Error>(self, word: &str) -> Result<Auth, E> {
                match word {
                    "none" => Ok(Auth::None),
                    "oauth" => Ok(Auth::OAuth(OAuth::default())),
                    // The word may be a token that was pasted here, so it is not repeated.
                    _ => Err(E::custom(r#"auth is "none", "oauth" or a table such as { secret = "NAME" }."#)),
                }
            }

            fn visit_map<Table: MapAccess<'de>>(self, table: Table) -> Result<Auth, Table::Error> {
                AuthTable::deserialize(MapAccessDeserializer::new(table))?.read().map_err(Error::custom)
            }
        }
        deserializer.deserialize_any(WordOrTable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_may_stand_in_a_path_or_a_query_and_never_decides_the_host() {
        let cases = [
            ("https://a.example/{{KEY}}/mcp?key={{secrets.KEY}}", true),
            (" HTTP://localhost:3000/{literal} ", true),
            ("https://a.example{{KEY}}/mcp", false),
            ("https://a.example:{{KEY}}/", false),
            ("https://user:{{KEY}}@a.example/", false),
            ("ws://a.example", false),
            ("npx -y server", false),
        ];
        for (written, is_valid) in cases {
            assert_eq!(Address::try_from(written.to_owned()).is_ok(), is_valid, "{written}");
        }
    }
}
