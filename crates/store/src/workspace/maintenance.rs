//! Goes through the workspaces of every conversation, to copy them or to remove the old ones.

use std::{collections::HashSet, path::PathBuf, time::UNIX_EPOCH};

use futures::TryStreamExt;
use jiff::Timestamp;
use object_store::path::Path as Key;

use super::{
    Workspaces,
    sync::{INDEX, Index, LOCAL_INDEX},
};
use crate::{
    blobs::{Blobs, RESULTS, WORKSPACES, within},
    error::{StoreError, StoreResult},
    progress::Progress,
    quota,
};

impl Workspaces {
    /// Adds every blob of `source`, which may be in use. Returns how many there were.
    pub(crate) async fn take_all(&self, source: &Blobs, progress: Progress<'_>) -> StoreResult<u64> {
        let mut copied = 0;
        for kind in RESULTS {
            let keys: Vec<_> = source.below(&kind.into()).try_collect().await?;
            for (done, (key, _)) in (1..).zip(&keys) {
                copied += u64::from(self.blobs.take(source, key).await?);
                progress(kind, done, keys.len() as u64);
            }
        }
        let folders = source.folders_in(WORKSPACES).await?;
        for (done, folder) in (1..).zip(&folders) {
            copied += self.take(source, folder).await?;
            progress(WORKSPACES, done, folders.len() as u64);
        }
        Ok(copied)
    }

    /// The index comes last, once all that it names is here. A blob that is gone means that there is a later index.
    async fn take(&self, source: &Blobs, folder: &Key) -> StoreResult<u64> {
        let _turn = self.nodes.lock(&[folder.as_ref()]).await?;
        let place = within(folder, INDEX);
        let mut copied = HashSet::new();
        let mut tried = None;
        'index: while let Some(json) = source.read(&place).await? {
            let damaged = || StoreError::Blob(format!("the workspace {folder} is damaged, or of a later version"));
            let index = Index::read(&json).ok().filter(|_| tried.as_ref() != Some(&json)).ok_or_else(damaged)?;
            for key in index.blobs().map(|blob| within(folder, blob)) {
                if !copied.contains(&key) && !self.blobs.take(source, &key).await? {
                    tried = Some(json);
                    continue 'index;
                }
                copied.insert(key);
            }
            self.blobs.put(&place, json).await?;
            break;
        }
        Ok(copied.len() as u64)
    }

    /// Removes the workspaces in which nothing has changed since `time`, and says how many there were.
    pub async fn prune(&self, time: Timestamp) -> StoreResult<u64> {
        let root = self.root.clone();
        let _ = tokio::task::spawn_blocking(move || prune_folders(root, time)).await;
        let mut removed = 0;
        for folder in self.blobs.folders_in(WORKSPACES).await? {
            let _turn = self.nodes.lock(&[folder.as_ref()]).await?;
            let blobs: Vec<_> = self.blobs.below(&folder).try_collect().await?;
            if !blobs.is_empty() && blobs.iter().all(|(_, written)| *written < time) {
                quota::forget_blob_size(&self.database, &folder).await?;
                self.blobs.delete(&within(&folder, INDEX)).await?;
                for (key, _) in blobs {
                    self.blobs.delete(&key).await?;
                }
                removed += 1;
            }
        }
        Ok(removed)
    }
}

/// This node's copies, which lie by project, agent and conversation.
fn prune_folders(root: PathBuf, time: Timestamp) {
    let inside = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in inside(root).flat_map(inside).flat_map(inside) {
        let changed = folder.join(LOCAL_INDEX).metadata().and_then(|index| index.modified());
        if changed.is_ok_and(|changed| changed < UNIX_EPOCH + time.as_duration().unsigned_abs())
            && let Err(error) = std::fs::remove_dir_all(&folder)
        {
            tracing::warn!("The old workspace {} cannot be removed: {error}", folder.display());
        }
    }
}
