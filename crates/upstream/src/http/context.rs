//! Joins an upstream with the conversation that calls it, whose project gives the secrets and the time-outs.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    blocking,
    conversation::Conversation,
    error::ToolError,
    names::SecretName,
    policy::{
        grant::access,
        network::{NetworkPolicy, Purpose},
    },
    secret::Secrets,
    settings::{
        ServerSettings,
        upstream::{Auth, HeaderText},
    },
    spec::ToolSpec,
};
use guichet_net::http::ConnectOptions;
use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use serde_json::Value;
use url::Url;

use super::server::Server;
use crate::error::{UpstreamError, UpstreamResult};

#[derive(Clone)]
pub(crate) struct RequestContext {
    pub(crate) server: Arc<Server>,
    pub(crate) conversation: Arc<Conversation>,
    pub(crate) secrets: Arc<Secrets>,
}

impl RequestContext {
    /// Returns the server's address, with its secrets filled in.
    pub(crate) fn url(&self) -> UpstreamResult<Url> {
        Ok(self.server.address()?.fill(&self.secrets)?)
    }

    /// Reads one of the server's settings as the project's files stand now.
    pub(crate) fn current_setting<T>(&self, read: impl FnOnce(&ServerSettings) -> T) -> T {
        read(self.conversation.project().settings.server(&self.server.name))
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        self.current_setting(ServerSettings::connect_timeout)
    }

    /// The policy leaves out the domains that the operator allowed for the agent's session.
    pub(crate) fn connect_options(&self, purpose: Purpose) -> ConnectOptions {
        let policy = NetworkPolicy::of(self.conversation.project());
        ConnectOptions { policy, purpose, timeout: Some(self.connect_timeout()) }
    }

    /// Whether the conversation's agent may still call `tool`.
    pub(crate) fn is_granted(&self, tool: &ToolSpec) -> bool {
        access(&self.conversation.project().settings, self.conversation.key.principal(), tool).is_some()
    }

    /// Adds the headers and the secret that the operator wrote for the server.
    pub(crate) fn add_configured_headers(&self, headers: &mut HeaderMap) -> UpstreamResult<()> {
        let fill_secret = |name: &SecretName, _: &str| Ok(self.secrets.operator_secret(name)?.expose().to_owned());
        for (name, HeaderText(template)) in &self.server.settings.headers {
            let value = header_value(&template.fill(fill_secret, |_, _| Ok(String::new()))?)?;
            headers.entry(header_name(name)?).or_insert(value);
        }
        if let Auth::Secret { secret, header, prefix } = &self.server.settings.auth {
            let name = header_name(header)?;
            let secret = self.secrets.operator_secret(secret)?.expose();
            headers.insert(name, header_value(&format!("{prefix}{secret}"))?);
        }
        Ok(())
    }

    /// Masks secrets and tokens, since a server may echo what it was sent.
    pub(crate) fn mask(&self, value: &mut Value) {
        blocking::run_if(blocking::is_large_value(value), || {
            self.secrets.redactions.apply_within(value);
            if let Some(masks) = &*self.server.token_masks.lock() {
                masks.apply_within(value);
            }
        });
    }

    pub(crate) fn mask_text(&self, text: &mut String) {
        self.secrets.redactions.apply_to(text);
        if let Some(masks) = &*self.server.token_masks.lock() {
            masks.apply_to(text);
        }
    }

    /// Words `error` for a model or the operator, with secrets masked.
    pub(crate) fn explain(&self, error: UpstreamError) -> ToolError {
        let mut error = error.into_tool_error(&self.server.name);
        self.mask_text(&mut error.message);
        if let Some(detail) = &mut error.detail {
            self.mask_text(detail);
        }
        error
    }

    /// Logs a failure that no caller is waiting to hear of.
    pub(crate) fn log_failure(&self, action: &str, error: &UpstreamError) {
        tracing::debug!(server = self.server.name, error = error.kind(), "Could not {action}.");
    }
}

fn header_name(name: &str) -> UpstreamResult<HeaderName> {
    HeaderName::try_from(name).map_err(|_| UpstreamError::local(format!("{name:?} is not a header. Tell the user.")))
}

pub(crate) fn header_value(text: &str) -> UpstreamResult<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        UpstreamError::local("A header for this server holds a line break or a control character. Tell the user.")
    })
}
