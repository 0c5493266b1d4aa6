//! Runs a sign-in by authorization code, from the address that the operator opens to the browser's return.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use guichet_core::{
    error::{ToolError, ToolResult},
    settings::upstream::{GrantType, OAuth},
};
use guichet_store::random;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::DropGuard;
use url::{Url, form_urlencoded};

use super::{
    callback,
    credentials::Credentials,
    fetch::check_secure,
    metadata::{IssuerMetadata, OFFLINE_ACCESS, find_authorization_server, supports},
    token_manager::TokenManager,
    token_request::{TokenResponse, request_tokens},
};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::RequestContext,
};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
/// Entra ID checks PKCE, and its metadata does not say so.
const ENTRA_HOST: &str = "login.microsoftonline.com";
/// Google gives a refresh token only after it has asked for consent.
const GOOGLE_HOST: &str = "accounts.google.com";

/// A sign-in that waits for the operator. Dropping it calls it off.
pub struct OAuthLogin {
    /// The operator opens this address in a browser.
    pub url: Url,
    outcome: oneshot::Receiver<ToolResult<()>>,
    /// Stops listening at the client's own `redirect_uri`, if it has one.
    _listener: Option<DropGuard>,
}

impl OAuthLogin {
    pub async fn finished(self) -> ToolResult<()> {
        match timeout(LOGIN_TIMEOUT, self.outcome).await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(ToolError::failed("The sign-in was not finished in 10 minutes. Begin it again.")),
        }
    }
}

#[derive(Default)]
pub(crate) struct PendingLogins {
    by_state: Mutex<HashMap<String, AuthorizationRequest>>,
}

/// Holds what is needed to redeem the code that the browser brings back.
struct AuthorizationRequest {
    context: RequestContext,
    token_manager: Arc<TokenManager>,
    credentials: Credentials,
    code_verifier: String,
    redirect: Url,
    must_name_issuer: bool,
    outcome: oneshot::Sender<ToolResult<()>>,
}

impl PendingLogins {
    /// Gives `None` under the grant `client_credentials`, whose sign-in is over at once.
    pub(crate) async fn begin(
        self: &Arc<Self>,
        context: &RequestContext,
        token_manager: &Arc<TokenManager>,
        redirect: &Url,
    ) -> UpstreamResult<Option<OAuthLogin>> {
        let settings = &token_manager.settings;
        if settings.grant == GrantType::ClientCredentials {
            token_manager.sign_in_with_client_credentials(context).await?;
            return Ok(None);
        }
        let authorization_server = find_authorization_server(context, settings).await?;
        let metadata = &authorization_server.metadata;
        let previous = token_manager.credentials().await?;
        let mut url = authorization_endpoint(metadata, settings)?;
        let redirect = settings.redirect_uri.as_ref().map_or(redirect, |registered| &registered.url);
        let listener = match &settings.redirect_uri {
            Some(registered) => Some(self.listen_at(registered.port).await?),
            None => None,
        };
        let credentials = token_manager
            .prepare_credentials(context, &authorization_server, previous.as_ref(), Some(redirect))
            .await?;

        let (sender, outcome) = oneshot::channel();
        let request = AuthorizationRequest {
            context: context.clone(),
            token_manager: token_manager.clone(),
            credentials,
            code_verifier: BASE64_URL_SAFE_NO_PAD.encode(random::bytes::<32>()),
            redirect: redirect.clone(),
            must_name_issuer: metadata.authorization_response_iss_parameter_supported == Some(true),
            outcome: sender,
        };
        let state = random::name::<32>();
        request.append_to_query(&mut url, &state, metadata);

        let mut pending = self.by_state.lock();
        pending.retain(|_, request| !request.outcome.is_closed());
        pending.insert(state, request);
        Ok(Some(OAuthLogin { url, outcome, _listener: listener }))
    }

    async fn listen_at(self: &Arc<Self>, port: u16) -> UpstreamResult<DropGuard> {
        let logins = self.clone();
        let finish = move |query: String| {
            let logins = logins.clone();
            async move { logins.finish(&query).await }
        };
        callback::listen(port, finish).await.map_err(|error| {
            UpstreamError::local(format!("The browser must come back to port {port}, which cannot be opened: {error}."))
        })
    }

    /// Takes the query with which the browser came back, and returns the server's name.
    pub(crate) async fn finish(&self, query: &str) -> ToolResult<String> {
        let fields: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let request = fields.get("state").and_then(|state| self.by_state.lock().remove(state));
        let Some(request) = request.filter(|request| !request.outcome.is_closed()) else {
            let message = "No sign-in waits for this address. It may have been used already, or have ended.";
            return Err(ToolError::failed(message));
        };
        let server = request.context.server.clone();
        // A code can be used once, so the exchange goes on even if the browser leaves.
        let redeeming = server.tasks.spawn(async move {
            let outcome = request.redeem_code(&fields).await.map_err(|error| request.context.explain(error));
            // Whoever began the sign-in may have stopped waiting.
            let _ = request.outcome.send(outcome.clone());
            outcome
        });
        redeeming.await.map_err(|_| ToolError::failed("The sign-in failed through a fault in Guichet."))??;
        Ok(server.name.clone())
    }
}

fn authorization_endpoint(metadata: &IssuerMetadata, settings: &OAuth) -> UpstreamResult<Url> {
    let refuse = |message| Err(UpstreamError::with_detail(message, &metadata.issuer));
    let Some(url) = &metadata.authorization_endpoint else {
        return refuse("The authorization server has no page on which to sign in.");
    };
    check_secure(url)?;
    match &metadata.code_challenge_methods_supported {
        methods if supports(methods, "S256") => Ok(url.clone()),
        Some(_) => refuse("The authorization server does not offer PKCE with S256, so it is refused."),
        None if settings.assume_pkce || url.host_str() == Some(ENTRA_HOST) => Ok(url.clone()),
        None => refuse(
            "The authorization server does not say that it offers PKCE with S256, so it is refused. If it does check \
             PKCE, the operator can write assume_pkce = true under auth.oauth.",
        ),
    }
}

impl AuthorizationRequest {
    fn append_to_query(&self, url: &mut Url, state: &str, metadata: &IssuerMetadata) {
        let code_challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, self.code_verifier.as_bytes()));
        let scopes = metadata.with_offline_access(&self.credentials.scopes);
        // OpenID Connect ignores offline_access without the prompt for consent.
        let needs_consent = scopes.iter().any(|scope| scope == OFFLINE_ACCESS) || url.host_str() == Some(GOOGLE_HOST);
        let fields = [
            ("response_type", "code"),
            ("client_id", &self.credentials.client.id),
            ("redirect_uri", self.redirect.as_str()),
            ("state", state),
            ("code_challenge", &code_challenge),
            ("code_challenge_method", "S256"),
            ("resource", &self.credentials.resource),
            ("scope", &scopes.join(" ")),
            // This is how Google is asked for a refresh token. OAuth has every other server ignore it.
            ("access_type", "offline"),
            ("prompt", if needs_consent { "consent" } else { "" }),
        ];
        url.query_pairs_mut().extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty()));
    }

    async fn redeem_code(&self, fields: &HashMap<String, String>) -> UpstreamResult<()> {
        let has_right_issuer = match fields.get("iss") {
            Some(issuer) => *issuer == self.credentials.issuer,
            None => !self.must_name_issuer,
        };
        if !has_right_issuer {
            let message = "The answer does not name the issuer that was asked, so its code was not used.";
            return Err(UpstreamError::local(message));
        }
        let field = |name: &str| fields.get(name).map_or("", String::as_str);
        if field("code").is_empty() {
            let reason = format!("{} {}", field("error"), field("error_description"));
            return Err(UpstreamError::with_detail("The sign-in was refused.", reason));
        }
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", field("code")),
            ("code_verifier", &self.code_verifier),
            ("redirect_uri", self.redirect.as_str()),
        ];
        match request_tokens(&self.context, &self.credentials, &self.token_manager.settings, &grant).await? {
            TokenResponse::Issued(tokens) => {
                let credentials = Credentials { tokens: Some(tokens), ..self.credentials.clone() };
                self.token_manager.replace_credentials(credentials).await
            }
            TokenResponse::Rejected(reason) => {
                Err(UpstreamError::with_detail("The authorization server did not take the code.", reason))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_entra_is_known_to_check_pkce_without_saying_so() {
        let is_accepted = |host: &str| {
            let url = format!("https://{host}/common");
            let metadata = json!({"issuer": url, "token_endpoint": url, "authorization_endpoint": url});
            authorization_endpoint(&serde_json::from_value(metadata).unwrap(), &OAuth::default()).is_ok()
        };
        assert_eq!([ENTRA_HOST, "login.microsoftonline.com.example"].map(is_accepted), [true, false]);
    }
}
