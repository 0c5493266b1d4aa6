//! The sandbox of a local server. It has some of the owner's folders, under their own paths, and a port for a proxy.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use crate::plan::{Limits, PROGRAM_FOLDERS, RUN_FOLDER};

/// A server finds its proxy at this port of 127.0.0.1.
pub const PROXY_PORT: u16 = 3128;
/// A server finds its home here.
pub const HOME_FOLDER: &str = "/run/home";
/// A server finds the package that it came in here.
pub const PACKAGE_FOLDER: &str = "/run/package";
/// Programs look here for the authorities to trust.
pub const ROOTS_FILE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The sandbox makes these itself, so no folder of the owner's can be at or above one, nor in the first three.
const OWN_FOLDERS: [&str; 4] = ["/proc", "/dev", "/sys", RUN_FOLDER];

pub struct ServerPlan {
    /// The program, and then its arguments. Only the program sees these and the variables, which may hold secrets.
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub directory: PathBuf,
    /// Says what stands at each path inside. A deeper path lies over those above it.
    pub mounts: BTreeMap<PathBuf, Mount>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Read-only files, each with its path and its text.
    pub files: Vec<(&'static str, &'static str)>,
    pub limits: Limits,
    /// A [`WritePolicy`] is to decide on each change in these. If there are any, all changes go through a broker.
    pub brokered_folders: Vec<PathBuf>,
}

pub type WritePolicy = Box<dyn Fn(FileChange<'_>) -> Result<(), WriteRefusal> + Send>;

/// A change that a server is about to make. Each path is one of the sandbox's, and only its last name may be a link.
#[derive(Clone, Copy, Debug)]
pub enum FileChange<'a> {
    /// A file is made, or is opened for writing.
    Write(&'a Path),
    MakeFolder(&'a Path),
    MakeLink {
        path: &'a Path,
        target: &'a Path,
    },
    /// Something is renamed, or gets a second name.
    Move {
        from: &'a Path,
        to: &'a Path,
    },
    Remove(&'a Path),
}

/// Shows the paths in quotes, with any control character escaped.
impl fmt::Display for FileChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(path) | Self::MakeFolder(path) | Self::MakeLink { path, .. } | Self::Remove(path) => {
                write!(f, "{path:?}")
            }
            Self::Move { from, to } => write!(f, "{from:?} to {to:?}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteRefusal {
    /// The server is told that the path is read-only.
    Protected,
    /// The server is told that the two paths are on different disks, so that it copies each file in place of a move.
    MustCopy,
}

/// A folder or a file of the host is given by its real path. If a link has come into that path, the start fails.
#[derive(Clone, Debug, PartialEq)]
pub enum Mount {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// Something empty covers what the host has there.
    Hidden,
}

/// Whether a server sees `path` without being given it.
pub fn is_system_path(path: &Path) -> bool {
    PROGRAM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether a folder of the host can stand under its own path in the sandbox.
pub fn can_be_given(path: &Path) -> bool {
    let is_above_own = OWN_FOLDERS.iter().any(|own| Path::new(own).starts_with(path));
    !is_above_own && !OWN_FOLDERS[..3].iter().any(|own| path.starts_with(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandboxs_own_folders_cannot_be_given() {
        let paths = ["/", "/run", "/proc/1", "/dev/shm", "/run/media/disk", "/tmp", "/home/me"];
        assert_eq!(paths.map(|path| can_be_given(path.as_ref())), [false, false, false, false, true, true, true]);
    }
}
