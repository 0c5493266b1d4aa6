//! Collections of JSON, by key.

use std::collections::{HashMap, HashSet};

use futures::{Stream, TryStreamExt, stream::BoxStream};
use guichet_core::{
    names::ProjectName,
    words::{Query, terms},
};
use serde_json::Value;

use crate::{
    StoreError, StoreResult,
    database::{Cell, Database, Statement, sql},
    full_text, now,
};

/// How many records one statement writes.
pub const BATCH: usize = 500;

pub struct Records {
    database: Database,
}

#[derive(Clone, Copy)]
pub struct Collection<'a> {
    database: &'a Database,
    project: &'a str,
    name: &'a str,
}

/// A record that is ready to be written.
pub struct NewRecord {
    pub key: String,
    /// JSON.
    pub data: String,
    terms: String,
}

/// Its key, its JSON, and when it was created and last updated.
pub type Row = (String, String, i64, i64);

pub enum Sort<'a> {
    Key,
    Created,
    Updated,
    /// A field of the data, with a dot between names.
    Field(&'a str),
}

/// What to do about a key that comes twice in one write.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    KeepTheLast,
    Refuse,
}

pub enum Written {
    All,
    /// Nothing was written.
    Repeated(String),
}

impl NewRecord {
    /// `json` is `data` as text.
    pub fn new(key: String, json: String, data: &Value) -> Self {
        let (mut all, mut values) = (terms(&key), vec![data]);
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => all += &terms(text),
                Value::Number(number) => all += &terms(&number.to_string()),
                Value::Array(items) => values.extend(items.iter().rev()),
                Value::Object(fields) => values.extend(fields.values().rev()),
                Value::Null | Value::Bool(_) => {}
            }
        }
        Self { key, data: json, terms: all }
    }
}

impl Records {
    pub(crate) fn new(database: Database) -> Self {
        Self { database }
    }

    pub fn collection<'a>(&'a self, project: &'a ProjectName, name: &'a str) -> Collection<'a> {
        Collection { database: &self.database, project: project.as_str(), name }
    }

    /// Each with the number of its records.
    pub async fn collections(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        let text = "SELECT collection, COUNT(*) FROM records WHERE brief(project) = brief($1) GROUP BY collection ORDER BY collection";
        sql(text).bind(project.as_str()).all(&self.database).await
    }
}

impl<'a> Collection<'a> {
    pub async fn put(self, record: &NewRecord) -> StoreResult<()> {
        self.database.put("octet_length(records.terms)", |condition| self.upsert([record], now(), condition)).await
    }

    /// Writes all of the batches, of up to [`BATCH`] records each, or none.
    pub async fn put_all<E: From<StoreError>>(
        self,
        batches: impl Stream<Item = Result<Vec<NewRecord>, E>>,
        repeats: Repeats,
    ) -> Result<Written, E> {
        let mut transaction = self.database.begin(&["records", self.project, self.name]).await?;
        let (mut batches, moment) = (std::pin::pin!(batches), now());
        while let Some(batch) = batches.try_next().await? {
            let last: HashMap<_, _> = batch.iter().enumerate().map(|(place, record)| (&record.key, place)).collect();
            let distinct = batch.iter().enumerate().filter(|(place, record)| last[&record.key] == *place);
            let rest = match repeats {
                // The moment tells a record of this very write, with no list of keys in memory.
                Repeats::Refuse => "WHERE records.updated_at <> excluded.updated_at RETURNING key",
                Repeats::KeepTheLast => "RETURNING key",
            };
            let upsert = self.upsert(distinct.map(|(_, record)| record), moment, rest);
            let keys: Vec<String> = upsert.kept_if(batch.len() == BATCH).all(&mut transaction).await?;
            let mut keys: HashSet<_> = keys.iter().collect();
            if let Some(repeated) = batch.iter().find(|record| repeats == Repeats::Refuse && !keys.remove(&record.key))
            {
                return Ok(Written::Repeated(repeated.key.clone()));
            }
        }
        transaction.commit().await?;
        Ok(Written::All)
    }

    fn upsert<'r>(self, records: impl IntoIterator<Item = &'r NewRecord>, moment: i64, rest: &str) -> Statement {
        let cells = |NewRecord { key, data, terms }: &NewRecord| -> [Cell; 7] {
            [self.project.into(), self.name.into(), key.into(), moment.into(), moment.into(), data.into(), terms.into()]
        };
        self.database.insertion(
            "INSERT INTO records (project, collection, key, created_at, updated_at, data, terms)",
            records.into_iter().map(cells),
            &format!(
                "ON CONFLICT (brief(project), brief(collection), brief(key)) \
                 DO UPDATE SET updated_at = excluded.updated_at, data = excluded.data, terms = excluded.terms {rest}"
            ),
        )
    }

    pub async fn get(self, key: &str) -> StoreResult<Option<Row>> {
        let text = "SELECT key, data, created_at, updated_at FROM records \
                   WHERE brief(project) = brief($1) AND brief(collection) = brief($2) AND brief(key) = brief($3)";
        sql(text).bind(self.project).bind(self.name).bind(key).quick().optional(self.database).await
    }

    pub fn list(self, sort: Sort<'_>, is_descending: bool, offset: i64, limit: i64) -> BoxStream<'a, StoreResult<Row>> {
        let way = if is_descending { "DESC" } else { "ASC" };
        let (order, path) = match sort {
            Sort::Key => (self.database.pick(String::new(), format!("left(key, 300) {way},")), Vec::new()),
            Sort::Created => (format!("id {way},"), Vec::new()),
            Sort::Updated => (format!("updated_at {way},"), Vec::new()),
            Sort::Field(field) => self.by_field(field, way),
        };
        let page = sql(format!(
            "SELECT key, data, created_at, updated_at FROM records \
             WHERE brief(project) = brief($1) AND brief(collection) = brief($2) ORDER BY {order} key {way} LIMIT $3 OFFSET $4"
        ));
        page.bind(self.project).bind(self.name).bind(limit).bind(offset).bind_all(path).stream(self.database)
    }

    /// Numbers, with false as 0 and true as 1, come before all else as text. Those without the field always come last.
    fn by_field(self, field: &str, way: &str) -> (String, Vec<String>) {
        if !self.database.is_shared() {
            let path = field.split('.').fold("$".to_owned(), |path, name| format!("{path}.{}", Value::from(name)));
            return (format!("data ->> $5 {way} NULLS LAST,"), vec![path]);
        }
        let names = Vec::from_iter(field.split('.').take(100).map(str::to_owned));
        let steps = String::from_iter((0..names.len()).map(|place| format!(" -> ${}", place + 5)));
        // PostgreSQL refuses JSON with a NUL in it.
        let value = format!(r"(replace(data, '\u0000', '\u0001')::JSON{steps})");
        let (kind, text) = (format!("json_typeof{value}"), format!("({value} #>> '{{}}')"));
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
        for found in full_text::matches(self.database, query) {
            let (matching, order) = self.database.pick(
                (
                    "record_terms CROSS JOIN records ON id = record_terms.rowid WHERE record_terms MATCH $1".to_owned(),
                    "record_terms.rowid",
                ),
                (format!("records WHERE {}", found.condition(&["terms"])), "id + 0"),
            );
            let select = |columns: &str, rest: &str| {
                let text = format!("SELECT {columns} FROM {matching} AND project = $2 AND collection = $3 {rest}");
                found.statement(text).bind(self.project).bind(self.name)
            };
            let total = select("COUNT(*)", "").one(self.database).await?;
            if total > 0 {
                let page = select("key, data, created_at, updated_at", &format!("ORDER BY {order} LIMIT $4 OFFSET $5"));
                return Ok((total, page.bind(limit).bind(offset).stream(self.database)));
            }
        }
        Ok((0, Box::pin(futures::stream::empty())))
    }

    pub async fn count(self) -> StoreResult<i64> {
        let query =
            sql("SELECT COUNT(*) FROM records WHERE brief(project) = brief($1) AND brief(collection) = brief($2)");
        query.bind(self.project).bind(self.name).one(self.database).await
    }

    pub async fn delete(self, key: &str) -> StoreResult<bool> {
        let query = sql(
            "DELETE FROM records WHERE brief(project) = brief($1) AND brief(collection) = brief($2) AND brief(key) = brief($3)",
        );
        Ok(self.database.write(query.bind(self.project).bind(self.name).bind(key)).await? > 0)
    }

    pub async fn clear(self) -> StoreResult<u64> {
        // The index of words is quickest to change in the order of ids, which the subquery imposes.
        let text = "DELETE FROM records WHERE id IN (SELECT id FROM records WHERE brief(project) = brief($1) AND brief(collection) = brief($2))";
        self.database.write(sql(text).bind(self.project).bind(self.name)).await
    }
}
