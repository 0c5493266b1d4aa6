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

/// Proof that an agent may use a tool, with the terms on which it gets the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    pub reader: Reader,
    pub media: MediaPolicy,
}

/// Who reads the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    Model,
    /// Gets typed values, with no fence and no spill.
    Program,
}

#[derive(Clone, Copy)]
pub struct Who<'a> {
    pub agent: &'a AgentName,
    pub user: Option<&'a UserName>,
}

/// The terms on which a caller may use `tool`, if it may.
pub fn access(settings: &Settings, who @ Who { agent, .. }: Who<'_>, tool: &ToolSpec) -> Option<Access> {
    let lists = |tools: &Option<Vec<String>>| {
        tools.as_ref().is_none_or(|tools| tools.iter().any(|name| tool.is_listed_as(name)))
    };
    if tool.policy.audience == Audience::FileTransfer {
        return may_transfer_files(settings, who)
            .then_some(Access { reader: Reader::Program, media: MediaPolicy::Off });
    }
    if tool.policy.audience == Audience::HeldSend {
        return Some(Access { reader: Reader::Program, media: MediaPolicy::Off });
    }
    let server = settings.server(&tool.server);
    if !lists(&server.tools) || tool.foreign.is_some() && server.url.is_none() {
        return None;
    }
    if *agent == AgentName::operator() {
        return Some(Access { reader: Reader::Program, media: MediaPolicy::Inline });
    }

    let is_local = *agent == AgentName::local();
    let undeclared = AgentSettings::DEFAULT;
    let declared = settings.agents.get(agent).or((is_local && settings.agents.is_empty()).then_some(&undeclared))?;
    let everything = Grant::default();
    let grant = match (&declared.grants, tool.policy.audience) {
        (_, Audience::NotThePublic) if declared.surface == Surface::Widget => return None,
        (_, Audience::Identified) if !has_workspace(settings, who) => return None,
        (None, _) => (is_local && !tool.policy.is_off_until_granted).then_some(&everything)?,
        (Some(grants), Audience::AnyGrantedAgent) => (!grants.is_empty()).then_some(&everything)?,
        (Some(grants), _) => grants.get(&tool.server)?,
    };
    lists(&grant.tools).then_some(Access {
        reader: if declared.fence { Reader::Model } else { Reader::Program },
        media: grant.media.unwrap_or(if tool.foreign.is_some() { MediaPolicy::Off } else { MediaPolicy::Inline }),
    })
}

/// What `agent` gets of each upstream's media now. A script keeps to that for as long as it runs.
pub fn media_policies(settings: &Settings, agent: &AgentName) -> BTreeMap<String, MediaPolicy> {
    let policy = |server: &str| {
        if *agent == AgentName::operator() {
            Some(MediaPolicy::Inline)
        } else {
            settings.agents.get(agent)?.grants.as_ref()?.get(server)?.media
        }
    };
    settings.upstreams().filter_map(|(server, _)| Some((server.to_owned(), policy(server)?))).collect()
}

pub fn may_use_profile(settings: &Settings, agent: &AgentName, profile: &ProfileName) -> bool {
    let declared = settings.agents.get(agent);
    let listed = declared.and_then(|declared| declared.grants.as_ref()?.get("browser")?.profiles.as_ref());
    match listed {
        _ if declared.is_some_and(|declared| declared.surface == Surface::Widget) => false,
        Some(listed) => listed.contains(profile),
        None => [AgentName::local(), AgentName::operator()].contains(agent),
    }
}

/// On every surface but `widget`, the token says who the user is.
pub fn has_workspace(settings: &Settings, Who { agent, user }: Who<'_>) -> bool {
    settings.agents.get(agent).is_none_or(|declared| declared.surface != Surface::Widget)
        || settings.opens_workspace_to_widget && user.is_some()
}

/// An agent that has only the browser still needs files to upload, and has downloads to hand over.
fn may_transfer_files(settings: &Settings, who @ Who { agent, .. }: Who<'_>) -> bool {
    match settings.agents.get(agent) {
        _ if !has_workspace(settings, who) => false,
        Some(AgentSettings { grants: Some(grants), .. }) => {
            ["workspace", "browser"].iter().any(|server| grants.contains_key(*server))
        }
        _ => *agent == AgentName::local(),
    }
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
            access(&settings, Who { agent: &agent.parse().unwrap(), user: None }, &ToolSpec::bare(server, name, policy))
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
}
