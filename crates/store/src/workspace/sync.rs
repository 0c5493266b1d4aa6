//! Saves a workspace's files and folders to the blob store, and pulls from there what other nodes have saved.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read, Seek, Write},
    path::PathBuf,
};

use cap_std::fs::Metadata;
use guichet_core::{error::ToolResult, path::WorkspacePath};
use guichet_os::fs::{access::make_private, stamp::FileStamp};
use object_store::path::Path as Key;
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::{
    Workspace,
    errors::{path_error, workspace_write_error},
    index::{INDEX_BLOB, Index, LOCAL_INDEX_FILE, SavedFile},
    path_in_area,
    read::hash_content,
    write::move_into_area,
};
use crate::{blobs::blob_key, disk::Priority, nodes::ClusterLock, quota, random};

/// This file holds the hash of the stored index that the folder last agreed with.
const SYNCED_HASH_FILE: &str = ".seen";
pub(super) const SAVE_LOCK: &str = "save";

/// Nobody else, on any node, saves or pulls the workspace until this is dropped.
struct SyncLock {
    _across_nodes: ClusterLock,
    _on_this_node: File,
}

impl Workspace {
    /// Saves what has changed, and returns the paths of the files whose content is new, in order.
    pub(super) fn save(&self) -> ToolResult<Vec<String>> {
        self.save_with(None)
    }

    /// Reads the file at `written` whatever its stamp says, since on Windows two quick writes can leave the same stamp.
    pub(super) fn save_with(&self, written: Option<&WorkspacePath>) -> ToolResult<Vec<String>> {
        let _lock = self.lock_for_sync()?;
        self.pull()?;
        let old = self.read_local_index()?;
        let new = self.upload_changes(&old, written)?;
        if new != old {
            self.publish_index(&new)?;
            self.delete_unused_blobs(&old, &new);
            let project = self.project.as_str();
            block_on(quota::set_blob_size(&self.database, project, &self.blob_folder, new.quota_bytes()))?;
        }
        let changed = new.files.into_iter().filter(|(path, file)| !old.has_same_blob(path, file));
        Ok(changed.map(|(path, _)| path).collect())
    }

    /// Brings this node's folder up to date. It takes no lock if nothing was saved elsewhere.
    pub(super) fn pull_if_changed(&self) -> ToolResult<()> {
        if self.is_synced_with(self.read_stored_index()?.as_deref()) {
            return Ok(());
        }
        // Even a workspace that is only read has its folders made.
        self.disk.release_if_full(Priority::Agent);
        let _lock = self.lock_for_sync()?;
        self.pull()
    }

    /// Puts back the files of `index`, unless something is in their place.
    pub(super) fn restore(&self, mut index: Index) -> ToolResult<()> {
        for (path, file) in &mut index.files {
            self.download_if_missing(&path.parse()?, file)?;
        }
        self.write_local_index(&index)
    }

    fn lock_for_sync(&self) -> ToolResult<SyncLock> {
        let on_this_node = self.lock(SAVE_LOCK)?;
        let across_nodes = block_on(self.nodes.lock(&[self.blob_folder.as_ref()]))?;
        Ok(SyncLock { _across_nodes: across_nodes, _on_this_node: on_this_node })
    }

    /// Uploads the files that differ from `old`, and returns the index of the folder as it is now.
    fn upload_changes(&self, old: &Index, written: Option<&WorkspacePath>) -> ToolResult<Index> {
        let mut new = Index::empty();
        for entry in self.scan()? {
            let Some(path) = entry.workspace_path() else { continue };
            let name = path.to_string();
            if entry.metadata.is_dir() {
                new.folders.insert(name);
            } else if entry.metadata.is_file() {
                let stamp = FileStamp::of(&entry.metadata);
                let saved = match old.files.get(&name) {
                    Some(old) if old.stamp == stamp && Some(&path) != written => Some(old.clone()),
                    old => self.save_file(&path, stamp, old)?,
                };
                new.files.extend(saved.map(|file| (name, file)));
            }
        }
        Ok(new)
    }

    /// Returns what the index should say of a file, after uploading its content if that is new.
    fn save_file(
        &self,
        path: &WorkspacePath,
        stamp: FileStamp,
        old: Option<&SavedFile>,
    ) -> ToolResult<Option<SavedFile>> {
        // A run that has not ended may be writing a file past the quota, and is held to the quota only at its end.
        if stamp.bytes > self.quota_bytes {
            return Ok(old.cloned());
        }
        // A run may have removed the file since the scan.
        let Ok(mut file) = self.open(path) else { return Ok(None) };
        let hash = hash_content((&file).take(stamp.bytes)).map_err(workspace_write_error)?;
        if let Some(old) = old
            && old.hash == hash
        {
            return Ok(Some(SavedFile { blob: old.blob.clone(), hash, stamp }));
        }
        let blob = random::name::<24>();
        file.rewind().map_err(workspace_write_error)?;
        block_on(self.blobs.put_file(self.blob_key(&blob), file, stamp.bytes))?;
        Ok(Some(SavedFile { blob, hash, stamp }))
    }

    /// The local copy is staged first, so that a full disk fails the save before other nodes can see it.
    fn publish_index(&self, index: &Index) -> ToolResult<()> {
        let json = index.to_json()?;
        let staged = self.stage_local_index(&json)?;
        block_on(self.blobs.put(&self.blob_key(INDEX_BLOB), json.clone()))?;
        self.commit_local_index(staged)?;
        self.mark_synced_with(Some(&json))
    }

    fn delete_unused_blobs(&self, old: &Index, new: &Index) {
        for (path, file) in &old.files {
            if !new.has_same_blob(path, file)
                && let Err(error) = block_on(self.blobs.delete(&self.blob_key(&file.blob)))
            {
                tracing::debug!(%error, "An unused blob was not deleted, and stays until its workspace is pruned.");
            }
        }
    }

    /// Makes here the changes that were saved elsewhere. Of two changes to one file, the one that is saved last stands.
    fn pull(&self) -> ToolResult<()> {
        let stored_json = self.read_stored_index()?;
        if self.is_synced_with(stored_json.as_deref()) {
            return Ok(());
        }
        let index = match &stored_json {
            Some(json) => self.apply_stored_index(Index::from_json(json)?)?,
            // The files that are here stay, and are saved again with the next change.
            None => Index::empty(),
        };
        self.write_local_index(&index)?;
        self.mark_synced_with(stored_json.as_deref())
    }

    /// Changes the folder to match `new`, and returns `new` with the stamps of this node's files.
    fn apply_stored_index(&self, mut new: Index) -> ToolResult<Index> {
        let old = if self.local_index_path().exists() { self.read_local_index()? } else { Index::empty() };
        for (path, old_file) in &old.files {
            match new.files.get_mut(path) {
                Some(new_file) if new_file.blob == old_file.blob => new_file.stamp = old_file.stamp,
                _ => self.remove_if_unchanged(&path.parse()?, old_file)?,
            }
        }
        for folder in old.folders.iter().rev().filter(|folder| !new.folders.contains(*folder)) {
            let folder: WorkspacePath = folder.parse()?;
            // A folder that holds unsaved files cannot be removed, and should stay.
            let _ = self.open_area(folder.area)?.remove_dir(path_in_area(&folder));
        }
        for folder in &new.folders {
            let folder: WorkspacePath = folder.parse()?;
            // An unsaved file may be in the folder's place, and should stay.
            let _ = self.open_area(folder.area)?.create_dir_all(path_in_area(&folder));
        }
        for (path, file) in &mut new.files {
            // A file that was deleted here, which is not saved yet, must not come back.
            if !old.has_same_blob(path, file) {
                self.download_if_missing(&path.parse()?, file)?;
            }
        }
        Ok(new)
    }

    fn remove_if_unchanged(&self, path: &WorkspacePath, saved: &SavedFile) -> ToolResult<()> {
        let area = self.open_area(path.area)?;
        if area.symlink_metadata(path_in_area(path)).is_ok_and(|metadata| self.is_unchanged(path, &metadata, saved)) {
            area.remove_file(path_in_area(path)).map_err(workspace_write_error)?;
        }
        Ok(())
    }

    fn is_unchanged(&self, path: &WorkspacePath, metadata: &Metadata, saved: &SavedFile) -> bool {
        if !metadata.is_file() {
            return false;
        }
        if FileStamp::of(metadata) == saved.stamp {
            return true;
        }
        // A new link to a file changes its stamp, and not what it holds.
        let Ok(file) = self.open(path) else { return false };
        hash_content(file.take(metadata.len())).is_ok_and(|hash| hash == saved.hash)
    }

    /// Downloads a file unless something is at its path, and gives `saved` the stamp of the new file.
    fn download_if_missing(&self, path: &WorkspacePath, saved: &mut SavedFile) -> ToolResult<()> {
        let area = self.open_area(path.area)?;
        match area.symlink_metadata(path_in_area(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // A file whose name this disk cannot hold would otherwise count as deleted.
            Err(error) if error.kind() == ErrorKind::InvalidFilename => return Err(path_error(path, &error)),
            _ => return Ok(()),
        }
        let mut staged = self.stage()?;
        block_on(self.blobs.copy_to(&self.blob_key(&saved.blob), &mut staged))?;
        make_private(staged.as_file(), saved.stamp.is_executable).map_err(workspace_write_error)?;
        saved.stamp = FileStamp::of(&Metadata::from_file(staged.as_file()).map_err(workspace_write_error)?);
        move_into_area(staged.path(), &area, path).map_err(|error| path_error(path, &error))
    }

    fn read_stored_index(&self) -> ToolResult<Option<Vec<u8>>> {
        Ok(block_on(self.blobs.read(&self.blob_key(INDEX_BLOB)))?)
    }

    fn is_synced_with(&self, stored_json: Option<&[u8]>) -> bool {
        let hash = blake3::hash(stored_json.unwrap_or_default());
        let has_hash = fs::read(self.root.join(SYNCED_HASH_FILE)).is_ok_and(|synced| synced == hash.as_bytes());
        has_hash && self.local_index_path().exists()
    }

    fn mark_synced_with(&self, stored_json: Option<&[u8]>) -> ToolResult<()> {
        let hash = blake3::hash(stored_json.unwrap_or_default());
        fs::write(self.root.join(SYNCED_HASH_FILE), hash.as_bytes()).map_err(workspace_write_error)
    }

    pub(super) fn read_local_index(&self) -> ToolResult<Index> {
        Index::from_json(&fs::read(self.local_index_path()).map_err(workspace_write_error)?)
    }

    fn write_local_index(&self, index: &Index) -> ToolResult<()> {
        self.commit_local_index(self.stage_local_index(&index.to_json()?)?)
    }

    fn stage_local_index(&self, json: &[u8]) -> ToolResult<NamedTempFile> {
        let mut staged = self.stage()?;
        staged.write_all(json).map_err(workspace_write_error)?;
        Ok(staged)
    }

    fn commit_local_index(&self, staged: NamedTempFile) -> ToolResult<()> {
        guichet_os::fs::persist(staged, &self.local_index_path()).map_err(workspace_write_error)
    }

    fn local_index_path(&self) -> PathBuf {
        self.root.join(LOCAL_INDEX_FILE)
    }

    fn blob_key(&self, name: &str) -> Key {
        blob_key(&self.blob_folder, name)
    }
}

/// A workspace's methods run on a blocking thread, which may wait for a future.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    Handle::current().block_on(future)
}
