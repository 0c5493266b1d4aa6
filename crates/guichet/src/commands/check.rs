//! `guichet check`.

use anyhow::{anyhow, bail};
use guichet_core::text::count;
use guichet_operator::{
    files::{Source, Sources, config, domains, tools},
    trust::{Trust, held_notice},
};

use super::Place;
use crate::terminal::{note, say};

pub(super) async fn run(place: &Place) -> anyhow::Result<()> {
    let (summary, warnings) = examine(place).await?;
    warnings.iter().for_each(|warning| note(format_args!("Warning: {warning}")));
    Ok(say(summary)?)
}

/// A summary of the project and its warnings. The error names what is wrong with each file.
pub(super) async fn examine(place: &Place) -> anyhow::Result<(String, Vec<String>)> {
    let folder = place.folder_to_read().await?;
    let faults = [
        folder.settings().err(),
        Source::read(&folder.tools_file())
            .and_then(|source| tools::parse(&source))
            .map_or_else(Some, |(_, left_out)| (!left_out.is_empty()).then(|| anyhow!(left_out.join("\n")))),
        Source::read(&folder.domains_file()).and_then(|source| domains::parse(&source)).err(),
        Source::read(&place.home.config_file()).and_then(|source| config::parse(&source)).err(),
    ];
    let faults: Vec<_> = faults.into_iter().flatten().map(|fault| format!("{fault:#}")).collect();
    if !faults.is_empty() {
        bail!(faults.join("\n"));
    }
    let (project, mut warnings) = Sources::read(&place.home, folder.clone())?.parse()?;
    match Trust::of(&place.home).check(&folder, &project.name) {
        Ok(level) => warnings.extend(level.held(&project).iter().map(|exposure| held_notice(&folder, exposure))),
        Err(error) => warnings.push(format!("{error:#}")),
    }
    let counts = [
        (project.domains.domains.len() + project.global_domains.len(), "domain"),
        (project.settings.rules.len(), "rule"),
        (project.settings.agents.len(), "agent"),
        (project.custom_tools.len(), "custom tool"),
        (project.settings.upstreams().count(), "upstream server"),
    ];
    let counts = counts.map(|(number, noun)| count(number as u64, noun)).join(", ");
    Ok((format!("The project \"{}\" in {} is valid: {counts}.", project.name, folder.path.display()), warnings))
}
