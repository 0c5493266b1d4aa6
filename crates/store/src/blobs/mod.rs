//! Bytes too large for a database row, each kept under the conversation that owns it.

mod open;
mod s3_client;

use std::{cmp::Reverse, error::Error, fs::File, io::Write, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use guichet_core::conversation::ConversationKey;
use jiff::Timestamp;
use object_store::{ObjectStore, ObjectStoreExt, buffered::BufWriter, path::Path as Key};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use crate::error::{StoreError, StoreResult};

pub(crate) const RESULTS: [&str; 2] = ["results", "media"];
pub(crate) const WORKSPACES: &str = "workspaces";
/// The least that S3 takes.
const PART: usize = 5 << 20;

#[derive(Clone)]
pub struct Blobs {
    store: Arc<dyn ObjectStore>,
    /// Empty for the home's own folder.
    pub(crate) url: String,
}

pub struct StoredMedia {
    pub id: String,
    pub kind: String,
    pub time: Timestamp,
}

impl Blobs {
    pub(crate) fn is_in_the_home(&self) -> bool {
        self.url.is_empty()
    }

    pub async fn result(&self, owner: &ConversationKey, id: &str) -> StoreResult<Option<Vec<u8>>> {
        self.read(&within(&folder("results", owner), id)).await
    }

    /// Lists a result among the conversation's media. `kind` is one word, such as `image`.
    pub async fn list_as_media(&self, owner: &ConversationKey, id: &str, kind: &str) -> StoreResult<()> {
        self.put(&folder("media", owner).join(format!("{id}.{kind}")), Vec::new()).await
    }

    /// Newest first.
    pub async fn media(&self, owner: &ConversationKey) -> StoreResult<Vec<StoredMedia>> {
        let markers: Vec<_> = self.below(&folder("media", owner)).try_collect().await?;
        let mut all = Vec::from_iter(markers.iter().filter_map(|(marker, time)| {
            let (id, kind) = marker.filename()?.split_once('.')?;
            Some(StoredMedia { id: id.to_owned(), kind: kind.to_owned(), time: *time })
        }));
        all.sort_by_key(|media| Reverse(media.time));
        Ok(all)
    }

    pub(crate) async fn read(&self, key: &Key) -> StoreResult<Option<Vec<u8>>> {
        match self.store.get(key).await {
            Ok(found) => Ok(Some(found.bytes().await.map_err(failed)?.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    pub(crate) async fn put(&self, key: &Key, bytes: Vec<u8>) -> StoreResult<()> {
        if bytes.len() <= PART {
            return self.store.put(key, bytes.into()).await.map(drop).map_err(failed);
        }
        let mut blob = BufWriter::with_capacity(self.store.clone(), key.clone(), PART).with_max_concurrency(1);
        for part in bytes.chunks(PART) {
            blob.write_all(part).await.map_err(failed)?;
        }
        blob.shutdown().await.map_err(failed)
    }

    /// No more than `bytes`, however the file grows meanwhile.
    pub(crate) async fn put_file(&self, key: Key, file: File, bytes: u64) -> StoreResult<()> {
        let blob = BufWriter::with_capacity(self.store.clone(), key, PART);
        let file = BufReader::with_capacity(bytes.clamp(1, 1 << 18) as usize, tokio::fs::File::from_std(file));
        let mut blob = blob.with_max_concurrency(1);
        tokio::io::copy_buf(&mut file.take(bytes), &mut blob).await.map_err(failed)?;
        blob.shutdown().await.map_err(failed)
    }

    /// It blocks on `file`.
    pub(crate) async fn copy_to(&self, key: &Key, file: &mut impl Write) -> StoreResult<()> {
        let mut chunks = self.store.get(key).await.map_err(failed)?.into_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(failed)? {
            file.write_all(&chunk).map_err(failed)?;
        }
        Ok(())
    }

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

    pub(crate) async fn delete(&self, key: &Key) -> StoreResult<()> {
        match self.store.delete(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(failed),
        }
    }
}

/// Names are hashed, so that none can lead to another conversation's folder or be too long for a file.
pub(crate) fn within(folder: &Key, name: &str) -> Key {
    folder.clone().join(hashed(name))
}

pub(crate) fn folder(kind: &str, ConversationKey { project, agent, user, id }: &ConversationKey) -> Key {
    let user = user.as_ref().map(|user| format!("\n{user}")).unwrap_or_default();
    Key::from_iter([kind, &hashed(&format!("{project}\n{agent}\n{id}{user}"))])
}

fn hashed(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
}

/// The HTTP client's own words say little, so the first cause is added to them.
fn failed(error: impl Error) -> StoreError {
    let first_cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let text = error.to_string();
    match first_cause.map(ToString::to_string) {
        Some(cause) if !text.contains(&cause) => StoreError::Blob(format!("{text}: {cause}")),
        _ => StoreError::Blob(text),
    }
}
