//! Stores the results that were too long to show, within the project's quota, and removes the old ones.

use futures::TryStreamExt;
use guichet_core::conversation::Conversation;
use jiff::Timestamp;

use crate::{
    blobs::{MEDIA, RESULTS, blob_key, conversation_folder},
    error::{StoreError, StoreResult},
    quota::{self, FILE_OVERHEAD_BYTES, Quota},
    store::Store,
};

impl Store {
    pub async fn put_result(&self, owner: &Conversation, id: &str, bytes: Vec<u8>) -> StoreResult<()> {
        let project = owner.key.project.as_str();
        let quota = Quota::of(&owner.project());
        let size = bytes.len() as u64 + FILE_OVERHEAD_BYTES;
        if size.cast_signed() > quota::remaining_bytes(&self.database, project, quota).await? {
            return Err(quota.exceeded());
        }
        if self.blobs.is_in_the_home() && size.cast_signed() > self.disk.available_bytes()? {
            return Err(StoreError::DiskFull);
        }
        let key = blob_key(&conversation_folder(RESULTS, &owner.key), id);
        self.blobs.put(&key, bytes).await?;
        quota::set_blob_size(&self.database, project, &key, size).await
    }

    /// Removes the results and the media that were stored before `time`, and says how many results there were.
    pub async fn prune_results(&self, time: Timestamp) -> StoreResult<u64> {
        let mut removed = 0;
        for kind in [RESULTS, MEDIA] {
            let mut blobs = self.blobs.list(&kind.into());
            while let Some((key, written_at)) = blobs.try_next().await? {
                if written_at < time {
                    // A size that outlived its blob would count for ever.
                    quota::forget_blob_size(&self.database, &key).await?;
                    self.blobs.delete(&key).await?;
                    removed += u64::from(kind == RESULTS);
                }
            }
        }
        Ok(removed)
    }
}
