//! Allows domains in the operator's files, and takes them out. [`crate::sessions`] does that for one session.

use std::{collections::HashSet, path::PathBuf};

use anyhow::bail;
use guichet_core::network::domain::{Breadth, DomainPattern};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{edit, handles::ProjectAdmin, trust::prepare_edit};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DomainLevel {
    Project,
    Global,
}

/// Names the lists of `domains.json`.
#[derive(Clone, Copy)]
pub enum ProjectList {
    Domains,
    Resources,
    Both,
}

/// Returns the path of the file that lists the domains of `level`.
pub fn file_of(admin: &ProjectAdmin, level: DomainLevel) -> PathBuf {
    match level {
        DomainLevel::Project => admin.folder().domains_file(),
        DomainLevel::Global => admin.home().config_file(),
    }
}

/// Returns a warning for each pattern that is wider than is likely meant.
pub async fn allow(
    admin: &ProjectAdmin,
    level: DomainLevel,
    patterns: &[DomainPattern],
) -> anyhow::Result<Vec<String>> {
    let arguments = json!({"domains": patterns, "level": level});
    admin
        .audit()
        .record("domain_add", arguments, async { edit_list(admin, level, patterns, &[], ProjectList::Domains) })
        .await?;
    Ok(warnings_for(patterns))
}

/// Returns the warnings for these patterns as sentences, each with a space before it.
pub fn breadth_warnings(patterns: &[DomainPattern]) -> String {
    warnings_for(patterns).iter().flat_map(|warning| [" ", warning]).collect()
}

fn warnings_for(patterns: &[DomainPattern]) -> Vec<String> {
    let too_wide = patterns.iter().filter(|pattern| pattern.breadth() == Breadth::TopLevel);
    let warn = |pattern| format!("Warning: {pattern} covers a whole top-level domain, where anyone can publish.");
    too_wide.map(warn).collect()
}

pub async fn remove(
    admin: &ProjectAdmin,
    level: DomainLevel,
    from: ProjectList,
    patterns: &[DomainPattern],
) -> anyhow::Result<()> {
    let listed: HashSet<_> = match level {
        DomainLevel::Project => {
            let list = admin.folder().read_domains()?;
            list.domains.into_iter().chain(list.resources).collect()
        }
        DomainLevel::Global => admin.home().read_config()?.domains.into_iter().collect(),
    };
    if let Some(absent) = patterns.iter().find(|pattern| !listed.contains(pattern)) {
        bail!(
            "{absent} is not in {}. `guichet domain list` shows each domain's level; a global one needs --global.",
            file_of(admin, level).display()
        );
    }
    let arguments = json!({"domains": patterns, "level": level});
    admin.audit().record("domain_remove", arguments, async { edit_list(admin, level, &[], patterns, from) }).await
}

fn edit_list(
    admin: &ProjectAdmin,
    level: DomainLevel,
    add: &[DomainPattern],
    remove: &[DomainPattern],
    from: ProjectList,
) -> anyhow::Result<()> {
    let lists: &[&str] = match from {
        ProjectList::Domains => &["domains"],
        ProjectList::Resources => &["resources"],
        ProjectList::Both => &["domains", "resources"],
    };
    match level {
        DomainLevel::Project => {
            edit::domains::edit_project_list(&prepare_edit(admin)?.domains_file(), add, remove, lists)
        }
        DomainLevel::Global => edit::domains::edit_global_list(&admin.home().config_file(), add, remove),
    }
}
