//! Defines the shape and the defaults of the operator's files. [`Settings`] is `guichet.toml`, with a module for each
//! of its tables, and [`project::Project`] is all the files of one project together.

mod agent;
mod approvals;
pub mod custom_tool;
pub mod grant;
mod limits;
pub mod local;
mod network;
pub mod powershell;
pub mod project;
pub mod rule;
mod server;
pub mod upstream;
pub mod webhook;

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use self::rule::Rule;
pub use self::{
    agent::{AgentSettings, Surface},
    approvals::ApprovalSettings,
    limits::Limits,
    network::{AddressRange, NetworkSettings},
    server::{ServerSettings, as_clients_spell},
};
use crate::names::{AgentName, ProjectName};

/// The official clients give up after 60 s, even on a call that reports progress.
const DEFAULT_REPLY_TIMEOUT: Duration = Duration::from_secs(55);

/// The contents of `guichet.toml`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub name: Option<ProjectName>,
    pub approvals: ApprovalSettings,
    pub rules: Vec<Rule>,
    pub network: NetworkSettings,
    pub limits: Limits,
    pub servers: BTreeMap<String, ServerSettings>,
    pub agents: BTreeMap<AgentName, AgentSettings>,
    /// Whether a named user on the `widget` surface gets a workspace. The environment sets this, and not the file.
    #[serde(skip)]
    pub opens_workspace_to_widget: bool,
}

impl Settings {
    /// Gives the settings of a server, or the defaults if the file has no table for it.
    pub fn server(&self, name: &str) -> &ServerSettings {
        static DEFAULT: ServerSettings = ServerSettings::DEFAULT;
        self.servers.get(name).unwrap_or(&DEFAULT)
    }

    /// Says how soon a call to `server` is answered, even if only to say that it still runs. There is no default limit
    /// once the operator has set longer times, since their client must then wait longer.
    pub fn reply_timeout(&self, server: &str) -> Option<Duration> {
        let has_longer_times = self.approvals.wait_seconds > ApprovalSettings::default().wait_seconds
            || self.server(server).call_timeout() > ServerSettings::DEFAULT.call_timeout();
        match self.limits.reply_seconds {
            Some(0) => None,
            Some(seconds) => Some(Duration::from_secs(seconds.into())),
            None if has_longer_times => None,
            None => Some(DEFAULT_REPLY_TIMEOUT),
        }
    }

    /// Says how long a conversation may go without a call before the operator's answers end, as its tabs do.
    pub fn conversation_idle_timeout(&self) -> Duration {
        self.server("browser").idle_timeout()
    }

    /// Whether the project has the agent `local`. It does unless it declares other agents and not that one.
    pub fn has_local(&self) -> bool {
        self.agents.is_empty() || self.agents.contains_key(&AgentName::local())
    }

    pub fn upstreams(&self) -> impl Iterator<Item = (&str, &ServerSettings)> {
        self.servers.iter().filter(|(_, server)| server.is_upstream()).map(|(name, server)| (name.as_str(), server))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reply_seconds(settings: Value) -> Option<u64> {
        let settings: Settings = serde_json::from_value(settings).unwrap();
        settings.reply_timeout("browser").map(|timeout| timeout.as_secs())
    }

    #[test]
    fn a_longer_wait_or_call_timeout_lifts_the_default_reply_timeout() {
        assert_eq!(reply_seconds(json!({})), Some(55));
        assert_eq!(reply_seconds(json!({"approvals": {"wait_seconds": 51}})), None);
        assert_eq!(reply_seconds(json!({"servers": {"browser": {"call_timeout_seconds": 61}}})), None);
        assert_eq!(reply_seconds(json!({"servers": {"other": {"call_timeout_seconds": 61}}})), Some(55));
    }

    #[test]
    fn a_reply_timeout_that_is_set_always_holds() {
        assert_eq!(reply_seconds(json!({"limits": {"reply_seconds": 9}, "approvals": {"wait_seconds": 51}})), Some(9));
        assert_eq!(reply_seconds(json!({"limits": {"reply_seconds": 0}})), None);
    }
}
