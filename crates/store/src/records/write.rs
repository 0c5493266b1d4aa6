//! Writes and deletes records.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::Duration,
};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, TryChunksError},
};

use super::{
    BATCHES_PER_LAYER_WRITE, Collection, MAX_BATCH_RECORDS, NewRecord, layers::Layer, overlay::committed_layer_name,
};
use crate::{
    clock::now_micros,
    database::{SqlValue, Statement, Transaction, split_into_batches, sql},
    error::{StoreError, StoreResult},
    full_text,
    quota::{self, Growth, Quota, ROW_OVERHEAD_BYTES},
};

const INSERT_RECORDS: &str = "INSERT INTO records (project, collection, key, created_at, updated_at, data, terms)";
pub(super) const ON_CONFLICT: &str = "ON CONFLICT (brief(project), brief(collection), brief(key)) \
    DO UPDATE SET updated_at = excluded.updated_at, data = excluded.data, terms = excluded.terms";

/// Says how [`Collection::put_all`] writes.
#[derive(Clone, Copy)]
pub struct BulkOptions {
    pub repeats: DuplicateKeys,
    pub quota: Quota,
    /// This limits all but the commit, so that a write that has timed out is known to have left nothing.
    pub timeout: Duration,
}

/// Says what to do about a key that comes twice in one write.
#[derive(Clone, Copy, PartialEq)]
pub enum DuplicateKeys {
    KeepTheLast,
    Refuse,
}

#[derive(Debug, PartialEq, Eq)]
pub enum BulkOutcome {
    /// All records were written, and `replaced` of them took the place of a record with the same key.
    All { replaced: u64 },
    /// Nothing was written, because this key came twice.
    Repeated(String),
    /// Nothing was written.
    TimedOut,
}

/// Holds a write that lacks only its commit, or says why there is none.
enum StagedWrite<'a> {
    InTransaction { transaction: Transaction, replaced: u64 },
    InLayer { layer: Layer<'a>, replaced: u64 },
    Repeated(String),
}

enum BatchOutcome {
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
            let upsert = |condition: &str| self.upsert_one_statement(record, condition);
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
        self.upsert_one_statement(record, "").run(&mut transaction).await?;
        transaction.commit().await
    }

    /// Writes all of the records or none. Other writers wait for a few batches at most.
    pub async fn put_all<E: From<StoreError>>(
        self,
        records: impl Stream<Item = Result<Vec<NewRecord>, E>>,
        options: BulkOptions,
    ) -> Result<BulkOutcome, E> {
        let Ok(staged) = tokio::time::timeout(options.timeout, self.stage(records, options)).await else {
            return Ok(BulkOutcome::TimedOut);
        };
        match staged? {
            StagedWrite::InTransaction { transaction, replaced } => {
                transaction.commit().await?;
                Ok(BulkOutcome::All { replaced })
            }
            StagedWrite::InLayer { layer, replaced } => {
                layer.commit().await?;
                Ok(BulkOutcome::All { replaced })
            }
            StagedWrite::Repeated(key) => Ok(BulkOutcome::Repeated(key)),
        }
    }

    /// Stages one batch in a transaction, and any more in a layer.
    async fn stage<E: From<StoreError>>(
        self,
        records: impl Stream<Item = Result<Vec<NewRecord>, E>>,
        options: BulkOptions,
    ) -> Result<StagedWrite<'a>, E> {
        let mut batches = pin!(records.map_ok(into_batches::<E>).try_flatten().fuse());
        let first = batches.try_next().await?.unwrap_or_default();
        let Some(second) = batches.try_next().await? else {
            return Ok(self.stage_in_transaction(&first, now_micros(), options).await?);
        };
        let mut groups = pin!(stream::iter([Ok(first), Ok(second)]).chain(batches).try_chunks(BATCHES_PER_LAYER_WRITE));
        let written_at = now_micros();
        let mut layer = Layer::begin(self).await?;
        while let Some(group) = groups.try_next().await.map_err(|TryChunksError(_, error)| error)? {
            let batch = Vec::from_iter(group.into_iter().flatten());
            let mut transaction = layer.begin_batch().await?;
            let hidden = Collection { name: &layer.name, ..self };
            let outcome = hidden.write_batch(&batch, written_at, options, &mut transaction).await?;
            if let BatchOutcome::Repeated(key) = outcome {
                return Ok(StagedWrite::Repeated(key));
            }
            transaction.commit().await?;
            self.database().let_others_write().await;
        }
        // The commit would otherwise wait for this merge, and it has no time-out.
        self.merge_layer().await?;
        let replaced = layer.count_replaced().await?;
        Ok(StagedWrite::InLayer { layer, replaced })
    }

    async fn stage_in_transaction(
        self,
        batch: &[NewRecord],
        written_at: i64,
        options: BulkOptions,
    ) -> StoreResult<StagedWrite<'a>> {
        let mut transaction = self.begin().await?;
        if batch.is_empty() {
            return Ok(StagedWrite::InTransaction { transaction, replaced: 0 });
        }
        self.merge_keys(batch.iter().map(NewRecord::key).collect(), &mut transaction).await?;
        Ok(match self.write_batch(batch, written_at, options, &mut transaction).await? {
            BatchOutcome::Written { replaced } => StagedWrite::InTransaction { transaction, replaced },
            BatchOutcome::Repeated(key) => StagedWrite::Repeated(key),
        })
    }

    async fn write_batch(
        self,
        batch: &[NewRecord],
        written_at: i64,
        options: BulkOptions,
        transaction: &mut Transaction,
    ) -> StoreResult<BatchOutcome> {
        quota::check_growth(self.database(), (&mut *transaction).into(), self.growth(batch, options.quota)).await?;
        let rest = match options.repeats {
            // The time tells a record of this very write, so no list of keys has to be kept in memory.
            DuplicateKeys::Refuse => "WHERE records.updated_at <> excluded.updated_at RETURNING key, created_at",
            DuplicateKeys::KeepTheLast => "RETURNING key, created_at",
        };
        let upsert = self
            .upsert_statement(last_of_each_key(batch), written_at, rest)
            .cached_if(batch.len() == BATCHES_PER_LAYER_WRITE * MAX_BATCH_RECORDS);
        let rows: Vec<(String, i64)> = upsert.fetch_all(transaction).await?;
        if options.repeats == DuplicateKeys::Refuse {
            // A key came twice if the statement wrote no row for it, or if the batch has it again.
            let mut written_keys: HashSet<_> = rows.iter().map(|(key, _)| key).collect();
            for record in batch {
                if !written_keys.remove(&record.key) {
                    return Ok(BatchOutcome::Repeated(record.key.clone()));
                }
            }
        }
        let replaced = rows.iter().filter(|(_, created_at)| *created_at != written_at).count() as u64;
        Ok(BatchOutcome::Written { replaced })
    }

    /// This spares SQLite the temporary table that it makes for several rows.
    fn upsert_one_statement(self, record: &NewRecord, condition: &str) -> Statement {
        let upsert = sql(format!("{INSERT_RECORDS} VALUES ($1, $2, $4, $3, $3, $5, $6) {ON_CONFLICT} {condition}"));
        let upsert = upsert.bind(self.project).bind(self.name).bind(now_micros());
        upsert.bind_all([&record.key, &record.data, &record.terms])
    }

    fn upsert_statement<'r>(
        self,
        records: impl IntoIterator<Item = &'r NewRecord>,
        written_at: i64,
        rest: &str,
    ) -> Statement {
        // What all the records share is bound once, which halves the memory that a large statement takes.
        let head = sql(format!("{INSERT_RECORDS} SELECT $1, $2, column1, $3, $3, column2, column3 FROM ("));
        let head = head.bind(self.project).bind(self.name).bind(written_at);
        let values = |NewRecord { key, data, terms }: &NewRecord| [key, data, terms].map(SqlValue::from);
        // Without a WHERE, SQLite would take the ON for that of a join.
        let rest = format!(") AS given WHERE TRUE {ON_CONFLICT} {rest}");
        self.database().multi_row_insert(head, records.into_iter().map(values), &rest)
    }

    fn growth(self, records: &[NewRecord], quota: Quota) -> Growth<'a> {
        let bytes = records.iter().map(|record| ROW_OVERHEAD_BYTES + self.name.len() + record.bytes()).sum();
        Growth { project: self.project, quota, bytes }
    }

    pub async fn delete(self, key: &str) -> StoreResult<bool> {
        let query = sql(format!(
            "DELETE FROM records WHERE brief(project) = brief($1) AND brief(collection) IN (brief($2), brief({})) \
             AND brief(key) = brief($3)",
            committed_layer_name("$1", "$2")
        ));
        let query = query.bind(self.project).bind(self.name).bind(key);
        if !self.database().is_postgres() {
            return Ok(self.database().write(query).await? > 0);
        }
        // Without the collection's lock, the statement could miss a record that a merge is moving out of the layer.
        let mut transaction = self.begin().await?;
        let deleted = query.run(&mut transaction).await?;
        transaction.commit().await?;
        Ok(deleted > 0)
    }

    /// Deletes the records a batch at a time, so a call that is interrupted leaves the rest.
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

/// PostgreSQL refuses a statement that writes one row twice.
fn last_of_each_key(batch: &[NewRecord]) -> impl Iterator<Item = &NewRecord> {
    let last_index: HashMap<_, _> = batch.iter().enumerate().map(|(index, record)| (&record.key, index)).collect();
    let last_records = batch.iter().enumerate().filter(move |(index, record)| last_index[&record.key] == *index);
    last_records.map(|(_, record)| record)
}
