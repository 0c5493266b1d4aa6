//! `guichet init` writes a commented project.

use std::path::Path;

use guichet_admin::init::{FileOutcome, ProjectTemplate, create_project};
use guichet_config::{Home, shell_quote};

use crate::terminal::{print_line, print_note};

const TEMPLATE: ProjectTemplate = ProjectTemplate {
    settings: include_str!("../../templates/guichet.toml"),
    domains: include_str!("../../templates/domains.json"),
};

pub(crate) fn run(home: &Home, path: &Path) -> anyhow::Result<()> {
    let project = create_project(home, path, &TEMPLATE)?;
    for (file, outcome) in project.files {
        let verb = match outcome {
            FileOutcome::Written => "Wrote",
            FileOutcome::AlreadyThere => "Kept",
        };
        print_line(format_args!("{verb} {}", file.display()))?;
    }
    if let Err(error) = project.trust {
        print_note(format_args!("{error:#}"));
        return Ok(());
    }
    print_line(format_args!("Serve it with: guichet serve --project {}", shell_quote(&path.to_string_lossy())))
}
