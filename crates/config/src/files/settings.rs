//! Reads `guichet.toml`, and checks the names in it against the project's tools.

use anyhow::anyhow;
use guichet_core::{
    names::AgentName,
    settings::{
        ServerSettings, Settings,
        rule::{Decision, Rule},
    },
    spec::ToolSpec,
};
use toml_edit::{Document, TableLike};

use crate::{
    built_in::{check_upstream_name, is_built_in_server},
    source::{SourceFile, WithWarnings, unknown_name},
};

/// Returns the settings, with a warning for each name that matches nothing.
pub fn parse(source: &SourceFile, tools: &[ToolSpec]) -> anyhow::Result<WithWarnings<Settings>> {
    let settings: Settings = source.parse_toml()?;
    let document = Document::parse(source.text.as_str())?;
    let checker = Checker { source, document, settings: &settings, tools };
    checker.check_agent_names()?;
    for (name, server) in &settings.servers {
        checker.check_server_keys(name, server)?;
    }
    let mut warnings = checker.check_tool_lists()?;
    warnings.extend(checker.rule_warnings());
    warnings.extend(checker.lost_defaults_warning());
    Ok(WithWarnings { value: settings, warnings })
}

/// Fails unless `name` is a built-in server or a declared upstream.
pub fn check_server_exists(name: &str, settings: &Settings, tools: &[ToolSpec]) -> anyhow::Result<()> {
    if is_built_in_server(name) || settings.server(name).is_upstream() {
        return Ok(());
    }
    let known = tools.iter().map(|tool| tool.server.as_str()).chain(settings.upstreams().map(|(name, _)| name));
    Err(anyhow!("{} A server that is not built in needs a url.", unknown_name("server", name, known)))
}

/// Makes the checks that the types of the settings cannot make. The document tells on which line a key stands.
struct Checker<'a> {
    source: &'a SourceFile,
    document: Document<&'a str>,
    settings: &'a Settings,
    tools: &'a [ToolSpec],
}

impl Checker<'_> {
    fn offset_of(&self, path: &[&str]) -> Option<usize> {
        offset_in(self.document.as_table(), path)
    }

    fn error_at(&self, path: &[&str], message: impl std::fmt::Display) -> anyhow::Error {
        self.source.error_at(self.offset_of(path), message)
    }

    fn check_agent_names(&self) -> anyhow::Result<()> {
        if self.settings.agents.contains_key(&AgentName::operator()) {
            let message = "\"operator\" stands for you in the audit log. Give the agent another name.";
            return Err(self.error_at(&["agents", "operator"], message));
        }
        for (name, agent) in &self.settings.agents {
            if agent.defaults.is_some() && *name != AgentName::local() {
                return Err(self.error_at(&["agents", name.as_str(), "defaults"], "Only the agent local has defaults."));
            }
        }
        Ok(())
    }

    /// Whoever writes a first grant for `local` usually means to add to what it has.
    fn lost_defaults_warning(&self) -> Option<String> {
        let local = self.settings.agents.get(&AgentName::local())?;
        if local.defaults.is_some() || local.grants.as_ref()?.is_empty() {
            return None;
        }
        let warning = "These grants replace the default tools of local. To keep those too, write defaults = true under \
                       [agents.local]. If that is what you mean, write defaults = false.";
        Some(self.source.message_at(self.offset_of(&["agents", "local", "grants"]), warning))
    }

    fn check_server_keys(&self, name: &str, server: &ServerSettings) -> anyhow::Result<()> {
        let first_written =
            |keys: &[&'static str]| keys.iter().copied().find(|key| self.document["servers"][name].get(key).is_some());
        for (owner, keys) in ServerSettings::BUILTIN_SERVER_KEYS {
            if owner != name
                && let Some(key) = first_written(keys)
            {
                return Err(self.error_at(&["servers", name, key], format!("{key} belongs under [servers.{owner}].")));
            }
        }
        if server.local.is_some()
            && let Some(key) = first_written(&ServerSettings::REMOTE_KEYS)
        {
            return Err(
                self.error_at(&["servers", name, key], format!("{name} is a local server, and takes no {key}."))
            );
        }
        if server.url.is_some()
            && let Some(key) = first_written(&["parallel_writes"])
        {
            return Err(self.error_at(&["servers", name, key], format!("Only a local server takes {key}.")));
        }
        if server.is_upstream() {
            return check_upstream_name(name).map_err(|error| self.error_at(&["servers", name], error));
        }
        match first_written(&ServerSettings::UPSTREAM_KEYS) {
            Some(key) if is_built_in_server(name) => {
                let message = format!("{name} is a built-in server, and takes no {key}.");
                Err(self.error_at(&["servers", name, key], message))
            }
            Some(_) => Err(self.error_at(&["servers", name], format!("The server {name} needs a url."))),
            None => Ok(()),
        }
    }

    /// Checks each ceiling and each grant, and returns the warnings.
    fn check_tool_lists(&self) -> anyhow::Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (server, settings) in &self.settings.servers {
            warnings.extend(self.check_tool_list(&["servers", server], server, settings.tools.as_deref())?);
        }
        for (agent, settings) in &self.settings.agents {
            for (server, grant) in settings.grants.iter().flatten() {
                let path = ["agents", agent.as_str(), "grants", server];
                warnings.extend(self.check_tool_list(&path, server, grant.tools.as_deref())?);
            }
        }
        Ok(warnings)
    }

    fn check_tool_list(&self, path: &[&str], server: &str, names: Option<&[String]>) -> anyhow::Result<Vec<String>> {
        // What an upstream offers is known only from its discovery, which checks these names.
        if self.settings.server(server).is_upstream() {
            return Ok(Vec::new());
        }
        check_server_exists(server, self.settings, self.tools).map_err(|error| self.error_at(path, error))?;
        let offered = || self.tools.iter().filter(|tool| tool.server == server);
        let mut warnings = Vec::new();
        for name in names.unwrap_or_default() {
            if !offered().any(|tool| tool.is_listed_as(name)) {
                let warning = unknown_name("tool", name, offered().map(|tool| tool.name.as_str()));
                warnings.push(self.source.message_at(self.offset_of(path), warning));
            }
        }
        Ok(warnings)
    }

    fn rule_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, rule) in self.settings.rules.iter().enumerate() {
            if let Some(reason) = why_rule_never_matches(rule, self.settings, self.tools) {
                let span = self.document.get("rules").and_then(|rules| rules.get(index)?.span());
                let warning = format!("This rule matches nothing. {reason}");
                warnings.push(self.source.message_at(span.map(|span| span.start), warning));
            }
        }
        warnings
    }
}

fn why_rule_never_matches(rule: &Rule, settings: &Settings, tools: &[ToolSpec]) -> Option<String> {
    let may_name_an_upstreams_tool = settings.upstreams().any(|(name, server)| {
        let is_prefixed = rule.tool.starts_with(server.prefix.as_ref().unwrap_or(&format!("{name}__")));
        is_prefixed || rule.tool.contains(['*', '?'])
    });
    let unlisted =
        [guichet_gate::transfer_spec("GET"), guichet_gate::transfer_spec("PUT"), guichet_browser::send_spec()];
    let matching: Vec<_> = tools.iter().chain(&unlisted).filter(|tool| rule.applies_to_tool(tool)).collect();
    if matching.is_empty() && rule.decision == Decision::ConfirmSends {
        return Some("confirm_sends is for ordinary page actions, such as click and type_text.".to_owned());
    }
    if !may_name_an_upstreams_tool {
        if matching.is_empty() {
            let mut reason = unknown_name("tool", &rule.tool, tools.iter().map(|tool| tool.name.as_str()));
            if settings.upstreams().next().is_some() && rule.decision != Decision::Allow {
                reason += " It holds all the same for an upstream's tool of that name.";
            }
            return Some(reason);
        }
        let arguments = || matching.iter().flat_map(|tool| tool.argument_names());
        if let Some(name) = rule.args.keys().find(|name| arguments().all(|known| known != *name)) {
            return Some(unknown_name("argument", name, arguments()));
        }
    }
    let built_in_agents = [AgentName::local(), AgentName::operator()];
    let agents = || settings.agents.keys().chain(&built_in_agents);
    match &rule.agent {
        Some(name) if !agents().any(|agent| rule.names_agent(agent)) => {
            Some(unknown_name("agent", name, agents().map(AgentName::as_str)))
        }
        _ => None,
    }
}

/// Returns where the last key of `path` stands, or else the last one of them that is written.
fn offset_in(table: &dyn TableLike, path: &[&str]) -> Option<usize> {
    let (first, rest) = path.split_first()?;
    let (key, item) = table.get_key_value(first)?;
    item.as_table_like().and_then(|inner| offset_in(inner, rest)).or(key.span().map(|span| span.start))
}
