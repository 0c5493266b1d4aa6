//! Lets a large write be all or nothing without one long transaction.
//!
//! Its records are staged a batch at a time in a layer: a hidden collection with a row in `layers`. One update of that
//! row commits them all. From then on a read sees the layer's records over the collection's own, while they are merged
//! into it a batch at a time. A collection has at most one committed layer. One that is never committed is deleted.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Collection, Records, overlay, write::ON_CONFLICT};
use crate::{
    database::{Executor, Transaction, id_list, sql},
    disk::Priority,
    error::{StoreError, StoreResult},
    random,
};

/// A layer's name begins with this character, which no collection's name has.
pub(super) const HIDDEN_PREFIX: char = '\0';

/// Tracks the layers that this process is staging.
#[derive(Default)]
pub(super) struct StagingLayers {
    names: Mutex<HashSet<String>>,
    finished: Notify,
}

/// A layer is discarded unless it is committed.
pub(super) struct Layer<'a> {
    collection: Collection<'a>,
    pub(super) name: String,
    /// Counts the batches. The layer's row has the same count, unless a restore has put an earlier state in its place.
    batches: i64,
}

impl Drop for Layer<'_> {
    fn drop(&mut self) {
        let staging = &self.collection.records.staging;
        staging.names.lock().remove(&self.name);
        staging.finished.notify_one();
    }
}

impl<'a> Layer<'a> {
    pub(super) async fn begin(collection: Collection<'a>) -> StoreResult<Self> {
        // With the collection's name in it, its records count for no less than they will once they are merged.
        let name = format!("{HIDDEN_PREFIX}{}{}", random::name::<12>(), collection.name);
        collection.records.staging.names.lock().insert(name.clone());
        let layer = Self { collection, name, batches: 0 };
        let insert = sql("INSERT INTO layers VALUES ($1, $2, $3, 'staging', $4, 0)");
        let insert = insert.bind(&layer.name).bind(collection.project).bind(collection.name);
        collection.database().write(insert.bind(collection.records.node_id)).await?;
        Ok(layer)
    }

    /// Begins the transaction for one more batch.
    pub(super) async fn begin_batch(&mut self) -> StoreResult<Transaction> {
        let mut transaction = self.collection.database().begin(&["layer", &self.name]).await?;
        self.update("batches = batches + 1", &mut transaction).await?;
        self.batches += 1;
        Ok(transaction)
    }

    /// Counts the collection's records that the layer would replace, as they stand now.
    pub(super) async fn count_replaced(&self) -> StoreResult<u64> {
        let collection = self.collection;
        let count = sql(format!(
            "SELECT COUNT((SELECT older.id FROM records AS older WHERE {})) \
             FROM records WHERE brief(project) = brief($1) AND brief(collection) = brief($3)",
            overlay::has_same_key(collection.database(), "older", "$1", "$2")
        ));
        let count = count.bind(collection.project).bind(collection.name).bind(&self.name);
        count.fetch_one::<i64>(collection.database()).await.map(i64::cast_unsigned)
    }

    /// Makes the layer's records visible. An earlier committed layer is merged first.
    pub(super) async fn commit(self) -> StoreResult<()> {
        loop {
            let mut transaction = self.collection.begin().await?;
            if self.collection.committed_layer((&mut transaction).into()).await?.is_none() {
                self.update("state = 'committed'", &mut transaction).await?;
                return transaction.commit().await;
            }
            drop(transaction);
            self.collection.merge_layer().await?;
        }
    }

    /// Changes the layer's row, and fails if that is no longer as this process left it.
    async fn update(&self, change: &str, transaction: &mut Transaction) -> StoreResult<()> {
        let update = sql(format!("UPDATE layers SET {change} WHERE name = $1 AND state = 'staging' AND batches = $2"));
        if update.bind(&self.name).bind(self.batches).run(transaction).await? == 0 {
            return Err(StoreError::Sql("the write was undone by a restore, or while this node was away".to_owned()));
        }
        Ok(())
    }
}

impl Collection<'_> {
    pub(super) async fn committed_layer(self, executor: Executor<'_>) -> StoreResult<Option<String>> {
        let query = sql("SELECT name FROM layers WHERE project = $1 AND collection = $2 AND state = 'committed'");
        query.bind(self.project).bind(self.name).quick().fetch_optional(executor).await
    }

    /// Merges the committed layer, if there is one. Several callers may do so at once.
    pub(super) async fn merge_layer(self) -> StoreResult<()> {
        let database = self.database();
        let Some(layer) = self.committed_layer(database.into()).await? else { return Ok(()) };
        let layer = layer.as_str();
        let select = sql(format!(
            "SELECT id, CAST(octet_length(data) + octet_length(terms) + COALESCE((\
               SELECT octet_length(replaced.terms) FROM records AS replaced WHERE {}), 0) AS BIGINT) \
             FROM records WHERE brief(project) = brief($1) AND brief(collection) = brief($3)",
            overlay::has_same_key(self.database(), "replaced", "$1", "$2")
        ));
        let merge = |ids: String| async move {
            database.retry_if_disk_full(Priority::Operator, || self.merge_batch(layer, &ids)).await?;
            // Nobody needs the count of the merged rows.
            Ok(0)
        };
        database.change_in_batches(select.bind(self.project).bind(self.name).bind(layer), merge).await?;
        self.records.forget_empty_layer(self.project, layer).await
    }

    async fn merge_batch(self, layer: &str, ids: &str) -> StoreResult<()> {
        let mut transaction = self.begin().await?;
        self.merge_rows(layer, ids, &mut transaction).await?;
        transaction.commit().await
    }

    /// Merges the committed layer's records with these keys, which would otherwise hide what is written next.
    pub(super) async fn merge_keys(self, keys: Vec<&str>, transaction: &mut Transaction) -> StoreResult<()> {
        let Some(layer) = self.committed_layer((&mut *transaction).into()).await? else { return Ok(()) };
        let placeholders = Vec::from_iter((0..keys.len()).map(|index| format!("brief(${})", index + 3)));
        let select = sql(format!(
            "SELECT id FROM records WHERE brief(project) = brief($1) AND brief(collection) = brief($2) \
             AND brief(key) IN ({})",
            placeholders.join(", ")
        ));
        let select = select.bind(self.project).bind(&layer).bind_all(keys).cached_if(false);
        let ids: Vec<i64> = select.fetch_all(&mut *transaction).await?;
        if ids.is_empty() { Ok(()) } else { self.merge_rows(&layer, &id_list(ids), transaction).await }
    }

    /// A record with a new key keeps its id, and one that replaces another takes that one's.
    async fn merge_rows(self, layer: &str, ids: &str, transaction: &mut Transaction) -> StoreResult<()> {
        // Joining the name to nothing keeps SQLite to the ids, and away from the collection's index.
        let rows = format!("id IN ({ids}) AND collection || '' = $1");
        let columns = "project, $2, key, created_at, updated_at, data, terms";
        let statement = |text: String| sql(text).cached_if(false).bind(layer);
        if self.database().is_postgres() {
            let text = format!(
                "WITH moved AS (DELETE FROM records WHERE {rows} RETURNING *) \
                 INSERT INTO records SELECT id, {columns} FROM moved {ON_CONFLICT}"
            );
            return statement(text).bind(self.name).run(transaction).await.map(drop);
        }
        // A change of name leaves the index of words alone.
        let rename = statement(format!("UPDATE OR IGNORE records SET collection = $2 WHERE {rows}"));
        rename.bind(self.name).run(&mut *transaction).await?;
        let replace = format!("INSERT INTO records SELECT NULL, {columns} FROM records WHERE {rows} {ON_CONFLICT}");
        statement(replace).bind(self.name).run(&mut *transaction).await?;
        statement(format!("DELETE FROM records WHERE {rows}")).run(transaction).await.map(drop)
    }
}

impl Records {
    /// Merges the layers that are committed, and deletes those that nobody is staging any more.
    pub(crate) async fn clean_up_layers(&self) -> StoreResult<()> {
        let is_present = self.database.by_dialect("FALSE", "is_present(node)");
        let layers = sql(format!("SELECT name, project, collection, state, node <> $1 AND {is_present} FROM layers"));
        let layers: Vec<(String, String, String, String, bool)> =
            layers.bind(self.node_id).fetch_all(&self.database).await?;
        for (layer, project, collection, state, is_staged_elsewhere) in &layers {
            if state == "committed" {
                Collection { records: self, project, name: collection }.merge_layer().await?;
                continue;
            }
            let is_being_staged = *is_staged_elsewhere || self.staging.names.lock().contains(layer);
            if state == "discarded" || !is_being_staged {
                self.discard_layer(project, layer).await?;
            }
        }
        Ok(())
    }

    /// Returns when a layer of this process has been committed or given up.
    pub(crate) async fn wait_for_finished_layer(&self) {
        self.staging.finished.notified().await;
    }

    async fn discard_layer(&self, project: &str, layer: &str) -> StoreResult<()> {
        let discard = sql("UPDATE layers SET state = 'discarded' WHERE name = $1 AND state <> 'committed'");
        if self.database.write(discard.bind(layer)).await? > 0 {
            Collection { records: self, project, name: layer }.delete_rows().await?;
            self.forget_empty_layer(project, layer).await?;
        }
        Ok(())
    }

    async fn forget_empty_layer(&self, project: &str, layer: &str) -> StoreResult<()> {
        let delete = sql("DELETE FROM layers WHERE name = $2 AND NOT EXISTS (\
             SELECT 1 FROM records WHERE brief(records.project) = brief($1) \
             AND brief(records.collection) = brief($2))");
        self.database.write(delete.bind(project).bind(layer)).await.map(drop)
    }
}
