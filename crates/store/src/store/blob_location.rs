//! Tells whether the blob store is the database's own. Another would make every workspace seem empty.

use crate::{
    config::StoreConfig,
    error::{StoreError, StoreResult},
    store::Store,
};

/// A blob store that has been used holds an empty blob of this name.
const MARKER_BLOB: &str = "guichet-blobs";
/// The table `meta` holds the blob store's last address under this name.
const BLOB_URL_KEY: &str = "blob_url";

impl Store {
    /// Returns where the blobs were when the database was last served. The address is empty for the home's own folder.
    pub async fn last_blob_url(&self) -> StoreResult<Option<String>> {
        self.database.get_meta(BLOB_URL_KEY).await
    }

    /// Fails unless the blob store answers, and is the one that was last used or a copy of that.
    pub async fn check_blobs(&self) -> StoreResult<()> {
        let open_error = |cause: String| StoreError::Open { place: "The blob store".to_owned(), cause };
        // Another node may be starting too, and writes the marker before the address.
        let recorded = self.last_blob_url().await?;
        let marker = self.blobs.read(&MARKER_BLOB.into()).await;
        let advice = format!("Check {} and the AWS_ variables", StoreConfig::BLOB_URL_VARIABLE);
        let has_marker = marker.map_err(|error| open_error(format!("{error}. {advice}")))?.is_some();
        let expected_place = match (recorded.as_deref(), self.blobs.url.as_str()) {
            (None, _) => return Ok(()),
            (Some(""), "") if has_marker || !self.database.is_postgres() => return Ok(()),
            (Some(_), url) if has_marker && !url.is_empty() => return Ok(()),
            (Some(""), _) => "the folder blobs of a home".to_owned(),
            (Some(url), _) => url.to_owned(),
        };
        Err(open_error(format!(
            "the files of this database are in {expected_place}. Set {} to that, or to a copy of all of it. \
             To go on without them, name a place that has an empty file called {MARKER_BLOB}",
            StoreConfig::BLOB_URL_VARIABLE
        )))
    }

    /// Checks the blob store, and makes it the one that was last used.
    pub async fn adopt_blobs(&self) -> StoreResult<()> {
        self.check_blobs().await?;
        self.blobs.put(&MARKER_BLOB.into(), Vec::new()).await?;
        self.database.set_meta(BLOB_URL_KEY, &self.blobs.url).await
    }
}
