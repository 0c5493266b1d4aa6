//! Goes through the workspaces of every conversation, to copy them from another store or to remove the old ones.

use std::{collections::HashSet, fs, path::PathBuf, time::UNIX_EPOCH};

use futures::TryStreamExt;
use jiff::Timestamp;
use object_store::path::Path as Key;

use super::{
    Workspaces,
    index::{INDEX_BLOB, Index, LOCAL_INDEX_FILE},
};
use crate::{
    blobs::{Blobs, WORKSPACES, blob_key},
    error::{StoreError, StoreResult},
    progress::Progress,
    quota,
};

impl Workspaces {
    /// Copies every workspace of `source`, which may be in use. Returns how many files there were.
    pub(crate) async fn copy_all_from(&self, source: &Blobs, progress: Progress<'_>) -> StoreResult<u64> {
        let folders = source.list_folders(WORKSPACES).await?;
        let mut copied = 0;
        for (done, folder) in (1..).zip(&folders) {
            copied += self.copy_workspace(source, folder).await?;
            progress(WORKSPACES, done, folders.len() as u64);
        }
        Ok(copied)
    }

    /// The index is written last, once all that it names is here. If a blob is gone, the workspace was saved again
    /// meanwhile and has a later index. If the index is still the same, the workspace is damaged.
    async fn copy_workspace(&self, source: &Blobs, folder: &Key) -> StoreResult<u64> {
        let _lock = self.nodes.lock(&[folder.as_ref()]).await?;
        let damaged = || StoreError::Blob(format!("the workspace {folder} is damaged, or of a later version"));
        let index_key = blob_key(folder, INDEX_BLOB);
        let mut copied = HashSet::new();
        let mut incomplete_json = None;
        while let Some(json) = source.read(&index_key).await? {
            if incomplete_json.as_ref() == Some(&json) {
                return Err(damaged());
            }
            let index = Index::from_json(&json).map_err(|_| damaged())?;
            if self.copy_files(source, folder, &index, &mut copied).await? {
                self.blobs.put(&index_key, json).await?;
                break;
            }
            incomplete_json = Some(json);
        }
        Ok(copied.len() as u64)
    }

    /// Copies the blobs of `index` that are not in `copied` yet, and returns whether `source` had them all.
    async fn copy_files(
        &self,
        source: &Blobs,
        folder: &Key,
        index: &Index,
        copied: &mut HashSet<Key>,
    ) -> StoreResult<bool> {
        for blob in index.blobs() {
            let key = blob_key(folder, blob);
            if !copied.contains(&key) && !self.blobs.copy_from(source, &key).await? {
                return Ok(false);
            }
            copied.insert(key);
        }
        Ok(true)
    }

    /// Removes the workspaces in which nothing has changed since `time`, and returns how many there were.
    pub async fn prune(&self, time: Timestamp) -> StoreResult<u64> {
        let root = self.root.clone();
        if let Err(error) = tokio::task::spawn_blocking(move || prune_local_folders(root, time)).await {
            tracing::debug!(%error, "This node's old workspace folders were not all removed.");
        }
        let mut removed = 0;
        for folder in self.blobs.list_folders(WORKSPACES).await? {
            let _lock = self.nodes.lock(&[folder.as_ref()]).await?;
            let blobs: Vec<_> = self.blobs.list(&folder).try_collect().await?;
            if !blobs.is_empty() && blobs.iter().all(|(_, written_at)| *written_at < time) {
                quota::forget_blob_size(&self.database, &folder).await?;
                // The index goes first, so that it never names a blob that is gone.
                self.blobs.delete(&blob_key(&folder, INDEX_BLOB)).await?;
                for (key, _) in blobs {
                    self.blobs.delete(&key).await?;
                }
                removed += 1;
            }
        }
        Ok(removed)
    }
}

/// Removes this node's old copies, which lie in folders by project, agent and conversation.
fn prune_local_folders(root: PathBuf, time: Timestamp) {
    let cutoff = UNIX_EPOCH + time.as_duration().unsigned_abs();
    for folder in children(root).flat_map(children).flat_map(children) {
        let saved_at = folder.join(LOCAL_INDEX_FILE).metadata().and_then(|index| index.modified());
        if saved_at.is_ok_and(|saved_at| saved_at < cutoff)
            && let Err(error) = fs::remove_dir_all(&folder)
        {
            tracing::warn!("The old workspace {} cannot be removed: {error}", folder.display());
        }
    }
}

/// A folder that does not exist or cannot be read has nothing to prune, so it counts as empty.
fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
