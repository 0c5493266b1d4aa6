//! Stores documents, and ranks them for a search.

use guichet_core::{
    names::ProjectName,
    text::words::{Query, terms},
};

use crate::{
    database::{Database, sql},
    error::StoreResult,
    full_text::{self, TextSearch},
    quota::{Growth, Quota, ROW_OVERHEAD_BYTES},
};

/// A word in the title counts as this many in the text.
const TITLE_WEIGHT: u8 = 5;

pub struct Documents {
    database: Database,
}

pub struct Document {
    pub name: String,
    /// The scope is empty if the document has none.
    pub scope: String,
    pub uri: Option<String>,
    pub title: String,
    pub text: String,
}

impl Documents {
    pub(crate) fn new(database: Database) -> Self {
        Self { database }
    }

    pub async fn put(&self, project: &ProjectName, document: &Document, quota: Quota) -> StoreResult<()> {
        let Document { name, scope, uri, title, text } = document;
        let words = [terms(title), terms(text)];
        let upsert = |condition: &str| {
            let query = sql(format!(
                "INSERT INTO documents (project, name, scope, uri, title, text, title_terms, terms) \
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (brief(project), brief(name)) \
                 DO UPDATE SET scope = $3, uri = $4, title = $5, text = $6, title_terms = $7, terms = $8 {condition}"
            ));
            query.bind(project.as_str()).bind(name).bind(scope).bind(uri).bind(title).bind(text).bind_all(&words)
        };
        let texts = [name, scope, title, text].into_iter().chain(uri).chain(&words);
        let bytes = ROW_OVERHEAD_BYTES + texts.map(String::len).sum::<usize>();
        let growth = Growth { project: project.as_str(), quota, bytes };
        let old_bytes = "octet_length(documents.title_terms) + octet_length(documents.terms)";
        full_text::upsert_indexed_row(&self.database, growth, old_bytes, upsert).await
    }

    pub async fn get(&self, project: &ProjectName, name: &str) -> StoreResult<Option<Document>> {
        let query = sql("SELECT name, scope, uri, title, text FROM documents \
             WHERE brief(project) = brief($1) AND brief(name) = brief($2)");
        let row = query.bind(project.as_str()).bind(name).quick().fetch_optional(&self.database).await?;
        Ok(row.map(|(name, scope, uri, title, text)| Document { name, scope, uri, title, text }))
    }

    pub async fn delete(&self, project: &ProjectName, name: &str) -> StoreResult<bool> {
        let query = sql("DELETE FROM documents WHERE brief(project) = brief($1) AND brief(name) = brief($2)");
        Ok(self.database.write(query.bind(project.as_str()).bind(name)).await? > 0)
    }

    /// Lists the project's scopes, each with the number of its documents.
    pub async fn scopes(&self, project: &ProjectName) -> StoreResult<Vec<(String, i64)>> {
        let query =
            sql("SELECT scope, COUNT(*) FROM documents WHERE brief(project) = brief($1) GROUP BY scope ORDER BY scope");
        query.bind(project.as_str()).fetch_all(&self.database).await
    }

    /// Returns how many documents hold the query's words, and the names and scores of one page of them, best first.
    pub async fn search(
        &self,
        project: &ProjectName,
        scope: Option<&str>,
        query: &Query,
        offset: i64,
        limit: i64,
    ) -> StoreResult<(i64, Vec<(String, f64)>)> {
        for search in TextSearch::attempts(&self.database, query) {
            let matching = self.matching_rows(&search);
            let select = |columns: &str, rest: &str| {
                let text =
                    format!("SELECT {columns} FROM {matching} AND project = $2 AND ($3 IS NULL OR scope = $3) {rest}");
                search.statement(text).bind(project.as_str()).bind(scope)
            };
            let total = select("COUNT(*)", "").fetch_one(&self.database).await?;
            if total > 0 {
                let score = self.score_expression(&search);
                let page = select(&format!("name, {score} AS score"), "ORDER BY score DESC, id LIMIT $4 OFFSET $5");
                return Ok((total, page.bind(limit).bind(offset).fetch_all(&self.database).await?));
            }
        }
        Ok((0, Vec::new()))
    }

    /// Returns the SQL that follows `FROM`, up to the end of the condition that finds the words.
    fn matching_rows(&self, search: &TextSearch) -> String {
        if self.database.is_postgres() {
            format!("documents WHERE {}", search.postgres_condition(&["title_terms", "terms"]))
        } else {
            "document_terms CROSS JOIN documents ON id = document_terms.rowid WHERE document_terms MATCH $1".to_owned()
        }
    }

    fn score_expression(&self, search: &TextSearch) -> String {
        if self.database.is_postgres() {
            search.postgres_score([("title_terms", TITLE_WEIGHT), ("terms", 1)])
        } else {
            format!("-bm25(document_terms, {TITLE_WEIGHT}, 1)")
        }
    }
}
