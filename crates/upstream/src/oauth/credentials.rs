//! Defines what is stored, sealed, of a sign-in. The names of these fields are a stored format.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

const MAX_SCOPES: usize = 100;
const MAX_RENEWAL_LEAD_SECONDS: f64 = 300.0;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credentials {
    pub(super) issuer: String,
    pub(super) token_endpoint: Url,
    pub(super) resource: String,
    pub(super) client: OAuthClient,
    /// Lists the scopes that were asked for, and those that the server has wanted since.
    pub(super) scopes: Vec<String>,
    /// There are no tokens once the authorization server has rejected the grant.
    pub(super) tokens: Option<Tokens>,
}

/// Who Guichet is to an authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OAuthClient {
    pub(super) id: String,
    /// This comes from a registration. The secret of a client that the operator registered stays in the vault.
    pub(super) secret: Option<String>,
    /// Says how the client presents its secret to the token endpoint.
    #[serde(rename = "method")]
    pub(super) auth_method: String,
    /// Holds the redirect address that the client was registered with, if Guichet registered it.
    pub(super) registered_for: Option<Url>,
    /// Holds the scopes that the client was registered with. Some authorization servers give it no others.
    #[serde(default)]
    pub(super) registered_scopes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access: String,
    pub(super) refresh: Option<String>,
    pub(super) renew_at: Timestamp,
    pub(super) expires_at: Timestamp,
}

impl Tokens {
    /// A token is renewed in the last quarter of its life or its last five minutes, whichever is shorter. One without a
    /// usable lifetime never expires.
    pub(super) fn new(access: &str, refresh: Option<&str>, issued: Timestamp, lifetime_seconds: Option<f64>) -> Self {
        let mut tokens = Self {
            access: access.to_owned(),
            refresh: refresh.map(str::to_owned),
            renew_at: Timestamp::MAX,
            expires_at: Timestamp::MAX,
        };
        if let Some(lifetime) = lifetime_seconds
            && lifetime > 0.0
        {
            let lead = (lifetime / 4.0).min(MAX_RENEWAL_LEAD_SECONDS);
            tokens.renew_at = add_seconds(issued, lifetime - lead);
            tokens.expires_at = add_seconds(issued, lifetime);
        }
        tokens
    }

    pub(super) fn has_expired(&self) -> bool {
        Timestamp::now() >= self.expires_at
    }

    pub(super) fn is_due_for_renewal(&self) -> bool {
        Timestamp::now() >= self.renew_at
    }
}

fn add_seconds(time: Timestamp, seconds: f64) -> Timestamp {
    SignedDuration::try_from_secs_f64(seconds).and_then(|duration| time.checked_add(duration)).unwrap_or(Timestamp::MAX)
}

pub(super) fn merge_scopes(first: &[String], second: &[String]) -> Vec<String> {
    let added = second.iter().filter(|scope| !first.contains(scope));
    first.iter().chain(added).take(MAX_SCOPES).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renewal_time(lifetime_seconds: Option<f64>) -> Timestamp {
        Tokens::new("token", None, Timestamp::UNIX_EPOCH, lifetime_seconds).renew_at
    }

    #[test]
    fn a_token_is_renewed_in_its_last_quarter_or_its_last_five_minutes() {
        assert_eq!([60.0, 3600.0].map(|lifetime| renewal_time(Some(lifetime)).as_second()), [45, 3300]);
    }

    #[test]
    fn a_token_without_a_usable_lifetime_is_never_renewed() {
        assert_eq!([None, Some(0.0), Some(f64::NAN), Some(1e300)].map(renewal_time), [Timestamp::MAX; 4]);
    }

    #[test]
    fn a_scope_is_asked_for_once_and_none_past_the_hundredth() {
        let scopes = Vec::from_iter((0..101).map(|number| number.to_string()));
        assert_eq!(merge_scopes(&scopes[..60], &scopes[40..]), scopes[..100]);
    }
}
