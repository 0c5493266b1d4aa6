//! The shape and the defaults of `guichet.toml`.

pub mod custom_tool;
pub mod grant;
pub mod powershell;
pub mod project;
pub mod rule;
pub mod upstream;
pub mod webhook;

use std::{collections::BTreeMap, net::IpAddr, num::NonZeroU32, path::PathBuf, time::Duration};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{
    ability::Ability,
    names::{AgentName, ProjectName},
    settings::{
        grant::Grant,
        powershell::Mode,
        rule::Rule,
        upstream::{Address, Ask, Auth, HeaderText, Stdio, Transport},
        webhook::Webhook,
    },
};

/// The official clients give up after 60 s, progress or not.
const REPLY_TIMEOUT: Duration = Duration::from_secs(55);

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
    /// From the environment.
    #[serde(skip)]
    pub opens_workspace_to_widget: bool,
}

impl Settings {
    pub fn server(&self, name: &str) -> &ServerSettings {
        static DEFAULT: ServerSettings = ServerSettings::DEFAULT;
        self.servers.get(name).unwrap_or(&DEFAULT)
    }

    /// How soon a call to `server` is answered, even if only to say that it still runs. An operator who has set longer
    /// times has a client that waits longer.
    pub fn reply_timeout(&self, server: &str) -> Option<Duration> {
        let has_longer_times = self.approvals.wait_seconds > ApprovalSettings::default().wait_seconds
            || self.server(server).call_timeout() > ServerSettings::DEFAULT.call_timeout();
        match self.limits.reply_seconds {
            Some(0) => None,
            Some(seconds) => Some(Duration::from_secs(seconds.into())),
            None if has_longer_times => None,
            None => Some(REPLY_TIMEOUT),
        }
    }

    /// How long a conversation may go without a call before the operator's answers end, as its tabs do.
    pub fn conversation_idle(&self) -> Duration {
        self.server("browser").idle()
    }

    /// Whether the project has the agent `local`, as it does until it declares others and not that one.
    pub fn has_local(&self) -> bool {
        self.agents.is_empty() || self.agents.contains_key(&AgentName::local())
    }

    pub fn upstreams(&self) -> impl Iterator<Item = (&str, &ServerSettings)> {
        self.servers.iter().filter(|(_, server)| server.url.is_some()).map(|(name, server)| (name.as_str(), server))
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalSettings {
    pub wait_seconds: u32,
    /// Whether a client that offers URL elicitation is sent to the console.
    pub elicit: bool,
    pub webhook: Option<Webhook>,
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        // The official clients give up after 60 s, progress or not.
        Self { wait_seconds: 50, elicit: true, webhook: None }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSettings {
    pub strict: bool,
    pub allow_private: Vec<AddressRange>,
}

/// A range in CIDR notation, or one address.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct AddressRange(pub IpNet);

impl TryFrom<String> for AddressRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| format!("{text:?} is not an address range. Write one such as \"10.1.0.0/16\"."))
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// For each agent. 0 is no limit.
    pub calls_per_minute: u32,
    pub result_chars: NonZeroU32,
    /// How much the project may store in all, in MiB.
    pub storage_mb: NonZeroU32,
    /// See [`Settings::reply_timeout`]. 0 is no limit.
    pub reply_seconds: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { calls_per_minute: 0, result_chars: positive(24_000), storage_mb: positive(20_480), reply_seconds: None }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    /// The project's ceiling. Absent: every tool, later ones too.
    pub tools: Option<Vec<String>>,
    pub fence: bool,
    pub call_timeout_seconds: NonZeroU32,
    /// How long the server keeps what it holds for a conversation that makes no call.
    pub idle_seconds: Option<NonZeroU32>,
    /// How much each conversation may store, in MiB. It and the next five are for `workspace`.
    pub quota_mb: NonZeroU32,
    /// Of a run that asks for none.
    pub timeout_seconds: NonZeroU32,
    pub max_timeout_seconds: NonZeroU32,
    pub max_processes: NonZeroU32,
    pub memory_mb: NonZeroU32,
    pub output_kb: NonZeroU32,
    /// It and the next are for `powershell`.
    pub mode: Mode,
    pub settings: Option<PathBuf>,
    /// How long a server may go without a call before it is probed. 0 is never.
    pub health_interval_seconds: u32,
    /// It makes the server an upstream. The keys that follow are for those alone.
    pub url: Option<Address>,
    pub transport: Transport,
    /// Whether the revision without sessions is tried first.
    pub stateless: bool,
    pub auth: Auth,
    pub headers: BTreeMap<String, HeaderText>,
    /// Absent: the server's name and two underscores.
    pub prefix: Option<String>,
    pub ask: Ask,
    pub connect_timeout_seconds: NonZeroU32,
    /// Whether it may ask the agent's model for a completion.
    pub sampling: bool,
    /// Whether it may ask the agent's client for its folders.
    pub roots: bool,
    command: Option<Stdio>,
    args: Option<Stdio>,
}

impl ServerSettings {
    const DEFAULT: Self = Self {
        tools: None,
        fence: true,
        call_timeout_seconds: positive(60),
        idle_seconds: None,
        quota_mb: positive(1024),
        timeout_seconds: positive(30),
        max_timeout_seconds: positive(120),
        max_processes: positive(256),
        memory_mb: positive(1024),
        output_kb: positive(256),
        mode: Mode::Sandbox,
        settings: None,
        health_interval_seconds: 600,
        url: None,
        transport: Transport::Http,
        stateless: true,
        auth: Auth::None,
        headers: BTreeMap::new(),
        prefix: None,
        ask: Ask::Writes,
        connect_timeout_seconds: positive(10),
        sampling: false,
        roots: false,
        command: None,
        args: None,
    };

    pub const UPSTREAM_KEYS: [&str; 10] = [
        "url",
        "transport",
        "stateless",
        "auth",
        "headers",
        "prefix",
        "ask",
        "connect_timeout_seconds",
        "sampling",
        "roots",
    ];

    /// The keys that one built-in server alone takes.
    pub const OWN_KEYS: [(&str, &[&str]); 2] = [
        (
            "workspace",
            &["quota_mb", "timeout_seconds", "max_timeout_seconds", "max_processes", "memory_mb", "output_kb"],
        ),
        ("powershell", &["mode", "settings"]),
    ];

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

    pub fn idle(&self) -> Duration {
        Duration::from_secs(self.idle_seconds.map_or(1800, NonZeroU32::get).into())
    }
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub surface: Surface,
    /// False for a program: typed results, no fence, no spill.
    pub fence: bool,
    /// By server. Absent: `local` keeps its defaults, and any other agent has nothing.
    pub grants: Option<BTreeMap<String, Grant>>,
}

impl AgentSettings {
    pub const DEFAULT: Self = Self { surface: Surface::Api, fence: true, grants: None };
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Where an agent's messages come from. `Widget` faces the public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Surface {
    Api,
    Studio,
    Slack,
    Widget,
}

const fn positive(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("a positive default")
}
