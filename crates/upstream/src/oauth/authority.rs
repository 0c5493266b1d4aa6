//! Finds an upstream's authorization server, by the metadata that each publishes.

use guichet_core::{policy::network::Purpose, settings::upstream::Transport};
use guichet_net::http::OutboundRequest;
use hyper::{
    HeaderMap, Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::timeout;
use url::Url;

use super::{Challenge, fetch::refused};
use crate::{
    failure::{Attempt, Failure},
    link::Caller,
};

#[derive(Deserialize)]
struct Protected {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) issuer: String,
    pub(super) token_endpoint: Url,
    pub(super) authorization_endpoint: Option<Url>,
    pub(super) registration_endpoint: Option<Url>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

pub(super) struct Authority {
    pub(super) metadata: Metadata,
    /// What the tokens are to be for.
    pub(super) resource: String,
    /// Those that the upstream asks for.
    pub(super) scopes: Vec<String>,
}

pub(super) fn lists(list: &Option<Vec<String>>, word: &str) -> bool {
    list.iter().flatten().any(|listed| listed == word)
}

/// With the well-known name before the path.
fn well_known(url: &Url, name: &str, path: &str) -> String {
    format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), path.trim_end_matches('/'))
}

/// Whether a token for `resource` is one for `server`, and so one that this server may be given.
fn covers(resource: &str, server: &Url) -> bool {
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource)
        .is_ok_and(|it| it.origin() == server.origin() && as_folder(server).starts_with(&as_folder(&it)))
}

impl Caller {
    pub(super) async fn find_authority(&self) -> Attempt<Authority> {
        let challenge = self.provoke().await?;
        let mut server = self.link.address.plain.clone();
        server.set_query(None);
        server.set_fragment(None);
        let usual = [server.path(), ""].map(|path| well_known(&server, "oauth-protected-resource", path));
        let protected = self.first_found(challenge.metadata.into_iter().chain(usual)).await?;
        // Servers of 2025-03-26 publish none, and are their own authority.
        let Protected { resource, authorization_servers, scopes_supported } = protected.unwrap_or_else(|| Protected {
            resource: server.as_str().trim_end_matches('/').to_owned(),
            authorization_servers: vec![server.origin().ascii_serialization()],
            scopes_supported: None,
        });
        if !covers(&resource, &server) {
            return Err(refused(
                "The server's metadata is of another resource than its url, so it is refused.",
                resource,
            ));
        }
        let named = authorization_servers.first().map_or("", |issuer| issuer.trim_end_matches('/'));
        let issuer = Url::parse(named).map_err(|_| refused("The server names no authorization server.", named))?;
        let places =
            ["oauth-authorization-server", "openid-configuration"].map(|name| well_known(&issuer, name, issuer.path()));
        let metadata =
            self.first_found(places.into_iter().chain([format!("{named}/.well-known/openid-configuration")])).await?;
        let metadata: Metadata =
            metadata.ok_or_else(|| refused("No OAuth metadata was found for the server.", named))?;
        if metadata.issuer.trim_end_matches('/') != named {
            let detail = format!("{named} says that it is {}", metadata.issuer);
            return Err(refused("The authorization server's metadata names another issuer, so it is refused.", detail));
        }
        let scopes = if challenge.scopes.is_empty() { scopes_supported.unwrap_or_default() } else { challenge.scopes };
        Ok(Authority { metadata, resource, scopes })
    }

    /// What the server says to a request without a token.
    async fn provoke(&self) -> Attempt<Challenge> {
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        self.add_own_headers(&mut headers)?;
        let (method, body) = match self.link.settings.transport {
            Transport::Sse => (Method::GET, String::new()),
            _ => (Method::POST, json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}).to_string()),
        };
        let options = self.connect_options(Purpose::Declared);
        let request = OutboundRequest { method, url: self.url()?, headers, body: body.into() };
        match timeout(2 * options.timeout.unwrap_or_default(), self.link.http.send(options, &request)).await {
            Ok(response) => {
                Ok(Challenge::of(&response.map_err(|it| Failure::from(it).before_sending())?).unwrap_or_default())
            }
            Err(_) => Ok(Challenge::default()),
        }
    }

    async fn first_found<T: DeserializeOwned>(&self, places: impl Iterator<Item = String>) -> Attempt<Option<T>> {
        for url in places.filter_map(|place| Url::parse(&place).ok()) {
            let (status, json) = self.fetch(Method::GET, &url, HeaderMap::new(), String::new()).await?;
            if let Some(found) = serde_json::from_value(json).ok().filter(|_| status.is_success()) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_what_lies_under_it() {
        let server = Url::parse("https://a.example/team/mcp").unwrap();
        let cases = [
            ("https://a.example", true),
            ("https://A.example/team/mcp/", true),
            ("https://a.example/te", false),
            ("https://a.example/other", false),
            ("https://a.example:8443/team/mcp", false),
            ("https://b.example/team/mcp", false),
        ];
        for (resource, expected) in cases {
            assert_eq!(covers(resource, &server), expected, "{resource}");
        }
    }
}
