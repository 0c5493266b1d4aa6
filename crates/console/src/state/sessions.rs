//! The console's own sessions. A link that works once gives one, which lasts a week or until the server stops.

use std::{collections::HashMap, time::Duration};

use blake3::{Hash, hash};
use guichet_admin::random;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::href::Href;

const LINK_TTL: Duration = Duration::from_secs(600);
pub(crate) const SESSION_TTL: Duration = Duration::from_secs(7 * 24 * 3600);
const LINK_CODE_LENGTH: usize = 32;
const CREDENTIAL_LENGTH: usize = 40;

/// Each link and session is found by the hash of its secret, so that the time of a look-up tells nothing.
#[derive(Default)]
pub(crate) struct Sessions {
    links: Mutex<HashMap<Hash, SignInLink>>,
    open: Mutex<HashMap<Hash, Session>>,
}

struct SignInLink {
    created: Instant,
    page: Href,
    audience: LinkAudience,
}

/// Says who may sign in with a link.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LinkAudience {
    Anyone,
    /// Only the user who runs Guichet may. A link in a program's arguments needs this, since every user can read those.
    Owner,
}

#[derive(Clone)]
pub(crate) struct Session {
    key: Hash,
    ticket: Hash,
    expires: Instant,
    signed_out: CancellationToken,
}

/// What a browser is given when it signs in.
pub(crate) struct Credentials {
    pub(crate) cookie: String,
    /// The script sends the key in a header.
    pub(crate) key: String,
    /// The ticket goes in the addresses of pictures, downloads and streams, which are loaded without that header.
    pub(crate) ticket: String,
}

impl Session {
    pub(crate) fn has_ticket(&self, ticket: &str) -> bool {
        hash(ticket.as_bytes()) == self.ticket
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        hash(key.as_bytes()) == self.key
    }

    pub(crate) fn end(&self) {
        self.signed_out.cancel();
    }

    /// Returns when the operator signs out, or the session expires.
    pub(crate) async fn ended(self) {
        self.signed_out.run_until_cancelled(sleep_until(self.expires)).await;
    }
}

impl SignInLink {
    fn is_current(&self) -> bool {
        self.created.elapsed() < LINK_TTL
    }
}

impl Sessions {
    /// Returns the code of a new link that leads to `page`.
    pub(crate) fn create_link(&self, page: Href, audience: LinkAudience) -> String {
        let code = random::name::<LINK_CODE_LENGTH>();
        let mut links = self.links.lock();
        links.retain(|_, link| link.is_current());
        links.insert(hash(code.as_bytes()), SignInLink { created: Instant::now(), page, audience });
        code
    }

    /// Uses a link up, and returns its page. Somebody who may not use a link does not use it up either.
    pub(crate) fn redeem_link(&self, code: &str, is_owner: bool) -> Option<Href> {
        let mut links = self.links.lock();
        let code = hash(code.as_bytes());
        if links.get(&code)?.audience == LinkAudience::Owner && !is_owner {
            return None;
        }
        let link = links.remove(&code)?;
        if link.is_current() { Some(link.page) } else { None }
    }

    pub(crate) fn begin(&self) -> Credentials {
        let new_secret = random::name::<CREDENTIAL_LENGTH>;
        let credentials = Credentials { cookie: new_secret(), key: new_secret(), ticket: new_secret() };
        let session = Session {
            key: hash(credentials.key.as_bytes()),
            ticket: hash(credentials.ticket.as_bytes()),
            expires: Instant::now() + SESSION_TTL,
            signed_out: CancellationToken::new(),
        };
        self.open.lock().insert(hash(credentials.cookie.as_bytes()), session);
        credentials
    }

    pub(super) fn find(&self, cookie: &str) -> Option<Session> {
        let mut open = self.open.lock();
        open.retain(|_, session| session.expires > Instant::now() && !session.signed_out.is_cancelled());
        open.get(&hash(cookie.as_bytes())).cloned()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_link_works_once() {
        let sessions = Sessions::default();
        let code = sessions.create_link(Href::new("/"), LinkAudience::Anyone);
        assert!(sessions.redeem_link(&code, false).is_some());
        assert!(sessions.redeem_link(&code, false).is_none());
    }

    #[test]
    fn another_user_cannot_use_up_the_owners_link() {
        let sessions = Sessions::default();
        let code = sessions.create_link(Href::new("/"), LinkAudience::Owner);
        assert!(sessions.redeem_link(&code, false).is_none());
        assert!(sessions.redeem_link(&code, true).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_link_lasts_ten_minutes() {
        let sessions = Sessions::default();
        let early = sessions.create_link(Href::new("/"), LinkAudience::Anyone);
        let late = sessions.create_link(Href::new("/"), LinkAudience::Anyone);
        advance(599 * SECOND).await;
        assert!(sessions.redeem_link(&early, false).is_some());
        advance(SECOND).await;
        assert!(sessions.redeem_link(&late, false).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_session_lasts_a_week() {
        let sessions = Sessions::default();
        let cookie = sessions.begin().cookie;
        advance(SESSION_TTL - SECOND).await;
        assert!(sessions.find(&cookie).is_some());
        advance(SECOND).await;
        assert!(sessions.find(&cookie).is_none());
    }
}
