//! `trust.json` in the home, which says which folder owns each project name and what the operator has agreed to.

use std::{collections::BTreeSet, path::Path};

use guichet_core::names::ProjectName;
use serde::{Deserialize, Serialize};

use super::Exposure;
use crate::files::{Folder, state};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Register {
    /// A folder that was renamed keeps its earlier names, so that no other folder gets their data unasked.
    claims: Vec<Claim>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) name: ProjectName,
    #[serde(flatten)]
    pub(super) folder: Folder,
    /// This is false for a folder that took its name while it had no project files.
    pub(super) is_trusted: bool,
    pub(super) has_been_served: bool,
    pub(super) exposures: BTreeSet<Exposure>,
}

impl Register {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        state::read(path)
    }

    pub(super) fn edit(path: &Path, change: impl FnOnce(&mut Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        state::edit(path, change)
    }

    pub(super) fn claim_of(&self, name: &ProjectName) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.name == *name)
    }

    pub(super) fn latest_trusted(&self, folder: &Folder) -> Option<&Claim> {
        self.claims.iter().rfind(|claim| claim.folder == *folder && claim.is_trusted)
    }

    pub(super) fn has_served(&self, folder: &Folder) -> bool {
        self.claims.iter().any(|claim| claim.folder == *folder && claim.has_been_served)
    }

    /// Makes `name` the folder's latest name. What was agreed for another folder under that name does not carry over.
    pub(super) fn claim(&mut self, folder: &Folder, name: &ProjectName) -> &mut Claim {
        let latest = self.claims.iter().rposition(|claim| claim.folder == *folder);
        if let Some(index) = latest.filter(|index| self.claims[*index].name == *name) {
            return &mut self.claims[index];
        }
        let earlier = self.claims.extract_if(.., |claim| claim.name == *name).last();
        let claim = earlier.filter(|claim| claim.folder == *folder).unwrap_or_else(|| Claim {
            name: name.clone(),
            folder: folder.clone(),
            is_trusted: false,
            has_been_served: false,
            exposures: BTreeSet::new(),
        });
        self.claims.push_mut(claim)
    }
}
