//! The `Fetch` domain: requests that Chromium pauses until they are decided.

use serde::{Deserialize, Serialize};

use super::{
    command::commands,
    network::{Request, ResourceType},
};

commands! {
    "Fetch.continueRequest": ContinueRequest<'_>;
    "Fetch.continueWithAuth": ContinueWithAuth<'_>;
    "Fetch.enable": Enable<'_>;
    "Fetch.failRequest": FailRequest<'_>;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ContinueRequest<'a> {
    pub(crate) request_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ContinueWithAuth<'a> {
    pub(crate) request_id: &'a str,
    pub(crate) auth_challenge_response: AuthChallengeResponse,
}

#[derive(Serialize)]
#[serde(tag = "response")]
pub(crate) enum AuthChallengeResponse {
    /// Chromium does what it would do without us.
    Default,
    /// The site's refusal shows as the page.
    CancelAuth,
    ProvideCredentials {
        username: String,
        password: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Enable<'a> {
    pub(crate) patterns: &'a [RequestPattern],
    pub(crate) handle_auth_requests: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RequestPattern {
    ResourceType(&'static str),
    UrlPattern(&'static str),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailRequest<'a> {
    pub(crate) request_id: &'a str,
    pub(crate) error_reason: ErrorReason,
}

#[derive(Serialize)]
pub(crate) enum ErrorReason {
    /// Unlike any other reason, this one leaves the current page in place.
    Aborted,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RequestPaused {
    pub(crate) request_id: String,
    pub(crate) request: Request,
    /// A service worker's or a shared worker's request has the id of its target here. The id may also be empty.
    pub(crate) frame_id: String,
    pub(crate) resource_type: ResourceType,
    /// The request's id in the `Network` domain. A worker's request has none.
    pub(crate) network_id: Option<String>,
    pub(crate) redirected_request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AuthRequired {
    pub(crate) request_id: String,
    pub(crate) frame_id: String,
    pub(crate) resource_type: ResourceType,
    pub(crate) auth_challenge: AuthChallenge,
}

#[derive(Deserialize)]
pub(crate) struct AuthChallenge {
    pub(crate) source: Option<ChallengeSource>,
    pub(crate) origin: String,
    pub(crate) scheme: String,
    pub(crate) realm: String,
}

#[derive(PartialEq, Deserialize)]
pub(crate) enum ChallengeSource {
    Server,
    #[serde(other)]
    Other,
}

/// The least of either event that it takes to refuse its request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PausedRequestId {
    pub(crate) request_id: String,
}
