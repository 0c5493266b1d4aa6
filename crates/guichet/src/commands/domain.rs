//! `guichet domain` says which domains the browser may open.

use guichet_admin::{
    ProjectAdmin,
    domains::{self, DomainLevel},
};
use guichet_core::network::domain::DomainPattern;
use serde::Serialize;

use super::CommandContext;
use crate::{
    cli::{DomainArgs, DomainCommand},
    control::protocol::{ListSessionDomains, SessionDomain},
    terminal::{comma_separated, print_json, print_line, print_note, print_table},
};

#[derive(Serialize)]
struct DomainRow {
    pattern: String,
    /// This is `session`, `project`, `resources` or `global`.
    level: &'static str,
    /// A session's domain names that as `agent/conversation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
}

pub(crate) async fn run(context: &CommandContext, command: DomainCommand) -> anyhow::Result<()> {
    match command {
        DomainCommand::Add(args) => add(context, &args).await,
        DomainCommand::Remove(args) => remove(context, &args).await,
        DomainCommand::List(output) => list(context, output.json).await,
    }
}

fn level_of(args: &DomainArgs) -> DomainLevel {
    if args.global { DomainLevel::Global } else { DomainLevel::Project }
}

async fn add(context: &CommandContext, args: &DomainArgs) -> anyhow::Result<()> {
    let admin = context.project_admin().await?;
    let level = level_of(args);
    for warning in domains::allow(&admin, level, &args.patterns).await? {
        print_note(warning);
    }
    reload(context, &admin, level).await;
    let file = domains::file_of(&admin, level);
    print_line(format_args!("Allowed {} in {}.", comma_separated(&args.patterns), file.display()))
}

async fn remove(context: &CommandContext, args: &DomainArgs) -> anyhow::Result<()> {
    let admin = context.project_admin().await?;
    let level = level_of(args);
    domains::remove(&admin, level, domains::ProjectList::Both, &args.patterns).await?;
    reload(context, &admin, level).await;
    let file = domains::file_of(&admin, level);
    print_line(format_args!("Removed {} from {}.", comma_separated(&args.patterns), file.display()))
}

async fn reload(context: &CommandContext, admin: &ProjectAdmin, level: DomainLevel) {
    match level {
        DomainLevel::Project => context.reload_project(admin.folder()).await,
        DomainLevel::Global => context.reload_server().await,
    }
}

async fn list(context: &CommandContext, as_json: bool) -> anyhow::Result<()> {
    let folder = context.trusted_folder().await?;
    let in_project = folder.read_domains()?;
    let mut rows = rows_at("global", &context.home.read_config()?.domains);
    rows.extend(rows_at("project", &in_project.domains));
    rows.extend(rows_at("resources", &in_project.resources));
    if let Some(project) = context.served_name_of(&folder).await {
        for SessionDomain { pattern, agent, conversation } in context.ask(ListSessionDomains { project }).await? {
            rows.push(DomainRow { pattern, level: "session", session: Some(format!("{agent}/{conversation}")) });
        }
    }
    if as_json {
        return print_json(&rows);
    }
    let cells = rows.into_iter().map(|row| [row.pattern, format!("{} {}", row.level, row.session.unwrap_or_default())]);
    print_table(["PATTERN", "LEVEL"], cells, "No domain is allowed. Add one with `guichet domain add example.com`.")
}

fn rows_at(level: &'static str, patterns: &[DomainPattern]) -> Vec<DomainRow> {
    patterns.iter().map(|pattern| DomainRow { pattern: pattern.to_string(), level, session: None }).collect()
}
