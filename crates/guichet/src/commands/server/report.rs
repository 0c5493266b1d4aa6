//! Prints what discoveries found, and how the servers stand.

use std::path::PathBuf;

use guichet_admin::servers::{Changes, DiscoveryChanges, DiscoveryReport, ServerStatus, library, local::LocalStatus};
use guichet_config::{shell_quote, unknown_name};
use guichet_core::{
    settings::{Settings, rule::Decision},
    spec::upstream::{PROMPTS, RESOURCES},
    text::{count, visible},
};
use serde_json::json;

use crate::terminal::{comma_separated, local_time, print_json, print_line, print_note, print_table};

pub(super) fn print_discovery(report: &DiscoveryReport, status: &ServerStatus) -> anyhow::Result<()> {
    let mut offers = Vec::new();
    for (number, noun) in report.counts.into_iter().zip(["tool", "resource", "template", "prompt"]) {
        if number > 0 || noun == "tool" {
            offers.push(count(number as u64, noun));
        }
    }
    print_line(format_args!("{} offers {}.", status.name, comma_separated(offers)))?;
    if status.local.as_ref().is_some_and(|local| local.unconfined) {
        print_line("It runs unconfined, with all your rights.")?;
    }
    print_refused_hosts(status)?;
    print_changes(&report.changes, Some(status))?;
    for left_out in &report.left_out {
        print_line(format_args!("  left out {}: {}", visible(&left_out.name), visible(&left_out.reason)))?;
    }
    let headings = [
        (Decision::Ask, "Ask for your approval"),
        (Decision::Allow, "Run unasked"),
        (Decision::Deny, "Denied by a rule"),
    ];
    for (decision, heading) in headings {
        let names = Vec::from_iter(tools_with(decision, status).map(visible));
        if !names.is_empty() {
            print_line(format_args!("{heading}: {}.", comma_separated(names)))?;
        }
    }
    if !status.blocked.is_empty() {
        print_line(format_args!("Blocked: {}.", comma_separated(status.blocked.iter().map(|name| visible(name)))))?;
    }
    Ok(())
}

pub(super) fn tools_with(decision: Decision, status: &ServerStatus) -> impl Iterator<Item = &str> {
    status.decisions.iter().filter(move |(_, decided)| **decided == decision).map(|(name, _)| name.as_str())
}

pub(super) fn print_history(server: &str, discoveries: &[DiscoveryChanges], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        let to_json = |discovery: &DiscoveryChanges| {
            let Changes { added, removed, changed } = &discovery.changes;
            json!({"time": discovery.time, "added": added, "removed": removed, "changed": changed})
        };
        return print_json(&Vec::from_iter(discoveries.iter().map(to_json)));
    }
    if discoveries.is_empty() {
        print_line(format_args!("{server} has not been discovered. `guichet server test {server}` does that."))?;
    }
    for discovery in discoveries {
        print_line(local_time(discovery.time))?;
        print_changes(&discovery.changes, None)?;
    }
    Ok(())
}

/// What was changed is shown whole, since agents will read it. With a `status`, each tool has its name for agents too.
fn print_changes(Changes { added, removed, changed }: &Changes, status: Option<&ServerStatus>) -> anyhow::Result<()> {
    if added.is_empty() && removed.is_empty() && changed.is_empty() {
        return print_line("  The same as before.");
    }
    for (verb, changes) in [("added  ", added), ("removed", removed), ("changed", changed)] {
        for change in changes {
            let alias = match status.and_then(|status| status.tools.get(&change.name)) {
                Some(alias) if change.kind == "tool" && *alias != change.name => format!(", as {alias}"),
                _ => String::new(),
            };
            print_line(format_args!("  {verb} {} {}{alias}", change.kind, visible(&change.name)))?;
            for (field, [before, after]) in &change.fields {
                print_line(format_args!("    {}\n      was {before}\n      now {after}", visible(field)))?;
            }
        }
    }
    Ok(())
}

/// Warns of each name in the grants and the ceiling that the server does not have.
pub(super) fn warn_of_unknown_tools(settings: &Settings, status: &ServerStatus) {
    let granted = settings.agents.values().filter_map(|agent| agent.grants.as_ref()?.get(&status.name)?.tools.as_ref());
    let known = Vec::from_iter(status.tools.keys().map(String::as_str).chain([RESOURCES, PROMPTS]));
    for name in granted.chain(&settings.server(&status.name).tools).flatten() {
        if known.contains(&name.as_str()) {
            continue;
        }
        // The likeliest slip is to write the name that agents know.
        let candidates = match status.tools.iter().find(|(_, alias)| *alias == name) {
            Some((meant, _)) => vec![meant.as_str()],
            None => known.clone(),
        };
        let warning = unknown_name(&format!("tool of {}", status.name), name, candidates);
        print_note(format_args!("Warning: in guichet.toml, {warning}"));
    }
}

pub(super) fn print_servers(statuses: &[ServerStatus]) -> anyhow::Result<()> {
    print_table(
        ["NAME", "STATE", "LAST GOOD CONTACT", "TOOLS", "TRANSPORT", "AUTH", "URL OR COMMAND"],
        statuses.iter().map(server_cells),
        "No server is declared. `guichet server library` lists some, and `guichet server add` declares one.",
    )?;
    for status in statuses {
        if let Some(local) = status.local.as_ref().filter(|local| local.is_declared) {
            print_line(format_args!("\n{}", status.name))?;
            print_rights(local)?;
        }
        print_refused_hosts(status)?;
        if let Some(error) = &status.health.last_error {
            print_line(format_args!("\n{}: {}", status.name, visible(&error.replace('\n', " "))))?;
        }
    }
    Ok(())
}

fn print_rights(local: &LocalStatus) -> anyhow::Result<()> {
    let paths = |paths: &[PathBuf]| comma_separated(paths.iter().map(|path| path.display()));
    let mut lines = vec![("Package", local.package.clone().unwrap_or_default())];
    if local.unconfined {
        lines.push(("Unconfined", "it runs with all your rights".to_owned()));
    } else {
        lines.push(("Reads", paths(&local.read)));
        lines.push(("Writes", paths(&local.write)));
        lines.push((
            "Reaches",
            if local.domains.is_empty() { "no host".to_owned() } else { comma_separated(&local.domains) },
        ));
    }
    lines.push(("Variables", comma_separated(&local.variables)));
    lines.push(("Secrets", comma_separated(&local.secrets)));
    if local.shared {
        lines.push(("Shared", "all conversations have one process and one home".to_owned()));
    }
    for (heading, text) in lines.iter().filter(|(_, text)| !text.is_empty()) {
        print_line(format_args!("  {heading}: {}", visible(text)))?;
    }
    Ok(())
}

fn print_refused_hosts(status: &ServerStatus) -> anyhow::Result<()> {
    let name = &status.name;
    for host in status.local.iter().flat_map(|local| &local.refused_hosts) {
        let domain = shell_quote(host);
        print_line(format_args!(
            "  It was refused {host}. `guichet server allow {name} --domain {domain}` allows that."
        ))?;
    }
    Ok(())
}

fn server_cells(status: &ServerStatus) -> [String; 7] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let transport = match &status.local {
        Some(local) => Some(if local.unconfined { "UNCONFINED" } else { "sandbox" }.to_owned()),
        None => status.transport.map(|transport| format!("{transport:?}").to_lowercase()),
    };
    let command = status.local.as_ref().map(|local| local.command.clone());
    [
        status.name.clone(),
        status.problem().unwrap_or_else(|| "ok".to_owned()),
        or_dash(status.health.last_good_contact.map(local_time)),
        or_dash(status.discovered.map(|_| status.tools.len().to_string())),
        or_dash(transport),
        or_dash(status.auth.clone()),
        status.url.clone().or(command).unwrap_or_else(|| "built in".to_owned()),
    ]
}

pub(super) fn print_library(as_json: bool) -> anyhow::Result<()> {
    let servers = library::list()?;
    if as_json {
        return print_json(&servers);
    }
    let rows = servers.into_iter().map(|server| [server.name, server.auth, server.url, server.about]);
    print_table(["NAME", "AUTH", "URL", "ABOUT"], rows, "")?;
    print_line("\n`guichet server add NAME` declares one.")
}
