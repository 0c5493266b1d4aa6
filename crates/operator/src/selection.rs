//! Chooses the projects that a server serves, and remembers them for a server that a client starts.

use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::{
    Home,
    files::{Folder, Sources, state},
    trust::Trust,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The folders that the operator gave to `serve`. Without any, the home's default project is served.
    pub named: Vec<Folder>,
    /// The folders in which a client started the server. Each is served only to the callers that name it.
    pub guests: Vec<Folder>,
}

impl Selection {
    /// Trusts the folders that the operator gives to `serve`.
    pub async fn choose(home: &Home, paths: &[PathBuf]) -> anyhow::Result<Self> {
        let named = paths.iter().map(|path| Folder::at(path)).collect::<anyhow::Result<Vec<_>>>()?;
        for folder in &named {
            let (project, _) = Sources::read(home, folder.clone())?.parse()?;
            Trust::of(home).grant_by_serving(folder, &project).await?;
        }
        Ok(Self { named, guests: Vec::new() })
    }

    pub fn last(home: &Home) -> anyhow::Result<Self> {
        state::read(&file(home))
    }

    /// Has the next server that a client starts serve a project where it now is.
    pub fn follow_move(home: &Home, from: &Folder, to: &Folder) -> anyhow::Result<()> {
        state::edit(&file(home), |last: &mut Self| {
            if last.named.contains(to) || last.named.contains(from) {
                last.guests.retain(|folder| folder != from && folder != to);
            }
            for folders in [&mut last.named, &mut last.guests] {
                if folders.contains(to) {
                    folders.retain(|folder| folder != from);
                }
                folders.iter_mut().filter(|folder| *folder == from).for_each(|folder| folder.clone_from(to));
            }
            Ok(())
        })
    }

    /// The last server's projects, and `wanted` beside them. This trusts nothing.
    pub fn resume(home: &Home, wanted: Option<Folder>) -> anyhow::Result<Self> {
        let mut selection = Self::last(home)?;
        // Other projects must not stand in for the operator's, or its clients would run under other rules.
        for folder in &selection.named {
            check(home, folder).with_context(|| {
                format!("The last server served {}. Run `guichet serve` to choose anew", folder.path.display())
            })?;
        }
        selection.guests.retain(|folder| {
            let checked = check(home, folder);
            checked
                .inspect_err(|error| tracing::warn!("{} is no longer served. {error:#}", folder.path.display()))
                .is_ok()
        });
        if let Some(folder) = wanted
            && !selection.folders(home)?.contains(&folder)
        {
            selection.guests.push(folder);
        }
        Ok(selection)
    }

    /// The first serves the callers that name no project.
    pub fn folders(&self, home: &Home) -> anyhow::Result<Vec<Folder>> {
        let first = if self.named.is_empty() { vec![home.default_project()?] } else { self.named.clone() };
        Ok([first, self.guests.clone()].concat())
    }

    pub fn remember(&self, home: &Home) -> anyhow::Result<()> {
        state::edit(&file(home), |last: &mut Self| {
            last.clone_from(self);
            Ok(())
        })
    }
}

fn file(home: &Home) -> PathBuf {
    home.path.join("last-served.json")
}

fn check(home: &Home, folder: &Folder) -> anyhow::Result<()> {
    let (project, _) = Sources::read(home, Folder::at(&folder.path)?)?.parse()?;
    Trust::of(home).check(folder, &project.name).map(drop)
}
