//! `guichet domain`.

use guichet_core::network::domain::DomainPattern;
use guichet_operator::{
    Level,
    files::{Folder, Source, config, domains},
};
use serde::Serialize;

use super::Place;
use crate::{
    cli::{Domain, Patterns},
    control::{Order, SessionDomain, client},
    terminal::{note, say, say_json, table},
};

#[derive(Serialize)]
struct Listed {
    pattern: String,
    /// `session`, `project`, `resources` or `global`.
    level: &'static str,
    /// For a session: `agent/conversation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
}

pub(super) async fn run(place: &Place, command: Domain) -> anyhow::Result<()> {
    let folder = place.folder().await?;
    let (Patterns { patterns, global }, is_adding) = match command {
        Domain::List(listing) => return list(place, &folder, listing.json).await,
        Domain::Add(patterns) => (patterns, true),
        Domain::Remove(patterns) => (patterns, false),
    };
    let operator = place.operator().await?;
    let level = if global { Level::Global } else { Level::Project };
    if is_adding {
        operator.allow_domains(level, &patterns).await?.iter().for_each(note)
    } else {
        operator.remove_domains(level, &patterns).await?
    }
    place.apply_edit((!global).then_some(&folder)).await;
    let file = operator.file_of(level);
    let patterns = patterns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    Ok(say(if is_adding {
        format!("Allowed {patterns} in {}.", file.display())
    } else {
        format!("Removed {patterns} from {}.", file.display())
    })?)
}

async fn list(place: &Place, folder: &Folder, is_json: bool) -> anyhow::Result<()> {
    let project = domains::parse(&Source::read(&folder.domains_file())?)?;
    let global = config::parse(&Source::read(&place.home.config_file())?)?.domains;
    let at = |level, patterns: Vec<DomainPattern>| {
        patterns.into_iter().map(move |pattern| Listed { pattern: pattern.to_string(), level, session: None })
    };
    let mut rows: Vec<_> =
        at("global", global).chain(at("project", project.domains)).chain(at("resources", project.resources)).collect();
    if let Some(status) = client::status(&place.home).await
        && let Ok(served) = status.serving(folder)
    {
        let allowed: Vec<SessionDomain> =
            client::ask(&place.home, Order::SessionDomains { project: served.name.clone() }).await?;
        rows.extend(allowed.into_iter().map(|SessionDomain { pattern, agent, conversation }| Listed {
            pattern,
            level: "session",
            session: Some(format!("{agent}/{conversation}")),
        }));
    }
    if is_json {
        return say_json(&rows);
    }
    let cells = rows.into_iter().map(|row| [row.pattern, format!("{} {}", row.level, row.session.unwrap_or_default())]);
    table(["PATTERN", "LEVEL"], cells.collect(), "No domain is allowed. Add one with `guichet domain add example.com`.")
}
