//! Stores bytes that are too large for a database row, each blob under the conversation that owns it.

mod open;
mod s3_client;

use std::{cmp::Reverse, error::Error, fs::File, io::Write, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use guichet_core::conversation::ConversationKey;
use jiff::Timestamp;
use object_store::{ObjectStore, ObjectStoreExt, buffered::BufWriter, path::Path as Key};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use crate::error::{StoreError, StoreResult};

// These are the top-level folders of the blob store.
pub(crate) const RESULTS: &str = "results";
pub(crate) const MEDIA: &str = "media";
pub(crate) const WORKSPACES: &str = "workspaces";

/// A large blob is uploaded in parts of this size, which is the least that S3 takes.
const UPLOAD_PART_BYTES: usize = 5 << 20;
const MAX_READ_BUFFER_BYTES: u64 = 256 << 10;
const NAME_HASH_DIGITS: usize = 32;

#[derive(Clone)]
pub struct Blobs {
    store: Arc<dyn ObjectStore>,
    /// The address is empty for the home's own folder.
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

    /// Reads a result that was too long to show.
    pub async fn read_result(&self, owner: &ConversationKey, id: &str) -> StoreResult<Option<Vec<u8>>> {
        self.read(&blob_key(&conversation_folder(RESULTS, owner), id)).await
    }

    /// Lists a result among the conversation's media. `kind` is one word, such as `image`.
    pub async fn mark_as_media(&self, owner: &ConversationKey, id: &str, kind: &str) -> StoreResult<()> {
        self.put(&conversation_folder(MEDIA, owner).join(format!("{id}.{kind}")), Vec::new()).await
    }

    /// Lists the conversation's media, newest first.
    pub async fn list_media(&self, owner: &ConversationKey) -> StoreResult<Vec<StoredMedia>> {
        let markers: Vec<_> = self.list(&conversation_folder(MEDIA, owner)).try_collect().await?;
        let mut media = Vec::new();
        for (marker, time) in markers {
            if let Some((id, kind)) = marker.filename().and_then(|name| name.split_once('.')) {
                media.push(StoredMedia { id: id.to_owned(), kind: kind.to_owned(), time });
            }
        }
        media.sort_by_key(|media| Reverse(media.time));
        Ok(media)
    }

    pub(crate) async fn read(&self, key: &Key) -> StoreResult<Option<Vec<u8>>> {
        match self.store.get(key).await {
            Ok(blob) => Ok(Some(blob.bytes().await.map_err(blob_error)?.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(blob_error(error)),
        }
    }

    pub(crate) async fn put(&self, key: &Key, bytes: Vec<u8>) -> StoreResult<()> {
        if bytes.len() <= UPLOAD_PART_BYTES {
            self.store.put(key, bytes.into()).await.map_err(blob_error)?;
            return Ok(());
        }
        let mut upload = self.start_upload(key.clone());
        for part in bytes.chunks(UPLOAD_PART_BYTES) {
            upload.write_all(part).await.map_err(blob_error)?;
        }
        upload.shutdown().await.map_err(blob_error)
    }

    /// Stores at most `max_bytes` of `file`, however the file grows meanwhile.
    pub(crate) async fn put_file(&self, key: Key, file: File, max_bytes: u64) -> StoreResult<()> {
        let buffer_bytes = max_bytes.clamp(1, MAX_READ_BUFFER_BYTES) as usize;
        let file = BufReader::with_capacity(buffer_bytes, tokio::fs::File::from_std(file));
        let mut upload = self.start_upload(key);
        tokio::io::copy_buf(&mut file.take(max_bytes), &mut upload).await.map_err(blob_error)?;
        upload.shutdown().await.map_err(blob_error)
    }

    /// Writes a blob to `file`. The writes block the caller's thread.
    pub(crate) async fn copy_to(&self, key: &Key, file: &mut impl Write) -> StoreResult<()> {
        let mut chunks = self.store.get(key).await.map_err(blob_error)?.into_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(blob_error)? {
            file.write_all(&chunk).map_err(blob_error)?;
        }
        Ok(())
    }

    /// Copies a blob from another store, and returns whether `source` still had it.
    pub(crate) async fn copy_from(&self, source: &Self, key: &Key) -> StoreResult<bool> {
        let mut chunks = match source.store.get(key).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            result => result.map_err(blob_error)?.into_stream(),
        };
        let mut upload = self.start_upload(key.clone());
        while let Some(chunk) = chunks.try_next().await.map_err(blob_error)? {
            upload.put(chunk).await.map_err(blob_error)?;
        }
        upload.shutdown().await.map_err(blob_error)?;
        Ok(true)
    }

    /// Lists every blob below `folder`, each with the time at which it was written.
    pub(crate) fn list(&self, folder: &Key) -> BoxStream<'static, StoreResult<(Key, Timestamp)>> {
        let timestamp = |micros| Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX);
        let blobs = self.store.list(Some(folder)).map_err(blob_error);
        blobs.map_ok(move |blob| (blob.location, timestamp(blob.last_modified.timestamp_micros()))).boxed()
    }

    /// Lists the conversations' folders in one top-level folder.
    pub(crate) async fn list_folders(&self, kind: &str) -> StoreResult<Vec<Key>> {
        Ok(self.store.list_with_delimiter(Some(&kind.into())).await.map_err(blob_error)?.common_prefixes)
    }

    pub(crate) async fn delete(&self, key: &Key) -> StoreResult<()> {
        match self.store.delete(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            result => result.map_err(blob_error),
        }
    }

    fn start_upload(&self, key: Key) -> BufWriter {
        BufWriter::with_capacity(self.store.clone(), key, UPLOAD_PART_BYTES).with_max_concurrency(1)
    }
}

/// Names are hashed, so that none can lead to another conversation's folder or be too long for a file.
pub(crate) fn blob_key(folder: &Key, name: &str) -> Key {
    folder.clone().join(hash_name(name))
}

pub(crate) fn conversation_folder(kind: &str, ConversationKey { project, agent, user, id }: &ConversationKey) -> Key {
    let user = user.as_ref().map(|user| format!("\n{user}")).unwrap_or_default();
    Key::from_iter([kind, &hash_name(&format!("{project}\n{agent}\n{id}{user}"))])
}

fn hash_name(name: &str) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..NAME_HASH_DIGITS].to_owned()
}

/// The HTTP client's own words say little, so the root cause is added to them.
fn blob_error(error: impl Error) -> StoreError {
    let root_cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let text = error.to_string();
    match root_cause.map(ToString::to_string) {
        Some(cause) if !text.contains(&cause) => StoreError::Blob(format!("{text}: {cause}")),
        _ => StoreError::Blob(text),
    }
}
