//! Goes through the blobs of every conversation, to list or to copy them.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use jiff::Timestamp;
use object_store::{ObjectStoreExt, buffered::BufWriter, path::Path as Key};
use tokio::io::AsyncWriteExt;

use super::{Blobs, PART, failed};
use crate::StoreResult;

pub(crate) const RESULTS: [&str; 2] = ["results", "media"];

impl Blobs {
    /// Each blob below `folder`, with when it was written.
    pub(crate) fn below(&self, folder: &Key) -> BoxStream<'static, StoreResult<(Key, Timestamp)>> {
        let time = |micros| Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX);
        let all = self.store.list(Some(folder)).map_err(failed);
        all.map_ok(move |blob| (blob.location, time(blob.last_modified.timestamp_micros()))).boxed()
    }

    pub(crate) async fn folders_in(&self, kind: &str) -> StoreResult<Vec<Key>> {
        Ok(self.store.list_with_delimiter(Some(&kind.into())).await.map_err(failed)?.common_prefixes)
    }

    /// Returns whether `source` still had it.
    pub(crate) async fn take(&self, source: &Self, key: &Key) -> StoreResult<bool> {
        let mut chunks = match source.store.get(key).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            found => found.map_err(failed)?.into_stream(),
        };
        let mut blob = BufWriter::with_capacity(self.store.clone(), key.clone(), PART).with_max_concurrency(1);
        while let Some(chunk) = chunks.try_next().await.map_err(failed)? {
            blob.put(chunk).await.map_err(failed)?;
        }
        blob.shutdown().await.map_err(failed).map(|()| true)
    }
}
