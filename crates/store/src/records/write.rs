//! Writes and deletes records.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::Duration,
};

use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::{BATCH, Collection, NewRecord, layers::Layer, read::layer_of};
use crate::{
    clock::now_micros,
    database::{SqlValue, Statement, Transaction, split_into_batches, sql},
    error::{StoreError, StoreResult},
    full_text, quota,
    quota::{Growth, Quota, ROW_BYTES},
};

pub(super) const ON_CONFLICT: &str = "ON CONFLICT (brief(project), brief(collection), brief(key)) \
    DO UPDATE SET updated_at = excluded.updated_at, data = excluded.data, terms = excluded.terms";

/// The terms on which several records are written.
#[derive(Clone, Copy)]
pub struct BulkOptions {
    pub repeats: Repeats,
    pub quota: Quota,
    /// For all but the commit, so that a write that has timed out is known to have left nothing.
    pub timeout: Duration,
}

/// What to do about a key that comes twice in one write.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    KeepTheLast,
    Refuse,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Written {
    /// `replaced` of them took the place of a record with the same key.
    All { replaced: u64 },
    /// Nothing was written.
    Repeated(String),
    /// Nothing was written.
    TimedOut,
}

/// A write that lacks only its commit.
enum Staged<'a> {
    InTransaction { transaction: Transaction, replaced: u64 },
    InLayer { layer: Layer<'a>, replaced: u64 },
    Repeated(String),
}

enum Batch {
    Written {
        replaced: u64,
    },
    /// This key came twice, and that is refused.
    Repeated(String),
}

impl<'a> Collection<'a> {
    pub async fn put(self, record: &NewRecord, quota: Quota) -> StoreResult<()> {
        let database = self.database();
        let records = std::slice::from_ref(record);
        if self.committed_layer(database.into()).await?.is_none() {
            let upsert = |condition: &str| self.upsert(records, now_micros(), condition);
            return full_text::upsert_indexed_row(
                database,
                self.growth(records, quota),
                "octet_length(records.terms)",
                upsert,
            )
            .await;
        }
        let mut transaction = self.begin().await?;
        self.merge_keys(vec![&record.key], &mut transaction).await?;
        quota::check_growth(database, (&mut transaction).into(), self.growth(records, quota)).await?;
        self.upsert(records, now_micros(), "").run(&mut transaction).await?;
        transaction.commit().await
    }

    /// Writes all of the records or none. Other writers wait for one batch at most.
    pub async fn put_all<E: From<StoreError>>(
        self,
        records: impl Stream<Item = Result<Vec<NewRecord>, E>>,
        options: BulkOptions,
    ) -> Result<Written, E> {
        let Ok(staged) = tokio::time::timeout(options.timeout, self.stage(records, options)).await else {
            return Ok(Written::TimedOut);
        };
        let replaced = match staged? {
            Staged::InTransaction { transaction, replaced } => transaction.commit().await.map(|()| replaced)?,
            Staged::InLayer { layer, replaced } => layer.commit().await.map(|()| replaced)?,
            Staged::Repeated(key) => return Ok(Written::Repeated(key)),
        };
        Ok(Written::All { replaced })
    }

    async fn stage<E: From<StoreError>>(
        self,
        records: impl Stream<Item = Result<Vec<NewRecord>, E>>,
        options: BulkOptions,
    ) -> Result<Staged<'a>, E> {
        let mut batches = pin!(records.map_ok(into_batches::<E>).try_flatten().fuse());
        let mut batch = batches.try_next().await?.unwrap_or_default();
        let mut next = batches.try_next().await?;
        let moment = now_micros();
        if next.is_none() {
            let mut transaction = self.begin().await?;
            if batch.is_empty() {
                return Ok(Staged::InTransaction { transaction, replaced: 0 });
            }
            self.merge_keys(batch.iter().map(NewRecord::key).collect(), &mut transaction).await?;
            return Ok(match self.write_batch(&batch, moment, options, &mut transaction).await? {
                Batch::Written { replaced } => Staged::InTransaction { transaction, replaced },
                Batch::Repeated(key) => Staged::Repeated(key),
            });
        }
        let mut layer = Layer::begin(self).await?;
        loop {
            let mut transaction = layer.begin_batch().await?;
            let hidden = Collection { name: &layer.name, ..self };
            if let Batch::Repeated(key) = hidden.write_batch(&batch, moment, options, &mut transaction).await? {
                return Ok(Staged::Repeated(key));
            }
            transaction.commit().await?;
            let Some(following) = next else { break };
            batch = following;
            self.database().let_others_write().await;
            next = batches.try_next().await?;
        }
        // The commit would wait for this, with no time-out.
        self.merge_layer().await?;
        let replaced = layer.count_replaced().await?;
        Ok(Staged::InLayer { layer, replaced })
    }

    async fn write_batch(
        self,
        batch: &[NewRecord],
        moment: i64,
        options: BulkOptions,
        transaction: &mut Transaction,
    ) -> StoreResult<Batch> {
        quota::check_growth(self.database(), (&mut *transaction).into(), self.growth(batch, options.quota)).await?;
        let last: HashMap<_, _> = batch.iter().enumerate().map(|(place, record)| (&record.key, place)).collect();
        let distinct = batch.iter().enumerate().filter(|(place, record)| last[&record.key] == *place);
        let rest = match options.repeats {
            // The moment tells a record of this very write, with no list of keys in memory.
            Repeats::Refuse => "WHERE records.updated_at <> excluded.updated_at RETURNING key, created_at",
            Repeats::KeepTheLast => "RETURNING key, created_at",
        };
        let upsert = self.upsert(distinct.map(|(_, record)| record), moment, rest);
        let rows: Vec<(String, i64)> = upsert.cached_if(batch.len() == BATCH).fetch_all(transaction).await?;
        let replaced = rows.iter().filter(|(_, created_at)| *created_at != moment).count() as u64;
        let mut keys: HashSet<_> = rows.iter().map(|(key, _)| key).collect();
        let repeated = batch.iter().find(|record| options.repeats == Repeats::Refuse && !keys.remove(&record.key));
        Ok(repeated.map_or(Batch::Written { replaced }, |record| Batch::Repeated(record.key.clone())))
    }

    fn upsert<'r>(self, records: impl IntoIterator<Item = &'r NewRecord>, moment: i64, rest: &str) -> Statement {
        let cells = |NewRecord { key, data, terms }: &NewRecord| -> [SqlValue; 7] {
            [self.project.into(), self.name.into(), key.into(), moment.into(), moment.into(), data.into(), terms.into()]
        };
        self.database().multi_row_insert(
            "INSERT INTO records (project, collection, key, created_at, updated_at, data, terms)",
            records.into_iter().map(cells),
            &format!("{ON_CONFLICT} {rest}"),
        )
    }

    fn growth(self, records: &[NewRecord], quota: Quota) -> Growth<'a> {
        let bytes = records.iter().map(|record| ROW_BYTES + self.name.len() + record.bytes()).sum();
        Growth { project: self.project, quota, bytes }
    }

    pub async fn delete(self, key: &str) -> StoreResult<bool> {
        let query = sql(format!(
            "DELETE FROM records WHERE brief(project) = brief($1) AND brief(collection) IN (brief($2), brief({})) \
             AND brief(key) = brief($3)",
            layer_of("$1", "$2")
        ));
        let query = query.bind(self.project).bind(self.name).bind(key);
        if !self.database().is_postgres() {
            return Ok(self.database().write(query).await? > 0);
        }
        // Without the collection's lock, it could miss a record that a merge is moving out of the layer.
        let mut transaction = self.begin().await?;
        let deleted = query.run(&mut transaction).await?;
        transaction.commit().await?;
        Ok(deleted > 0)
    }

    /// Deletes a batch at a time, so one that is interrupted leaves the rest.
    pub async fn clear(self) -> StoreResult<u64> {
        self.merge_layer().await?;
        self.delete_rows().await
    }

    pub(super) async fn delete_rows(self) -> StoreResult<u64> {
        let select = sql("SELECT id, CAST(octet_length(data) + octet_length(terms) AS BIGINT) FROM records \
                          WHERE brief(project) = brief($1) AND brief(collection) = brief($2)");
        let delete = |ids: String| {
            // SQLite may have given an id to another record meanwhile. Joining a name to nothing keeps it to the ids.
            let text =
                format!("DELETE FROM records WHERE id IN ({ids}) AND project || '' = $1 AND collection || '' = $2");
            self.database().write(sql(text).cached_if(false).bind(self.project).bind(self.name))
        };
        self.database().change_in_batches(select.bind(self.project).bind(self.name), delete).await
    }
}

fn into_batches<E>(records: Vec<NewRecord>) -> impl Stream<Item = Result<Vec<NewRecord>, E>> {
    stream::iter(split_into_batches(records, NewRecord::bytes)).map(Ok)
}
