//! The operator's files, and what the operator does. The commands and the console both call this, and nothing else,
//! to make a change.

mod agents;
pub mod backups;
pub mod connecting;
mod domains;
pub mod files;
mod following;
pub mod gateway;
mod home;
pub mod library;
mod operator_audit;
pub mod parts;
pub mod projects;
pub mod retention;
mod rules;
mod running;
mod seating;
mod secrets;
mod selection;
mod servers;
pub mod trust;

use std::collections::BTreeSet;

use guichet_core::names::ProjectName;

pub use crate::{
    domains::Level,
    home::{Home, SOCKET},
    operator_audit::{OperatorAudit, Via},
    running::Running,
    selection::Selection,
    servers::NewServer,
};
use crate::{
    files::Folder,
    trust::{Exposure, Trust},
};

/// The operator, at work on one project. Each change is audited, and a running server takes it up within a second
/// or at [`Running::apply`].
pub struct Operator {
    pub home: Home,
    pub folder: Folder,
    pub operator_audit: OperatorAudit,
}

impl Operator {
    /// The project's name. It fails only if that was never known and `guichet.toml` is broken.
    pub fn project(&self) -> anyhow::Result<ProjectName> {
        self.operator_audit.project.clone().map_or_else(|| Ok(self.folder.settings()?.0), Ok)
    }

    /// The folder, for an edit of the operator's own that adds these exposures. Such an edit needs no further yes.
    fn folder_to_edit(&self, exposures: BTreeSet<Exposure>) -> anyhow::Result<&Folder> {
        Trust::of(&self.home).grant_own_edit(&self.folder, &self.project()?, exposures)?;
        Ok(&self.folder)
    }
}
