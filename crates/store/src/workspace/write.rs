//! Adds and deletes a workspace's files. A new file is staged outside the workspace, and moved in once it is whole.

use std::{
    io::{self, ErrorKind, Write},
    path::Path,
    time::Duration,
};

use cap_std::{ambient_authority, fs::Dir};
use futures::{Stream, StreamExt};
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    path::{Area, WorkspacePath},
    tool::output::Saved,
};
use tempfile::{NamedTempFile, TempPath};
use tokio::{io::AsyncWriteExt, time::timeout};

use super::{
    Workspace,
    errors::{path_error, workspace_write_error},
    path_in_area,
};
use crate::disk::Priority;

const UPLOAD_STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Says what to do if the path of a new file is taken.
#[derive(Clone, Copy)]
pub enum IfExists {
    Replace,
    /// The new file gets the first free name with a number in it.
    Number,
    Refuse,
}

impl Workspace {
    /// Makes an empty temporary file, which [`Self::commit`] can move into the workspace.
    pub fn stage(&self) -> ToolResult<NamedTempFile> {
        std::fs::create_dir_all(&self.staging).map_err(workspace_write_error)?;
        NamedTempFile::new_in(&self.staging).map_err(workspace_write_error)
    }

    /// Moves a file from elsewhere in the home into place, whole or not at all, and returns where it went.
    pub fn commit(&self, staged: TempPath, path: &WorkspacePath, if_exists: IfExists) -> ToolResult<Saved> {
        let area = self.open_area(path.area)?;
        // Two writers must not both take the last of the quota.
        let _lock = self.lock("commit")?;
        let path = choose_path(&area, path, if_exists)?;
        let bytes = staged.metadata().map_err(workspace_write_error)?.len();
        let room = self.free_space_with_staged(Some(&path), bytes)?;
        if bytes > room.bytes {
            return Err(self.no_space_error(&room));
        }
        move_into_area(&staged, &area, &path).map_err(|error| path_error(&path, &error))?;
        self.save_with(Some(&path))?;
        Ok(Saved { path: path.to_string(), bytes })
    }

    pub fn write(&self, path: &WorkspacePath, bytes: &[u8], if_exists: IfExists) -> ToolResult<Saved> {
        let mut staged = self.stage()?;
        staged.write_all(bytes).map_err(workspace_write_error)?;
        self.commit(staged.into_temp_path(), path, if_exists)
    }

    /// Stores an upload as it arrives over the network. The sender has promised at least `announced_bytes`.
    pub async fn receive_upload<E>(
        &self,
        path: WorkspacePath,
        if_exists: IfExists,
        announced_bytes: u64,
        mut chunks: impl Stream<Item = Result<impl AsRef<[u8]>, E>> + Unpin,
    ) -> ToolResult<Saved> {
        if path.area != Area::Uploads {
            return Err(ToolError::refused(Refusal::NotGranted, "Files are put in uploads/ only."));
        }
        let replaced = if let IfExists::Replace = if_exists { Some(path.clone()) } else { None };
        let (room, staged) =
            self.with(move |workspace| Ok((workspace.free_space(replaced.as_ref())?, workspace.stage()?))).await?;
        if announced_bytes > room.bytes {
            return Err(self.no_space_error(&room));
        }
        let (file, staged) = staged.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        let mut received_bytes = 0;
        let incomplete = || ToolError::invalid("The file did not arrive whole. Nothing was saved.");
        while let Some(chunk) = timeout(UPLOAD_STALL_TIMEOUT, chunks.next()).await.map_err(|_| incomplete())? {
            let chunk = chunk.map_err(|_| incomplete())?;
            received_bytes += chunk.as_ref().len() as u64;
            if received_bytes > room.bytes {
                return Err(self.no_space_error(&room));
            }
            file.write_all(chunk.as_ref()).await.map_err(workspace_write_error)?;
        }
        file.flush().await.map_err(workspace_write_error)?;
        self.with(move |workspace| workspace.commit(staged, &path, if_exists)).await
    }

    /// Deletes a file, or a folder that is empty.
    pub fn delete(&self, path: &WorkspacePath) -> ToolResult<()> {
        let area = self.open_area(path.area)?;
        if path.within().is_empty() {
            return Err(ToolError::failed(format!("{path} cannot be deleted.")));
        }
        let target = &path_in_area(path);
        let is_folder = area.symlink_metadata(target).is_ok_and(|metadata| metadata.is_dir());
        let deleted = if is_folder { area.remove_dir(target) } else { area.remove_file(target) };
        deleted.map_err(|error| path_error(path, &error))?;
        // Saving writes a new index, which must work on a full disk too.
        self.disk.release_if_full(Priority::Agent);
        self.save()?;
        Ok(())
    }
}

fn choose_path(area: &Dir, path: &WorkspacePath, if_exists: IfExists) -> ToolResult<WorkspacePath> {
    let is_free = |path: &WorkspacePath| area.symlink_metadata(path_in_area(path)).is_err();
    let no_name = || ToolError::invalid("Give a file's name, such as work/notes.txt.");
    match if_exists {
        IfExists::Number if !is_free(path) => {
            (2..).map(|number| path.numbered(number)).find(is_free).ok_or_else(no_name)
        }
        IfExists::Refuse if !is_free(path) => Err(ToolError::failed(format!("{path} exists already."))),
        _ if path.within().is_empty() => Err(no_name()),
        _ => Ok(path.clone()),
    }
}

/// Renames a staged file to `path`, and makes the folders on the way.
pub(super) fn move_into_area(staged: &Path, area: &Dir, path: &WorkspacePath) -> io::Result<()> {
    let target = &path_in_area(path);
    area.create_dir_all(target.parent().unwrap_or(Path::new("")))?;
    let (folder, name) = staged.parent().zip(staged.file_name()).ok_or(ErrorKind::NotFound)?;
    Dir::open_ambient_dir(folder, ambient_authority())?.rename(name, area, target)
}
