//! The text of all the files that make a project, and the project that they come to.

use std::path::PathBuf;

use guichet_core::settings::{Settings, custom_tool::CustomToolAction, powershell::SERVER, project::Project};

use crate::{
    built_in::with_built_in_tools,
    files::{domains, home_config, local_servers, powershell, settings, tools},
    folder::ProjectFolder,
    home::Home,
    source::{SourceFile, WithWarnings},
};

#[derive(Clone, PartialEq)]
pub struct ProjectFiles {
    pub(crate) folder: ProjectFolder,
    pub(crate) settings: SourceFile,
    pub(crate) domains: SourceFile,
    pub(crate) tools: SourceFile,
    pub(crate) home_config: SourceFile,
    pub(crate) local_servers: SourceFile,
    /// The settings may name a file for PowerShell.
    pub(crate) powershell: Option<SourceFile>,
}

impl ProjectFiles {
    pub fn read(home: &Home, folder: &ProjectFolder) -> anyhow::Result<Self> {
        let mut files = Self {
            settings: SourceFile::read(&folder.settings_file())?,
            domains: SourceFile::read(&folder.domains_file())?,
            tools: SourceFile::read(&folder.tools_file())?,
            home_config: SourceFile::read(&home.config_file())?,
            local_servers: SourceFile::read(&home.local_servers_file())?,
            powershell: None,
            folder: folder.clone(),
        };
        files.read_powershell_file()?;
        Ok(files)
    }

    pub(crate) fn read_powershell_file(&mut self) -> anyhow::Result<()> {
        self.powershell = self.powershell_path().map(|path| SourceFile::read(&path)).transpose()?;
        Ok(())
    }

    /// Broken settings name no file. [`Self::parse`] reports them.
    pub(crate) fn powershell_path(&self) -> Option<PathBuf> {
        let settings: Settings = self.settings.parse_toml().ok()?;
        Some(self.folder.path.join(settings.server(SERVER).settings.as_ref()?))
    }

    /// Lists the files that these name: PowerShell's settings, and the scripts of custom tools.
    pub fn named_files(&self) -> Vec<PathBuf> {
        // A broken file declares no tool.
        let custom_tools = tools::parse(&self.tools).map(|parsed| parsed.value).unwrap_or_default();
        let scripts = custom_tools.iter().filter_map(|tool| match &tool.work {
            CustomToolAction::Script(path) => Some(path.clone()),
            CustomToolAction::Request { .. } => None,
        });
        scripts.chain(self.powershell_path()).collect()
    }

    /// Returns the project with all that its files grant, whether or not the operator has agreed to it.
    pub fn parse(&self) -> anyhow::Result<WithWarnings<Project>> {
        let custom_tools = tools::parse(&self.tools)?;
        let mut settings = settings::parse(&self.settings, &with_built_in_tools(&custom_tools.value))?;
        settings.value.opens_workspace_to_widget =
            std::env::var("WORKSPACE_SURFACE_WIDGET").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        let powershell = self.powershell.as_ref().map(powershell::parse).transpose()?.unwrap_or_default();
        let local_servers = local_servers::parse_those_named(&self.local_servers, &settings.value)?;
        let project = Project {
            name: self.folder.project_name(&settings.value)?,
            settings: settings.value,
            domains: domains::parse(&self.domains)?,
            global_domains: home_config::parse(&self.home_config)?.domains,
            folder: self.folder.path.clone(),
            scripts_folder: Some(self.folder.scripts_folder()),
            is_guest: false,
            custom_tools: custom_tools.value,
            powershell: powershell.settings,
            local_servers: local_servers.value,
        };
        let warnings = [custom_tools.warnings, settings.warnings, powershell.warnings, local_servers.warnings].concat();
        Ok(WithWarnings { value: project, warnings })
    }
}
