//! Gets, lists and searches records. Where a collection has a committed layer, the layer's records stand over its own.

use std::collections::BTreeMap;

use futures::{
    StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use guichet_core::{names::ProjectName, text::words::Query};
use serde_json::Value;

use super::{Collection, RecordRow, Records, Sort, layers::HIDDEN_PREFIX, overlay};
use crate::{
    database::{Statement, sql},
    error::{StoreError, StoreResult},
    full_text::TextSearch,
};

/// This condition selects a collection's records if it has no committed layer.
const IN_COLLECTION: &str = "brief(project) = brief($1) AND brief(collection) = brief($2)";
/// The values of an order's terms come after the statement's own.
const FIRST_SORT_VALUE_OF_LIST: usize = 5;
const FIRST_SORT_VALUE_OF_SEARCH: usize = 6;
/// PostgreSQL follows the path of a field to sort by for at most this many names.
const MAX_SORT_FIELD_DEPTH: usize = 100;

impl Records {
    /// Lists the project's collections, each with the number of its records.
    pub async fn collections(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        let mut snapshot = self.database.snapshot().await?;
        let query =
            sql("SELECT collection, COUNT(*) FROM records WHERE brief(project) = brief($1) GROUP BY collection");
        let counts: Vec<(String, i64)> = query.bind(project.as_str()).fetch_all(&mut snapshot).await?;
        let mut counts = BTreeMap::from_iter(counts);
        let layered = sql("SELECT collection FROM layers WHERE project = $1 AND state = 'committed'");
        for name in layered.bind(project.as_str()).quick().fetch_all::<String>(&mut snapshot).await? {
            let count = self.collection(project, &name).count_statement().fetch_one(&mut snapshot).await?;
            counts.insert(name, count);
        }
        Ok(counts.into_iter().filter(|(name, count)| !name.starts_with(HIDDEN_PREFIX) && *count > 0).collect())
    }
}

/// Holds the terms of an `ORDER BY` that come before the key, each followed by a comma.
struct OrderBy {
    terms: String,
    /// The terms take these values, which are numbered from `first` on.
    values: Vec<String>,
}

impl OrderBy {
    fn without_values(terms: String) -> Self {
        Self { terms, values: Vec::new() }
    }

    /// Sorts by a field of the data. Numbers, with false as 0 and true as 1, come before all else as text. Records
    /// without the field always come last.
    fn sqlite_field(field: &str, direction: &str, first: usize) -> Self {
        let path = field.split('.').fold("$".to_owned(), |path, name| format!("{path}.{}", Value::from(name)));
        Self { terms: format!("data ->> ${first} {direction} NULLS LAST,"), values: vec![path] }
    }

    fn sqlite_column(field: &str, direction: &str, first: usize) -> Self {
        let value = format!("(data ->> ${first})");
        let has_only_digits = format!("ltrim({value}, '-') NOT GLOB '*[^0-9.]*'");
        let is_number = format!("{value} GLOB '*[0-9]' AND {has_only_digits} AND {value} NOT GLOB '*.*.*'");
        let terms =
            format!("CASE WHEN {is_number} THEN CAST({value} AS NUMERIC) ELSE {value} END {direction} NULLS LAST,");
        Self { terms, ..Self::sqlite_field(field, direction, first) }
    }

    /// Gives the same order as [`Self::sqlite_field`], or with `reads_digits` as [`Self::sqlite_column`].
    fn postgres_field(field: &str, direction: &str, first: usize, reads_digits: bool) -> Self {
        let names = Vec::from_iter(field.split('.').take(MAX_SORT_FIELD_DEPTH).map(str::to_owned));
        let steps = String::from_iter((0..names.len()).map(|index| format!(" -> ${}", first + index)));
        // PostgreSQL refuses JSON with a NUL in it.
        let value = format!(r"(replace(data, '\u0000', '\u0001')::JSON{steps})");
        let text = format!("({value} #>> '{{}}')");
        let mut kind = format!("json_typeof{value}");
        if reads_digits {
            kind = format!(r"(CASE WHEN {text} ~ '^-?\d{{1,99}}(\.\d{{1,99}})?$' THEN 'number' ELSE {kind} END)");
        }
        let number =
            format!("CASE {kind} WHEN 'number' THEN {text}::NUMERIC WHEN 'boolean' THEN {text}::BOOLEAN::INTEGER END");
        let other = format!("CASE WHEN {kind} NOT IN ('number', 'boolean') THEN {text} END COLLATE \"C\"");
        Self { terms: format!("{text} IS NULL, {number} {direction}, {other} {direction},"), values: names }
    }
}

impl<'a> Collection<'a> {
    pub async fn get(self, key: &str) -> StoreResult<Option<RecordRow>> {
        let query = sql(format!("{} AND brief(key) = brief($3)", self.select_visible()));
        query.bind(self.project).bind(self.name).bind(key).quick().fetch_optional(self.database()).await
    }

    pub async fn count(self) -> StoreResult<i64> {
        self.count_statement().fetch_one(self.database()).await
    }

    fn count_statement(self) -> Statement {
        let is_visible = overlay::is_visible(self.database());
        sql(format!("SELECT COUNT(*) FROM records WHERE {is_visible}")).bind(self.project).bind(self.name)
    }

    fn select_visible(self) -> String {
        let columns = overlay::row_columns(self.database(), "$1", "$2");
        format!("SELECT {columns} FROM records WHERE {}", overlay::is_visible(self.database()))
    }

    pub fn list(
        self,
        sort: Sort<'_>,
        is_descending: bool,
        offset: i64,
        limit: i64,
    ) -> BoxStream<'a, StoreResult<RecordRow>> {
        let direction = if is_descending { "DESC" } else { "ASC" };
        let OrderBy { terms, values } = self.order_by(&sort, direction, FIRST_SORT_VALUE_OF_LIST);
        let layered_terms = match sort {
            Sort::Created => format!("{} {direction},", overlay::inherited_column(self.database(), "id", "$1", "$2")),
            Sort::Key | Sort::Updated | Sort::Field(_) | Sort::Column(_) => terms.clone(),
        };
        let rows = async move {
            let mut snapshot = self.database().snapshot().await?;
            // Only the statement for a collection with no layer can follow the index of keys.
            let select = if self.committed_layer((&mut snapshot).into()).await?.is_some() {
                format!("{} ORDER BY {layered_terms}", self.select_visible())
            } else {
                format!("SELECT key, data, created_at, updated_at FROM records WHERE {IN_COLLECTION} ORDER BY {terms}")
            };
            let page = sql(format!("{select} key {direction} LIMIT $3 OFFSET $4"));
            let page = page.bind(self.project).bind(self.name).bind(limit).bind(offset).bind_all(values);
            StoreResult::Ok(snapshot.into_stream(page))
        };
        rows.try_flatten_stream().boxed()
    }

    fn order_by(self, sort: &Sort<'_>, direction: &str, first: usize) -> OrderBy {
        let is_postgres = self.database().is_postgres();
        match sort {
            // PostgreSQL's index has only the start of each key.
            Sort::Key if is_postgres => OrderBy::without_values(format!("left(key, 300) {direction},")),
            Sort::Key => OrderBy::without_values(String::new()),
            Sort::Created => OrderBy::without_values(format!("id {direction},")),
            Sort::Updated => OrderBy::without_values(format!("updated_at {direction},")),
            Sort::Field(field) if is_postgres => OrderBy::postgres_field(field, direction, first, false),
            Sort::Column(field) if is_postgres => OrderBy::postgres_field(field, direction, first, true),
            Sort::Column(field) => OrderBy::sqlite_column(field, direction, first),
            Sort::Field(field) => OrderBy::sqlite_field(field, direction, first),
        }
    }

    /// Lists all of the records, oldest first. That keeps a connection for long, so only a few exports run at once.
    pub fn export(self) -> BoxStream<'a, StoreResult<RecordRow>> {
        let rows = async move {
            let permit = self.records.export_permits.acquire().await.map_err(|_| StoreError::no_answer())?;
            let keep_permit = move |_: &RecordRow| {
                // Naming the permit moves it into the closure, which lives as long as the stream.
                let _permit = &permit;
            };
            StoreResult::Ok(self.list(Sort::Created, false, 0, i64::MAX).inspect_ok(keep_permit))
        };
        rows.try_flatten_stream().boxed()
    }

    /// Returns how many records hold the query's words, and one page of them, oldest first.
    pub async fn search(
        self,
        query: &Query,
        offset: i64,
        limit: i64,
    ) -> StoreResult<(i64, BoxStream<'a, StoreResult<RecordRow>>)> {
        self.search_sorted(query, Sort::Created, false, offset, limit).await
    }

    pub async fn search_sorted(
        self,
        query: &Query,
        sort: Sort<'_>,
        is_descending: bool,
        offset: i64,
        limit: i64,
    ) -> StoreResult<(i64, BoxStream<'a, StoreResult<RecordRow>>)> {
        let database = self.database();
        let direction = if is_descending { "DESC" } else { "ASC" };
        let OrderBy { terms, values } = self.order_by(&sort, direction, FIRST_SORT_VALUE_OF_SEARCH);
        let order = match sort {
            Sort::Created => format!("{} {direction}", database.by_dialect("record_terms.rowid", "id + 0")),
            Sort::Key | Sort::Updated | Sort::Field(_) | Sort::Column(_) => format!("{terms} key {direction}"),
        };
        let is_visible = format!(
            "project = $2 AND collection IN ($3, {}) AND {}",
            overlay::committed_layer_name("$2", "$3"),
            overlay::is_current(database, "$2", "$3")
        );
        for search in TextSearch::attempts(database, query) {
            let matching = if database.is_postgres() {
                format!("records WHERE {}", search.postgres_condition(&["terms"]))
            } else {
                "record_terms CROSS JOIN records ON id = record_terms.rowid WHERE record_terms MATCH $1".to_owned()
            };
            let select = |columns: &str, rest: &str| {
                let text = format!("SELECT {columns} FROM {matching} AND {is_visible} {rest}");
                search.statement(text).bind(self.project).bind(self.name)
            };
            let total = select("COUNT(*)", "").fetch_one(database).await?;
            if total > 0 {
                let columns = overlay::row_columns(database, "$2", "$3");
                let page = select(&columns, &format!("ORDER BY {order} LIMIT $4 OFFSET $5"));
                return Ok((total, page.bind(limit).bind(offset).bind_all(values).stream(database)));
            }
        }
        Ok((0, stream::empty().boxed()))
    }
}
