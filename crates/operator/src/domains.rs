//! Allows domains in the operator's files, and takes them out.

use std::collections::{BTreeSet, HashSet};

use anyhow::bail;
use guichet_core::network::domain::{Breadth, DomainPattern};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Operator,
    files::{Source, config, domains},
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Project,
    Global,
}

impl Operator {
    pub fn file_of(&self, level: Level) -> std::path::PathBuf {
        match level {
            Level::Project => self.folder.domains_file(),
            Level::Global => self.home.config_file(),
        }
    }

    /// Returns a warning for each that is wider than is likely meant.
    pub async fn allow_domains(&self, level: Level, patterns: &[DomainPattern]) -> anyhow::Result<Vec<String>> {
        let arguments = json!({"domains": patterns, "level": level});
        self.operator_audit
            .record("domain_add", arguments, async { self.change_domains(level, patterns, &[]) })
            .await?;
        let wide = patterns.iter().filter(|pattern| pattern.breadth() == Breadth::TopLevel);
        Ok(wide
            .map(|wide| format!("Warning: {wide} covers a whole top-level domain, where anyone can publish."))
            .collect())
    }

    pub async fn remove_domains(&self, level: Level, patterns: &[DomainPattern]) -> anyhow::Result<()> {
        let source = Source::read(&self.file_of(level))?;
        let listed = match level {
            Level::Project => domains::parse(&source).map(|list| [list.domains, list.resources].concat())?,
            Level::Global => config::parse(&source)?.domains,
        };
        let listed = HashSet::<_>::from_iter(listed);
        if let Some(absent) = patterns.iter().find(|pattern| !listed.contains(pattern)) {
            bail!(
                "{absent} is not in {}. `guichet domain list` shows each domain's level; a global one needs --global.",
                source.path.display()
            );
        }
        let arguments = json!({"domains": patterns, "level": level});
        self.operator_audit
            .record("domain_remove", arguments, async { self.change_domains(level, &[], patterns) })
            .await
    }

    fn change_domains(&self, level: Level, add: &[DomainPattern], remove: &[DomainPattern]) -> anyhow::Result<()> {
        match level {
            Level::Project => domains::change(&self.folder_to_edit(BTreeSet::new())?.domains_file(), add, remove),
            Level::Global => config::change_domains(&self.file_of(level), add, remove),
        }
    }
}
