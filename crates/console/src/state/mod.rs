//! What the console remembers from one request to the next.

pub(crate) mod audit_check;
pub(crate) mod call_stats;
pub(crate) mod sessions;
mod upstream_logins;

use std::sync::Arc;

use axum::http::{HeaderMap, header};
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
        // Another program's cookie on this host need not be ASCII.
        let cookies = String::from_utf8_lossy(headers.get(header::COOKIE)?.as_bytes());
        let cookies = cookies.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        cookies.filter(|(name, _)| *name == self.cookie_name()).find_map(|(_, value)| self.sessions.find(value))
    }
}
