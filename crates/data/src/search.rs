//! Defines the `search_*` tools, which index documents and rank them for a query.

use std::{collections::BTreeMap, time::Instant};

use guichet_core::{
    blocking,
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    text::words::Query,
    tool::{
        builtin::{Builtin, ServerDefinition, given},
        call::Call,
        output::{Done, Reply},
    },
};
use guichet_store::{Store, documents};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    policy::{DELETES, READS, WRITES, project_quota},
    replies::Deleted,
    values::{MAX_DATA_BYTES, Name, optional_name},
};

const DEFAULT_MAX_HITS: u32 = 20;

pub(crate) fn add_all(server: &mut ServerDefinition<Store>) {
    server.add::<SearchIndex>().add::<SearchQuery>().add::<SearchGet>().add::<SearchDelete>().add::<SearchStats>();
}

/// Adds a document for search_query to find, in place of any with that id.
#[derive(Deserialize, JsonSchema)]
struct SearchIndex {
    /// Unique in the project.
    id: Name,
    /// Its words weigh more than the text's.
    #[schemars(length(max = 2000))]
    title: String,
    /// Plain text.
    text: String,
    /// Where it comes from.
    uri: Option<String>,
    /// A label to which a search can be limited.
    scope: Option<String>,
}

impl Builtin<Store> for SearchIndex {
    const NAME: &str = "search_index";
    const POLICY: ToolPolicy = WRITES.trusted().bound(&[Binding::direct("search.index()")]);
    type Reply = Done;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Done> {
        if self.text.len() > MAX_DATA_BYTES {
            let limit = MAX_DATA_BYTES >> 20;
            return Err(ToolError::invalid(format!(
                "text is larger than the limit of {limit} MiB. Index it in parts."
            )));
        }
        let scope = optional_name(&self.scope)?.unwrap_or_default();
        let uri = optional_name(&self.uri)?;
        // A snippet could show a piece of a secret, which nothing would know to mask.
        let sanitize = |text: &str| call.secrets.redactions.apply(text).replace('\0', " ");
        let title = sanitize(&self.title);
        let text = sanitize(&self.text);
        let document = documents::Document { name: self.id.to_string(), scope, uri, title, text };
        store.documents.put(call.project_name(), &document, project_quota(call)).await?;
        Ok(Done::new("Indexed."))
    }
}

/// Finds the documents that hold all of some words, best first, whatever their case and accents.
#[derive(Deserialize, JsonSchema)]
struct SearchQuery {
    /// Words, or a passage in quotes.
    query: String,
    /// Only documents with this scope.
    scope: Option<String>,
    /// How many to pass over.
    offset: Option<u32>,
    /// The most to give. Default: 20.
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Hits {
    items: Vec<Hit>,
    total_count: i64,
    elapsed_ms: u64,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    id: String,
    title: String,
    /// The passage around the first match.
    summary: String,
    uri: Option<String>,
    /// The higher, the better.
    score: f64,
}

impl Reply for Hits {}

impl Builtin<Store> for SearchQuery {
    const NAME: &str = "search_query";
    const POLICY: ToolPolicy =
        READS.bound(&[Binding::promise("search.query(query)"), Binding::promise("search.search(query)")]);
    type Reply = Hits;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Hits> {
        let started_at = Instant::now();
        let query = Query::read(&self.query);
        let project = call.project_name();
        let offset = self.offset.unwrap_or(0).into();
        let limit = self.limit.unwrap_or(DEFAULT_MAX_HITS).into();
        let (total_count, ranked) = store.documents.search(project, given(&self.scope), &query, offset, limit).await?;
        let mut items = Vec::new();
        for (id, score) in ranked {
            // A document may have been deleted since the search.
            let Some(document) = store.documents.get(project, &id).await? else { continue };
            let summarize = || query.snippet(&call.secrets.redactions.apply(&document.text));
            let summary = blocking::run_if(blocking::is_large(document.text.len()), summarize);
            items.push(Hit { id, title: document.title, summary, uri: document.uri, score });
        }
        Ok(Hits { items, total_count, elapsed_ms: started_at.elapsed().as_millis() as u64 })
    }
}

/// Gives one indexed document, or null.
#[derive(Deserialize, JsonSchema)]
struct SearchGet {
    /// The document's id.
    id: Name,
}

#[derive(Serialize, JsonSchema)]
struct OptionalDocument {
    document: Option<Document>,
}

#[derive(Serialize, JsonSchema)]
struct Document {
    id: String,
    title: String,
    uri: Option<String>,
    scope: Option<String>,
    text: String,
}

impl From<documents::Document> for Document {
    fn from(documents::Document { name, scope, uri, title, text }: documents::Document) -> Self {
        let scope = if scope.is_empty() { None } else { Some(scope) };
        Self { id: name, title, uri, scope, text }
    }
}

impl Reply for OptionalDocument {}

impl Builtin<Store> for SearchGet {
    const NAME: &str = "search_get";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("search.get(id)").gives("document")]);
    type Reply = OptionalDocument;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<OptionalDocument> {
        let document = store.documents.get(call.project_name(), &self.id).await?;
        Ok(OptionalDocument { document: document.map(Document::from) })
    }
}

/// Removes a document from the index.
#[derive(Deserialize, JsonSchema)]
struct SearchDelete {
    /// The document's id.
    id: Name,
}

impl Builtin<Store> for SearchDelete {
    const NAME: &str = "search_delete";
    const POLICY: ToolPolicy = DELETES.trusted().bound(&[Binding::direct("search.delete(id)").gives("deleted")]);
    type Reply = Deleted;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Deleted> {
        Ok(Deleted { deleted: store.documents.delete(call.project_name(), &self.id).await? })
    }
}

/// Counts the indexed documents, in all and by scope.
#[derive(Deserialize, JsonSchema)]
struct SearchStats {}

#[derive(Serialize, JsonSchema)]
struct IndexStats {
    documents: i64,
    scopes: BTreeMap<String, i64>,
}

impl Reply for IndexStats {}

impl Builtin<Store> for SearchStats {
    const NAME: &str = "search_stats";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("search.stats()")]);
    type Reply = IndexStats;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<IndexStats> {
        let scopes = store.documents.scopes(call.project_name()).await?;
        let documents = scopes.iter().map(|(_, count)| count).sum();
        Ok(IndexStats { documents, scopes: scopes.into_iter().filter(|(scope, _)| !scope.is_empty()).collect() })
    }
}
