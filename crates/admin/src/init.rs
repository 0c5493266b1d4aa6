//! Writes the first files of a new project.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use guichet_config::{
    Home, ProjectFiles, ProjectFolder,
    trust::{IfTaken, Trust},
};
use guichet_core::settings::Settings;

use crate::trust::grant_all;

pub struct ProjectTemplate {
    /// The project's name takes the place of `NAME` in the first `= NAME`.
    pub settings: &'static str,
    pub domains: &'static str,
}

pub struct NewProject {
    pub files: Vec<(PathBuf, FileOutcome)>,
    /// Says why the project cannot be served yet, if it cannot.
    pub trust: anyhow::Result<()>,
}

#[derive(Clone, Copy)]
pub enum FileOutcome {
    Written,
    /// The file was there already, and is left as it is.
    AlreadyThere,
}

/// Writes the files that the folder lacks. The folder is trusted only if Guichet wrote every project file in it.
pub fn create_project(home: &Home, path: &Path, template: &ProjectTemplate) -> anyhow::Result<NewProject> {
    fs::create_dir_all(path).with_context(|| format!("The folder {} cannot be made", path.display()))?;
    let folder = ProjectFolder::open(path)?;
    let had_project_files = folder.has_project_files();
    let name = toml_edit::Value::from(folder.project_name(&Settings::default())?.as_str());
    let wanted = [
        (folder.settings_file(), template.settings.replacen("= NAME", &format!("= {name}"), 1)),
        (folder.domains_file(), template.domains.to_owned()),
    ];
    let has_all = wanted.iter().all(|(file, _)| file.exists());
    ensure!(!has_all, "{} is a project already. Nothing was changed.", folder.path.display());
    let mut files = Vec::new();
    for (file, text) in wanted {
        let outcome = write_if_missing(&file, &text)?;
        files.push((file, outcome));
    }
    let trust = if had_project_files { Trust::of(home).load_project(&folder).map(drop) } else { trust(home, &folder) };
    Ok(NewProject { files, trust })
}

fn write_if_missing(path: &Path, text: &str) -> anyhow::Result<FileOutcome> {
    if path.exists() {
        return Ok(FileOutcome::AlreadyThere);
    }
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("{} cannot be written", path.display()))?;
    Ok(FileOutcome::Written)
}

fn trust(home: &Home, folder: &ProjectFolder) -> anyhow::Result<()> {
    let project = ProjectFiles::read(home, folder)?.parse()?.value;
    grant_all(home, folder, &project, IfTaken::Refuse)
}
