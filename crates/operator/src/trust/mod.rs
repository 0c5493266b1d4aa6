//! Decides whether a folder may act as a project: it must be trusted, and it must own the name that it uses.

mod exposure;
mod register;
mod summary;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{anyhow, bail, ensure};
use guichet_core::{names::ProjectName, settings::project::Project};

pub(crate) use self::exposure::{exposures_of, exposures_of_upstream};
use self::register::{Claim, Register};
pub use self::{exposure::Exposure, summary::describe_grants};
use crate::{
    Home,
    connecting::shell_word,
    files::{Folder, SETTINGS, Sources},
    home::DEFAULT_PROJECT,
};

/// The home's record of trusted folders.
#[derive(Clone)]
pub struct Trust {
    home: Home,
}

/// How far a folder that may act as a project is trusted.
#[derive(Clone, Debug, PartialEq)]
pub enum TrustLevel {
    /// The folder is the home's own. Whoever can edit it can edit the record of trust too.
    Home,
    /// The operator trusts the folder, and has said yes to these exposures.
    Trusted(BTreeSet<Exposure>),
    /// The folder has no project files, so there is nothing to trust.
    Empty,
}

/// What to do when another folder owns the name.
#[derive(Clone, Copy, PartialEq)]
pub enum IfTaken {
    Refuse,
    Move,
}

impl Trust {
    pub fn of(home: &Home) -> Self {
        Self { home: home.clone() }
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.home.path.join("trust.json")
    }

    /// Fails, with the command that would help, unless `folder` may act as the project `name`.
    pub fn check(&self, folder: &Folder, name: &ProjectName) -> anyhow::Result<TrustLevel> {
        let register = Register::read(&self.file())?;
        self.check_name(&register, folder, name, IfTaken::Refuse)?;
        if self.is_the_homes(folder) {
            return Ok(TrustLevel::Home);
        }
        if let Some(claim) = register.claim_of(name).filter(|claim| claim.is_trusted) {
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
            return Err(untrusted(folder));
        }
        Ok(TrustLevel::Empty)
    }

    /// The project as a server would start with it, without what waits for the operator's yes.
    pub fn load(&self, folder: &Folder) -> anyhow::Result<Project> {
        let (mut project, _) = Sources::read(&self.home, folder.clone())?.parse()?;
        self.check(folder, &project.name)?.restrict(&mut project, None);
        Ok(project)
    }

    /// Checks a folder that a command or a client has chosen. A trusted folder passes while its settings are broken.
    pub async fn admit(&self, folder: &Folder) -> anyhow::Result<()> {
        let Ok((name, _)) = folder.settings() else {
            return self.trusted_name(folder)?.map(drop).ok_or_else(|| untrusted(folder));
        };
        if self.check(folder, &name)? != TrustLevel::Empty || self.owner(&name)?.is_some() {
            return Ok(());
        }
        self.check_name_is_unused(folder, &name).await?;
        self.change_claim(folder, &name, IfTaken::Refuse, |_| ())
    }

    /// A folder may take a new name unasked, but not an ownerless one under which something is stored.
    async fn check_name_is_unused(&self, folder: &Folder, name: &ProjectName) -> anyhow::Result<()> {
        ensure!(
            self.is_the_homes(folder) || self.owner(name)?.is_some() || !self.home.has_data_of(name).await?,
            "This home has data under the name \"{name}\", and no folder owns that name yet. To give it to {}, run `{}`.",
            folder.path.display(),
            trust_command(folder)
        );
        Ok(())
    }

    /// The name under which the folder was last trusted, whatever its files say now.
    pub fn trusted_name(&self, folder: &Folder) -> anyhow::Result<Option<ProjectName>> {
        match Register::read(&self.file())?.latest_trusted(folder) {
            Some(claim) => Ok(Some(claim.name.clone())),
            None if self.is_the_homes(folder) => Ok(Some(DEFAULT_PROJECT.parse()?)),
            None => Ok(None),
        }
    }

    pub fn owner(&self, name: &ProjectName) -> anyhow::Result<Option<Folder>> {
        Ok(Register::read(&self.file())?.claim_of(name).map(|claim| claim.folder.clone()))
    }

    /// Fails if [`Self::grant`] would.
    pub fn check_grant(&self, folder: &Folder, name: &ProjectName, if_taken: IfTaken) -> anyhow::Result<()> {
        self.check_name(&Register::read(&self.file())?, folder, name, if_taken)
    }

    /// Trusts the folder with all that `project` grants.
    pub fn grant(&self, folder: &Folder, project: &Project, if_taken: IfTaken) -> anyhow::Result<()> {
        self.change_claim(folder, &project.name, if_taken, |claim| {
            claim.is_trusted = true;
            claim.exposures = exposures_of(project);
        })
    }

    /// Trusts a folder that `serve --project` names. Only the first time says yes to its exposures, because a
    /// supervisor or a habit repeats that command after every pull.
    pub(crate) async fn grant_by_serving(&self, folder: &Folder, project: &Project) -> anyhow::Result<()> {
        let is_first = !Register::read(&self.file())?.has_served(folder);
        if !is_first {
            self.check_name_is_unused(folder, &project.name).await?;
        }
        self.change_claim(folder, &project.name, IfTaken::Refuse, |claim| {
            claim.is_trusted = true;
            claim.has_been_served = true;
            if is_first {
                claim.exposures = exposures_of(project);
            }
        })
    }

    /// Notes that a server runs the folder, which has passed [`Self::check`].
    pub(crate) fn note_served(&self, folder: &Folder, name: &ProjectName) -> anyhow::Result<()> {
        self.change_claim(folder, name, IfTaken::Refuse, |claim| {
            claim.is_trusted |= self.is_the_homes(folder);
            claim.has_been_served = true;
        })
    }

    /// Prepares for an edit that the operator makes through Guichet, and which adds `exposures`. A folder whose
    /// first project file is written this way stays usable.
    pub(crate) fn grant_own_edit(
        &self,
        folder: &Folder,
        name: &ProjectName,
        exposures: BTreeSet<Exposure>,
    ) -> anyhow::Result<()> {
        self.check(folder, name)?;
        self.change_claim(folder, name, IfTaken::Refuse, |claim| {
            claim.is_trusted = true;
            claim.exposures.extend(exposures);
        })
    }

    fn change_claim(
        &self,
        folder: &Folder,
        name: &ProjectName,
        if_taken: IfTaken,
        change: impl FnOnce(&mut Claim),
    ) -> anyhow::Result<()> {
        if self.is_the_homes(folder) && name.as_str() == DEFAULT_PROJECT {
            return Ok(());
        }
        Register::edit(&self.file(), |register| {
            self.check_name(register, folder, name, if_taken)?;
            change(register.claim(folder, name));
            Ok(())
        })
    }

    fn check_name(
        &self,
        register: &Register,
        folder: &Folder,
        name: &ProjectName,
        if_taken: IfTaken,
    ) -> anyhow::Result<()> {
        let path = folder.path.display();
        let command = trust_command(folder);
        ensure!(
            name.as_str() != DEFAULT_PROJECT || self.is_the_homes(folder),
            "{path} cannot be trusted as the project \"{DEFAULT_PROJECT}\", which is the home's own. Set another name \
             in its {SETTINGS}, then run `{command}`."
        );
        match register.claim_of(name) {
            Some(claim) if claim.folder != *folder && if_taken == IfTaken::Refuse => bail!(
                "The name \"{name}\" belongs to {}, with its data and secrets, so {path} cannot use it. Set another \
                 name in its {SETTINGS}. If it is the same project, `{command} --move-name` moves the name to it.",
                claim.folder.path.display()
            ),
            _ => Ok(()),
        }
    }

    fn is_the_homes(&self, folder: &Folder) -> bool {
        self.home.default_project().is_ok_and(|own| own == *folder)
    }
}

/// Says that an edit waits, and how to let it through.
pub fn held_notice(folder: &Folder, exposure: &Exposure) -> String {
    format!("An edit waits for your yes. With it, {exposure}. To see it and agree, run `{}`.", trust_command(folder))
}

fn trust_command(folder: &Folder) -> String {
    format!("guichet trust {}", shell_word(&folder.path.to_string_lossy()))
}

fn untrusted(folder: &Folder) -> anyhow::Error {
    anyhow!(
        "The project in {} is not trusted. To see what its files grant, and to trust it, run `{}`.",
        folder.path.display(),
        trust_command(folder)
    )
}
