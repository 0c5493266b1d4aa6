//! Keeps Guichet's files and the clients' configurations from a local server, even inside a folder that it was given.
//!
//! A protected path is mounted over, and so are the folders above it, which then cannot be renamed. The system drops
//! such a mount if the owner replaces the file, so each path is watched too, and the server is killed when one changes.

mod entry;
mod paths;
mod projects;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use guichet_sandbox::server::{Mount, is_system_path};

pub(crate) use self::projects::KnownProjects;
use self::{entry::WatchedEntry, paths::ProtectedPaths};
use crate::launcher::ProjectPaths;

const MAX_POLLED_ENTRIES: usize = 400;
/// A repository has nine, which are checked before and after each call.
const MAX_ENTRIES: usize = 5000;

#[derive(Default)]
pub(crate) struct Protection {
    entries: Vec<WatchedEntry>,
}

pub(crate) struct Change {
    pub(crate) path: PathBuf,
    /// No mount was over the path, and it was watched at the time.
    pub(crate) counts_as_the_servers: bool,
}

/// Returns the protected path that `folder` is or lies in, if there is one.
pub(crate) fn protected_path_around(folder: &Path, guichet_home: &Path, projects: &[ProjectPaths]) -> Option<PathBuf> {
    ProtectedPaths::of_machine(guichet_home, projects).0.into_keys().find(|protected| folder.starts_with(protected))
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
        for folder in writable.iter().filter(|path| path.is_dir()) {
            paths.add_within(folder);
        }
        let mut protection = Self::default();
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
                    let between = between.filter(|_| entry.is_always_watched());
                    for ancestor in between.filter(|ancestor| ancestor.is_dir() && !ancestor.is_symlink()) {
                        mounts.insert(ancestor.to_owned(), Mount::Writable(ancestor.to_owned()));
                    }
                    protection.entries.push(entry);
                }
                Some((_, Mount::ReadOnly(_))) if treatment.is_hidden && !given.contains_key(&path) => {}
                None if treatment.is_hidden && is_system_path(&path) => {}
                _ => continue,
            }
            if is_there {
                mounts.insert(path.clone(), if treatment.is_hidden { Mount::Hidden } else { Mount::ReadOnly(path) });
            }
            if protection.polled_entries().count() > MAX_POLLED_ENTRIES || protection.entries.len() > MAX_ENTRIES {
                return Err(io::Error::other("Its folders hold too many configurations to protect. Give it less."));
            }
        }
        Ok(protection)
    }

    fn polled_entries(&self) -> impl Iterator<Item = &WatchedEntry> {
        self.entries.iter().filter(|entry| entry.is_always_watched())
    }

    pub(crate) fn needs_polling(&self) -> bool {
        self.polled_entries().next().is_some()
    }

    /// This is quicker than [`Self::first_change`], and leaves out the paths that are watched only during a call.
    pub(crate) fn poll(&self) -> bool {
        self.polled_entries().any(WatchedEntry::has_changed)
    }

    pub(crate) fn first_change(&self, has_request: bool) -> Option<Change> {
        let changes = self.entries.iter().filter(|entry| entry.has_changed()).map(|entry| Change {
            path: entry.path.clone(),
            counts_as_the_servers: !entry.can_be_mounted() && (has_request || entry.is_always_watched()),
        });
        changes.max_by_key(|change| change.counts_as_the_servers)
    }

    /// Renames what the server has made at protected paths. Its process must be gone.
    pub(crate) fn set_aside_new_entries(&self) {
        for entry in self.entries.iter().filter(|entry| !entry.can_be_mounted() && entry.has_changed()) {
            match entry.set_aside() {
                Ok(new_name) => {
                    tracing::warn!("A local server made {}, which is now {new_name}.", entry.path.display())
                }
                Err(error) => tracing::error!(
                    "A local server made {}. Delete it, since it cannot be set aside: {error}.",
                    entry.path.display()
                ),
            }
        }
    }

    pub(crate) fn remove_placeholders(&self) {
        for entry in &self.entries {
            if let Err(error) = entry.remove_placeholder() {
                tracing::debug!(%error, "A placeholder stays.");
            }
        }
    }
}

/// A start that fails leaves no placeholder either.
impl Drop for Protection {
    fn drop(&mut self) {
        self.remove_placeholders();
    }
}
