//! Follows the links through which a protected file could be changed from somewhere else.

use std::path::{Component, Path, PathBuf};

/// This is the kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub(super) struct ResolvedPath {
    pub(super) links: Vec<PathBuf>,
    /// Nothing need be there.
    pub(super) real_path: PathBuf,
}

pub(super) fn resolve(path: &Path) -> ResolvedPath {
    let mut resolved = ResolvedPath::default();
    resolved.follow(path);
    resolved
}

impl ResolvedPath {
    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.real_path.pop(),
                Component::Prefix(_) | Component::RootDir | Component::Normal(_) => self.real_path.push(component),
            }
            if self.links.len() < MAX_LINKS
                && let Ok(target) = self.real_path.read_link()
            {
                self.links.push(self.real_path.clone());
                self.real_path.pop();
                self.follow(&target);
            }
        }
    }
}

/// Lists the links in a folder, down to `depth` levels. A link to a folder is not entered.
pub(super) fn links_within(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut links = Vec::new();
    if depth == 0 || folder.is_symlink() {
        return links;
    }
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => links.push(entry.path()),
            Ok(kind) if kind.is_dir() => links.extend(links_within(&entry.path(), depth - 1)),
            _ => {}
        }
    }
    links
}
