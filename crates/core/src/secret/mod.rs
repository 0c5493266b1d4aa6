//! A project's secrets once they are unsealed, and where each may go.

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

const OTPAUTH: &str = "otpauth://";

#[derive(Clone)]
pub struct Secret {
    pub name: SecretName,
    pub hosts: Vec<DomainPattern>,
    /// Who set it. Nobody else but the operator can change it.
    pub owner: AgentName,
    pub value: SecretString,
}

impl Secret {
    pub fn new(name: SecretName, hosts: Vec<DomainPattern>, owner: AgentName, value: &str) -> Self {
        Self { name, hosts, owner, value: value.into() }
    }

    pub fn is_the_operators(&self) -> bool {
        self.owner == AgentName::operator()
    }

    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    /// Whether it is what an authenticator app is given. Only the codes that are made from it leave the vault.
    pub fn is_authenticator_key(&self) -> bool {
        self.expose().get(..OTPAUTH.len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case(OTPAUTH))
    }

    /// Its value and, of an authenticator's address, the key alone.
    fn maskable_parts(&self) -> impl Iterator<Item = &str> {
        let address = if self.is_authenticator_key() { self.expose() } else { "" };
        address.split(['?', '&']).filter_map(|field| field.strip_prefix("secret=")).chain([self.expose()])
    }

    /// Its value, if that may go to `url`.
    pub fn expose_to(&self, url: &Url) -> ToolResult<&str> {
        self.check_bound_to(url)?;
        Ok(self.unless_authenticator_key()?.expose())
    }

    fn unless_authenticator_key(&self) -> ToolResult<&Self> {
        if self.is_authenticator_key() {
            let message = format!("The secret {} is an authenticator's key. Only fill_secret can use it.", self.name);
            return Err(ToolError::refused(Refusal::Blocked, message));
        }
        Ok(self)
    }

    pub fn check_bound_to(&self, url: &Url) -> ToolResult<()> {
        let refused =
            |why: String| Err(ToolError::refused(Refusal::Blocked, format!("The secret {} {why}", self.name)));
        let Some(destination) = Destination::of(url) else { return refused("goes only to a web address.".to_owned()) };
        let mut bound = self.hosts.iter().filter(|pattern| pattern.covers(&destination)).peekable();
        if bound.peek().is_none() {
            return refused(format!("is not bound to {destination}. secret_list shows where it may go."));
        }
        // Else an agent could have it sent in the clear, by leaving out one letter.
        if url.scheme() == "https" || destination.host.is_private() || bound.any(DomainPattern::names_one_port) {
            Ok(())
        } else {
            refused(format!("goes to {destination} only over https."))
        }
    }
}

#[derive(Default)]
pub struct Secrets {
    by_name: BTreeMap<SecretName, Secret>,
    /// Those that were replaced or deleted since the server started, which may still be good and are still masked.
    retired: Vec<Secret>,
    pub redactions: Redactions,
    /// For the arguments in the audit log, where an agent must not be able to hide a word by making it a secret.
    pub operators_redactions: Redactions,
}

impl Secrets {
    /// What takes this one's place when the vault has come to hold `current`.
    #[must_use]
    pub fn followed_by(&self, current: Vec<Secret>) -> Self {
        const MAX_RETIRED: usize = 100;
        let is_gone = |old: &&Secret| old.is_the_operators() && current.iter().all(|new| new.expose() != old.expose());
        let retired = Vec::from_iter(self.all().chain(&self.retired).filter(is_gone).take(MAX_RETIRED).cloned());
        let masked = || current.iter().chain(&retired);
        Self {
            redactions: masked().flat_map(Secret::maskable_parts).collect(),
            operators_redactions: masked()
                .filter(|secret| secret.is_the_operators())
                .flat_map(Secret::maskable_parts)
                .collect(),
            by_name: current.into_iter().map(|secret| (secret.name.clone(), secret)).collect(),
            retired,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Secret> {
        self.by_name.values()
    }

    /// For a place where the operator has named it. An agent must not fill that place with one of its own.
    pub fn operators(&self, name: &SecretName) -> ToolResult<&Secret> {
        let foreign =
            || ToolError::failed(format!("This tool needs the secret {name} from the operator. Tell the user."));
        self.get(name).ok().filter(|secret| secret.is_the_operators()).ok_or_else(foreign)?.unless_authenticator_key()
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
        let vault = |value| Secrets::default().followed_by(vec![secret(value, &[])]);
        assert!(vault("otpauth://totp/a?secret=ABCD").operators(&name).is_err());
        assert!(vault("plain").operators(&name).is_ok());
    }

    #[test]
    fn a_replaced_value_stays_masked() {
        let secrets =
            Secrets::default().followed_by(vec![secret("first", &[])]).followed_by(vec![secret("second", &[])]);
        assert_eq!(secrets.followed_by(Vec::new()).redactions.apply("first second"), "[masked] [masked]");
    }

    #[test]
    fn the_last_hundred_replaced_values_stay_masked() {
        let replace = |secrets: Secrets, at: usize| secrets.followed_by(vec![secret(&format!("<{at:03}>"), &[])]);
        let secrets = (0..=101).fold(Secrets::default(), replace);
        assert_eq!(secrets.redactions.apply("<000> <001>"), "<000> [masked]");
    }
}
