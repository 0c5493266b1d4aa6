//! The operator's files: reading them, checking them, and editing them with their comments kept.

pub mod agents;
pub mod choices;
pub mod clients;
mod comments;
pub mod config;
pub mod domains;
mod editing;
mod json_lists;
mod lists;
pub mod powershell;
pub(crate) mod rules;
pub mod servers;
pub mod settings;
mod source;
pub(crate) mod state;
pub mod tools;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use guichet_core::{
    names::ProjectName,
    settings::{Settings, custom_tool::CustomTool, powershell::SERVER, project::Project},
    spec::ToolSpec,
};
use serde::{Deserialize, Serialize};

pub use self::source::{Source, unknown};
use crate::{home::Home, parts::BUILT_IN};

pub const SETTINGS: &str = "guichet.toml";
pub const DOMAINS: &str = "domains.json";
const TOOLS: &str = "tools.json";
const SCRIPTS: &str = "scripts";

/// A project's folder, by its real path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: PathBuf,
}

impl Folder {
    pub fn at(given: &Path) -> anyhow::Result<Self> {
        let path = given.canonicalize().ok().filter(|path| path.is_dir());
        let missing = || format!("{0} is not a folder. `guichet init {0}` makes a project there.", given.display());
        Ok(Self { path: path.with_context(missing)? })
    }

    /// The current folder, if it is a project.
    pub fn current() -> Option<Self> {
        Self::at(Path::new(".")).ok().filter(Self::has_configuration)
    }

    /// Whether it holds anything that would need trust.
    pub fn has_project_files(&self) -> bool {
        self.has_configuration() || self.has_scripts()
    }

    fn has_configuration(&self) -> bool {
        [SETTINGS, DOMAINS, TOOLS].iter().any(|name| self.path.join(name).symlink_metadata().is_ok())
    }

    /// Many repositories keep shell scripts in `scripts/`, and those do not count. A folder in it might hold either.
    pub(crate) fn has_scripts(&self) -> bool {
        let mut paths = std::fs::read_dir(self.path.join(SCRIPTS)).into_iter().flatten().flatten().map(|it| it.path());
        paths.any(|path| path.is_dir() || path.extension().is_some_and(|extension| extension == "js"))
    }

    pub fn settings_file(&self) -> PathBuf {
        self.path.join(SETTINGS)
    }

    pub fn domains_file(&self) -> PathBuf {
        self.path.join(DOMAINS)
    }

    pub fn name(&self, settings: &Settings) -> anyhow::Result<ProjectName> {
        let of_folder = || self.path.file_name()?.to_string_lossy().parse().ok();
        let nameless =
            || format!("The folder {} cannot name a project. Set name in its {SETTINGS}.", self.path.display());
        settings.name.clone().or_else(of_folder).with_context(nameless)
    }

    pub fn tools_file(&self) -> PathBuf {
        self.path.join(TOOLS)
    }

    /// The built-in tools, and those of `tools.json` that are valid.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let custom = Source::read(&self.tools_file()).and_then(|source| tools::parse(&source));
        with_built_in(&custom.unwrap_or_default().0)
    }

    /// For a command that needs nothing of the other files, and so works while one of them is broken.
    pub fn settings(&self) -> anyhow::Result<(ProjectName, Settings)> {
        let (settings, _) = settings::parse(&Source::read(&self.settings_file())?, &self.tools())?;
        Ok((self.name(&settings)?, settings))
    }
}

fn with_built_in(custom: &[Arc<CustomTool>]) -> Vec<ToolSpec> {
    BUILT_IN.iter().chain(custom.iter().map(|tool| &tool.spec)).cloned().collect()
}

/// The text of the files that make a project.
#[derive(Clone, PartialEq)]
pub struct Sources {
    pub folder: Folder,
    pub settings: Source,
    pub domains: Source,
    pub tools: Source,
    pub config: Source,
    /// The file that `settings` names for PowerShell.
    pub powershell: Option<Source>,
}

impl Sources {
    pub fn read(home: &Home, folder: Folder) -> anyhow::Result<Self> {
        let mut sources = Self {
            settings: Source::read(&folder.settings_file())?,
            domains: Source::read(&folder.domains_file())?,
            tools: Source::read(&folder.tools_file())?,
            config: Source::read(&home.config_file())?,
            powershell: None,
            folder,
        };
        sources.powershell = sources.powershell_file().map(|path| Source::read(&path)).transpose()?;
        Ok(sources)
    }

    pub fn powershell_file(&self) -> Option<PathBuf> {
        let settings: Settings = self.settings.toml().ok()?;
        Some(self.folder.path.join(settings.server(SERVER).settings.as_ref()?))
    }

    /// The project, and warnings about what does nothing.
    pub fn parse(&self) -> anyhow::Result<(Project, Vec<String>)> {
        let (custom_tools, left_out) = tools::parse(&self.tools)?;
        let (mut settings, warnings) = settings::parse(&self.settings, &with_built_in(&custom_tools))?;
        settings.opens_workspace_to_widget =
            std::env::var("WORKSPACE_SURFACE_WIDGET").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        let powershell = self.powershell.as_ref().map(powershell::parse).transpose()?.unwrap_or_default();
        let project = Project {
            name: self.folder.name(&settings)?,
            settings,
            domains: domains::parse(&self.domains)?,
            global_domains: config::parse(&self.config)?.domains,
            folder: self.folder.path.clone(),
            scripts_folder: Some(self.folder.path.join(SCRIPTS)),
            is_guest: false,
            custom_tools,
            powershell: powershell.settings,
        };
        Ok((project, [left_out, warnings, powershell.warnings].concat()))
    }
}
