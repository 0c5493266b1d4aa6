//! A sign-in by authorization code, from the address that the operator opens to the one that the browser comes back to.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use guichet_core::{
    error::{ToolError, ToolResult},
    settings::upstream::GrantType,
};
use guichet_store::random;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::{sync::oneshot, time::timeout};
use url::{Url, form_urlencoded};

use super::{
    Record, SignIn,
    authority::lists,
    client::Granted,
    fetch::{check_secure, refused},
};
use crate::{
    failure::{Attempt, Failure},
    link::Caller,
};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);

/// By `state`.
#[derive(Default)]
pub(crate) struct Logins(Mutex<HashMap<String, Pending>>);

struct Pending {
    caller: Caller,
    sign_in: Arc<SignIn>,
    record: Record,
    verifier: String,
    redirect: Url,
    must_name_issuer: bool,
    outcome: oneshot::Sender<ToolResult<()>>,
}

/// A sign-in that waits for the operator. Dropping it calls it off.
pub struct Login {
    /// For the operator's browser.
    pub url: Url,
    outcome: oneshot::Receiver<ToolResult<()>>,
}

impl Login {
    pub async fn finished(self) -> ToolResult<()> {
        let outcome = timeout(SIGN_IN_TIMEOUT, self.outcome).await.ok().and_then(Result::ok);
        outcome.unwrap_or_else(|| Err(ToolError::failed("The sign-in was not finished in 10 minutes. Begin it again.")))
    }
}

impl Logins {
    pub(crate) async fn begin(&self, caller: &Caller, sign_in: &Arc<SignIn>, redirect: &Url) -> Attempt<Option<Login>> {
        if sign_in.settings.grant == GrantType::ClientCredentials {
            return sign_in.start_afresh(caller).await.map(|()| None);
        }
        let authority = caller.find_authority().await?;
        let earlier = sign_in.record().await?;
        let metadata = &authority.metadata;
        let no_pkce =
            || refused("The authorization server does not offer PKCE with S256, so it is refused.", &metadata.issuer);
        let url = metadata
            .authorization_endpoint
            .clone()
            .filter(|_| lists(&metadata.code_challenge_methods_supported, "S256"));
        let mut url = url.ok_or_else(no_pkce)?;
        check_secure(&url)?;
        let client = caller.client_at(&authority, &sign_in.settings, earlier.as_ref(), Some(redirect)).await?;
        let record = sign_in.new_record(&authority, client, earlier.as_ref());

        let state = random::name::<32>();
        let verifier = BASE64_URL_SAFE_NO_PAD.encode(random::bytes::<32>());
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        let mut scopes = record.scopes.clone();
        let may_stay = !scopes.is_empty() && lists(&metadata.scopes_supported, "offline_access");
        if may_stay && !scopes.iter().any(|scope| scope == "offline_access") {
            scopes.push("offline_access".to_owned());
        }
        let fields = [
            ("response_type", "code"),
            ("client_id", &record.client.id),
            ("redirect_uri", redirect.as_str()),
            ("state", &state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &record.resource),
            ("scope", &scopes.join(" ")),
            // OpenID Connect ignores offline_access without it.
            ("prompt", if may_stay { "consent" } else { "" }),
        ];
        url.query_pairs_mut().extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty()));

        let (sender, outcome) = oneshot::channel();
        let pending = Pending {
            caller: caller.clone(),
            sign_in: sign_in.clone(),
            record,
            verifier,
            redirect: redirect.clone(),
            must_name_issuer: metadata.authorization_response_iss_parameter_supported == Some(true),
            outcome: sender,
        };
        let mut all = self.0.lock();
        all.retain(|_, pending| !pending.outcome.is_closed());
        all.insert(state, pending);
        Ok(Some(Login { url, outcome }))
    }

    pub(crate) async fn finish(&self, query: &str) -> ToolResult<String> {
        let fields: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let pending = fields.get("state").and_then(|state| self.0.lock().remove(state));
        let pending = pending.filter(|pending| !pending.outcome.is_closed()).ok_or_else(|| {
            ToolError::failed("No sign-in waits for this address. It may have been used already, or have ended.")
        })?;
        // A code can be used once, so the exchange goes on even if the browser leaves.
        let exchange = pending.caller.link.tasks.clone().spawn(async move {
            let outcome = pending.exchange(&fields).await.map_err(|failure| pending.caller.explain(failure));
            let _ = pending.outcome.send(outcome.clone());
            outcome.map(|()| pending.caller.link.name.clone())
        });
        exchange.await.unwrap_or_else(|_| Err(ToolError::failed("The sign-in failed through a fault in Guichet.")))
    }
}

impl Pending {
    async fn exchange(&self, fields: &HashMap<String, String>) -> Attempt<()> {
        if fields.get("iss").map_or(self.must_name_issuer, |issuer| *issuer != self.record.issuer) {
            return Err(Failure::ours("The answer does not name the issuer that was asked, so its code was not used."));
        }
        let field = |name: &str| fields.get(name).map_or("", String::as_str);
        if field("code").is_empty() {
            return Err(refused(
                "The sign-in was refused.",
                format!("{} {}", field("error"), field("error_description")),
            ));
        }
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", field("code")),
            ("code_verifier", &self.verifier),
            ("redirect_uri", self.redirect.as_str()),
        ];
        match self.caller.ask_for_tokens(&self.record, &self.sign_in.settings, &grant).await? {
            Granted::Tokens(tokens) => {
                self.sign_in.replace(Record { tokens: Some(tokens), ..self.record.clone() }).await
            }
            Granted::Dead(reason) => Err(refused("The authorization server did not take the code.", reason)),
        }
    }
}
