//! Holds a project's secrets once they are unsealed, and decides where each may go.

pub mod redaction;
pub mod template;

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    error::{Refusal, ToolError, ToolResult},
    names::{AgentName, SecretName},
    network::domain::{Destination, DomainPattern},
    secret::redaction::Redactions,
};

const OTPAUTH_SCHEME: &str = "otpauth://";
const MAX_RETIRED_SECRETS: usize = 100;

#[derive(Clone)]
pub struct Secret {
    pub name: SecretName,
    /// The hosts to which the value may be sent.
    pub hosts: Vec<DomainPattern>,
    /// The agent that set the secret. Only that agent and the operator can change it.
    pub owner: AgentName,
    pub value: SecretString,
}

impl Secret {
    pub fn new(name: SecretName, hosts: Vec<DomainPattern>, owner: AgentName, value: &str) -> Self {
        Self { name, hosts, owner, value: value.into() }
    }

    pub fn is_operator_owned(&self) -> bool {
        self.owner == AgentName::operator()
    }

    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    /// Whether the value is the URL that sets up an authenticator app. Only the codes made from it leave the vault.
    pub fn is_authenticator_key(&self) -> bool {
        self.expose().get(..OTPAUTH_SCHEME.len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case(OTPAUTH_SCHEME))
    }

    /// Gives the value, if it may be sent to `url`.
    pub fn expose_to(&self, url: &Url) -> ToolResult<&str> {
        self.check_bound_to(url)?;
        self.check_not_authenticator_key()?;
        Ok(self.expose())
    }

    /// Refuses a URL that is not among the secret's hosts, or that would carry the secret in the clear.
    pub fn check_bound_to(&self, url: &Url) -> ToolResult<()> {
        let Some(destination) = Destination::of(url) else {
            return Err(self.refusal("goes only to a web address."));
        };
        let mut covering_patterns = self.hosts.iter().filter(|pattern| pattern.covers(&destination)).peekable();
        if covering_patterns.peek().is_none() {
            return Err(self.refusal(&format!("is not bound to {destination}. secret_list shows where it may go.")));
        }
        // Without this check, an agent could have the secret sent in the clear by leaving out one letter.
        let may_use_http = destination.host.is_private() || covering_patterns.any(DomainPattern::names_one_port);
        if url.scheme() != "https" && !may_use_http {
            return Err(self.refusal(&format!("goes to {destination} only over https.")));
        }
        Ok(())
    }

    fn check_not_authenticator_key(&self) -> ToolResult<()> {
        if self.is_authenticator_key() {
            return Err(self.refusal("is an authenticator's key. Only fill_secret can use it."));
        }
        Ok(())
    }

    fn refusal(&self, reason: &str) -> ToolError {
        ToolError::refused(Refusal::Blocked, format!("The secret {} {reason}", self.name))
    }

    /// Gives the texts to mask: the value and, if that is an authenticator's URL, the key in it.
    fn maskable_texts(&self) -> impl Iterator<Item = &str> {
        let authenticator_url = if self.is_authenticator_key() { self.expose() } else { "" };
        let keys = authenticator_url.split(['?', '&']).filter_map(|field| field.strip_prefix("secret="));
        keys.chain([self.expose()])
    }
}

/// The secrets of one project at one moment.
#[derive(Default)]
pub struct Secrets {
    by_name: BTreeMap<SecretName, Secret>,
    /// The operator's secrets that were replaced or deleted since the server started. They may still be valid, so
    /// they are still masked.
    retired: Vec<Secret>,
    /// Masks every secret.
    pub redactions: Redactions,
    /// Masks only the operator's secrets. The audit log's arguments use it, because an agent must not be able to hide
    /// a word there by making it a secret.
    pub operator_redactions: Redactions,
}

impl Secrets {
    /// Makes the set that replaces this one, now that the vault holds `current`.
    #[must_use]
    pub fn updated_to(&self, current: Vec<Secret>) -> Self {
        let is_gone = |old: &Secret| current.iter().all(|new| new.expose() != old.expose());
        let earlier = self.all().chain(&self.retired).filter(|old| old.is_operator_owned() && is_gone(old));
        let retired = Vec::from_iter(earlier.take(MAX_RETIRED_SECRETS).cloned());

        let masked = current.iter().chain(&retired);
        let redactions = masked.clone().flat_map(Secret::maskable_texts).collect();
        let operators_redactions =
            masked.filter(|secret| secret.is_operator_owned()).flat_map(Secret::maskable_texts).collect();
        let by_name = current.into_iter().map(|secret| (secret.name.clone(), secret)).collect();
        Self { by_name, retired, redactions, operator_redactions: operators_redactions }
    }

    pub fn all(&self) -> impl Iterator<Item = &Secret> {
        self.by_name.values()
    }

    /// Finds a secret that one of the operator's files names. It must be the operator's, so that an agent cannot fill
    /// that place with a value of its own.
    pub fn operator_secret(&self, name: &SecretName) -> ToolResult<&Secret> {
        match self.by_name.get(name) {
            Some(secret) if secret.is_operator_owned() => {
                secret.check_not_authenticator_key()?;
                Ok(secret)
            }
            _ => Err(ToolError::failed(format!("This tool needs the secret {name} from the operator. Tell the user."))),
        }
    }

    pub fn get(&self, name: &SecretName) -> ToolResult<&Secret> {
        let unknown = || ToolError::failed(format!("There is no secret named {name}. The operator can set it."));
        self.by_name.get(name).ok_or_else(unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(value: &str, hosts: &[&str]) -> Secret {
        let hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
        Secret::new("KEY".parse().unwrap(), hosts, AgentName::operator(), value)
    }

    #[test]
    fn a_secret_goes_to_its_hosts_and_in_the_clear_only_where_that_was_meant() {
        let secret = secret("value", &["api.example", "old.example:80", "localhost:3000"]);
        let cases = [
            ("https://API.example./v1", true),
            ("http://api.example/", false),
            ("https://api.example.evil.example/", false),
            ("https://api.example@evil.example/", false),
            ("http://old.example/", true),
            ("http://localhost:3000/", true),
            ("http://localhost:3001/", false),
            ("about:blank", false),
        ];
        for (url, may_go) in cases {
            assert_eq!(secret.expose_to(&url.parse().unwrap()).is_ok(), may_go, "{url}");
        }
    }

    #[test]
    fn an_authenticators_key_fills_no_place_that_the_operator_has_named() {
        let name = "KEY".parse().unwrap();
        let vault = |value| Secrets::default().updated_to(vec![secret(value, &[])]);
        assert!(vault("otpauth://totp/a?secret=ABCD").operator_secret(&name).is_err());
        assert!(vault("plain").operator_secret(&name).is_ok());
    }

    #[test]
    fn a_replaced_value_stays_masked() {
        let secrets = Secrets::default().updated_to(vec![secret("first", &[])]).updated_to(vec![secret("second", &[])]);
        assert_eq!(secrets.updated_to(Vec::new()).redactions.apply("first second"), "[masked] [masked]");
    }

    #[test]
    fn the_last_hundred_replaced_values_stay_masked() {
        let replace = |secrets: Secrets, index: usize| secrets.updated_to(vec![secret(&format!("<{index:03}>"), &[])]);
        let secrets = (0..=101).fold(Secrets::default(), replace);
        assert_eq!(secrets.redactions.apply("<000> <001>"), "<000> [masked]");
    }
}
