//! Keeps the home's notes on what is served: which folders, and whether the operator has stopped the server.

use std::{
    fs::{self, File},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Context;
use guichet_config::{Home, ProjectFiles, ProjectFolder, ProjectSelection, Projects};
use guichet_core::settings::project::Project;

use crate::{
    edit::edit_state_file,
    trust::{grant_by_serving, mark_served},
};

/// Trusts and selects the folders that the operator gives to `serve`.
pub async fn select_projects(home: &Home, paths: &[PathBuf]) -> anyhow::Result<ProjectSelection> {
    let named = paths.iter().map(|path| ProjectFolder::open(path)).collect::<anyhow::Result<Vec<_>>>()?;
    for folder in &named {
        let project = ProjectFiles::read(home, folder)?.parse()?.value;
        grant_by_serving(home, folder, &project).await?;
    }
    Ok(ProjectSelection { named, guests: Vec::new() })
}

/// Loads the projects for a server, and has each folder claim its name. This fails if two of them have one name.
pub fn load_projects(
    home: &Home,
    folders: &[ProjectFolder],
    adjust: impl Fn(&mut Project) + Send + Sync + 'static,
) -> anyhow::Result<Arc<Projects>> {
    let projects = Projects::load(home, folders, adjust)?;
    for project in projects.served() {
        mark_served(home, &project.folder, &project.name)?;
    }
    Ok(Arc::new(projects))
}

/// Saves the selection for the next server that a client starts.
pub fn remember_selection(home: &Home, selection: &ProjectSelection) -> anyhow::Result<()> {
    edit_state_file(&ProjectSelection::file(home), |last: &mut ProjectSelection| {
        last.clone_from(selection);
        Ok(())
    })
}

/// Keeps clients from starting the server.
pub fn mark_stopped(home: &Home) -> anyhow::Result<()> {
    let marker = home.stop_marker();
    if !home.is_stopped() {
        File::create(&marker).with_context(|| format!("{} cannot be changed", marker.display()))?;
    }
    Ok(())
}

/// Lets clients start the server again.
pub fn clear_stopped(home: &Home) -> anyhow::Result<()> {
    let marker = home.stop_marker();
    if home.is_stopped() {
        fs::remove_file(&marker).with_context(|| format!("{} cannot be changed", marker.display()))?;
    }
    Ok(())
}
