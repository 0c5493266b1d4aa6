//! Tells whether the blob store is the database's own. Another would make every workspace seem empty.

use crate::{
    backing::Backing,
    error::{StoreError, StoreResult},
    store::Store,
};

/// An empty blob, by which a store is known to have been used.
const MARK: &str = "guichet-blobs";
const RECORD: &str = "blob_url";

impl Store {
    /// Where the blobs were when the database was last served. It is empty for the home's own folder.
    pub async fn last_blob_url(&self) -> StoreResult<Option<String>> {
        self.database.get_meta(RECORD).await
    }

    /// Fails unless the blob store answers, and is the one that was last used or a copy of that.
    pub async fn check_blobs(&self) -> StoreResult<()> {
        let failed = |cause: String| StoreError::Open { place: "The blob store".to_owned(), cause };
        // Another node may be starting too, and writes the mark before the record.
        let recorded = self.last_blob_url().await?;
        let marked = self.blobs.read(&MARK.into()).await;
        let advice = format!("Check {} and the AWS_ variables", Backing::BLOBS);
        let is_marked = marked.map_err(|error| failed(format!("{error}. {advice}")))?.is_some();
        let last = match (recorded.as_deref(), self.blobs.url.as_str()) {
            (None, _) => return Ok(()),
            (Some(""), "") if is_marked || !self.database.is_postgres() => return Ok(()),
            (Some(_), url) if is_marked && !url.is_empty() => return Ok(()),
            (Some(""), _) => "the folder blobs of a home".to_owned(),
            (Some(url), _) => url.to_owned(),
        };
        Err(failed(format!(
            "the files of this database are in {last}. Set {} to that, or to a copy of all of it. To go on without \
             them, name a place that has an empty file called {MARK}",
            Backing::BLOBS
        )))
    }

    /// Checks the blob store, and makes it the one that was last used.
    pub async fn adopt_blobs(&self) -> StoreResult<()> {
        self.check_blobs().await?;
        self.blobs.put(&MARK.into(), Vec::new()).await?;
        self.database.set_meta(RECORD, &self.blobs.url).await
    }
}
