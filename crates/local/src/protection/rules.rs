//! Decides on each change that a server asks the broker for. It goes by names alone, so it also covers a configuration
//! that does not exist yet, or that the owner has only just made.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    ops::Bound,
    path::{Path, PathBuf},
};

use guichet_sandbox::server::{FileChange, WriteRefusal};

use super::{paths::is_configuration_name, search::is_unsearched};

pub(crate) struct WriteRules {
    pub(crate) writable_folders: Vec<PathBuf>,
    /// These are in lower case, since some disks ignore the case of names.
    protected_paths: BTreeSet<PathBuf>,
}

impl WriteRules {
    pub(super) fn new<'a>(writable_folders: Vec<PathBuf>, protected_paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self { writable_folders, protected_paths: protected_paths.map(|path| in_lower_case(path)).collect() }
    }

    pub(crate) fn check(&self, change: FileChange<'_>) -> Result<(), WriteRefusal> {
        let is_fixed = |path| self.is_protected(path) || self.is_above_protected(path);
        let is_refused = match change {
            FileChange::MakeFolder(path) => self.is_protected(path),
            FileChange::Write(path) | FileChange::Remove(path) => is_fixed(path),
            FileChange::MakeLink { path, target } => is_fixed(path) || self.is_link_into_unsearched(path, target),
            FileChange::Move { from, to } => is_fixed(from) || is_fixed(to),
        };
        if is_refused {
            return Err(WriteRefusal::Protected);
        }
        // What lies in `node_modules` and the like has not been checked.
        if let FileChange::Move { from, to } = change
            && self.is_searched(to)
            && !self.is_searched(from)
        {
            return Err(WriteRefusal::MustCopy);
        }
        Ok(())
    }

    /// A client that is opened in such a link would read the configurations behind it.
    fn is_link_into_unsearched(&self, link: &Path, target: &Path) -> bool {
        has_unsearched(target) && link.parent().is_some_and(|folder| self.is_searched(folder))
    }

    /// Whether `path` is a protected path or a configuration, or lies in one.
    fn is_protected(&self, path: &Path) -> bool {
        let is_in_configuration =
            |inner: &Path| inner.iter().take_while(|name| !is_unsearched(name)).any(is_configuration_name);
        self.within_folders(path).any(is_in_configuration)
            || in_lower_case(path).ancestors().any(|ancestor| self.protected_paths.contains(ancestor))
    }

    fn is_above_protected(&self, path: &Path) -> bool {
        let path = in_lower_case(path);
        let mut later_paths = self.protected_paths.range::<Path, _>((Bound::Excluded(&*path), Bound::Unbounded));
        later_paths.next().is_some_and(|protected| protected.starts_with(&path))
    }

    /// Whether `path` is in a writable folder, and neither is nor lies in a folder that the search skips.
    fn is_searched(&self, path: &Path) -> bool {
        self.within_folders(path).any(|inner| !has_unsearched(inner))
    }

    /// Gives the way to `path` from each writable folder that holds it.
    fn within_folders<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.writable_folders.iter().filter_map(|folder| path.strip_prefix(folder).ok())
    }
}

fn has_unsearched(path: &Path) -> bool {
    path.iter().any(is_unsearched)
}

fn in_lower_case(path: &Path) -> PathBuf {
    OsStr::to_ascii_lowercase(path.as_os_str()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(change: FileChange<'_>) -> Result<(), WriteRefusal> {
        let protected = ["/code/app/.git/hooks", "/code/app/new/tools.json"].map(PathBuf::from);
        WriteRules::new(vec!["/code".into()], protected.iter()).check(change)
    }

    fn moving<'a>(from: &'a str, to: &'a str) -> FileChange<'a> {
        FileChange::Move { from: from.as_ref(), to: to.as_ref() }
    }

    #[test]
    fn a_configuration_is_refused_at_any_depth_and_in_any_case() {
        for path in ["/code/.mcp.json", "/code/a/b/Guichet.TOML", "/code/a/.vscode/mcp.json", "/code/app/.git/Hooks/x"]
        {
            assert_eq!(check(FileChange::Write(path.as_ref())), Err(WriteRefusal::Protected), "{path}");
            assert_eq!(check(FileChange::Remove(path.as_ref())), Err(WriteRefusal::Protected), "{path}");
            assert_eq!(check(moving("/code/notes", path)), Err(WriteRefusal::Protected), "{path}");
            assert_eq!(check(moving(path, "/code/notes")), Err(WriteRefusal::Protected), "{path}");
        }
    }

    #[test]
    fn any_other_file_is_allowed_and_so_is_a_configuration_that_no_client_reads() {
        for path in ["/code/mcp.json", "/code/app/.git/index", "/code/node_modules/x/.vscode", "/run/home/.claude"] {
            assert_eq!(check(FileChange::Write(path.as_ref())), Ok(()), "{path}");
        }
    }

    #[test]
    fn only_an_empty_folder_may_come_above_a_protected_path() {
        let path = Path::new("/code/app/new");
        assert_eq!(check(FileChange::MakeFolder(path)), Ok(()));
        assert_eq!(check(moving("/code/prepared", "/code/app/new")), Err(WriteRefusal::Protected));
        assert_eq!(check(FileChange::MakeLink { path, target: "..".as_ref() }), Err(WriteRefusal::Protected));
        assert_eq!(check(moving("/code/prepared", "/code/app/newer")), Ok(()));
    }

    #[test]
    fn what_leaves_an_unsearched_folder_must_be_copied() {
        assert_eq!(check(moving("/code/node_modules/x", "/code/x")), Err(WriteRefusal::MustCopy));
        assert_eq!(check(moving("/code/node_modules", "/code/x")), Err(WriteRefusal::MustCopy));
        assert_eq!(check(moving("/code/x", "/code/node_modules/x")), Ok(()));
    }
}
