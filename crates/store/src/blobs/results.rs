//! Stores the results that were too long to show, within the project's quota, and removes the old ones.

use futures::TryStreamExt;
use guichet_core::conversation::Conversation;
use jiff::Timestamp;

use super::{RESULTS, folder, within};
use crate::{
    Store, StoreError, StoreResult,
    quota::{FILE_BYTES, Quota},
};

impl Store {
    pub async fn put_result(&self, owner: &Conversation, id: &str, bytes: Vec<u8>) -> StoreResult<()> {
        let project = owner.key.project.as_str();
        let quota = Quota::of(&owner.project());
        let size = bytes.len() as u64 + FILE_BYTES;
        if size.cast_signed() > self.database.quota_left(project, quota).await? {
            return Err(quota.exceeded());
        }
        if self.blobs.is_in_the_home() && size.cast_signed() > self.disk.room()? {
            return Err(StoreError::DiskFull);
        }
        let key = within(&folder("results", &owner.key), id);
        self.blobs.put(&key, bytes).await?;
        self.database.set_blob_size(project, &key, size).await
    }

    /// Removes the results and the media that were stored before `time`, and says how many results there were.
    pub async fn prune_results(&self, time: Timestamp) -> StoreResult<u64> {
        let mut removed = 0;
        for kind in RESULTS {
            let mut all = self.blobs.below(&kind.into());
            while let Some((key, written)) = all.try_next().await? {
                if written < time {
                    // A size that outlived its blob would count for ever.
                    self.database.forget_blob_size(&key).await?;
                    self.blobs.delete(&key).await?;
                    removed += u64::from(kind == "results");
                }
            }
        }
        Ok(removed)
    }
}
