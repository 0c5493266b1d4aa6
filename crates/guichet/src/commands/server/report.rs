//! Prints what discoveries found, and how the servers stand.

use guichet_core::{
    settings::{Settings, rule::Decision},
    spec::foreign::{PROMPTS, RESOURCES},
    text::{count, visible},
};
use guichet_operator::{files::unknown, gateway::Row, library};
use guichet_upstream::{Changes, Report};

use crate::terminal::{local, note, say, say_json, table};

pub(super) fn discovery(report: &Report, row: &Row) -> anyhow::Result<()> {
    let counts = report.counts.iter().zip(["tool", "resource", "template", "prompt"]);
    let counts = counts
        .filter(|(number, noun)| **number > 0 || *noun == "tool")
        .map(|(number, noun)| count(*number as u64, noun));
    say(format_args!("{} offers {}.", row.name, Vec::from_iter(counts).join(", ")))?;
    changes(&report.changes, Some(row))?;
    for left_out in &report.left_out {
        say(format_args!("  left out {}: {}", visible(&left_out.name), visible(&left_out.reason)))?;
    }
    let headings = [
        (Decision::Ask, "Ask for your approval"),
        (Decision::Allow, "Run unasked"),
        (Decision::Deny, "Denied by a rule"),
    ];
    for (decision, heading) in headings {
        let names = Vec::from_iter(tools_that(decision, row).map(visible));
        if !names.is_empty() {
            say(format_args!("{heading}: {}.", names.join(", ")))?;
        }
    }
    Ok(())
}

pub(super) fn tools_that(decision: Decision, row: &Row) -> impl Iterator<Item = &str> {
    row.decisions.iter().filter(move |(_, it)| **it == decision).map(|(name, _)| name.as_str())
}

/// What was changed is shown whole, since agents will read it.
pub(super) fn changes(Changes { added, removed, changed }: &Changes, row: Option<&Row>) -> anyhow::Result<()> {
    if added.len() + removed.len() + changed.len() == 0 {
        return Ok(say("  The same as before.")?);
    }
    for (verb, changes) in [("added  ", added), ("removed", removed), ("changed", changed)] {
        for change in changes {
            let listed = row
                .and_then(|row| row.tools.get(&change.name))
                .filter(|it| change.kind == "tool" && **it != change.name);
            let listed = listed.map(|listed| format!(", as {listed}")).unwrap_or_default();
            say(format_args!("  {verb} {} {}{listed}", change.kind, visible(&change.name)))?;
            for (field, [before, after]) in &change.fields {
                say(format_args!("    {}\n      was {before}\n      now {after}", visible(field)))?;
            }
        }
    }
    Ok(())
}

/// Warns of names in the ceiling and the grants that the server does not have.
pub(super) fn idle_names(settings: &Settings, row: &Row) {
    let grants = settings.agents.values().filter_map(|agent| agent.grants.as_ref()?.get(&row.name)?.tools.as_ref());
    let known = || row.tools.keys().map(String::as_str).chain([RESOURCES, PROMPTS]);
    for name in grants.chain(&settings.server(&row.name).tools).flatten().filter(|name| known().all(|it| it != *name)) {
        // The likeliest slip is the name that agents know.
        let meant = row.tools.iter().find(|(_, listed)| *listed == name).map(|(own, _)| own);
        let near = known().filter(|it| meant.is_none_or(|meant| meant == it));
        note(format_args!("Warning: in guichet.toml, {}", unknown(&format!("tool of {}", row.name), name, near)));
    }
}

pub(super) fn servers(rows: &[Row]) -> anyhow::Result<()> {
    let cells = |row: &Row| {
        let state = row.page_error().unwrap_or_else(|| "ok".to_owned());
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        [
            row.name.clone(),
            state,
            or_dash(row.standing.last_good_contact.map(local)),
            or_dash(row.discovered.map(|_| row.tools.len().to_string())),
            or_dash(row.transport.map(|it| format!("{it:?}").to_lowercase())),
            or_dash(row.auth.clone()),
            row.url.clone().unwrap_or_else(|| "built in".to_owned()),
        ]
    };
    let none = "No server is declared. `guichet server library` lists some, and `guichet server add` declares one.";
    table(
        ["NAME", "STATE", "LAST GOOD CONTACT", "TOOLS", "TRANSPORT", "AUTH", "URL"],
        rows.iter().map(cells).collect(),
        none,
    )?;
    for (name, error) in rows.iter().filter_map(|row| Some((&row.name, row.standing.last_error.as_ref()?))) {
        say(format_args!("\n{name}: {}", visible(&error.replace('\n', " "))))?;
    }
    Ok(())
}

pub(super) fn library(as_json: bool) -> anyhow::Result<()> {
    let all = library::all()?;
    if as_json {
        return say_json(&all);
    }
    table(
        ["NAME", "AUTH", "URL", "ABOUT"],
        all.into_iter().map(|it| [it.name, it.auth, it.url, it.about]).collect(),
        "",
    )?;
    Ok(say("\n`guichet server add NAME` declares one.")?)
}
