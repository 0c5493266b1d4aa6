//! Finds an upstream's authorization server, by the metadata that each of the two publishes.

use guichet_core::{
    policy::network::Purpose,
    settings::upstream::{OAuth, Transport},
};
use guichet_net::http::OutboundRequest;
use hyper::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::timeout;
use url::Url;

use super::{challenge::Challenge, credentials::merge_scopes, fetch::fetch_json};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::RequestContext,
};

/// This scope asks for a refresh token.
pub(super) const OFFLINE_ACCESS: &str = "offline_access";

/// An upstream's metadata, as in RFC 9728.
#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// An authorization server's metadata, as in RFC 8414.
#[derive(Deserialize)]
pub(super) struct IssuerMetadata {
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

impl IssuerMetadata {
    /// The revision of 2025-03-26 has these paths, and PKCE, for a server that publishes no metadata.
    fn with_default_endpoints(upstream: &Url) -> Self {
        let endpoint = |path| {
            let mut url = upstream.clone();
            url.set_path(path);
            url
        };
        Self {
            issuer: upstream.origin().ascii_serialization(),
            token_endpoint: endpoint("/token"),
            authorization_endpoint: Some(endpoint("/authorize")),
            registration_endpoint: Some(endpoint("/register")),
            scopes_supported: None,
            code_challenge_methods_supported: Some(vec!["S256".to_owned()]),
            token_endpoint_auth_methods_supported: None,
            client_id_metadata_document_supported: None,
            authorization_response_iss_parameter_supported: None,
        }
    }

    /// Returns the scopes to ask a person for. They include the one that asks for a refresh token, if there is one.
    pub(super) fn with_offline_access(&self, scopes: &[String]) -> Vec<String> {
        if scopes.is_empty() || !supports(&self.scopes_supported, OFFLINE_ACCESS) {
            return scopes.to_vec();
        }
        merge_scopes(scopes, &[OFFLINE_ACCESS.to_owned()])
    }
}

pub(super) struct AuthorizationServer {
    pub(super) metadata: IssuerMetadata,
    /// Names what the tokens are to be for.
    pub(super) resource: String,
    /// Lists the scopes that the upstream asks for.
    pub(super) scopes: Vec<String>,
}

pub(super) fn supports(supported: &Option<Vec<String>>, wanted: &str) -> bool {
    supported.iter().flatten().any(|name| name == wanted)
}

pub(super) async fn find_authorization_server(
    context: &RequestContext,
    settings: &OAuth,
) -> UpstreamResult<AuthorizationServer> {
    let challenge = request_challenge(context).await?;
    let wants_sign_in = challenge.is_some();
    let Challenge { metadata_url, scopes, .. } = challenge.unwrap_or_default();
    let upstream = without_query(&context.server.address()?.plain);
    let published = fetch_resource_metadata(context, &upstream, metadata_url).await?;
    // Servers of 2025-03-26 publish nothing of themselves, and are their own authorization server.
    let may_use_defaults = wants_sign_in && published.is_none();
    let resource = published.unwrap_or_else(|| ResourceMetadata {
        resource: upstream.as_str().trim_end_matches('/').to_owned(),
        authorization_servers: vec![upstream.origin().ascii_serialization()],
        scopes_supported: None,
    });
    let issuer = resource.authorization_servers.first().map_or("", |issuer| issuer.trim_end_matches('/'));
    let metadata = match fetch_issuer_metadata(context, issuer, settings).await? {
        Some(metadata) => metadata,
        None if may_use_defaults => IssuerMetadata::with_default_endpoints(&upstream),
        None => return Err(UpstreamError::with_detail("No OAuth metadata was found for the server.", issuer)),
    };
    let scopes = if scopes.is_empty() { resource.scopes_supported.unwrap_or_default() } else { scopes };
    Ok(AuthorizationServer { metadata, resource: resource.resource, scopes })
}

fn without_query(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// Sends the upstream a request without a token, to learn what it asks for. Gives `None` if it asks for nothing.
async fn request_challenge(context: &RequestContext) -> UpstreamResult<Option<Challenge>> {
    let mut request = OutboundRequest::new(Method::GET, context.url()?);
    request.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    context.add_configured_headers(&mut request.headers)?;
    if context.server.settings.transport != Transport::Sse {
        request.method = Method::POST;
        request.body = json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}).to_string().into();
    }
    let sending = context.server.http.send(context.connect_options(Purpose::Declared), &request);
    match timeout(2 * context.connect_timeout(), sending).await {
        Ok(Ok(response)) => Ok(Challenge::parse(&response)),
        Ok(Err(error)) => Err(UpstreamError::from(error).before_sending()),
        // A server that keeps silent may still have its metadata in the well-known places.
        Err(_) => Ok(None),
    }
}

async fn fetch_resource_metadata(
    context: &RequestContext,
    upstream: &Url,
    named_url: Option<String>,
) -> UpstreamResult<Option<ResourceMetadata>> {
    let mut candidates = Vec::from_iter(named_url);
    candidates.push(well_known_url(upstream, "oauth-protected-resource", upstream.path()));
    candidates.push(well_known_url(upstream, "oauth-protected-resource", ""));
    match fetch_first::<ResourceMetadata>(context, &candidates).await? {
        Some(metadata) if !covers(&metadata.resource, upstream) => {
            let message = "The server's metadata is of another resource than its url, so it is refused.";
            Err(UpstreamError::with_detail(message, metadata.resource))
        }
        metadata => Ok(metadata),
    }
}

async fn fetch_issuer_metadata(
    context: &RequestContext,
    issuer: &str,
    settings: &OAuth,
) -> UpstreamResult<Option<IssuerMetadata>> {
    let Ok(url) = Url::parse(issuer) else {
        return Err(UpstreamError::with_detail("The server names no authorization server.", issuer));
    };
    let mut accepted_issuers = vec![issuer.to_owned()];
    let configured = settings.issuer.as_deref().map(|issuer| issuer.trim_end_matches('/'));
    if let Some(configured) = configured
        && Url::parse(configured).is_ok_and(|configured| configured.origin() == url.origin())
    {
        accepted_issuers.push(configured.to_owned());
    }
    let at_root =
        ["oauth-authorization-server", "openid-configuration"].map(|name| well_known_url(&url, name, url.path()));
    let mut found = fetch_first::<IssuerMetadata>(context, &at_root).await?;
    if found.is_some() {
        // Only the origin's owner can publish at its root, so that owner may speak for the whole origin. A tenant,
        // who may publish under its own path, may not.
        accepted_issuers.push(url.origin().ascii_serialization());
    } else {
        found = fetch_first(context, &[format!("{issuer}/.well-known/openid-configuration")]).await?;
    }
    let Some(metadata) = found else { return Ok(None) };
    let claimed = metadata.issuer.trim_end_matches('/');
    if accepted_issuers.iter().any(|accepted| accepted == claimed) {
        return Ok(Some(metadata));
    }
    // Any host can claim to be the configured issuer, so that issuer is asked for its endpoints itself.
    if configured == Some(claimed) {
        return Box::pin(fetch_issuer_metadata(context, claimed, settings)).await;
    }
    let message = "The authorization server's metadata names another issuer, so it is refused. If both are the \
                   provider's, the operator can write the second as issuer, under auth.oauth.";
    Err(UpstreamError::with_detail(message, format!("{issuer} says that it is {}", metadata.issuer)))
}

/// Returns the first document that is a `T`. Sites answer unknown paths with anything, so the others are passed over.
async fn fetch_first<T: DeserializeOwned>(context: &RequestContext, urls: &[String]) -> UpstreamResult<Option<T>> {
    for url in urls {
        let Ok(url) = Url::parse(url) else { continue };
        let response = fetch_json(context, OutboundRequest::new(Method::GET, url)).await?;
        if response.status.is_success()
            && let Ok(document) = serde_json::from_value(response.body)
        {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

/// Puts the well-known name between the origin and the path.
fn well_known_url(url: &Url, name: &str, path: &str) -> String {
    format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), path.trim_end_matches('/'))
}

/// Whether a token for `resource` is one for `server`, and so one that this server may be given.
fn covers(resource: &str, server: &Url) -> bool {
    let Ok(resource) = Url::parse(resource) else { return false };
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == server.origin() && as_folder(server).starts_with(&as_folder(&resource))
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
