//! Keeps Guichet's files and the clients' configurations from a local server, even inside a folder that it was given.
//!
//! A protected path is mounted over, and so are the folders above it, which then cannot be renamed. The system drops
//! such a mount if the owner replaces the file, so each path is watched too, and the server is killed when one changes.
//! A path that does not exist cannot be mounted over, so the server's changes go through a broker that refuses such names.
//! On a kernel that allows no broker, a server that makes one is killed, and the path is set aside.

mod activity;
mod entry;
mod links;
mod paths;
mod projects;
mod rules;
mod search;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use guichet_os::fs::access::open_to_owner;
use guichet_sandbox::server::{Mount, is_system_path};
use jiff::Timestamp;
use parking_lot::Mutex;

pub(crate) use self::{activity::RecentActivity, projects::KnownProjects, rules::WriteRules};
use self::{entry::WatchedEntry, paths::ProtectedPaths, search::ConfigurationSearch};
use crate::launcher::ProjectPaths;

/// Each costs the sandbox a few mounts.
const MAX_ENTRIES: usize = 1000;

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
    /// Something has come to a protected path that no mount was over, so the server may have made it.
    Made(PathBuf),
    /// A folder can no longer be searched, so a configuration could be hidden in it.
    Closed(PathBuf),
    /// Only the owner can have done this, to a path that was mounted over.
    Replaced(PathBuf),
    /// The hooks of this repository are not protected, since it has come after the start.
    NewRepository(PathBuf),
    /// A new folder cannot be watched, for this reason.
    Unwatchable(String),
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
        self.known_paths = paths.0.keys().chain(&findings.closed_folders).cloned().collect();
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
        if self.entries.len() > MAX_ENTRIES {
            return Err(io::Error::other("Its folders hold too many configurations to protect. Give it less."));
        }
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
        let mut changes = Vec::from_iter(findings.configurations.into_iter().filter(is_unknown).map(Change::Made));
        changes.extend(findings.closed_folders.into_iter().filter(is_unknown).map(Change::Closed));
        for entry in self.entries.values().filter(|entry| entry.has_changed()) {
            let path = entry.path.clone();
            changes.push(if entry.can_be_mounted() { Change::Replaced(path) } else { Change::Made(path) });
        }
        let is_new = |repository: &PathBuf| !self.known_repositories.contains(repository);
        changes.extend(findings.repositories.into_iter().filter(is_new).map(Change::NewRepository));
        changes.extend(findings.watch_error.map(|error| Change::Unwatchable(error.to_string())));
        changes
    }

    /// Searches the folders anew, and renames each configuration that has come since the start. The server's process must
    /// be gone, since it could move a folder ahead of the search.
    pub(crate) fn set_aside_new_configurations(&self) {
        let Some(search) = &self.search else { return };
        let mut new_paths = BTreeSet::new();
        let mut opened = BTreeSet::new();
        let mut folders = self.writable_folders.clone();
        while !folders.is_empty() {
            let findings = search.lock().search_in(folders);
            new_paths.extend(findings.configurations.into_iter().filter(|path| !self.known_paths.contains(path)));
            folders = findings.closed_folders;
            folders.retain(|folder| {
                !self.known_paths.contains(folder) && opened.insert(folder.clone()) && open_to_owner(folder).is_ok()
            });
        }
        let changed = self.entries.values().filter(|entry| !entry.can_be_mounted() && entry.has_changed());
        new_paths.extend(changed.map(|entry| entry.path.clone()));
        // An empty folder sets nothing, and may be the placeholder of another server.
        new_paths
            .retain(|path| path.is_symlink() || !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()));
        for path in new_paths {
            match self.set_aside(&path) {
                Ok(new_name) => tracing::warn!("A local server made {}, which is now {new_name}.", path.display()),
                Err(error) => tracing::error!(
                    "A local server made {}. Delete it, since it cannot be set aside: {error}.",
                    path.display()
                ),
            }
        }
    }

    /// Gives what is at `path` a name that nothing reads, and returns that name.
    fn set_aside(&self, path: &Path) -> io::Result<String> {
        let within = self.writable_folders.iter().find_map(|folder| Some((folder, path.strip_prefix(folder).ok()?)));
        let (folder, name) = within.ok_or(ErrorKind::NotFound)?;
        let dir = Dir::open_ambient_dir(folder, ambient_authority())?;
        let old_name = name.file_name().unwrap_or_default().display();
        let new_name = format!("{old_name}.refused-{}", Timestamp::now().as_millisecond());
        // The server may have made the folder read-only. If it is another user's, the renaming can work even so.
        let _ = open_to_owner(path.parent().unwrap_or(folder));
        let new_path = name.with_file_name(&new_name);
        let moved = match dir.read_link_contents(name) {
            Ok(target) => replace_link_with_note(&dir, name, &target, &new_path),
            Err(_) => dir.rename(name, &dir, &new_path),
        };
        match moved {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        if let Some(entry) = self.entries.get(path) {
            entry.restore_link()?;
        }
        Ok(new_name)
    }

    pub(crate) fn remove_placeholders(&self) {
        for entry in self.entries.values() {
            if let Err(error) = entry.remove_placeholder() {
                tracing::debug!(%error, "A placeholder stays.");
            }
        }
    }
}

/// A link would lead to the same place under any name.
fn replace_link_with_note(dir: &Dir, link: &Path, target: &Path, note: &Path) -> io::Result<()> {
    dir.remove_file(link)?;
    let mut file = dir.open_with(note, OpenOptions::new().write(true).create_new(true))?;
    writeln!(file, "This was a link to {}", target.display())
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
