//! `guichet check` says what is wrong with a project's files, or what they hold.

use anyhow::ensure;
use guichet_config::{
    ProjectFiles, ProjectFolder, SourceFile, WithWarnings,
    files::tools,
    trust::{Trust, held_notices},
};
use guichet_core::{settings::project::Project, text::count};

use super::CommandContext;
use crate::terminal::{comma_separated, print_line, print_note};

pub(crate) async fn run(context: &CommandContext) -> anyhow::Result<()> {
    let summary = check_files(context).await?;
    for warning in &summary.warnings {
        print_note(format_args!("Warning: {warning}"));
    }
    print_line(summary.value)
}

/// Returns a summary of the project. The error names what is wrong with each file.
pub(super) async fn check_files(context: &CommandContext) -> anyhow::Result<WithWarnings<String>> {
    let folder = context.folder_to_read().await?;
    let errors = [
        folder.read_settings().err(),
        check_custom_tools(&folder).err(),
        folder.read_domains().err(),
        context.home.read_config().err(),
    ];
    let errors = Vec::from_iter(errors.into_iter().flatten().map(|error| format!("{error:#}")));
    ensure!(errors.is_empty(), errors.join("\n"));

    let WithWarnings { value: project, mut warnings } = ProjectFiles::read(&context.home, &folder)?.parse()?;
    match Trust::of(&context.home).check(&folder, &project.name) {
        Ok(level) => warnings.extend(held_notices(&level, &folder, &project)),
        Err(error) => warnings.push(format!("{error:#}")),
    }
    Ok(WithWarnings { value: summarize(&project), warnings })
}

/// A tool that a server would leave out with a warning is an error here.
fn check_custom_tools(folder: &ProjectFolder) -> anyhow::Result<()> {
    let left_out = tools::parse(&SourceFile::read(&folder.tools_file())?)?.warnings;
    ensure!(left_out.is_empty(), left_out.join("\n"));
    Ok(())
}

fn summarize(project: &Project) -> String {
    let counts = [
        (project.domains.domains.len() + project.global_domains.len(), "domain"),
        (project.settings.rules.len(), "rule"),
        (project.settings.agents.len(), "agent"),
        (project.custom_tools.len(), "custom tool"),
        (project.settings.upstreams().count(), "upstream server"),
    ];
    let counts = comma_separated(counts.map(|(number, noun)| count(number as u64, noun)));
    format!("The project \"{}\" in {} is valid: {counts}.", project.name, project.folder.display())
}
