//! Gives a local server folders, hosts and variables, and takes them back.

use std::{num::NonZeroU32, path::PathBuf};

use anyhow::ensure;
use guichet_core::{
    names::SecretName,
    settings::local::{HostGrant, LocalRights},
};
use guichet_local::{Launcher, give_folder};
use guichet_os::fs::real_path;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct RightsChange {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub domains: Vec<HostGrant>,
    pub env: Vec<(String, String)>,
    pub env_secrets: Vec<(String, SecretName)>,
    pub shared: bool,
    pub unconfined: bool,
    pub memory_mb: Option<NonZeroU32>,
}

impl RightsChange {
    pub(super) fn add_to(&self, rights: &mut LocalRights, launcher: &Launcher) -> anyhow::Result<()> {
        for (paths, is_writable) in [(&self.read, false), (&self.write, true)] {
            for path in paths {
                give_folder(launcher, rights, path, is_writable)?;
            }
        }
        for domain in &self.domains {
            if !rights.domains.contains(domain) {
                rights.domains.push(domain.clone());
            }
        }
        for name in self.variable_names() {
            ensure!(!name.is_empty() && !name.contains(['=', '\0']), "{name:?} cannot name a variable.");
            rights.env.remove(name);
            rights.env_secrets.remove(name);
        }
        rights.env.extend(self.env.iter().cloned());
        rights.env_secrets.extend(self.env_secrets.iter().cloned());
        rights.shared |= self.shared;
        rights.unconfined |= self.unconfined;
        rights.memory_mb = self.memory_mb.or(rights.memory_mb);
        Ok(())
    }

    /// Fails for a right that the server does not have, so that no slip leaves it the one that was meant.
    pub(super) fn take_from(&self, rights: &mut LocalRights) -> anyhow::Result<()> {
        for path in self.read.iter().chain(&self.write) {
            // A folder that has been deleted is still known by the path that it had.
            let real = real_path(path).or_else(|_| std::path::absolute(path))?;
            ensure!(rights.read.remove(&real) | rights.write.remove(&real), "It has no folder {}.", real.display());
        }
        for domain in &self.domains {
            ensure!(rights.domains.contains(domain), "It has no domain {domain}.");
            rights.domains.retain(|other| other != domain);
        }
        for name in self.variable_names() {
            let was_set = rights.env.remove(name).is_some() | rights.env_secrets.remove(name).is_some();
            ensure!(was_set, "It has no variable {name}.");
        }
        rights.shared &= !self.shared;
        rights.unconfined &= !self.unconfined;
        Ok(())
    }

    /// A variable's value is left out, since it may be a secret that nobody has told from a setting.
    pub(super) fn for_audit(&self, server: &str) -> Value {
        json!({
            "server": server,
            "read": Vec::from_iter(self.read.iter().map(|path| path.to_string_lossy())),
            "write": Vec::from_iter(self.write.iter().map(|path| path.to_string_lossy())),
            "domains": self.domains,
            "variables": Vec::from_iter(self.variable_names()),
            "shared": self.shared,
            "unconfined": self.unconfined,
        })
    }

    fn variable_names(&self) -> impl Iterator<Item = &String> {
        self.env.iter().map(|(name, _)| name).chain(self.env_secrets.iter().map(|(name, _)| name))
    }
}
