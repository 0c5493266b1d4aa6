//! Decides which tools an agent may use: the project's ceiling, then the agent's grant.

use std::collections::BTreeMap;

use crate::{
    names::{AgentName, ProfileName, UserName},
    settings::{
        AgentSettings, Settings, Surface,
        grant::{Grant, MediaPolicy},
    },
    spec::{Audience, ToolSpec},
};

/// Proves that an agent may use a tool, and holds the terms on which it gets the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    pub reader: Reader,
    pub media: MediaPolicy,
}

/// Says who reads the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    Model,
    /// A program gets typed values, with no fence and no spill.
    Program,
}

/// An agent, and the end user for whom it works.
#[derive(Clone, Copy)]
pub struct Principal<'a> {
    pub agent: &'a AgentName,
    pub user: Option<&'a UserName>,
}

/// Gives the terms on which a caller may use `tool`, or `None` if it may not.
pub fn access(settings: &Settings, who: Principal<'_>, tool: &ToolSpec) -> Option<Access> {
    match tool.policy.audience {
        Audience::FileTransfer if !may_transfer_files(settings, who) => None,
        Audience::FileTransfer | Audience::HeldSend => {
            Some(Access { reader: Reader::Program, media: MediaPolicy::Off })
        }
        _ if !is_within_ceiling(settings, tool) => None,
        _ if *who.agent == AgentName::operator() => {
            Some(Access { reader: Reader::Program, media: MediaPolicy::Inline })
        }
        _ => access_by_grant(settings, who, tool),
    }
}

/// Whether the project lets any agent have the tool.
pub fn is_within_ceiling(settings: &Settings, tool: &ToolSpec) -> bool {
    let server = settings.server(&tool.server);
    let is_withheld =
        tool.upstream.as_ref().is_some_and(|foreign| !server.is_upstream() || server.blocks(&foreign.name));
    list_allows(server.tools.as_deref(), tool) && !is_withheld
}

/// Whether the list of a ceiling or a grant allows `tool`. An absent list allows every tool.
fn list_allows(names: Option<&[String]>, tool: &ToolSpec) -> bool {
    names.is_none_or(|names| names.iter().any(|name| tool.is_listed_as(name)))
}

fn access_by_grant(settings: &Settings, who: Principal<'_>, tool: &ToolSpec) -> Option<Access> {
    let agent_settings = find_agent(settings, who.agent)?;
    match tool.policy.audience {
        Audience::NotThePublic if agent_settings.surface == Surface::Widget => return None,
        Audience::Identified if !has_workspace(settings, who) => return None,
        _ => {}
    }
    let grant = find_grant(who.agent, agent_settings, tool)?;
    if !list_allows(grant.tools.as_deref(), tool) {
        return None;
    }
    let reader = if agent_settings.fence { Reader::Model } else { Reader::Program };
    let default_media = if tool.upstream.is_some() { MediaPolicy::Off } else { MediaPolicy::Inline };
    Some(Access { reader, media: grant.media.unwrap_or(default_media) })
}

/// Finds an agent's settings. A project that declares no agents has `local`, with the defaults.
fn find_agent<'a>(settings: &'a Settings, agent: &AgentName) -> Option<&'a AgentSettings> {
    static UNDECLARED_LOCAL: AgentSettings = AgentSettings::DEFAULT;
    if settings.agents.is_empty() && *agent == AgentName::local() {
        return Some(&UNDECLARED_LOCAL);
    }
    settings.agents.get(agent)
}

/// Finds the grant that applies to `tool`, whether it is written or implied.
fn find_grant<'a>(agent: &AgentName, agent_settings: &'a AgentSettings, tool: &ToolSpec) -> Option<&'a Grant> {
    static UNRESTRICTED: Grant = Grant { tools: None, media: None, profiles: None };
    let grants = agent_settings.grants.as_ref();
    let has_defaults = agent_settings.has_defaults(agent);
    if tool.policy.audience == Audience::AnyGrantedAgent {
        let has_any_grant = has_defaults || grants.is_some_and(|grants| grants.values().any(Grant::has_tools));
        return if has_any_grant { Some(&UNRESTRICTED) } else { None };
    }
    match grants.and_then(|grants| grants.get(&tool.server)) {
        None if has_defaults && !tool.policy.is_off_until_granted => Some(&UNRESTRICTED),
        written => written,
    }
}

/// Finds the grant for `server` that the file spells out.
fn written_grant<'a>(settings: &'a Settings, agent: &AgentName, server: &str) -> Option<&'a Grant> {
    settings.agents.get(agent)?.grants.as_ref()?.get(server)
}

fn faces_the_public(settings: &Settings, agent: &AgentName) -> bool {
    settings.agents.get(agent).is_some_and(|declared| declared.surface == Surface::Widget)
}

/// Says what `agent` now gets of each upstream's media. A script keeps to that for as long as it runs.
pub fn media_policies(settings: &Settings, agent: &AgentName) -> BTreeMap<String, MediaPolicy> {
    let policy_for = |server: &str| {
        if *agent == AgentName::operator() {
            return Some(MediaPolicy::Inline);
        }
        written_grant(settings, agent, server)?.media
    };
    settings.upstreams().filter_map(|(server, _)| Some((server.to_owned(), policy_for(server)?))).collect()
}

pub fn may_use_profile(settings: &Settings, agent: &AgentName, profile: &ProfileName) -> bool {
    if faces_the_public(settings, agent) {
        return false;
    }
    match written_grant(settings, agent, "browser").and_then(|grant| grant.profiles.as_ref()) {
        Some(profiles) => profiles.contains(profile),
        None => *agent == AgentName::local() || *agent == AgentName::operator(),
    }
}

/// Whether the caller gets a workspace. On every surface but `widget` it does, since the token says who the user is.
pub fn has_workspace(settings: &Settings, who: Principal<'_>) -> bool {
    !faces_the_public(settings, who.agent) || (settings.opens_workspace_to_widget && who.user.is_some())
}

/// An agent that has only the browser still needs files to upload, and has downloads to hand over.
fn may_transfer_files(settings: &Settings, who: Principal<'_>) -> bool {
    if !has_workspace(settings, who) {
        return false;
    }
    let is_granted = |server| written_grant(settings, who.agent, server).is_some_and(Grant::has_tools);
    let agent_settings = settings.agents.get(who.agent).unwrap_or(&AgentSettings::DEFAULT);
    agent_settings.has_defaults(who.agent) || is_granted("workspace") || is_granted("browser")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::spec::ToolPolicy;

    fn granted(settings: Value, agent: &str) -> Vec<&'static str> {
        let settings = serde_json::from_value(settings).unwrap();
        let tools = [
            ("browser", "click", ToolPolicy::ACTS),
            ("browser", "get_text", ToolPolicy::READS),
            ("browser", "evaluate", ToolPolicy::ACTS.audience(Audience::NotThePublic)),
            ("results", "read_tool_result", ToolPolicy::READS.audience(Audience::AnyGrantedAgent)),
        ];
        let may_use = |(server, name, policy)| {
            access(
                &settings,
                Principal { agent: &agent.parse().unwrap(), user: None },
                &ToolSpec::bare(server, name, policy),
            )
            .map(|_| name)
        };
        tools.into_iter().filter_map(may_use).collect()
    }

    const ALL: [&str; 4] = ["click", "get_text", "evaluate", "read_tool_result"];
    const NONE: [&str; 0] = [];

    #[test]
    fn local_has_everything_until_agents_or_its_own_grants_are_declared() {
        assert_eq!(granted(json!({}), "local"), ALL);
        assert_eq!(granted(json!({ "agents": { "local": {}, "support": {} } }), "local"), ALL);
        assert_eq!(granted(json!({ "agents": { "support": {} } }), "local"), NONE);
        assert_eq!(granted(json!({ "agents": { "local": { "grants": {} } } }), "local"), NONE);
    }

    #[test]
    fn only_local_can_keep_the_defaults_beside_its_grants() {
        let agent = json!({"defaults": true, "grants": {"data": {}}});
        let settings = json!({"agents": {"local": agent, "support": agent}});
        assert_eq!(granted(settings.clone(), "local"), ALL);
        assert_eq!(granted(settings, "support"), ["read_tool_result"]);
    }

    #[test]
    fn a_named_agent_starts_with_nothing() {
        assert_eq!(granted(json!({ "agents": { "support": {} } }), "support"), NONE);
        assert_eq!(granted(json!({}), "support"), NONE);
    }

    #[test]
    fn a_tool_needs_both_the_ceiling_and_the_grant() {
        let settings = json!({
            "servers": { "browser": { "tools": ["GetText", "evaluate"] } },
            "agents": { "support": { "grants": { "browser": { "tools": ["click", "get-text"] } } } },
        });
        assert_eq!(granted(settings.clone(), "support"), ["get_text", "read_tool_result"]);
        assert_eq!(granted(settings, "operator"), ["get_text", "evaluate", "read_tool_result"]);
    }

    #[test]
    fn a_widget_agent_loses_the_risky_tools() {
        let settings = json!({ "agents": { "chat": { "surface": "widget", "grants": { "browser": {} } } } });
        assert_eq!(granted(settings, "chat"), ["click", "get_text", "read_tool_result"]);
    }

    fn three_agents() -> Settings {
        let agents = json!({
            "shopper": { "grants": { "browser": { "profiles": ["shop"] } } },
            "chat": { "surface": "widget", "grants": { "browser": { "profiles": ["shop"] } } },
            "clerk": { "grants": { "store": {} } },
        });
        serde_json::from_value(json!({ "agents": agents })).unwrap()
    }

    #[test]
    fn a_named_agent_gets_only_the_profiles_that_it_lists_and_a_widget_none() {
        let cases = [
            ("local", "bank", true),
            ("shopper", "shop", true),
            ("shopper", "bank", false),
            ("clerk", "shop", false),
            ("chat", "shop", false),
        ];
        for (agent, profile, expected) in cases {
            let may_use = may_use_profile(&three_agents(), &agent.parse().unwrap(), &profile.parse().unwrap());
            assert_eq!(may_use, expected, "{agent} and {profile}");
        }
    }

    #[test]
    fn files_are_transferred_only_for_an_agent_that_has_files() {
        let tool = ToolSpec::bare("workspace", "put_file", ToolPolicy::ACTS.audience(Audience::FileTransfer));
        let may_transfer = |agent: &str| {
            access(&three_agents(), Principal { agent: &agent.parse().unwrap(), user: None }, &tool).is_some()
        };
        assert_eq!(["shopper", "clerk", "chat"].map(may_transfer), [true, false, false]);
    }
}
