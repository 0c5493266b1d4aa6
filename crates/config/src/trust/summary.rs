//! Says what a project's files grant, for the operator who decides whether to trust them.

use guichet_core::{
    names::AgentName,
    settings::{
        AgentSettings, ServerSettings,
        custom_tool::{CustomTool, CustomToolAction},
        grant::Grant,
        project::Project,
        rule::Decision,
        upstream::UpstreamApprovalMode,
    },
    text::visible,
};

use super::{Exposure, TrustLevel, exposures_of};
use crate::folder::ProjectFolder;

/// Lists the grants under headings. `earlier` is how far the folder was trusted, so that what is new can be marked.
pub fn describe_grants(folder: &ProjectFolder, project: &Project, earlier: Option<&TrustLevel>) -> String {
    let settings = &project.settings;
    let held = earlier.map(|level| level.held(project)).unwrap_or_default();
    let describe_exposure = |exposure: &Exposure| {
        let mark = if held.contains(exposure) { "NEW: " } else { "" };
        format!("{mark}{exposure}")
    };
    let (webhooks, others): (Vec<_>, Vec<_>) =
        exposures_of(project).into_iter().partition(|exposure| matches!(exposure, Exposure::Webhook { .. }));
    let (local_servers, secrets): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|exposure| matches!(exposure, Exposure::LocalServer { .. }));
    let allowing = settings.rules.iter().filter(|rule| rule.decision == Decision::Allow);
    let confirming = settings.rules.iter().filter(|rule| rule.decision == Decision::ConfirmSends);
    let unfenced = settings.servers.iter().filter(|(_, server)| !server.fence);
    let host_folders = project.powershell.allowed_paths.iter().flatten();
    let scripts = if folder.has_scripts() { vec!["those in scripts/".to_owned()] } else { Vec::new() };
    let sections: [(&str, Vec<String>); 14] = [
        ("Secrets", secrets.iter().map(describe_exposure).collect()),
        ("Local servers", local_servers.iter().map(describe_exposure).collect()),
        ("Webhook", webhooks.iter().map(describe_exposure).collect()),
        ("Calls that run without your approval", allowing.map(ToString::to_string).collect()),
        (
            "Page actions that run unasked, while you confirm what is sent",
            confirming.map(ToString::to_string).collect(),
        ),
        ("Domains that agents may open", project.domains.domains.iter().map(ToString::to_string).collect()),
        ("Hosts that may serve assets", project.domains.resources.iter().map(ToString::to_string).collect()),
        ("Private addresses", settings.network.allow_private.iter().map(|range| range.0.to_string()).collect()),
        ("Agents", settings.agents.iter().map(describe_agent).collect()),
        ("Upstream servers", settings.upstreams().map(describe_upstream).collect()),
        ("Servers whose text is not fenced", unfenced.map(|(name, _)| name.clone()).collect()),
        ("Custom tools", project.custom_tools.iter().map(|tool| describe_tool(tool)).collect()),
        ("Saved scripts", scripts),
        ("Folders that PowerShell may use", host_folders.map(|path| path.display().to_string()).collect()),
    ];
    let mut text = String::new();
    for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("{heading}:\n");
        text.extend(lines.iter().map(|line| format!("  {}\n", visible(line))));
    }
    if text.is_empty() { "Its files grant nothing beyond the defaults.\n".to_owned() } else { text }
}

fn describe_agent((name, agent): (&AgentName, &AgentSettings)) -> String {
    let describe_grant = |(server, grant): (&String, &Grant)| {
        let tools = grant.tools.as_ref().map_or_else(|| "every tool".to_owned(), |tools| tools.join(", "));
        let profiles = grant.profiles.iter().flatten().map(|profile| format!("; the profile {profile}"));
        format!("{server} ({tools}{})", String::from_iter(profiles))
    };
    let mut grants = Vec::from_iter(agent.grants.iter().flatten().map(describe_grant));
    if agent.has_defaults(name) {
        grants.insert(0, "the usual tools".to_owned());
    }
    let grants = if grants.is_empty() { "no tools".to_owned() } else { grants.join(", ") };
    format!("{name} has {grants}{}", if agent.fence { "" } else { ", with no fence" })
}

fn describe_upstream((name, server): (&str, &ServerSettings)) -> String {
    let place = server.url.as_ref().map_or_else(|| "on this machine".to_owned(), |url| format!("at {}", url.written));
    let asks = match server.ask {
        UpstreamApprovalMode::None => "none of its tools asks",
        UpstreamApprovalMode::Destructive => "only its destructive tools ask",
        UpstreamApprovalMode::Writes => "all but its read-only tools ask",
        UpstreamApprovalMode::All => "all its tools ask",
    };
    let sampling = if server.sampling { "; it may use the agent's model" } else { "" };
    let roots = if server.roots { "; it may ask for the client's folders" } else { "" };
    format!("{name} {place}: {asks}{sampling}{roots}")
}

fn describe_tool(tool: &CustomTool) -> String {
    match &tool.work {
        CustomToolAction::Request { method, endpoint } => format!("{}: {method} {endpoint}", tool.spec.name),
        CustomToolAction::Script(path) => format!("{}: runs {}", tool.spec.name, path.display()),
    }
}
