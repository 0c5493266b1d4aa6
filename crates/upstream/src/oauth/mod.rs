//! OAuth 2.1 for one upstream: its tokens, which are kept sealed and renewed once however many calls need them.

mod authority;
mod challenge;
mod client;
mod fetch;
mod login;

use std::{sync::Arc, time::Duration};

use guichet_core::{
    names::ProjectName,
    secret::redaction::Redactions,
    settings::upstream::{Address, GrantType, OAuth},
};
use guichet_store::{Store, nodes::Topic};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Mutex, OwnedMutexGuard, watch},
    time::Instant,
};
use url::Url;

pub use self::login::Login;
use self::{
    authority::Authority,
    client::{Client, Granted},
    fetch::{check_secure, refused},
};
pub(crate) use self::{challenge::Challenge, login::Logins};
use crate::{
    failure::{Attempt, Failure},
    link::Caller,
};

/// How long a failure to renew answers for the calls that follow, so that they do not each try.
const RENEWAL_FAILURE_TTL: Duration = Duration::from_secs(5);
const MAX_SCOPES: usize = 100;

/// This is a stored format.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    issuer: String,
    token_endpoint: Url,
    resource: String,
    client: Client,
    /// Those that were asked for, and those that the server has wanted since.
    scopes: Vec<String>,
    /// None once the grant is dead.
    tokens: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tokens {
    access: String,
    refresh: Option<String>,
    renew_at: Timestamp,
    expires_at: Timestamp,
}

impl Tokens {
    /// It is renewed in the last quarter of its life, or its last five minutes.
    fn new(access: &str, refresh: Option<&str>, began: Timestamp, seconds: Option<f64>) -> Self {
        let after = |seconds: f64| began.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?).ok();
        let seconds = seconds.filter(|seconds| *seconds > 0.0);
        Self {
            access: access.to_owned(),
            refresh: refresh.map(str::to_owned),
            renew_at: seconds.and_then(|it| after(it - (it / 4.0).min(300.0))).unwrap_or(Timestamp::MAX),
            expires_at: seconds.and_then(after).unwrap_or(Timestamp::MAX),
        }
    }
}

pub(crate) struct SignIn {
    store: Arc<Store>,
    project: ProjectName,
    server: String,
    address: Address,
    settings: OAuth,
    state: Arc<Mutex<State>>,
    /// Every token that it has held.
    pub(crate) masks: parking_lot::Mutex<Redactions>,
}

struct State {
    /// Says when another node may have stored one.
    changes: watch::Receiver<()>,
    /// What the store was last seen to hold. A record that could not be stored is later than that.
    stored: Option<String>,
    /// After a sign-out, nothing is stored any more.
    has_ended: bool,
    record: Option<Record>,
    failure: Option<(Instant, Failure)>,
}

impl State {
    fn tokens(&self) -> Option<&Tokens> {
        self.record.as_ref()?.tokens.as_ref()
    }
}

impl SignIn {
    pub(crate) fn new(
        store: Arc<Store>,
        project: &ProjectName,
        server: &str,
        address: &Address,
        settings: &OAuth,
    ) -> Arc<Self> {
        let project = project.clone();
        let server = server.to_owned();
        let address = address.clone();
        let settings = settings.clone();
        let mut changes = store.nodes.changes(Topic::SignIns);
        changes.mark_changed();
        let state = State { changes, stored: None, has_ended: false, record: None, failure: None };
        Arc::new(Self {
            store,
            project,
            server,
            address,
            settings,
            state: Arc::new(Mutex::new(state)),
            masks: Default::default(),
        })
    }

    /// A token that is not `refused_token`, which the server has just turned down.
    pub(crate) async fn token(self: &Arc<Self>, caller: &Caller, refused_token: Option<&str>) -> Attempt<String> {
        let mut state = self.state().await?;
        let usable =
            state.tokens().filter(|it| Some(it.access.as_str()) != refused_token && Timestamp::now() < it.expires_at);
        let can_renew =
            self.settings.grant == GrantType::ClientCredentials || usable.is_none_or(|it| it.refresh.is_some());
        if let Some(tokens) = usable.filter(|it| Timestamp::now() < it.renew_at || !can_renew) {
            return Ok(tokens.access.clone());
        }
        let fallback = usable.map(|tokens| tokens.access.clone());
        if let Some((_, failure)) = state.failure.as_ref().filter(|(moment, _)| moment.elapsed() < RENEWAL_FAILURE_TTL)
        {
            return fallback.ok_or_else(|| failure.clone());
        }
        // A refresh token may serve only once, so the renewal goes on even if this call is cancelled.
        let sign_in = self.clone();
        let own = caller.clone();
        let renewal = caller.link.tasks.spawn(async move {
            let renewed = sign_in.renew_once(&own, &mut state).await;
            state.failure = renewed.clone().err().map(|failure| (Instant::now(), failure));
            renewed.or_else(|failure| fallback.filter(|_| state.tokens().is_some()).ok_or(failure))
        });
        renewal.await.unwrap_or_else(|_| Err(Failure::ours("The token could not be renewed.")))
    }

    /// Unless another node has just done it.
    async fn renew_once(&self, caller: &Caller, state: &mut State) -> Attempt<String> {
        let _turn = self.store.nodes.lock(&["sign-in", self.project.as_str(), &self.server]).await?;
        let ours = state.tokens().map(|tokens| tokens.access.clone());
        self.load(state).await?;
        match state.tokens().filter(|it| Some(&it.access) != ours.as_ref() && Timestamp::now() < it.expires_at) {
            Some(theirs) => Ok(theirs.access.clone()),
            None => self.renew(caller, state).await,
        }
    }

    async fn renew(&self, caller: &Caller, state: &mut State) -> Attempt<String> {
        check_secure(&self.address.plain)?;
        let old = state.tokens().and_then(|tokens| tokens.refresh.clone());
        let (record, granted) = match (self.settings.grant, &state.record, &old) {
            (GrantType::ClientCredentials, earlier, _) => {
                let record = match earlier
                    .as_ref()
                    .filter(|it| it.tokens.is_some() && Some(&it.client.id) == self.settings.client_id.as_ref())
                {
                    Some(record) => record.clone(),
                    None => {
                        let authority = caller.find_authority().await?;
                        let client = caller.client_at(&authority, &self.settings, earlier.as_ref(), None).await?;
                        self.new_record(&authority, client, earlier.as_ref())
                    }
                };
                let scope = self.settings.scopes.as_ref().unwrap_or(&record.scopes).join(" ");
                let grant = [("grant_type", "client_credentials"), ("scope", &scope)];
                let granted = caller
                    .ask_for_tokens(&record, &self.settings, &grant[..1 + usize::from(!scope.is_empty())])
                    .await?;
                (record, granted)
            }
            (GrantType::AuthorizationCode, Some(record), Some(refresh)) => {
                let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh)];
                (record.clone(), caller.ask_for_tokens(record, &self.settings, &grant).await?)
            }
            (GrantType::AuthorizationCode, Some(_), None) => return Err(Failure::ours(self.ended())),
            (GrantType::AuthorizationCode, None, _) => {
                let server = &self.server;
                return Err(Failure::ours(format!(
                    "The operator must sign in to the server {server} first. Tell the user."
                )));
            }
        };
        match granted {
            Granted::Tokens(tokens) => {
                let access = tokens.access.clone();
                let tokens = Tokens { refresh: tokens.refresh.or(old), ..tokens };
                self.keep(state, Record { tokens: Some(tokens), ..record }).await.map(|()| access)
            }
            Granted::Dead(reason) => {
                self.keep(state, Record { tokens: None, ..record }).await?;
                Err(refused(&self.ended(), reason))
            }
        }
    }

    fn ended(&self) -> String {
        let remedy = match self.settings.grant {
            GrantType::AuthorizationCode => "sign in again",
            GrantType::ClientCredentials => "check its client_id and its secret, and sign in again",
        };
        format!(
            "The server {} is not signed in to any more, so the call did not run. Tell the user: the operator must {remedy}.",
            self.server
        )
    }

    fn new_record(&self, authority: &Authority, client: Client, earlier: Option<&Record>) -> Record {
        let issuer = authority.metadata.issuer.clone();
        let token_endpoint = authority.metadata.token_endpoint.clone();
        let before = earlier.filter(|record| record.issuer == issuer).map_or(&[][..], |record| &record.scopes);
        let scopes = self.settings.scopes.clone().unwrap_or_else(|| joined(before, &authority.scopes));
        Record { issuer, token_endpoint, resource: authority.resource.clone(), client, scopes, tokens: None }
    }

    /// The next sign-in asks for these too.
    pub(crate) async fn note_wanted(&self, scopes: &[String]) -> Attempt<()> {
        let mut state = self.state().await?;
        match state.record.clone().filter(|record| joined(&record.scopes, scopes) != record.scopes) {
            Some(record) => self.keep(&mut state, Record { scopes: joined(&record.scopes, scopes), ..record }).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn has_tokens(&self) -> Attempt<bool> {
        Ok(self.state().await?.tokens().is_some_and(|it| it.refresh.is_some() || Timestamp::now() < it.expires_at))
    }

    pub(crate) async fn end(&self) {
        let mut state = self.state.lock().await;
        (state.has_ended, state.record, state.failure) = (true, None, None);
    }

    async fn start_afresh(&self, caller: &Caller) -> Attempt<()> {
        let mut state = self.state().await?;
        state.record.iter_mut().for_each(|record| record.tokens = None);
        self.renew(caller, &mut state).await.map(drop)
    }

    async fn record(&self) -> Attempt<Option<Record>> {
        check_secure(&self.address.plain)?;
        Ok(self.state().await?.record.clone())
    }

    async fn replace(&self, record: Record) -> Attempt<()> {
        self.keep(&mut *self.state().await?, record).await
    }

    async fn keep(&self, state: &mut State, record: Record) -> Attempt<()> {
        if state.has_ended {
            return Err(Failure::ours(self.ended()));
        }
        let json = serde_json::json!(record).to_string();
        self.hold(state, Some(record));
        self.store.upstreams.named(&self.project, &self.server).set_sign_in(&self.address.written, &json).await?;
        state.stored = Some(json);
        Ok(())
    }

    fn hold(&self, state: &mut State, record: Option<Record>) {
        (state.record, state.failure) = (record, None);
        let tokens = state.tokens().into_iter().flat_map(|tokens| tokens.refresh.iter().chain([&tokens.access]));
        let secret = state.record.iter().flat_map(|record| &record.client.secret);
        tokens.chain(secret).for_each(|value| self.masks.lock().add(value));
    }

    async fn state(&self) -> Attempt<OwnedMutexGuard<State>> {
        let mut state = self.state.clone().lock_owned().await;
        if state.changes.has_changed().unwrap_or_default() {
            self.load(&mut state).await?;
        }
        Ok(state)
    }

    async fn load(&self, state: &mut State) -> Attempt<()> {
        // It stays due if the read fails or is cancelled.
        let mut from_now = state.changes.clone();
        from_now.mark_unchanged();
        let stored = self.store.upstreams.named(&self.project, &self.server).sign_in(&self.address.written).await?;
        if stored != state.stored && !state.has_ended {
            self.hold(state, stored.as_ref().and_then(|json| serde_json::from_str(json).ok()));
        }
        (state.changes, state.stored) = (from_now, stored);
        Ok(())
    }
}

fn joined(first: &[String], second: &[String]) -> Vec<String> {
    first.iter().chain(second.iter().filter(|scope| !first.contains(scope))).take(MAX_SCOPES).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_asked_for_once_and_none_past_the_hundredth() {
        let scopes = Vec::from_iter((0..101).map(|number| number.to_string()));
        assert_eq!(joined(&scopes[..60], &scopes[40..]), scopes[..100]);
    }
}
