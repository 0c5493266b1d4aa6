//! One protected path in a folder that a server may write to. Another process of that server may be at work in there,
//! so each step goes through a handle of the folder, and no link leads out of it.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use guichet_os::fs::{open_without_blocking, stamp::FileId};
use parking_lot::Mutex;

use super::paths::Placeholder;

const MAX_PLACEHOLDER_BYTES: u64 = 1000;

pub(super) struct WatchedEntry {
    pub(super) path: PathBuf,
    folder: PathBuf,
    /// This is `path` within `folder`.
    name: PathBuf,
    found: Found,
    id: Option<FileId>,
    placeholder: Placeholder,
    is_own_placeholder: bool,
    /// Each process holds a shared lock on this, so only the last to end can remove a placeholder.
    handle: Mutex<Option<File>>,
}

enum Found {
    Nothing,
    Link { target: PathBuf },
    FileOrFolder,
}

impl WatchedEntry {
    pub(super) fn open(folder: &Path, path: &Path, placeholder: Placeholder) -> io::Result<Self> {
        let failed = |error| io::Error::other(format!("{} cannot be protected: {error}.", path.display()));
        let name = path.strip_prefix(folder).map_err(io::Error::other)?.to_owned();
        let dir = Dir::open_ambient_dir(folder, ambient_authority()).map_err(failed)?;
        // A path for which no placeholder can be made is still watched.
        let is_own_placeholder = create_placeholder(&dir, &name, placeholder).is_ok();
        let mut handle = None;
        let mut id = FileId::of_entry(path);
        let found = if id.is_none() {
            Found::Nothing
        } else if let Ok(target) = dir.read_link_contents(&name) {
            Found::Link { target }
        } else {
            let file = open_without_blocking(&dir, &name).map_err(failed)?;
            // A folder with files is no placeholder, and a lock on it would hold up every edit of those files.
            if !dir.read_dir(&name).is_ok_and(|mut entries| entries.next().is_some()) {
                // If the last process is just removing this placeholder, the mount fails, and the next call starts anew.
                let _ = file.try_lock_shared();
            }
            id = Some(FileId::of_file(&file)?);
            handle = Some(file);
            Found::FileOrFolder
        };
        let handle = Mutex::new(handle);
        Ok(Self {
            path: path.to_owned(),
            folder: folder.to_owned(),
            name,
            found,
            id,
            placeholder,
            is_own_placeholder,
            handle,
        })
    }

    pub(super) fn can_be_mounted(&self) -> bool {
        matches!(self.found, Found::FileOrFolder)
    }

    pub(super) fn has_changed(&self) -> bool {
        let has_other_target = |target: &PathBuf| self.path.read_link().ok().as_ref() != Some(target);
        FileId::of_entry(&self.path) != self.id
            || matches!(&self.found, Found::Link { target } if has_other_target(target))
    }

    /// Leaves a placeholder that another process still needs, or that the owner has put something in.
    pub(super) fn remove_placeholder(&self) -> io::Result<()> {
        let Some(file) = self.handle.lock().take() else { return Ok(()) };
        if self.has_changed() || file.try_lock().is_err() {
            return Ok(());
        }
        let dir = Dir::open_ambient_dir(&self.folder, ambient_authority())?;
        match self.placeholder {
            Placeholder::Folder if self.is_own_placeholder => dir.remove_dir(&self.name),
            Placeholder::File(text) if io::read_to_string((&file).take(MAX_PLACEHOLDER_BYTES))? == text => {
                dir.remove_file(&self.name)
            }
            _ => Ok(()),
        }
    }
}

fn create_placeholder(dir: &Dir, name: &Path, placeholder: Placeholder) -> io::Result<()> {
    let text = match placeholder {
        Placeholder::None => return Err(ErrorKind::Unsupported.into()),
        Placeholder::Folder => {
            dir.create_dir_all(name.parent().unwrap_or(name))?;
            return dir.create_dir(name);
        }
        Placeholder::File(text) => text,
        Placeholder::LastingFile => "",
    };
    dir.open_with(name, OpenOptions::new().write(true).create_new(true))?.write_all(text.as_bytes())
}
