//! Decides who Guichet is to an authorization server, and registers there if it must.

use guichet_core::settings::upstream::OAuth;
use guichet_net::http::OutboundRequest;
use hyper::{
    Method, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};
use url::Url;

use super::{
    credentials::{Credentials, OAuthClient},
    fetch::fetch_json,
    metadata::{IssuerMetadata, supports},
};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::RequestContext,
};

const SECRET_IN_HEADER: &str = "client_secret_basic";
pub(super) const SECRET_IN_BODY: &str = "client_secret_post";
pub(super) const NO_SECRET: &str = "none";

/// Prefers the operator's own client, then the metadata document, then an earlier registration, then a new one.
pub(super) async fn choose_client(
    context: &RequestContext,
    metadata: &IssuerMetadata,
    settings: &OAuth,
    previous: Option<&Credentials>,
    redirect: Option<&Url>,
    scopes: &[String],
) -> UpstreamResult<OAuthClient> {
    let scopes = metadata.with_offline_access(scopes);
    let methods = &metadata.token_endpoint_auth_methods_supported;
    let needs_body = supports(methods, SECRET_IN_BODY) && !supports(methods, SECRET_IN_HEADER);
    let auth_method = if needs_body { SECRET_IN_BODY } else { SECRET_IN_HEADER };
    let configured_client = |id: &str| OAuthClient {
        id: id.to_owned(),
        secret: None,
        auth_method: auth_method.to_owned(),
        registered_for: None,
        registered_scopes: Vec::new(),
    };
    if let Some(id) = &settings.client_id {
        if let Some(previous) = previous
            && previous.client.id == *id
            && previous.issuer != metadata.issuer
        {
            return Err(UpstreamError::with_detail(
                "The server now names another authorization server than the one that its client belongs to, so \
                 nothing was sent there. If that is right, the operator must sign out of it, then in.",
                format!("{} in place of {}", metadata.issuer, previous.issuer),
            ));
        }
        return Ok(configured_client(id));
    }
    if let Some(document) = &settings.client_metadata_url
        && metadata.client_id_metadata_document_supported == Some(true)
    {
        return Ok(configured_client(document.as_str()));
    }
    // A client that has no token may be one that the authorization server has forgotten.
    if let Some(previous) = previous
        && previous.issuer == metadata.issuer
        && previous.tokens.is_some()
        && previous.client.registered_for.as_ref() == redirect
        && scopes.iter().all(|scope| previous.client.registered_scopes.contains(scope))
    {
        return Ok(previous.client.clone());
    }
    let may_be_public = methods.is_none() || supports(methods, NO_SECRET);
    register_client(context, metadata, redirect, scopes, if may_be_public { NO_SECRET } else { auth_method }).await
}

async fn register_client(
    context: &RequestContext,
    metadata: &IssuerMetadata,
    redirect: Option<&Url>,
    scopes: Vec<String>,
    auth_method: &str,
) -> UpstreamResult<OAuthClient> {
    let Some(endpoint) = &metadata.registration_endpoint else {
        return Err(UpstreamError::local(
            "The authorization server registers no clients by itself. Register one there, and give its client_id.",
        ));
    };
    let mut registration = json!({
        "client_name": "Guichet",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": auth_method,
    });
    let post = |registration: &Value| {
        let mut request = OutboundRequest::new(Method::POST, endpoint.clone());
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request.body = registration.to_string().into();
        fetch_json(context, request)
    };
    let without_scope = registration.clone();
    if !scopes.is_empty() {
        registration["scope"] = scopes.join(" ").into();
    }
    let mut response = post(&registration).await?;
    // Some authorization servers register only their own scopes, and grant an upstream's at the sign-in.
    if response.status == StatusCode::BAD_REQUEST && !scopes.is_empty() {
        response = post(&without_scope).await?;
    }
    let field = |name: &str| response.body[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    match field("client_id") {
        Some(id) if response.status.is_success() => Ok(OAuthClient {
            id,
            secret: field("client_secret"),
            auth_method: field("token_endpoint_auth_method").unwrap_or_else(|| auth_method.to_owned()),
            registered_for: redirect.cloned(),
            registered_scopes: scopes,
        }),
        _ => {
            let message = "The authorization server did not register Guichet.";
            Err(UpstreamError::with_detail(message, response.error_summary()))
        }
    }
}
