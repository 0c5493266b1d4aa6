//! Reads records. Where a collection has a committed layer, the layer's records stand over its own.

use std::collections::BTreeMap;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream::BoxStream};
use guichet_core::{names::ProjectName, text::words::Query};
use serde_json::Value;

use super::{Collection, Records, Row, Sort, layers::HIDDEN};
use crate::{
    database::{Statement, sql},
    error::{StoreError, StoreResult},
    full_text,
};

const OWN_ROWS: &str = "brief(project) = brief($1) AND brief(collection) = brief($2)";

/// The name of the committed layer, or null. Here and below, `project` and `collection` are placeholders.
pub(super) fn layer_of(project: &str, collection: &str) -> String {
    format!("(SELECT name FROM layers WHERE project = {project} AND collection = {collection} AND state = 'committed')")
}

impl Records {
    /// Each with the number of its records.
    pub async fn collections(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        let mut snapshot = self.database.snapshot().await?;
        let counts =
            sql("SELECT collection, COUNT(*) FROM records WHERE brief(project) = brief($1) GROUP BY collection");
        let counts: Vec<(String, i64)> = counts.bind(project.as_str()).fetch_all(&mut snapshot).await?;
        let mut counts = BTreeMap::from_iter(counts);
        let layered = sql("SELECT collection FROM layers WHERE project = $1 AND state = 'committed'");
        for name in layered.bind(project.as_str()).quick().fetch_all::<String>(&mut snapshot).await? {
            let count = self.collection(project, &name).counting().fetch_one(&mut snapshot).await?;
            counts.insert(name, count);
        }
        Ok(counts.into_iter().filter(|(name, count)| !name.starts_with(HIDDEN) && *count > 0).collect())
    }
}

impl<'a> Collection<'a> {
    pub async fn get(self, key: &str) -> StoreResult<Option<Row>> {
        let columns = self.columns("$1", "$2");
        let query = sql(format!("SELECT {columns} FROM records WHERE {} AND brief(key) = brief($3)", self.all_rows()));
        query.bind(self.project).bind(self.name).bind(key).quick().fetch_optional(self.database()).await
    }

    pub async fn count(self) -> StoreResult<i64> {
        self.counting().fetch_one(self.database()).await
    }

    fn counting(self) -> Statement {
        sql(format!("SELECT COUNT(*) FROM records WHERE {}", self.all_rows())).bind(self.project).bind(self.name)
    }

    pub fn list(self, sort: Sort<'_>, is_descending: bool, offset: i64, limit: i64) -> BoxStream<'a, StoreResult<Row>> {
        let way = if is_descending { "DESC" } else { "ASC" };
        let (order, path) = match sort {
            Sort::Key => (self.database().by_dialect(String::new(), format!("left(key, 300) {way},")), Vec::new()),
            Sort::Created => (format!("id {way},"), Vec::new()),
            Sort::Updated => (format!("updated_at {way},"), Vec::new()),
            Sort::Field(field) => self.by_field(field, way),
        };
        let layered_order = match sort {
            Sort::Created => format!("{} {way},", self.original("id", "$1", "$2")),
            Sort::Key | Sort::Updated | Sort::Field(_) => order.clone(),
        };
        let rows = async move {
            let mut snapshot = self.database().snapshot().await?;
            // Only the statement for a collection with no layer can follow the index of keys.
            let select = if self.committed_layer((&mut snapshot).into()).await?.is_some() {
                let columns = self.columns("$1", "$2");
                format!("SELECT {columns} FROM records WHERE {} ORDER BY {layered_order}", self.all_rows())
            } else {
                format!("SELECT key, data, created_at, updated_at FROM records WHERE {OWN_ROWS} ORDER BY {order}")
            };
            let page = sql(format!("{select} key {way} LIMIT $3 OFFSET $4"));
            let page = page.bind(self.project).bind(self.name).bind(limit).bind(offset).bind_all(path);
            StoreResult::Ok(snapshot.into_stream(page))
        };
        rows.try_flatten_stream().boxed()
    }

    /// All of the records, oldest first. That keeps a connection for long, so only a few such reads run at once.
    pub fn export(self) -> BoxStream<'a, StoreResult<Row>> {
        let rows = async move {
            let permit = self.records.exports.acquire().await.map_err(|_| StoreError::no_answer())?;
            let keep_permit = move |_: &Row| {
                let _ = &permit;
            };
            StoreResult::Ok(self.list(Sort::Created, false, 0, i64::MAX).inspect_ok(keep_permit))
        };
        rows.try_flatten_stream().boxed()
    }

    /// Numbers, with false as 0 and true as 1, come before all else as text. Those without the field always come last.
    fn by_field(self, field: &str, way: &str) -> (String, Vec<String>) {
        if !self.database().is_postgres() {
            let path = field.split('.').fold("$".to_owned(), |path, name| format!("{path}.{}", Value::from(name)));
            return (format!("data ->> $5 {way} NULLS LAST,"), vec![path]);
        }
        let names = Vec::from_iter(field.split('.').take(100).map(str::to_owned));
        let steps = String::from_iter((0..names.len()).map(|place| format!(" -> ${}", place + 5)));
        // PostgreSQL refuses JSON with a NUL in it.
        let value = format!(r"(replace(data, '\u0000', '\u0001')::JSON{steps})");
        let kind = format!("json_typeof{value}");
        let text = format!("({value} #>> '{{}}')");
        let number =
            format!("CASE {kind} WHEN 'number' THEN {text}::NUMERIC WHEN 'boolean' THEN {text}::BOOLEAN::INTEGER END");
        let other = format!("CASE WHEN {kind} NOT IN ('number', 'boolean') THEN {text} END COLLATE \"C\"");
        (format!("{text} IS NULL, {number} {way}, {other} {way},"), names)
    }

    /// How many records hold the query's words, and some of them, oldest first.
    pub async fn search(
        self,
        query: &Query,
        offset: i64,
        limit: i64,
    ) -> StoreResult<(i64, BoxStream<'a, StoreResult<Row>>)> {
        let database = self.database();
        let within = format!(
            "project = $2 AND collection IN ($3, {}) AND {}",
            layer_of("$2", "$3"),
            self.is_current("$2", "$3")
        );
        for found in full_text::matches(database, query) {
            let (matching, order) = database.by_dialect(
                (
                    "record_terms CROSS JOIN records ON id = record_terms.rowid WHERE record_terms MATCH $1".to_owned(),
                    "record_terms.rowid",
                ),
                (format!("records WHERE {}", found.condition(&["terms"])), "id + 0"),
            );
            let select = |columns: &str, rest: &str| {
                let text = format!("SELECT {columns} FROM {matching} AND {within} {rest}");
                found.statement(text).bind(self.project).bind(self.name)
            };
            let total = select("COUNT(*)", "").fetch_one(database).await?;
            if total > 0 {
                let page = select(&self.columns("$2", "$3"), &format!("ORDER BY {order} LIMIT $4 OFFSET $5"));
                return Ok((total, page.bind(limit).bind(offset).stream(database)));
            }
        }
        Ok((0, Box::pin(futures::stream::empty())))
    }

    /// The condition for the collection's records, with or without a layer. It takes `$1` and `$2`.
    fn all_rows(self) -> String {
        let layer = layer_of("$1", "$2");
        let is_current = self.is_current("$1", "$2");
        format!("brief(project) = brief($1) AND brief(collection) IN (brief($2), brief({layer})) AND {is_current}")
    }

    /// The condition that the layer has not replaced a record.
    fn is_current(self, project: &str, collection: &str) -> String {
        let layer = layer_of(project, collection);
        let newer = self.namesake("newer", project, &layer);
        format!(
            "({layer} IS NULL OR records.collection <> {collection} OR NOT EXISTS (SELECT 1 FROM records AS newer WHERE {newer}))"
        )
    }

    /// Those of a [`Row`].
    fn columns(self, project: &str, collection: &str) -> String {
        format!("key, data, {}, updated_at", self.original("created_at", project, collection))
    }

    /// A column that a layer's record takes from the one that it replaces.
    fn original(self, column: &str, project: &str, collection: &str) -> String {
        let older = self.namesake("older", project, collection);
        format!(
            "COALESCE(CASE WHEN records.collection <> {collection} \
             THEN (SELECT older.{column} FROM records AS older WHERE {older}) END, records.{column})"
        )
    }

    /// The condition that `other` is the record of `collection` with the same key as the row of `records`.
    pub(super) fn namesake(self, other: &str, project: &str, collection: &str) -> String {
        // PostgreSQL has no statistics for a new layer, so either of its two indexes must lead straight to the key.
        let by_start =
            self.database().by_dialect(String::new(), format!("AND left({other}.key, 300) = left(records.key, 300)"));
        format!(
            "brief({other}.project) = brief({project}) AND brief({other}.collection) = brief({collection}) \
             AND brief({other}.key) = brief(records.key) {by_start}"
        )
    }
}
