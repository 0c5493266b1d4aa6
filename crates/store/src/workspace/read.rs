//! Lists, opens and hashes a workspace's files, and hands them to programs outside it.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata},
};
use guichet_core::{
    error::{ToolError, ToolResult},
    path::{Area, WorkspacePath, portable_name},
};
use guichet_os::fs::{TAKES_ANY_NAME, open_without_blocking};

use super::{
    MAX_ENTRIES, Workspace,
    errors::{changed_since_approval, path_error, workspace_write_error},
    name_in_workspace, path_in_area,
};

/// Describes a file or a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspaceEntry {
    pub path: WorkspacePath,
    /// The size is `None` for a folder.
    pub bytes: Option<u64>,
}

impl WorkspaceEntry {
    /// Returns `None` for a link or a device.
    fn new(path: WorkspacePath, metadata: &Metadata) -> Option<Self> {
        if metadata.is_file() {
            Some(Self { path, bytes: Some(metadata.len()) })
        } else if metadata.is_dir() {
            Some(Self { path, bytes: None })
        } else {
            None
        }
    }
}

impl Workspace {
    /// Lists everything at or below `path`, or in the whole workspace, in order. Links and devices are left out.
    pub fn list(&self, path: Option<&WorkspacePath>) -> ToolResult<Vec<WorkspaceEntry>> {
        let starts = match path {
            Some(path) => vec![path.clone()],
            None => Area::ALL.map(WorkspacePath::of).to_vec(),
        };
        let mut entries = Vec::new();
        for start in starts {
            let area = self.open_area(start.area)?;
            let metadata = area.symlink_metadata(path_in_area(&start)).map_err(|error| path_error(&start, &error))?;
            if metadata.is_file() {
                entries.push(WorkspaceEntry { path: start, bytes: Some(metadata.len()) });
            } else {
                list_folder(&area, &start, &mut entries).map_err(|error| path_error(&start, &error))?;
            }
        }
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(entries)
    }

    /// Describes the file or the folder at `path`, if one can be reached there.
    pub fn entry(&self, path: &WorkspacePath) -> ToolResult<Option<WorkspaceEntry>> {
        let Ok(metadata) = self.open_area(path.area)?.symlink_metadata(path_in_area(path)) else { return Ok(None) };
        Ok(WorkspaceEntry::new(path.clone(), &metadata))
    }

    pub fn open(&self, path: &WorkspacePath) -> ToolResult<File> {
        let area = self.open_area(path.area)?;
        let file = open_without_blocking(&area, &path_in_area(path)).map_err(|error| path_error(path, &error))?;
        if !file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Err(ToolError::failed(format!("{path} is not a file. Call list_files to see what is there.")));
        }
        Ok(file)
    }

    /// Hashes a file, so that an approval can be bound to its bytes. Returns `None` if there is no file to read there.
    pub fn digest(&self, path: &WorkspacePath) -> ToolResult<Option<String>> {
        let Ok(file) = self.open(path) else { return Ok(None) };
        let digest = hash_content(file).map_err(|error| path_error(path, &error))?;
        Ok(Some(digest))
    }

    /// Copies a file into `folder` if it has that digest. Unlike a link, the copy is out of every run's reach.
    pub fn copy_out(&self, path: &WorkspacePath, folder: &Path, digest: Option<&String>) -> ToolResult<PathBuf> {
        let copy = folder.join(name_outside(path));
        io::copy(&mut self.open(path)?, &mut File::create_new(&copy).map_err(workspace_write_error)?)
            .map_err(workspace_write_error)?;
        let copied_digest = File::open(&copy).and_then(hash_content).map_err(workspace_write_error)?;
        if digest != Some(&copied_digest) {
            return Err(changed_since_approval(path));
        }
        Ok(copy)
    }

    /// Gives a file a second name in `folder`, outside the workspace, for a program that takes only paths.
    pub fn link_out(&self, path: &WorkspacePath, folder: &Path) -> ToolResult<PathBuf> {
        self.open(path)?;
        hard_link_into(&self.open_area(path.area)?, path, folder).map_err(|error| path_error(path, &error))
    }
}

/// Returns the BLAKE3 hash in hex.
pub(super) fn hash_content(content: impl Read) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(content)?.finalize().to_string())
}

/// Gives the name under which a file leaves the workspace, which is its own wherever the system can have that.
fn name_outside(path: &WorkspacePath) -> String {
    let name = path.name();
    let is_misread = name.contains([':', '*', '?', '"', '<', '>', '|'])
        || name.ends_with(['.', ' '])
        || portable_name::is_device(name);
    if is_misread && !TAKES_ANY_NAME { portable_name::escape(name) } else { name.to_owned() }
}

fn hard_link_into(area: &Dir, path: &WorkspacePath, folder: &Path) -> io::Result<PathBuf> {
    let source = area.canonicalize(path_in_area(path))?;
    area.hard_link(source, &Dir::open_ambient_dir(folder, ambient_authority())?, name_outside(path))?;
    let link = folder.join(name_outside(path));
    // A run may have swapped the file for a symbolic link meanwhile.
    if !link.symlink_metadata()?.is_file() {
        return Err(ErrorKind::PermissionDenied.into());
    }
    Ok(link)
}

/// A name that no path could spell is passed over, which also bounds the depth.
fn list_folder(area: &Dir, folder: &WorkspacePath, entries: &mut Vec<WorkspaceEntry>) -> io::Result<()> {
    for child in area.read_dir(path_in_area(folder))? {
        let child = child?;
        if entries.len() > MAX_ENTRIES {
            break;
        }
        let Some(path) = name_in_workspace(&child.file_name()).and_then(|name| folder.join(&name)) else { continue };
        // A run may be removing the entry just now, here and below.
        let Ok(metadata) = child.metadata() else { continue };
        if !metadata.is_dir() {
            entries.extend(WorkspaceEntry::new(path, &metadata));
            continue;
        }
        entries.push(WorkspaceEntry { path: path.clone(), bytes: None });
        if let Err(error) = list_folder(area, &path, entries)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error);
        }
    }
    Ok(())
}
