//! Gathers what the operator's files said about one project, at one moment.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use crate::{
    names::ProjectName,
    network::domain::DomainPattern,
    settings::{Settings, custom_tool::CustomTool, local::LocalServer, powershell::PowerShellSettings},
};

#[derive(Debug)]
pub struct Project {
    pub name: ProjectName,
    pub folder: PathBuf,
    /// A folder that is served without trust has no saved scripts.
    pub scripts_folder: Option<PathBuf>,
    /// A guest is served only to the callers that name it, by a token or from its folder.
    pub is_guest: bool,
    pub settings: Settings,
    pub domains: DomainList,
    /// The domains of `config.toml`, which every project gets.
    pub global_domains: Vec<DomainPattern>,
    pub custom_tools: Vec<Arc<CustomTool>>,
    pub powershell: PowerShellSettings,
    /// The home declares these. The project has only those that its settings name.
    pub local_servers: BTreeMap<String, Arc<LocalServer>>,
}

impl Project {
    /// Makes a project that has no files, and so has every default.
    pub fn named(name: ProjectName) -> Self {
        Self {
            name,
            folder: PathBuf::new(),
            scripts_folder: None,
            is_guest: false,
            settings: Settings::default(),
            domains: DomainList::default(),
            global_domains: Vec::new(),
            custom_tools: Vec::new(),
            powershell: PowerShellSettings::default(),
            local_servers: BTreeMap::new(),
        }
    }

    /// Returns the declaration of the project's upstream `name`, if that is a local server which the home declares.
    pub fn local_server(&self, name: &str) -> Option<&Arc<LocalServer>> {
        self.local_servers.get(self.settings.server(name).local.as_ref()?)
    }
}

/// The contents of `domains.json`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DomainList {
    pub domains: Vec<DomainPattern>,
    /// These hosts may serve assets but cannot be visited.
    pub resources: Vec<DomainPattern>,
}
