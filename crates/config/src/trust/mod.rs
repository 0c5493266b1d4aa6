//! Decides whether a folder may act as a project: it must be trusted, and it must own the name that it uses.
//!
//! `guichet_admin::trust` is what grants trust.

mod exposure;
mod register;
mod summary;

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use guichet_core::{names::ProjectName, settings::project::Project};

pub use self::{
    exposure::{Exposure, TrustLevel, exposures_of, exposures_of_upstream},
    register::{NameClaim, TrustRegister},
    summary::describe_grants,
};
use crate::{
    files::state,
    folder::{ProjectFolder, SETTINGS_FILE},
    home::{DEFAULT_PROJECT, Home},
    project_files::ProjectFiles,
    shell::shell_quote,
    source::SourceFile,
};

/// Reads the home's register of trusted folders.
pub struct Trust {
    home: Home,
}

/// Says what to do when another folder owns the name.
#[derive(Clone, Copy, PartialEq)]
pub enum IfTaken {
    Refuse,
    Move,
}

impl Trust {
    pub fn of(home: &Home) -> Self {
        Self { home: home.clone() }
    }

    pub fn register_file(&self) -> PathBuf {
        self.home.path.join("trust.json")
    }

    pub fn read_register(&self) -> anyhow::Result<TrustRegister> {
        state::parse(&SourceFile::read(&self.register_file())?)
    }

    /// Fails, with the command that would help, unless `folder` may act as the project `name`.
    pub fn check(&self, folder: &ProjectFolder, name: &ProjectName) -> anyhow::Result<TrustLevel> {
        let register = self.read_register()?;
        self.check_name(&register, folder, name, IfTaken::Refuse)?;
        if self.is_default_project(folder) {
            return Ok(TrustLevel::Home);
        }
        if let Some(claim) = register.claim_of(name)
            && claim.is_trusted
        {
            return Ok(TrustLevel::Trusted(claim.exposures.clone()));
        }
        if let Some(earlier) = register.latest_trusted(folder) {
            bail!(
                "{} is trusted as the project \"{}\", and now names itself \"{name}\". To trust it under that name, \
                 run `{}`.",
                folder.path.display(),
                earlier.name,
                trust_command(folder)
            );
        }
        if folder.has_project_files() {
            return Err(untrusted_error(folder));
        }
        Ok(TrustLevel::Empty)
    }

    /// Returns the project as a server would start with it, without what waits for the operator's yes.
    pub fn load_project(&self, folder: &ProjectFolder) -> anyhow::Result<Project> {
        let mut project = ProjectFiles::read(&self.home, folder)?.parse()?.value;
        self.check(folder, &project.name)?.restrict(&mut project, None);
        Ok(project)
    }

    /// Returns the name under which the folder was last trusted, whatever its files say now.
    pub fn trusted_name(&self, folder: &ProjectFolder) -> anyhow::Result<Option<ProjectName>> {
        match self.read_register()?.latest_trusted(folder) {
            Some(claim) => Ok(Some(claim.name.clone())),
            None if self.is_default_project(folder) => Ok(Some(DEFAULT_PROJECT.parse()?)),
            None => Ok(None),
        }
    }

    pub fn owner(&self, name: &ProjectName) -> anyhow::Result<Option<ProjectFolder>> {
        Ok(self.read_register()?.claim_of(name).map(|claim| claim.folder.clone()))
    }

    /// Fails if `folder` cannot have `name`, because that is the home's own or another folder's.
    pub fn check_name(
        &self,
        register: &TrustRegister,
        folder: &ProjectFolder,
        name: &ProjectName,
        if_taken: IfTaken,
    ) -> anyhow::Result<()> {
        let path = folder.path.display();
        let command = trust_command(folder);
        ensure!(
            name.as_str() != DEFAULT_PROJECT || self.is_default_project(folder),
            "{path} cannot be trusted as the project \"{DEFAULT_PROJECT}\", which is the home's own. Set another name \
             in its {SETTINGS_FILE}, then run `{command}`."
        );
        match register.claim_of(name) {
            Some(claim) if claim.folder != *folder && if_taken == IfTaken::Refuse => bail!(
                "The name \"{name}\" belongs to {}, with its data and secrets, so {path} cannot use it. Set another \
                 name in its {SETTINGS_FILE}. If it is the same project, `{command} --move-name` moves the name to it.",
                claim.folder.path.display()
            ),
            _ => Ok(()),
        }
    }

    /// Whether `folder` is that of the home's own project.
    pub fn is_default_project(&self, folder: &ProjectFolder) -> bool {
        self.home.default_project().is_ok_and(|default| default == *folder)
    }
}

/// Returns a [`held_notice`] for each exposure of `project` that waits.
pub fn held_notices(level: &TrustLevel, folder: &ProjectFolder, project: &Project) -> Vec<String> {
    level.held(project).iter().map(|exposure| held_notice(folder, exposure)).collect()
}

/// Says that an edit waits, and how to let it through.
pub fn held_notice(folder: &ProjectFolder, exposure: &Exposure) -> String {
    format!("An edit waits for your yes. With it, {exposure}. To see it and agree, run `{}`.", trust_command(folder))
}

pub fn trust_command(folder: &ProjectFolder) -> String {
    format!("guichet trust {}", shell_quote(&folder.path.to_string_lossy()))
}

pub fn untrusted_error(folder: &ProjectFolder) -> anyhow::Error {
    anyhow!(
        "The project in {} is not trusted. To see what its files grant, and to trust it, run `{}`.",
        folder.path.display(),
        trust_command(folder)
    )
}
