//! Finds an upstream's authorization server, by the metadata that each of the two publishes.

use guichet_core::{policy::network::Purpose, settings::upstream::Transport};
use guichet_net::http::OutboundRequest;
use hyper::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::timeout;
use url::Url;

use super::{challenge::Challenge, fetch::fetch_json};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::RequestContext,
};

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

pub(super) async fn find_authorization_server(context: &RequestContext) -> UpstreamResult<AuthorizationServer> {
    let challenge = request_challenge(context).await?;
    let resource = fetch_resource_metadata(context, challenge.metadata_url).await?;
    let issuer = resource.authorization_servers.first().map_or("", |issuer| issuer.trim_end_matches('/'));
    let metadata = fetch_issuer_metadata(context, issuer).await?;
    let scopes =
        if challenge.scopes.is_empty() { resource.scopes_supported.unwrap_or_default() } else { challenge.scopes };
    Ok(AuthorizationServer { metadata, resource: resource.resource, scopes })
}

/// Sends the upstream a request without a token, to learn what it asks for.
async fn request_challenge(context: &RequestContext) -> UpstreamResult<Challenge> {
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
        Ok(Ok(response)) => Ok(Challenge::parse(&response).unwrap_or_default()),
        Ok(Err(error)) => Err(UpstreamError::from(error).before_sending()),
        // A server that keeps silent may still have its metadata in the well-known places.
        Err(_) => Ok(Challenge::default()),
    }
}

async fn fetch_resource_metadata(
    context: &RequestContext,
    named_url: Option<String>,
) -> UpstreamResult<ResourceMetadata> {
    let mut upstream = context.server.address.plain.clone();
    upstream.set_query(None);
    upstream.set_fragment(None);
    let mut candidates = Vec::from_iter(named_url);
    candidates.push(well_known_url(&upstream, "oauth-protected-resource", upstream.path()));
    candidates.push(well_known_url(&upstream, "oauth-protected-resource", ""));
    // Servers of 2025-03-26 publish none, and are their own authorization server.
    let metadata = fetch_first(context, &candidates).await?.unwrap_or_else(|| ResourceMetadata {
        resource: upstream.as_str().trim_end_matches('/').to_owned(),
        authorization_servers: vec![upstream.origin().ascii_serialization()],
        scopes_supported: None,
    });
    if !covers(&metadata.resource, &upstream) {
        let message = "The server's metadata is of another resource than its url, so it is refused.";
        return Err(UpstreamError::with_detail(message, metadata.resource));
    }
    Ok(metadata)
}

async fn fetch_issuer_metadata(context: &RequestContext, issuer: &str) -> UpstreamResult<IssuerMetadata> {
    let Ok(url) = Url::parse(issuer) else {
        return Err(UpstreamError::with_detail("The server names no authorization server.", issuer));
    };
    let candidates = [
        well_known_url(&url, "oauth-authorization-server", url.path()),
        well_known_url(&url, "openid-configuration", url.path()),
        format!("{issuer}/.well-known/openid-configuration"),
    ];
    let Some(metadata) = fetch_first::<IssuerMetadata>(context, &candidates).await? else {
        return Err(UpstreamError::with_detail("No OAuth metadata was found for the server.", issuer));
    };
    if metadata.issuer.trim_end_matches('/') != issuer {
        let message = "The authorization server's metadata names another issuer, so it is refused.";
        return Err(UpstreamError::with_detail(message, format!("{issuer} says that it is {}", metadata.issuer)));
    }
    Ok(metadata)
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
