//! Remembers the OAuth sign-ins that were begun in the console, until their browser comes back.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use guichet_admin::servers::OAuthLogin;
use guichet_core::names::ProjectName;
use parking_lot::Mutex;

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct PendingLogins {
    by_state: Mutex<HashMap<String, PendingLogin>>,
}

pub(crate) struct PendingLogin {
    pub(crate) project: ProjectName,
    began: Instant,
    /// Dropping this calls the sign-in off.
    _login: OAuthLogin,
}

impl PendingLogin {
    fn is_current(&self) -> bool {
        self.began.elapsed() < SIGN_IN_TIMEOUT
    }
}

impl PendingLogins {
    pub(crate) fn insert(&self, project: ProjectName, login: OAuthLogin) {
        let state = state_in(login.url.query().unwrap_or_default());
        let mut by_state = self.by_state.lock();
        by_state.retain(|_, pending| pending.is_current());
        by_state.insert(state, PendingLogin { project, began: Instant::now(), _login: login });
    }

    /// Takes out the sign-in that a callback with this query belongs to.
    pub(crate) fn take(&self, query: &str) -> Option<PendingLogin> {
        self.by_state.lock().remove(&state_in(query)).filter(PendingLogin::is_current)
    }
}

fn state_in(query: &str) -> String {
    let states = url::form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "state");
    states.last().map(|(_, state)| state.into_owned()).unwrap_or_default()
}
