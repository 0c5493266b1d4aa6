//! Says which projects a server serves. The last server's are remembered, for a server that a client starts.

use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::{
    files::state, folder::ProjectFolder, home::Home, project_files::ProjectFiles, source::SourceFile, trust::Trust,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProjectSelection {
    /// The operator gave these folders to `serve`. Without any, the home's default project is served.
    pub named: Vec<ProjectFolder>,
    /// A client started the server in these folders. Each is served only to the callers that name it.
    pub guests: Vec<ProjectFolder>,
}

impl ProjectSelection {
    pub fn file(home: &Home) -> PathBuf {
        home.path.join("last-served.json")
    }

    pub fn read_last(home: &Home) -> anyhow::Result<Self> {
        state::parse(&SourceFile::read(&Self::file(home))?)
    }

    /// Selects the last server's projects, and `wanted` beside them. This trusts nothing.
    pub fn resume(home: &Home, wanted: Option<ProjectFolder>) -> anyhow::Result<Self> {
        let mut selection = Self::read_last(home)?;
        // Other projects must not stand in for the operator's, or its clients would run under other rules.
        for folder in &selection.named {
            check_servable(home, folder).with_context(|| {
                format!("The last server served {}. Run `guichet serve` to choose anew", folder.path.display())
            })?;
        }
        selection.guests.retain(|folder| match check_servable(home, folder) {
            Ok(()) => true,
            Err(error) => {
                tracing::warn!("{} is no longer served. {error:#}", folder.path.display());
                false
            }
        });
        if let Some(folder) = wanted
            && !selection.folders(home)?.contains(&folder)
        {
            selection.guests.push(folder);
        }
        Ok(selection)
    }

    /// Returns all the folders. The first serves the callers that name no project.
    pub fn folders(&self, home: &Home) -> anyhow::Result<Vec<ProjectFolder>> {
        let mut folders = if self.named.is_empty() { vec![home.default_project()?] } else { self.named.clone() };
        folders.extend(self.guests.iter().cloned());
        Ok(folders)
    }

    /// Follows a project that has moved to another folder, and leaves that folder selected only once.
    pub fn replace_folder(&mut self, from: &ProjectFolder, to: &ProjectFolder) {
        if self.named.contains(to) || self.named.contains(from) {
            self.guests.retain(|folder| folder != from && folder != to);
        }
        for folders in [&mut self.named, &mut self.guests] {
            if folders.contains(to) {
                folders.retain(|folder| folder != from);
            }
            for folder in folders.iter_mut().filter(|folder| *folder == from) {
                folder.clone_from(to);
            }
        }
    }
}

fn check_servable(home: &Home, folder: &ProjectFolder) -> anyhow::Result<()> {
    let files = ProjectFiles::read(home, &ProjectFolder::open(&folder.path)?)?;
    Trust::of(home).check(folder, &files.parse()?.value.name)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selection(named: &[&str], guests: &[&str]) -> ProjectSelection {
        let folders = |paths: &[&str]| paths.iter().map(|path| ProjectFolder { path: path.into() }).collect();
        ProjectSelection { named: folders(named), guests: folders(guests) }
    }

    fn after_move(mut selection: ProjectSelection) -> ProjectSelection {
        selection.replace_folder(&ProjectFolder { path: "old".into() }, &ProjectFolder { path: "new".into() });
        selection
    }

    #[test]
    fn a_moved_project_keeps_its_place() {
        assert_eq!(after_move(selection(&["a"], &["old", "b"])), selection(&["a"], &["new", "b"]));
    }

    #[test]
    fn a_moved_project_is_selected_only_once() {
        assert_eq!(after_move(selection(&["old"], &["new"])), selection(&["new"], &[]));
        assert_eq!(after_move(selection(&["old", "new"], &[])), selection(&["new"], &[]));
    }
}
