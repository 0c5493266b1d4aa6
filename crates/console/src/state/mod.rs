//! What the console remembers from one request to the next.

pub(crate) mod audit_check;
pub(crate) mod call_stats;
pub(crate) mod sessions;
mod upstream_logins;

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use cookie::Cookie;
use guichet_admin::RuntimeAdmin;
use guichet_core::network::domain::Host;
use tokio_util::sync::CancellationToken;

use self::{
    audit_check::AuditChecker,
    call_stats::CallStatsCache,
    sessions::{Session, Sessions},
    upstream_logins::PendingLogins,
};

pub(crate) struct ConsoleState {
    pub(crate) admin: RuntimeAdmin,
    /// The console may be reached under these names, besides loopback.
    pub(crate) hosts: Vec<Host>,
    pub(crate) sessions: Sessions,
    pub(crate) upstream_logins: PendingLogins,
    pub(crate) audit_checker: Arc<AuditChecker>,
    pub(crate) call_stats: CallStatsCache,
    pub(crate) closing: CancellationToken,
}

impl ConsoleState {
    pub(crate) fn new(admin: RuntimeAdmin, hosts: Vec<Host>, closing: CancellationToken) -> Self {
        Self {
            admin,
            hosts,
            sessions: Sessions::default(),
            upstream_logins: PendingLogins::default(),
            audit_checker: Arc::default(),
            call_stats: CallStatsCache::default(),
            closing,
        }
    }

    /// The name has the port in it, because cookies know no ports and a machine may have several consoles.
    pub(crate) fn cookie_name(&self) -> String {
        format!("guichet_{}", self.admin.console_port())
    }

    pub(crate) fn find_session(&self, headers: &HeaderMap) -> Option<Session> {
        let values = cookie_values(headers.get(header::COOKIE)?.as_bytes(), &self.cookie_name());
        values.iter().find_map(|value| self.sessions.find(value))
    }
}

/// Other programs on this host set cookies too. Theirs need not be ASCII or well formed, and may have our name.
fn cookie_values(header: &[u8], name: &str) -> Vec<String> {
    let cookies = Cookie::split_parse(String::from_utf8_lossy(header)).flatten();
    cookies.filter(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_cookie_is_found_among_those_of_other_programs() {
        let header = b"theme=caf\xe9; broken; guichet_1=planted; guichet_10=other;guichet_1=ours";
        assert_eq!(cookie_values(header, "guichet_1"), ["planted", "ours"]);
    }
}
