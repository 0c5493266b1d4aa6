//! Gathers what the operator's files said about one project, at one moment.

use std::{path::PathBuf, sync::Arc};

use crate::{
    names::ProjectName,
    network::domain::DomainPattern,
    settings::{Settings, custom_tool::CustomTool, powershell::PowerShellSettings},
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
        }
    }
}

/// The contents of `domains.json`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DomainList {
    pub domains: Vec<DomainPattern>,
    /// These hosts may serve assets but cannot be visited.
    pub resources: Vec<DomainPattern>,
}
