//! Hashes a workspace's files, so that an approval can be bound to their bytes.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    path::WorkspacePath,
};

use super::{Workspace, failure, unsaved};

impl Workspace {
    /// The file's BLAKE3 hash, or nothing if there is no file to read at that path.
    pub fn digest(&self, path: &WorkspacePath) -> ToolResult<Option<String>> {
        self.open(path).ok().map(|file| digest_of(file).map_err(|error| failure(path, &error))).transpose()
    }

    /// Copies a file into `folder` if it has that digest. Unlike a link, the copy is out of every run's reach.
    pub fn copy_out(&self, path: &WorkspacePath, folder: &Path, digest: Option<&String>) -> ToolResult<PathBuf> {
        let copy = folder.join(path.name());
        io::copy(&mut self.open(path)?, &mut File::create_new(&copy).map_err(unsaved)?).map_err(unsaved)?;
        if Some(&File::open(&copy).and_then(digest_of).map_err(unsaved)?) != digest {
            return Err(changed_since_approval(path));
        }
        Ok(copy)
    }
}

pub fn changed_since_approval(path: &WorkspacePath) -> ToolError {
    let message = format!(
        "{path} has changed since the operator was asked, so the call did not run. Make the call again to ask anew."
    );
    ToolError::refused(Refusal::Cancelled, message)
}

fn digest_of(file: File) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().to_string())
}
