//! Asks an authorization server's token endpoint for tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{secret::template::percent_encoded, settings::upstream::OAuth};
use guichet_net::http::OutboundRequest;
use hyper::{
    Method, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use jiff::Timestamp;
use serde_json::Value;
use url::form_urlencoded;

use super::{
    credentials::{Credentials, Tokens},
    fetch::{JsonResponse, fetch_json},
    registration::{NO_SECRET, SECRET_IN_BODY},
};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::{RequestContext, header_value},
};

const TEMPORARY_ERRORS: [&str; 3] = ["temporarily_unavailable", "server_error", "slow_down"];

pub(super) enum TokenResponse {
    Issued(Tokens),
    /// The authorization server will never take this grant, for the reason given.
    Rejected(Value),
}

/// `grant` has the form's fields that depend on the grant's type.
pub(super) async fn request_tokens(
    context: &RequestContext,
    credentials: &Credentials,
    settings: &OAuth,
    grant: &[(&str, &str)],
) -> UpstreamResult<TokenResponse> {
    let client = &credentials.client;
    let secret = match &settings.client_secret {
        Some(name) if settings.client_id.as_ref() == Some(&client.id) => {
            Some(context.secrets.operator_secret(name)?.expose())
        }
        _ if client.auth_method == NO_SECRET => None,
        _ => client.secret.as_deref(),
    };
    let mut request = OutboundRequest::new(Method::POST, credentials.token_endpoint.clone());
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    let mut fields = grant.to_vec();
    fields.push(("resource", &credentials.resource));
    match secret {
        Some(secret) if client.auth_method == SECRET_IN_BODY => {
            fields.push(("client_id", &client.id));
            fields.push(("client_secret", secret));
        }
        Some(secret) => {
            let pair = BASE64_STANDARD.encode(format!("{}:{}", percent_encoded(&client.id), percent_encoded(secret)));
            request.headers.insert(AUTHORIZATION, header_value(&format!("Basic {pair}"))?);
        }
        None => fields.push(("client_id", &client.id)),
    }
    request.body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into();
    let requested = Timestamp::now();
    parse_token_response(&fetch_json(context, request).await?, requested)
}

fn parse_token_response(response: &JsonResponse, requested: Timestamp) -> UpstreamResult<TokenResponse> {
    let JsonResponse { status, body } = response;
    if status.is_success()
        && let Some(access) = body["access_token"].as_str()
    {
        // Some servers write the lifetime as text.
        let lifetime = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        return Ok(TokenResponse::Issued(Tokens::new(access, body["refresh_token"].as_str(), requested, lifetime)));
    }
    let summary = response.error_summary();
    let is_temporary = status.is_server_error()
        || *status == StatusCode::TOO_MANY_REQUESTS
        || body["error"].as_str().is_none_or(|error| TEMPORARY_ERRORS.contains(&error));
    if is_temporary {
        return Err(UpstreamError::Unreachable(format!("Its authorization server gave no token: {summary}")));
    }
    Ok(TokenResponse::Rejected(summary))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_rejected(status: StatusCode, body: Value) -> bool {
        matches!(parse_token_response(&JsonResponse { status, body }, Timestamp::now()), Ok(TokenResponse::Rejected(_)))
    }

    #[test]
    fn only_a_lasting_error_ends_a_grant() {
        assert!(is_rejected(StatusCode::BAD_REQUEST, json!({"error": "invalid_grant"})));
        assert!(!is_rejected(StatusCode::BAD_GATEWAY, json!({"error": "invalid_grant"})));
        assert!(!is_rejected(StatusCode::BAD_REQUEST, json!({"error": "slow_down"})));
        assert!(!is_rejected(StatusCode::FORBIDDEN, Value::Null));
    }
}
