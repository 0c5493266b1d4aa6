//! The project's collections and documents.

use axum::routing::get;
use futures::TryStreamExt;
use guichet_admin::data::{self, DataPage, Document, Paging, StoredRecord};
use guichet_core::text::{brief, visible, words::Query};
use jiff::Timestamp;
use maud::{Markup, html};

use super::{Routes, queues::queue_rows};
use crate::{
    context::PageContext,
    href::Href,
    reply::{ConsoleError, PageResult},
    view::{
        code::{json_fields, text_block, verbatim},
        layout::DATA,
        text::{ago, counted},
        widgets::{empty_state, facts, pager, row, rows, search_box, section},
    },
};

const PAGE_SIZE: i64 = 50;
/// A longer value is shown on a page of its own.
const MAX_LISTED_VALUE_LENGTH: usize = 20_000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/data", get(data_page))
        .route("/data/collection", get(collection_page))
        .route("/data/record", get(record_page))
        .route("/data/search", get(search_page))
        .route("/data/document", get(document_page))
}

/// An offset that cannot be read leads to the first page.
pub(super) fn requested_paging(context: &PageContext) -> Paging {
    let offset = context.optional::<u32>("offset").ok().flatten().unwrap_or(0);
    Paging { offset: offset.into(), limit: PAGE_SIZE }
}

pub(super) fn offset_pager(this_page: Href, Paging { offset, limit }: Paging, total: i64) -> Markup {
    let href = |offset: i64| this_page.clone().with("offset", offset);
    let previous = if offset > 0 { Some(href((offset - limit).max(0))) } else { None };
    let next = if offset + limit < total { Some(href(offset + limit)) } else { None };
    pager([("Previous", previous), ("Next", next)])
}

async fn data_page(context: PageContext) -> PageResult {
    let collections = data::collections(context.project_admin()).await?;
    let queues = queue_rows(&context).await?;
    let documents = data::document_count(context.project_admin()).await?;
    let collection_row = |(name, records): &(String, i64)| {
        let link = html! { a href=(context.href("/data/collection").with("collection", name)) { (visible(name)) } };
        row(name, link, "", counted(records, "record"))
    };
    let about_documents = format!("{} in the search index.", counted(documents, "document"));
    DATA.page(&context).lead("What the project's agents and scripts have stored.").render(html! {
        @if collections.is_empty() && queues.is_empty() && documents == 0 {
            (empty_state("Nothing is stored yet", "Collections, queues and indexed documents appear here."))
        } @else {
            (section("collections", "Collections", "", rows(collections.iter().map(collection_row), "None.")))
            (section("queues", "Queues", "", rows(queues, "None.")))
            (section("documents", "Documents", &about_documents, html! {
                @if documents > 0 { (document_search_box(&context)) }
            }))
        }
    })
}

async fn collection_page(context: PageContext) -> PageResult {
    let name: String = context.required("collection")?;
    let paging = requested_paging(&context);
    let query = context.param("search").map(Query::read);
    let DataPage { total, items } = data::records(context.project_admin(), &name, query.as_ref(), paging).await?;
    let records: Vec<_> = items.map_ok(|record| record_fold(&context, record)).try_collect().await?;
    DATA.page(&context).title(&name).lead(counted(total, "record")).live(false).render(html! {
        (search_box(&context, "/data/collection", "Search the records", &["collection"]))
        @if records.is_empty() { p.none { "No record fits." } }
        @else { div.folds { @for record in records { (record) } } }
        (offset_pager(context.href_keeping("/data/collection", &["collection", "search"]), paging, total))
    })
}

fn record_fold(context: &PageContext, StoredRecord { key, json, updated_at }: StoredRecord) -> Markup {
    html! {
        details {
            summary { code { (brief(&key, 80)) } span.quiet.preview { (brief(&json, 200)) } }
            @if json.len() <= MAX_LISTED_VALUE_LENGTH { (json_fields("", &json)) }
            p.quiet {
                @if let Ok(time) = Timestamp::from_microsecond(updated_at) { "Changed " (ago(time)) " · " }
                a href=(context.href_keeping("/data/record", &["collection"]).with("key", &key)) { "As JSON" }
            }
        }
    }
}

async fn record_page(context: PageContext) -> PageResult {
    let collection: String = context.required("collection")?;
    let key: String = context.required("key")?;
    let record = data::record(context.project_admin(), &collection, &key).await?;
    let record = record.ok_or_else(|| ConsoleError::not_found("There is no such record."))?;
    let value: serde_json::Value = serde_json::from_str(&record.json)?;
    let collection_href = context.href_keeping("/data/collection", &["collection"]);
    let lead = html! { "In " a href=(collection_href) { (visible(&collection)) } };
    DATA.page(&context).title(&key).lead(lead).live(false).render(text_block(&format!("{value:#}")))
}

fn document_search_box(context: &PageContext) -> Markup {
    search_box(context, "/data/search", "Search the documents", &[])
}

async fn search_page(context: PageContext) -> PageResult {
    let paging = requested_paging(&context);
    let query = Query::read(context.param("search").unwrap_or_default());
    let DataPage { total, items } = data::search_documents(context.project_admin(), &query, paging).await?;
    let hits: Vec<_> = items.map_ok(|document| search_hit(&context, &query, &document)).try_collect().await?;
    let lead = format!("{} found", counted(total, "document"));
    DATA.page(&context).title("Documents").lead(lead).live(false).render(html! {
        (document_search_box(&context))
        (rows(hits, "No document has those words."))
        (offset_pager(context.href_keeping("/data/search", &["search"]), paging, total))
    })
}

fn search_hit(context: &PageContext, query: &Query, Document { name, title, text, .. }: &Document) -> Markup {
    let title = brief(if title.is_empty() { name } else { title }, 120);
    let link = html! { a href=(context.href("/data/document").with("name", name)) { (title) } };
    row(name, link, visible(&query.snippet(text)), "")
}

async fn document_page(context: PageContext) -> PageResult {
    let document = data::document(context.project_admin(), &context.required::<String>("name")?).await?;
    let document = document.ok_or_else(|| ConsoleError::not_found("There is no such document."))?;
    let unless_empty = |text: &str| if text.is_empty() { None } else { Some(verbatim(text)) };
    let facts = facts([
        ("Id", unless_empty(&document.name)),
        ("Title", unless_empty(&document.title)),
        ("Scope", unless_empty(&document.scope)),
        ("Address", document.uri.as_deref().and_then(unless_empty)),
    ]);
    DATA.page(&context).title(&brief(&document.name, 120)).live(false).render(html! {
        div.card { (facts) }
        (section("text", "Text", "", text_block(&document.text)))
    })
}
