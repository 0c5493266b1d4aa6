//! Defines a `[servers.NAME]` table of `guichet.toml`, which serves both built-in servers and upstreams.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, time::Duration};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    limits::non_zero,
    powershell::Mode,
    upstream::{Auth, HeaderText, Stdio, Transport, UpstreamApprovalMode, UpstreamUrl},
};
use crate::ability::Ability;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    /// The project's ceiling. Without one, the project may use every tool, even those that are discovered later.
    pub tools: Option<Vec<String>>,
    pub fence: bool,
    pub call_timeout_seconds: NonZeroU32,
    /// The server keeps what it holds for a conversation this long after its last call.
    pub idle_seconds: Option<NonZeroU32>,

    // Only `workspace` takes the next six keys.
    /// Limits how much each conversation stores, in MiB.
    pub quota_mb: NonZeroU32,
    /// A run that asks for no time-out gets this one.
    pub timeout_seconds: NonZeroU32,
    pub max_timeout_seconds: NonZeroU32,
    pub max_processes: NonZeroU32,
    pub memory_mb: NonZeroU32,
    pub output_kb: NonZeroU32,

    // Only `powershell` takes the next two keys.
    pub mode: Mode,
    pub settings: Option<PathBuf>,

    /// A server that has had no call for this long is probed. 0 means never.
    pub health_interval_seconds: u32,

    /// A server that has a URL, or that names a local server of the home's, is an upstream. Only an upstream takes the
    /// keys that follow.
    pub url: Option<UpstreamUrl>,
    pub local: Option<String>,
    /// No agent gets a tool whose name fits one of these patterns, whatever the ceiling and the grants say.
    pub blocked_tools: Vec<String>,
    pub transport: Transport,
    /// Whether the revision without sessions is tried first.
    pub stateless: bool,
    pub auth: Auth,
    pub headers: BTreeMap<String, HeaderText>,
    /// Goes before each tool's name. The default is the server's name and two underscores.
    pub prefix: Option<String>,
    pub ask: UpstreamApprovalMode,
    pub connect_timeout_seconds: NonZeroU32,
    /// Whether the upstream may ask the agent's model for a completion.
    pub sampling: bool,
    /// Whether the upstream may ask the agent's client for its folders.
    pub roots: bool,
    /// Whether a local server is sent a call that cannot be repeated while it has others. A crash then costs them all.
    pub parallel_writes: bool,

    // These two keys are known only so that they can be refused with the reason.
    command: Option<Stdio>,
    args: Option<Stdio>,
}

impl ServerSettings {
    pub(super) const DEFAULT: Self = Self {
        tools: None,
        fence: true,
        call_timeout_seconds: non_zero(60),
        idle_seconds: None,
        quota_mb: non_zero(1024),
        timeout_seconds: non_zero(30),
        max_timeout_seconds: non_zero(120),
        max_processes: non_zero(256),
        memory_mb: non_zero(1024),
        output_kb: non_zero(256),
        mode: Mode::Sandbox,
        settings: None,
        health_interval_seconds: 600,
        url: None,
        local: None,
        blocked_tools: Vec::new(),
        transport: Transport::Http,
        stateless: true,
        auth: Auth::None,
        headers: BTreeMap::new(),
        prefix: None,
        ask: UpstreamApprovalMode::Writes,
        connect_timeout_seconds: non_zero(10),
        sampling: false,
        roots: false,
        parallel_writes: false,
        command: None,
        args: None,
    };

    /// Lists the keys that only an upstream takes.
    pub const UPSTREAM_KEYS: [&str; 13] = [
        "url",
        "local",
        "blocked_tools",
        "transport",
        "stateless",
        "auth",
        "headers",
        "prefix",
        "ask",
        "connect_timeout_seconds",
        "sampling",
        "roots",
        "parallel_writes",
    ];

    /// Lists the keys that only an upstream with a URL takes.
    pub const REMOTE_KEYS: [&str; 5] = ["url", "transport", "stateless", "auth", "headers"];

    /// Lists, by server, the keys that only one built-in server takes.
    pub const BUILTIN_SERVER_KEYS: [(&str, &[&str]); 2] = [
        (
            "workspace",
            &["quota_mb", "timeout_seconds", "max_timeout_seconds", "max_processes", "memory_mb", "output_kb"],
        ),
        ("powershell", &["mode", "settings"]),
    ];

    pub fn is_upstream(&self) -> bool {
        self.url.is_some() || self.local.is_some()
    }

    /// Whether `blocked_tools` names the upstream's tool. Letter case does not count, and `_` also stands for a
    /// character that clients replace with it, so that no spelling slips by.
    pub fn blocks(&self, tool: &str) -> bool {
        self.blocked_tools.iter().any(|pattern| {
            let pattern = WildMatch::new_case_insensitive(pattern);
            pattern.matches(tool) || pattern.matches(&as_clients_spell(tool))
        })
    }

    /// Whether the upstream may use that ability of the agent's client.
    pub fn may_ask_for(&self, ability: Ability) -> bool {
        match ability {
            Ability::Elicitation => true,
            Ability::Sampling => self.sampling,
            Ability::Roots => self.roots,
        }
    }

    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.connect_timeout_seconds.get().into())
    }

    pub fn call_timeout(&self) -> Duration {
        Duration::from_secs(self.call_timeout_seconds.get().into())
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_seconds.map_or(DEFAULT_IDLE_TIMEOUT, |seconds| Duration::from_secs(seconds.get().into()))
    }
}

/// Returns the name of a server or a tool as clients spell it for a model.
pub fn as_clients_spell(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}
