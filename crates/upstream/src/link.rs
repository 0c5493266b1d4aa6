//! The way to one upstream: its connections, its credentials and its sessions.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU64},
};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolError,
    names::SecretName,
    policy::network::{NetworkPolicy, Purpose},
    secret::Secrets,
    settings::{
        ServerSettings,
        upstream::{Address, Auth, HeaderText},
    },
};
use guichet_net::http::{ConnectOptions, HttpClient, OutboundRequest};
use hyper::{
    HeaderMap, Method, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{AUTHORIZATION, HeaderName, HeaderValue, LOCATION},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use crate::{
    failure::{Attempt, Failure},
    oauth::{Challenge, SignIn},
    session::{Era, Seat},
};

const MAX_REDIRECTS: usize = 3;

pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) address: Address,
    /// As they were when it was made. A change to those that it depends on makes another link.
    pub(crate) settings: ServerSettings,
    pub(crate) http: HttpClient,
    pub(crate) sign_in: Option<Arc<SignIn>>,
    /// Known once a handshake has worked.
    pub(crate) era: Mutex<Option<Era>>,
    pub(crate) seats: Mutex<HashMap<ConversationKey, Arc<Seat>>>,
    pub(crate) last_id: AtomicU64,
    pub(crate) tasks: TaskTracker,
    pub(crate) closing: CancellationToken,
}

/// One conversation's use of a link.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) link: Arc<Link>,
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) secrets: Arc<Secrets>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lasting {
    /// The answer ends, and the connection serves again.
    No,
    Yes,
}

impl Link {
    pub(crate) fn serves(&self, now: &ServerSettings) -> bool {
        let then = &self.settings;
        (&then.url, then.transport, then.stateless, &then.auth, &then.headers, then.sampling, then.roots)
            == (&now.url, now.transport, now.stateless, &now.auth, &now.headers, now.sampling, now.roots)
    }
}

impl Caller {
    pub(crate) fn url(&self) -> Attempt<Url> {
        Ok(self.link.address.fill(&self.secrets)?)
    }

    /// Without what the operator allowed for the agent's session.
    pub(crate) fn connect_options(&self, purpose: Purpose) -> ConnectOptions {
        let project = self.conversation.project();
        let connect_timeout = project.settings.server(&self.link.name).connect_timeout();
        ConnectOptions { policy: NetworkPolicy::of(project), purpose, timeout: Some(connect_timeout) }
    }

    /// A server may echo what it was sent.
    pub(crate) fn mask(&self, value: &mut Value) {
        self.secrets.redactions.apply_within(value);
        self.link.sign_in.iter().for_each(|sign_in| sign_in.masks.lock().apply_within(value));
    }

    pub(crate) fn mask_text(&self, text: &mut String) {
        self.secrets.redactions.apply_to(text);
        self.link.sign_in.iter().for_each(|sign_in| sign_in.masks.lock().apply_to(text));
    }

    pub(crate) fn explain(&self, failure: Failure) -> ToolError {
        let mut error = failure.explain(&self.link.name);
        error.detail.iter_mut().chain([&mut error.message]).for_each(|text| self.mask_text(text));
        error
    }

    /// Sends a request with the server's credentials. It goes again only where the answer says that it was not taken.
    pub(crate) async fn send(
        &self,
        method: Method,
        mut url: Url,
        mut headers: HeaderMap,
        body: Bytes,
        lasting: Lasting,
    ) -> Attempt<Response<Incoming>> {
        let project = self.conversation.project();
        let connect_timeout = project.settings.server(&self.link.name).connect_timeout();
        let mut redirects = 0;
        let mut refused_token = None;
        self.add_own_headers(&mut headers)?;
        loop {
            let token = match &self.link.sign_in {
                Some(sign_in) => Some(sign_in.token(self, refused_token.as_deref()).await?),
                None => None,
            };
            if let Some(token) = &token {
                headers.insert(AUTHORIZATION, header_value(&format!("Bearer {token}"))?);
            }
            let request = OutboundRequest {
                method: method.clone(),
                url: url.clone(),
                headers: headers.clone(),
                body: body.clone(),
            };
            let response = match lasting {
                Lasting::No => self.link.http.send_pooled(&project, connect_timeout, &request).await?,
                Lasting::Yes => self.link.http.send(self.connect_options(Purpose::Declared), &request).await?,
            };
            match (response.status(), Challenge::of(&response)) {
                (StatusCode::UNAUTHORIZED, _) if token.is_some() && refused_token.is_none() => refused_token = token,
                (_, Some(challenge)) => {
                    if let Some(sign_in) = &self.link.sign_in {
                        Box::pin(sign_in.note_wanted(&challenge.scopes)).await?;
                    }
                    return Err(Failure::Unauthorized(challenge));
                }
                (StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT, _) if redirects < MAX_REDIRECTS => {
                    let location = response.headers().get(LOCATION).map(HeaderValue::as_bytes).unwrap_or_default();
                    (url, redirects) = (self.on_same_host(&url, location)?, redirects + 1);
                }
                _ => return Ok(response),
            }
        }
    }

    /// An address that the server gave. Its credentials and its calls go to no other host.
    pub(crate) fn on_same_host(&self, base: &Url, given: &[u8]) -> Attempt<Url> {
        let given = String::from_utf8_lossy(given);
        base.join(given.trim()).ok().filter(|url| url.origin() == base.origin()).ok_or_else(|| {
            let message = "points to another host, and nothing was sent there. The operator must correct its url.";
            ToolError::failed(format!("The server {} {message}", self.link.name)).with_detail(given).into()
        })
    }

    pub(crate) fn add_own_headers(&self, headers: &mut HeaderMap) -> Attempt<()> {
        let secret = |name: &SecretName, _: &str| Ok(self.secrets.operators(name)?.expose().to_owned());
        let name_of = |name: &str| {
            HeaderName::try_from(name).map_err(|_| Failure::ours(format!("{name:?} is not a header. Tell the user.")))
        };
        for (name, HeaderText(template)) in &self.link.settings.headers {
            let value = header_value(&template.fill(secret, |_, _| Ok(String::new()))?)?;
            headers.entry(name_of(name)?).or_insert(value);
        }
        if let Auth::Secret { secret: name, header, prefix } = &self.link.settings.auth {
            headers.insert(name_of(header)?, header_value(&format!("{prefix}{}", secret(name, "")?))?);
        }
        Ok(())
    }
}

pub(crate) fn header_value(text: &str) -> Attempt<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        Failure::ours("A header for this server holds a line break or a control character. Tell the user.")
    })
}
