//! Who Guichet is to an authorization server, and how it asks that server for tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{secret::template::percent_encoded, settings::upstream::OAuth};
use hyper::{
    HeaderMap, Method,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{
    Record, Tokens,
    authority::{Authority, Metadata, lists},
    fetch::refused,
};
use crate::{
    failure::{Attempt, Failure},
    link::{Caller, header_value},
};

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

/// This is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    /// From a registration. That of a client that the operator registered stays in the vault.
    pub(super) secret: Option<String>,
    /// How it presents a secret.
    method: String,
    /// The one that it was registered with, if Guichet registered it.
    registered_for: Option<Url>,
}

pub(super) enum Granted {
    Tokens(Tokens),
    /// The authority will never take this grant, for the reason given.
    Dead(Value),
}

impl Caller {
    /// The operator's own client, else the metadata document, else one that is registered now or was before.
    pub(super) async fn client_at(
        &self,
        Authority { metadata, .. }: &Authority,
        settings: &OAuth,
        earlier: Option<&Record>,
        redirect: Option<&Url>,
    ) -> Attempt<Client> {
        let methods = &metadata.token_endpoint_auth_methods_supported;
        let method = if lists(methods, POST) && !lists(methods, BASIC) { POST } else { BASIC };
        let named =
            |id: &str| Client { id: id.to_owned(), secret: None, method: method.to_owned(), registered_for: None };
        let is_here = |record: &&Record| record.issuer == metadata.issuer;
        if let Some(id) = &settings.client_id {
            return match earlier.filter(|record| record.client.id == *id && !is_here(record)) {
                None => Ok(named(id)),
                Some(record) => Err(refused(
                    "The server now names another authorization server than the one that its client belongs to, so \
                     nothing was sent there. If that is right, the operator must sign out of it, then in.",
                    format!("{} in place of {}", metadata.issuer, record.issuer),
                )),
            };
        }
        if let Some(document) = &settings.client_metadata_url
            && metadata.client_id_metadata_document_supported == Some(true)
        {
            return Ok(named(document.as_str()));
        }
        // One that never got a token may be one that the authority has forgotten.
        let proven = earlier.filter(is_here).filter(|record| record.tokens.is_some()).map(|record| &record.client);
        match proven.filter(|client| client.registered_for.as_ref() == redirect) {
            Some(client) => Ok(client.clone()),
            None => {
                self.register(
                    metadata,
                    redirect,
                    if methods.is_none() || lists(methods, "none") { "none" } else { method },
                )
                .await
            }
        }
    }

    async fn register(&self, metadata: &Metadata, redirect: Option<&Url>, method: &str) -> Attempt<Client> {
        let endpoint = metadata.registration_endpoint.as_ref().ok_or_else(|| {
            Failure::ours(
                "The authorization server registers no clients by itself. Register one there, and give its client_id.",
            )
        })?;
        let wish = json!({
            "client_name": "Guichet",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let (status, answer) = self.fetch(Method::POST, endpoint, headers, wish.to_string()).await?;
        let text = |key: &str| answer[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let unregistered =
            || refused("The authorization server did not register Guichet.", fault(status.as_u16(), &answer));
        Ok(Client {
            id: text("client_id").filter(|_| status.is_success()).ok_or_else(unregistered)?,
            secret: text("client_secret"),
            method: text("token_endpoint_auth_method").unwrap_or_else(|| method.to_owned()),
            registered_for: redirect.cloned(),
        })
    }

    pub(super) async fn ask_for_tokens(
        &self,
        record: &Record,
        settings: &OAuth,
        grant: &[(&str, &str)],
    ) -> Attempt<Granted> {
        let Record { client, resource, token_endpoint, .. } = record;
        let secret = match &settings.client_secret {
            Some(name) if settings.client_id.as_ref() == Some(&client.id) => {
                Some(self.secrets.operators(name)?.expose())
            }
            _ => client.secret.as_deref().filter(|_| client.method != "none"),
        };
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"))]);
        let mut fields = [grant, &[("resource", resource)]].concat();
        match secret {
            Some(secret) if client.method == POST => {
                fields.extend([("client_id", &*client.id), ("client_secret", secret)])
            }
            Some(secret) => {
                let pair =
                    BASE64_STANDARD.encode(format!("{}:{}", percent_encoded(&client.id), percent_encoded(secret)));
                headers.insert(AUTHORIZATION, header_value(&format!("Basic {pair}"))?);
            }
            None => fields.push(("client_id", &client.id)),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let began = Timestamp::now();
        let (status, answer) = self.fetch(Method::POST, token_endpoint, headers, body).await?;
        match answer["access_token"].as_str().filter(|_| status.is_success()) {
            Some(access) => {
                let lifetime = &answer["expires_in"];
                let seconds = lifetime.as_f64().or_else(|| lifetime.as_str()?.parse().ok());
                Ok(Granted::Tokens(Tokens::new(access, answer["refresh_token"].as_str(), began, seconds)))
            }
            None if status.is_server_error() || status == 429 || answer["error"].as_str().is_none_or(is_passing) => {
                Err(Failure::Unreachable(format!(
                    "Its authorization server gave no token: {}",
                    fault(status.as_u16(), &answer)
                )))
            }
            None => Ok(Granted::Dead(fault(status.as_u16(), &answer))),
        }
    }
}

fn is_passing(error: &str) -> bool {
    matches!(error, "temporarily_unavailable" | "server_error" | "slow_down")
}

/// The rest of an answer may hold a token.
fn fault(status: u16, answer: &Value) -> Value {
    json!({"status": status, "error": answer["error"], "description": answer["error_description"]})
}
