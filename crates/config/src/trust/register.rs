//! `trust.json` in the home, which says which folder owns each project name and what the operator has agreed to.

use std::collections::BTreeSet;

use guichet_core::names::ProjectName;
use serde::{Deserialize, Serialize};

use super::Exposure;
use crate::folder::ProjectFolder;

#[derive(Default, Serialize, Deserialize)]
pub struct TrustRegister {
    /// A folder that was renamed keeps its earlier names, so that no other folder gets their data unasked.
    claims: Vec<NameClaim>,
}

/// Says that a folder owns a project name.
#[derive(Serialize, Deserialize)]
pub struct NameClaim {
    pub(super) name: ProjectName,
    #[serde(flatten)]
    pub(super) folder: ProjectFolder,
    /// This is false for a folder that took its name while it had no project files.
    pub is_trusted: bool,
    pub has_been_served: bool,
    pub exposures: BTreeSet<Exposure>,
}

impl TrustRegister {
    pub(super) fn claim_of(&self, name: &ProjectName) -> Option<&NameClaim> {
        self.claims.iter().find(|claim| claim.name == *name)
    }

    pub(super) fn latest_trusted(&self, folder: &ProjectFolder) -> Option<&NameClaim> {
        self.claims.iter().rfind(|claim| claim.folder == *folder && claim.is_trusted)
    }

    /// Lists each trusted folder once.
    pub fn trusted_folders(&self) -> Vec<ProjectFolder> {
        let paths =
            BTreeSet::from_iter(self.claims.iter().filter(|claim| claim.is_trusted).map(|claim| &claim.folder.path));
        paths.into_iter().map(|path| ProjectFolder { path: path.clone() }).collect()
    }

    pub fn has_served(&self, folder: &ProjectFolder) -> bool {
        self.claims.iter().any(|claim| claim.folder == *folder && claim.has_been_served)
    }

    /// Makes `name` the folder's latest name. What was agreed for another folder under that name does not carry over.
    pub fn claim(&mut self, folder: &ProjectFolder, name: &ProjectName) -> &mut NameClaim {
        if let Some(latest) = self.claims.iter().rposition(|claim| claim.folder == *folder)
            && self.claims[latest].name == *name
        {
            return &mut self.claims[latest];
        }
        let claim = match self.claims.extract_if(.., |claim| claim.name == *name).last() {
            Some(earlier) if earlier.folder == *folder => earlier,
            _ => NameClaim {
                name: name.clone(),
                folder: folder.clone(),
                is_trusted: false,
                has_been_served: false,
                exposures: BTreeSet::new(),
            },
        };
        self.claims.push_mut(claim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim<'a>(register: &'a mut TrustRegister, folder: &str, name: &str) -> &'a mut NameClaim {
        register.claim(&ProjectFolder { path: folder.into() }, &name.parse().unwrap())
    }

    #[test]
    fn trust_does_not_move_to_another_folder_with_the_name() {
        let mut register = TrustRegister::default();
        claim(&mut register, "a", "shop").is_trusted = true;
        assert!(!claim(&mut register, "b", "shop").is_trusted);
    }

    #[test]
    fn a_folder_that_returns_to_an_earlier_name_is_trusted_as_before() {
        let mut register = TrustRegister::default();
        claim(&mut register, "a", "shop").is_trusted = true;
        claim(&mut register, "a", "store");
        assert!(claim(&mut register, "a", "shop").is_trusted);
    }
}
