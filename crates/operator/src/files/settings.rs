//! `guichet.toml`.

use anyhow::{anyhow, bail};
use guichet_core::{
    names::AgentName,
    settings::{
        ServerSettings, Settings,
        rule::{Decision, Rule},
    },
    spec::ToolSpec,
};
use toml_edit::{Document, TableLike};

use super::{
    servers::{check_name, is_built_in},
    source::{Source, unknown},
};

/// The settings, and warnings about names that match nothing.
pub fn parse(source: &Source, tools: &[ToolSpec]) -> anyhow::Result<(Settings, Vec<String>)> {
    let settings: Settings = source.toml()?;
    let document = Document::parse(source.text.as_str())?;
    let at = |path: &[&str], what: String| source.at(offset_of(document.as_table(), path), what);
    let mut warnings = Vec::new();

    if settings.agents.contains_key(&AgentName::operator()) {
        bail!(at(
            &["agents", "operator"],
            "\"operator\" stands for you in the audit log. Give the agent another name.".into()
        ));
    }
    for (name, server) in &settings.servers {
        for (owner, keys) in ServerSettings::OWN_KEYS.into_iter().filter(|(owner, _)| owner != name) {
            if let Some(key) = keys.iter().find(|key| document["servers"][name].get(**key).is_some()) {
                bail!(at(&["servers", name, key], format!("{key} belongs under [servers.{owner}].")));
            }
        }
        let written = |key: &&&str| document["servers"][name].get(**key).is_some();
        match (&server.url, ServerSettings::UPSTREAM_KEYS.iter().find(written)) {
            (Some(_), _) => {
                check_name(name, tools).map_err(|error| anyhow!(at(&["servers", name], error.to_string())))?
            }
            (None, Some(key)) if is_built_in(name, tools) => {
                bail!(at(&["servers", name, key], format!("{name} is a built-in server, and takes no {key}.")))
            }
            (None, Some(_)) => bail!(at(&["servers", name], format!("The server {name} needs a url."))),
            (None, None) => {}
        }
    }
    let ceilings = settings.servers.iter().map(|(server, settings)| (vec!["servers", server], server, &settings.tools));
    let grants = settings.agents.iter().flat_map(|(agent, settings)| {
        let grants = settings.grants.iter().flatten();
        grants.map(|(server, grant)| (vec!["agents", agent.as_str(), "grants", server], server, &grant.tools))
    });
    for (path, server, listed) in ceilings.chain(grants) {
        let offered = || tools.iter().filter(|tool| tool.server == *server).map(|tool| tool.name.as_str());
        // What an upstream offers is known only from its discovery, which checks these names.
        if settings.server(server).url.is_some() {
            continue;
        }
        check_server(server, &settings, tools).map_err(|why| anyhow!(at(&path, why)))?;
        let is_unknown = |name: &&String| !tools.iter().any(|tool| tool.server == *server && tool.is_listed_as(name));
        warnings
            .extend(listed.iter().flatten().filter(is_unknown).map(|name| at(&path, unknown("tool", name, offered()))));
    }
    for (place, rule) in settings.rules.iter().enumerate() {
        let offset = document.get("rules").and_then(|rules| rules.get(place)?.span()).map(|span| span.start);
        warnings.extend(
            why_idle(rule, &settings, tools).map(|why| source.at(offset, format!("This rule matches nothing. {why}"))),
        );
    }
    Ok((settings, warnings))
}

pub(super) fn check_server(name: &str, settings: &Settings, tools: &[ToolSpec]) -> Result<(), String> {
    if is_built_in(name, tools) || settings.server(name).url.is_some() {
        return Ok(());
    }
    let known = tools.iter().map(|tool| tool.server.as_str()).chain(settings.upstreams().map(|(name, _)| name));
    Err(format!("{} A server that is not built in needs a url.", unknown("server", name, known)))
}

fn why_idle(rule: &Rule, settings: &Settings, tools: &[ToolSpec]) -> Option<String> {
    let may_be_its = |(name, server): (&str, &ServerSettings)| {
        let is_prefixed = rule.tool.starts_with(server.prefix.as_ref().unwrap_or(&format!("{name}__")));
        is_prefixed || rule.tool.contains(['*', '?'])
    };
    let is_known = !settings.upstreams().any(may_be_its);
    let unlisted =
        [guichet_gate::transfer_spec("GET"), guichet_gate::transfer_spec("PUT"), guichet_browser::send_spec()];
    let named: Vec<_> = tools.iter().chain(&unlisted).filter(|tool| rule.means(tool)).collect();
    if named.is_empty() && rule.decision == Decision::ConfirmSends {
        return Some("confirm_sends is for ordinary page actions, such as click and type_text.".to_owned());
    }
    if named.is_empty() && is_known {
        let unprefixed = settings.upstreams().next().filter(|_| rule.decision != Decision::Allow);
        let unless =
            unprefixed.map(|_| " It holds all the same for an upstream's tool of that name.").unwrap_or_default();
        return Some(unknown("tool", &rule.tool, tools.iter().map(|tool| tool.name.as_str())) + unless);
    }
    let arguments = || named.iter().flat_map(|tool| tool.argument_names());
    if let Some(name) = rule.args.keys().find(|name| is_known && arguments().all(|known| known != *name)) {
        return Some(unknown("argument", name, arguments()));
    }
    let built_in = [AgentName::local(), AgentName::operator()];
    let agents = || settings.agents.keys().chain(&built_in);
    let agent = rule.agent.as_ref().filter(|_| !agents().any(|agent| rule.names_agent(agent)))?;
    Some(unknown("agent", agent, agents().map(AgentName::as_str)))
}

fn offset_of(table: &dyn TableLike, path: &[&str]) -> Option<usize> {
    let (first, rest) = path.split_first()?;
    let (key, item) = table.get_key_value(first)?;
    item.as_table_like().and_then(|inner| offset_of(inner, rest)).or(key.span().map(|span| span.start))
}
