//! Keeps Guichet's files and the clients' configurations from a local server, even inside a folder that it was given.
//!
//! A protected path is mounted over, and so are the folders above it, which then cannot be renamed. The system drops
//! such a mount if the owner replaces the file, so each path is watched too, and the server is killed when one changes.
//! A path that does not exist cannot be mounted over, so the server's changes go through a broker that refuses such names.

mod entry;
mod links;
mod paths;
mod projects;
mod repository;
mod rules;
mod search;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use guichet_sandbox::server::{Mount, is_system_path};
use parking_lot::Mutex;

use self::{entry::WatchedEntry, paths::ProtectedPaths, search::ConfigurationSearch};
pub(crate) use self::{projects::KnownProjects, rules::WriteRules};
use crate::launcher::ProjectPaths;

/// A repository takes about four.
const MAX_MOUNTS: usize = 2000;

#[derive(Default)]
pub(crate) struct Protection {
    writable_folders: Vec<PathBuf>,
    entries: BTreeMap<PathBuf, WatchedEntry>,
    /// These were found at the start. One that has no entry is out of the server's reach.
    known_paths: BTreeSet<PathBuf>,
    known_repositories: BTreeSet<PathBuf>,
    /// A server with no writable folder has none.
    search: Option<Mutex<ConfigurationSearch>>,
}

pub(crate) enum Change {
    /// The owner has made or replaced this protected path, so no mount is over it.
    Unmounted(PathBuf),
    /// A repository has come after the start, so its hooks are not protected.
    NewRepository,
    /// A new folder cannot be watched, for this reason.
    Unwatchable(String),
}

/// Returns the protected path that `real` is or lies in, if there is one. `given` is the path that leads to it.
pub(crate) fn protected_path_around(
    given: &Path,
    real: &Path,
    guichet_home: &Path,
    projects: &[ProjectPaths],
) -> Option<PathBuf> {
    let mut paths = ProtectedPaths::of_machine(guichet_home, projects);
    paths.add_around(given);
    paths.add_around(real);
    paths.0.into_keys().find(|protected| real.starts_with(protected))
}

impl Protection {
    /// Lays the protected paths over `mounts`, each of which must have the same path inside as on the host.
    pub(crate) fn add_to(
        mounts: &mut BTreeMap<PathBuf, Mount>,
        guichet_home: &Path,
        projects: &[ProjectPaths],
    ) -> io::Result<Self> {
        let given = mounts.clone();
        let writable =
            Vec::from_iter(given.iter().filter(|(_, mount)| matches!(mount, Mount::Writable(_))).map(|(path, _)| path));
        let mut paths = ProtectedPaths::of_machine(guichet_home, projects);
        writable.iter().for_each(|path| paths.add_around(path));
        let mut protection = Self::default();
        protection.search_folders(mounts, &mut paths)?;
        for (path, treatment) in paths.0 {
            let mut forbidden = if path == guichet_home { given.keys().collect() } else { writable.clone() };
            forbidden.retain(|folder| folder.starts_with(&path));
            if let Some(folder) = forbidden.first() {
                return Err(io::Error::other(format!("{} is protected, and cannot be given.", folder.display())));
            }
            // The deepest of the mounts above the path decides what the server could do to it.
            let above = mounts.iter().rfind(|(inside, _)| path.starts_with(inside));
            let mut is_there = path.exists() && !path.is_symlink();
            match above {
                Some((_, Mount::Writable(folder))) => {
                    let folder = folder.clone();
                    let entry = WatchedEntry::open(&folder, &path, treatment.placeholder)?;
                    is_there = entry.can_be_mounted();
                    let between = path.ancestors().skip(1).take_while(|ancestor| *ancestor != folder);
                    for ancestor in between.filter(|ancestor| ancestor.is_dir() && !ancestor.is_symlink()) {
                        mounts.insert(ancestor.to_owned(), Mount::Writable(ancestor.to_owned()));
                    }
                    protection.watch(entry)?;
                }
                Some((_, Mount::ReadOnly(_))) if treatment.is_hidden && !given.contains_key(&path) => {}
                None if treatment.is_hidden && is_system_path(&path) => {}
                _ => continue,
            }
            if is_there {
                mounts.insert(path.clone(), if treatment.is_hidden { Mount::Hidden } else { Mount::ReadOnly(path) });
            }
            if mounts.len() > MAX_MOUNTS {
                return Err(io::Error::other("Its folders hold too many configurations to protect. Give it less."));
            }
        }
        Ok(protection)
    }

    /// Adds what the writable folders hold to `paths`. A folder that cannot be searched is made read-only.
    fn search_folders(&mut self, mounts: &mut BTreeMap<PathBuf, Mount>, paths: &mut ProtectedPaths) -> io::Result<()> {
        let mut out_of_reach = BTreeSet::from_iter(paths.0.keys().cloned());
        for (path, mount) in mounts.iter() {
            match mount {
                Mount::Writable(_) if path.is_dir() => self.writable_folders.push(path.clone()),
                _ => out_of_reach.extend([path.clone()]),
            }
        }
        if self.writable_folders.is_empty() {
            return Ok(());
        }
        let mut search = ConfigurationSearch::new(self.writable_folders.clone(), out_of_reach).map_err(unwatchable)?;
        let findings = search.search_all();
        if let Some(error) = findings.watch_error {
            return Err(unwatchable(error));
        }
        self.writable_folders.iter().for_each(|folder| paths.add_placeholders(folder));
        findings.configurations.into_iter().for_each(|path| paths.add_configuration(path));
        findings.repositories.iter().for_each(|folder| paths.add_repository(folder));
        self.known_repositories = findings.repositories.into_iter().collect();
        self.known_paths = paths.0.keys().cloned().collect();
        paths.add_linked_files();
        mounts.extend(findings.closed_folders.into_iter().map(|folder| (folder.clone(), Mount::ReadOnly(folder))));
        self.search = Some(Mutex::new(search));
        Ok(())
    }

    fn watch(&mut self, entry: WatchedEntry) -> io::Result<()> {
        if let Some(search) = &mut self.search {
            search.get_mut().watch_folders_above(&entry.path).map_err(unwatchable)?;
        }
        self.entries.insert(entry.path.clone(), entry);
        Ok(())
    }

    pub(crate) fn write_rules(&self) -> WriteRules {
        WriteRules::new(self.writable_folders.clone(), self.entries.keys())
    }

    pub(crate) fn has_writable_folders(&self) -> bool {
        self.search.is_some()
    }

    /// A new configuration is reported once. While no name in the folders changes, this costs one system call.
    pub(crate) fn take_changes(&self) -> Vec<Change> {
        let Some(findings) = self.search.as_ref().and_then(|search| search.lock().search_changes()) else {
            return Vec::new();
        };
        let is_unknown = |path: &PathBuf| !self.known_paths.contains(path);
        let replaced = self.entries.values().filter(|entry| entry.has_changed()).map(|entry| entry.path.clone());
        let unmounted = findings.configurations.into_iter().filter(is_unknown).chain(replaced);
        let mut changes = Vec::from_iter(unmounted.map(Change::Unmounted));
        if findings.repositories.iter().any(|repository| !self.known_repositories.contains(repository)) {
            changes.push(Change::NewRepository);
        }
        changes.extend(findings.watch_error.map(|error| Change::Unwatchable(error.to_string())));
        changes
    }

    pub(crate) fn remove_placeholders(&self) {
        for entry in self.entries.values() {
            if let Err(error) = entry.remove_placeholder() {
                tracing::debug!(%error, "A placeholder stays.");
            }
        }
    }
}

fn unwatchable(error: io::Error) -> io::Error {
    io::Error::other(format!("Its folders cannot be watched for new configurations: {error}. Give it less."))
}

/// A start that fails leaves no placeholder either.
impl Drop for Protection {
    fn drop(&mut self) {
        self.remove_placeholders();
    }
}
