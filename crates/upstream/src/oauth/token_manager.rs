//! Keeps one upstream's tokens, and renews them once however many calls and nodes need that.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use guichet_core::{
    names::ProjectName,
    settings::upstream::{GrantType, OAuth},
};
use guichet_store::{Store, nodes::Topic};
use tokio::{
    sync::{Mutex, OwnedMutexGuard, watch},
    time::Instant,
};
use url::Url;

use super::{
    credentials::{Credentials, Tokens, merge_scopes},
    fetch::check_secure,
    metadata::{AuthorizationServer, find_authorization_server},
    registration::choose_client,
    token_request::{TokenResponse, request_tokens},
};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::{RequestContext, Server},
};

/// A failure to renew answers for the calls that follow within this time, so that they do not each try.
const RENEWAL_FAILURE_TTL: Duration = Duration::from_secs(5);

pub(crate) struct TokenManager {
    store: Arc<Store>,
    project: ProjectName,
    server: Arc<Server>,
    pub(super) settings: OAuth,
    state: Arc<Mutex<State>>,
}

struct State {
    /// Says when another node may have stored credentials.
    store_changes: watch::Receiver<()>,
    /// Holds what the store was last seen to hold. Credentials that could not be stored are later than that.
    stored_json: Option<String>,
    /// After a sign-out, nothing is stored any more.
    is_signed_out: bool,
    credentials: Option<Credentials>,
    last_failure: Option<RenewalFailure>,
}

struct RenewalFailure {
    time: Instant,
    error: UpstreamError,
}

impl State {
    fn tokens(&self) -> Option<&Tokens> {
        self.credentials.as_ref()?.tokens.as_ref()
    }

    fn usable_tokens(&self, refused_token: Option<&str>) -> Option<&Tokens> {
        self.tokens().filter(|tokens| Some(tokens.access.as_str()) != refused_token && !tokens.has_expired())
    }
}

impl TokenManager {
    pub(crate) fn new(store: Arc<Store>, project: ProjectName, server: Arc<Server>, settings: OAuth) -> Self {
        let mut store_changes = store.nodes.changes(Topic::SignIns);
        store_changes.mark_changed();
        let state =
            State { store_changes, stored_json: None, is_signed_out: false, credentials: None, last_failure: None };
        Self { store, project, server, settings, state: Arc::new(Mutex::new(state)) }
    }

    /// Returns an access token other than `refused_token`, which the server has just turned down.
    pub(crate) async fn access_token(
        self: &Arc<Self>,
        context: &RequestContext,
        refused_token: Option<&str>,
    ) -> UpstreamResult<String> {
        let mut state = self.lock_state().await?;
        let mut fallback = None;
        if let Some(tokens) = state.usable_tokens(refused_token) {
            let can_renew = self.settings.grant == GrantType::ClientCredentials || tokens.refresh.is_some();
            if !can_renew || !tokens.is_due_for_renewal() {
                return Ok(tokens.access.clone());
            }
            fallback = Some(tokens.access.clone());
        }
        if let Some(failure) = &state.last_failure
            && failure.time.elapsed() < RENEWAL_FAILURE_TTL
        {
            return fallback.ok_or_else(|| failure.error.clone());
        }
        // A refresh token may serve only once, so the renewal goes on even if this call is cancelled.
        let manager = self.clone();
        let context = context.clone();
        let renewal = self.server.tasks.spawn(async move { manager.renew_or(fallback, &context, &mut state).await });
        renewal.await.unwrap_or_else(|_| Err(UpstreamError::local("The token could not be renewed.")))
    }

    /// Makes the next sign-in ask for `scopes` too.
    pub(crate) async fn add_wanted_scopes(&self, scopes: &[String]) -> UpstreamResult<()> {
        let mut state = self.lock_state().await?;
        let Some(credentials) = state.credentials.clone() else { return Ok(()) };
        let scopes = merge_scopes(&credentials.scopes, scopes);
        if scopes == credentials.scopes {
            return Ok(());
        }
        self.save(&mut state, Credentials { scopes, ..credentials }).await
    }

    pub(crate) async fn is_signed_in(&self) -> UpstreamResult<bool> {
        let state = self.lock_state().await?;
        Ok(state.tokens().is_some_and(|tokens| tokens.refresh.is_some() || !tokens.has_expired()))
    }

    pub(crate) async fn sign_out(&self) {
        let mut state = self.state.lock().await;
        state.is_signed_out = true;
        state.credentials = None;
        state.last_failure = None;
    }

    /// Looks for the authorization server anew, and gets a token from it without the operator.
    pub(super) async fn sign_in_with_client_credentials(&self, context: &RequestContext) -> UpstreamResult<()> {
        let mut state = self.lock_state().await?;
        if let Some(credentials) = &mut state.credentials {
            credentials.tokens = None;
        }
        self.renew(context, &mut state).await?;
        Ok(())
    }

    pub(super) async fn credentials(&self) -> UpstreamResult<Option<Credentials>> {
        check_secure(&self.server.address()?.plain)?;
        Ok(self.lock_state().await?.credentials.clone())
    }

    pub(super) async fn replace_credentials(&self, credentials: Credentials) -> UpstreamResult<()> {
        let mut state = self.lock_state().await?;
        self.save(&mut state, credentials).await
    }

    /// Chooses the client and the scopes of a new sign-in, which has no tokens yet.
    pub(super) async fn prepare_credentials(
        &self,
        context: &RequestContext,
        authorization_server: &AuthorizationServer,
        previous: Option<&Credentials>,
        redirect: Option<&Url>,
    ) -> UpstreamResult<Credentials> {
        let AuthorizationServer { metadata, resource, scopes: wanted_scopes } = authorization_server;
        let previous_scopes = match previous {
            Some(previous) if previous.issuer == metadata.issuer => previous.scopes.as_slice(),
            _ => &[],
        };
        let scopes = self.settings.scopes.clone().unwrap_or_else(|| merge_scopes(previous_scopes, wanted_scopes));
        let client = choose_client(context, metadata, &self.settings, previous, redirect, &scopes).await?;
        Ok(Credentials {
            issuer: metadata.issuer.clone(),
            token_endpoint: metadata.token_endpoint.clone(),
            resource: resource.clone(),
            client,
            scopes,
            tokens: None,
        })
    }

    /// Gives `fallback` if the renewal fails but the grant lives.
    async fn renew_or(
        &self,
        fallback: Option<String>,
        context: &RequestContext,
        state: &mut State,
    ) -> UpstreamResult<String> {
        let error = match self.renew_on_one_node(context, state).await {
            Ok(token) => {
                state.last_failure = None;
                return Ok(token);
            }
            Err(error) => error,
        };
        context.log_failure("renew a token", &error);
        state.last_failure = Some(RenewalFailure { time: Instant::now(), error: error.clone() });
        match fallback {
            Some(token) if state.tokens().is_some() => Ok(token),
            _ => Err(error),
        }
    }

    /// Takes another node's token if that node has just renewed it.
    async fn renew_on_one_node(&self, context: &RequestContext, state: &mut State) -> UpstreamResult<String> {
        let _lock = self.store.nodes.lock(&["sign-in", self.project.as_str(), &self.server.name]).await?;
        let stale_token = state.tokens().map(|tokens| tokens.access.clone());
        self.load(state).await?;
        match state.usable_tokens(stale_token.as_deref()) {
            Some(tokens) => Ok(tokens.access.clone()),
            None => self.renew(context, state).await,
        }
    }

    async fn renew(&self, context: &RequestContext, state: &mut State) -> UpstreamResult<String> {
        check_secure(&self.server.address()?.plain)?;
        let refresh_token = state.tokens().and_then(|tokens| tokens.refresh.clone());
        let credentials = self.credentials_to_renew(context, state).await?;
        let scope = self.settings.scopes.as_ref().unwrap_or(&credentials.scopes).join(" ");
        let grant = match (self.settings.grant, refresh_token.as_deref()) {
            (GrantType::ClientCredentials, _) if scope.is_empty() => vec![("grant_type", "client_credentials")],
            (GrantType::ClientCredentials, _) => vec![("grant_type", "client_credentials"), ("scope", &scope)],
            (GrantType::AuthorizationCode, Some(token)) => {
                vec![("grant_type", "refresh_token"), ("refresh_token", token)]
            }
            (GrantType::AuthorizationCode, None) => return Err(UpstreamError::local(self.signed_out_message())),
        };
        match request_tokens(context, &credentials, &self.settings, &grant).await? {
            TokenResponse::Issued(mut tokens) => {
                let access_token = tokens.access.clone();
                tokens.refresh = tokens.refresh.or(refresh_token);
                self.save(state, Credentials { tokens: Some(tokens), ..credentials }).await?;
                Ok(access_token)
            }
            TokenResponse::Rejected(reason) => {
                self.save(state, Credentials { tokens: None, ..credentials }).await?;
                Err(UpstreamError::with_detail(&self.signed_out_message(), reason))
            }
        }
    }

    async fn credentials_to_renew(&self, context: &RequestContext, state: &State) -> UpstreamResult<Credentials> {
        match (self.settings.grant, &state.credentials) {
            (GrantType::AuthorizationCode, Some(credentials)) => Ok(credentials.clone()),
            (GrantType::AuthorizationCode, None) => {
                let server = &self.server.name;
                let message = format!("The operator must sign in to the server {server} first. Tell the user.");
                Err(UpstreamError::local(message))
            }
            (GrantType::ClientCredentials, Some(credentials))
                if credentials.tokens.is_some() && Some(&credentials.client.id) == self.settings.client_id.as_ref() =>
            {
                Ok(credentials.clone())
            }
            (GrantType::ClientCredentials, previous) => {
                let authorization_server = find_authorization_server(context, &self.settings).await?;
                self.prepare_credentials(context, &authorization_server, previous.as_ref(), None).await
            }
        }
    }

    fn signed_out_message(&self) -> String {
        let server = &self.server.name;
        let remedy = match self.settings.grant {
            GrantType::AuthorizationCode => "sign in again",
            GrantType::ClientCredentials => "check its client_id and its secret, and sign in again",
        };
        format!(
            "The server {server} is not signed in to any more, so the call did not run. Tell the user: the operator \
             must {remedy}."
        )
    }

    /// Reads the store first if another node may have written to it.
    async fn lock_state(&self) -> UpstreamResult<OwnedMutexGuard<State>> {
        let mut state = self.state.clone().lock_owned().await;
        if state.store_changes.has_changed().unwrap_or_default() {
            self.load(&mut state).boxed().await?;
        }
        Ok(state)
    }

    async fn load(&self, state: &mut State) -> UpstreamResult<()> {
        // The change is marked as seen on a copy, so that it stays due if the read fails or is cancelled.
        let mut later_changes = state.store_changes.clone();
        later_changes.mark_unchanged();
        let stored = self.store.upstreams.server(&self.project, &self.server.name);
        let stored_json = stored.get_sign_in(&self.server.address()?.written).await?;
        if stored_json != state.stored_json && !state.is_signed_out {
            // Credentials that cannot be read count as none, so the operator is told to sign in.
            let credentials = stored_json.as_ref().and_then(|json| serde_json::from_str(json).ok());
            self.set_credentials(state, credentials);
        }
        state.store_changes = later_changes;
        state.stored_json = stored_json;
        Ok(())
    }

    /// The credentials are used from now on even if the store fails, since the old refresh token may be spent.
    async fn save(&self, state: &mut State, credentials: Credentials) -> UpstreamResult<()> {
        if state.is_signed_out {
            return Err(UpstreamError::local(self.signed_out_message()));
        }
        let json = serde_json::json!(credentials).to_string();
        self.set_credentials(state, Some(credentials));
        let stored = self.store.upstreams.server(&self.project, &self.server.name);
        stored.set_sign_in(&self.server.address()?.written, &json).await?;
        state.stored_json = Some(json);
        Ok(())
    }

    fn set_credentials(&self, state: &mut State, credentials: Option<Credentials>) {
        if let Some(Credentials { tokens, client, .. }) = &credentials {
            let mut masks = self.server.token_masks.lock();
            let masks = masks.get_or_insert_default();
            let tokens = tokens.iter().flat_map(|tokens| tokens.refresh.iter().chain([&tokens.access]));
            for secret in tokens.chain(&client.secret) {
                masks.add(secret);
            }
        }
        state.credentials = credentials;
        state.last_failure = None;
    }
}
