//! A project's folder, and where its files are.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use guichet_core::{
    names::ProjectName,
    settings::{Settings, project::DomainList},
    spec::ToolSpec,
};
use guichet_os::fs::real_path;
use serde::{Deserialize, Serialize};

use crate::{
    built_in::with_built_in_tools,
    files::{domains, settings, tools},
    source::SourceFile,
};

pub(crate) const SETTINGS_FILE: &str = "guichet.toml";
const DOMAINS_FILE: &str = "domains.json";
const TOOLS_FILE: &str = "tools.json";
const SCRIPTS_FOLDER: &str = "scripts";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProjectFolder {
    /// The path is canonical, so that two names for one folder are equal.
    pub path: PathBuf,
}

impl ProjectFolder {
    pub fn open(given: &Path) -> anyhow::Result<Self> {
        let path = real_path(given).ok().filter(|path| path.is_dir());
        let missing = || format!("{0} is not a folder. `guichet init {0}` makes a project there.", given.display());
        Ok(Self { path: path.with_context(missing)? })
    }

    /// Returns the current folder, if it is a project.
    pub fn current() -> Option<Self> {
        Self::open(Path::new(".")).ok().filter(Self::has_configuration)
    }

    /// Whether the folder holds anything that would need trust.
    pub fn has_project_files(&self) -> bool {
        self.has_configuration() || self.has_scripts()
    }

    fn has_configuration(&self) -> bool {
        [SETTINGS_FILE, DOMAINS_FILE, TOOLS_FILE].iter().any(|name| self.path.join(name).symlink_metadata().is_ok())
    }

    /// Many repositories keep shell scripts in `scripts/`, and those do not count. A folder in it might hold either.
    pub(crate) fn has_scripts(&self) -> bool {
        let Ok(entries) = fs::read_dir(self.scripts_folder()) else { return false };
        let mut paths = entries.flatten().map(|entry| entry.path());
        paths.any(|path| path.is_dir() || path.extension().is_some_and(|extension| extension == "js"))
    }

    pub fn settings_file(&self) -> PathBuf {
        self.path.join(SETTINGS_FILE)
    }

    pub fn domains_file(&self) -> PathBuf {
        self.path.join(DOMAINS_FILE)
    }

    pub fn tools_file(&self) -> PathBuf {
        self.path.join(TOOLS_FILE)
    }

    pub(crate) fn scripts_folder(&self) -> PathBuf {
        self.path.join(SCRIPTS_FOLDER)
    }

    /// Returns the name that `settings` give, or else that of the folder.
    pub fn project_name(&self, settings: &Settings) -> anyhow::Result<ProjectName> {
        let from_folder = || self.path.file_name()?.to_string_lossy().parse().ok();
        let nameless =
            || format!("The folder {} cannot name a project. Set name in its {SETTINGS_FILE}.", self.path.display());
        settings.name.clone().or_else(from_folder).with_context(nameless)
    }

    /// Returns the built-in tools, and those of `tools.json` that are valid.
    pub fn read_tools(&self) -> Vec<ToolSpec> {
        match SourceFile::read(&self.tools_file()).and_then(|source| tools::parse(&source)) {
            Ok(custom_tools) => with_built_in_tools(&custom_tools.value),
            // `guichet check` and the server report a broken file. Other commands must work without it.
            Err(_) => with_built_in_tools(&[]),
        }
    }

    /// Reads the project's name and settings. This works while another of its files is broken.
    pub fn read_settings(&self) -> anyhow::Result<(ProjectName, Settings)> {
        let settings = settings::parse(&SourceFile::read(&self.settings_file())?, &self.read_tools())?.value;
        Ok((self.project_name(&settings)?, settings))
    }

    pub fn read_domains(&self) -> anyhow::Result<DomainList> {
        domains::parse(&SourceFile::read(&self.domains_file())?)
    }
}
