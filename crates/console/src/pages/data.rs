//! The project's collections and documents.

use axum::{response::Response, routing::get};
use futures::TryStreamExt;
use guichet_admin::data::{self, DataPage, Document, Paging};
use guichet_core::text::{brief, visible, words::Query};
use maud::{Markup, html};
use serde_json::json;

use super::{Routes, collection::import_button, queues::queue_rows};
use crate::{
    context::PageContext,
    download,
    reply::{ConsoleError, ConsoleResult, PageResult},
    view::{
        code::{text_block, verbatim},
        layout::DATA,
        paging::{page_chooser, requested_paging},
        text::counted,
        widgets::{empty_state, facts, row, rows, search_box, section},
    },
};

const MAX_EXPORTED_HITS: i64 = 10_000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/data", get(data_page))
        .route("/data/search", get(search_page))
        .route("/data/search/export", get(export_hits))
        .route("/data/document", get(document_page))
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
    let import = import_button(&context.href("/data/import"), None);
    DATA.page(&context).lead("What the project's agents and scripts have stored.").actions(import).render(html! {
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

fn document_search_box(context: &PageContext) -> Markup {
    search_box(context, "/data/search", "Search the documents", &[])
}

async fn search_page(context: PageContext) -> PageResult {
    let paging = requested_paging(&context);
    let query = Query::read(context.param("search").unwrap_or_default());
    let DataPage { total, items } = data::search_documents(context.project_admin(), &query, paging).await?;
    let hits: Vec<_> = items.map_ok(|document| search_hit(&context, &query, &document)).try_collect().await?;
    let lead = format!("{} found", counted(total, "document"));
    let export = html! {
        @if (1..=MAX_EXPORTED_HITS).contains(&total) {
            a.button href=(context.href_keeping("/data/search/export", &["search"])) download { "Export these hits" }
        }
    };
    DATA.page(&context).title("Documents").lead(lead).actions(export).live(false).render(html! {
        (document_search_box(&context))
        (rows(hits, "No document has those words."))
        (page_chooser(&context, "/data/search", &["search"], paging, total))
    })
}

/// Gives a line of JSON for each hit, with what its row on the page shows.
async fn export_hits(context: PageContext) -> ConsoleResult<Response> {
    let query = Query::read(context.param("search").unwrap_or_default());
    let paging = Paging { offset: 0, limit: MAX_EXPORTED_HITS };
    let hits = data::search_documents(context.project_admin(), &query, paging).await?.items;
    let to_line = |Document { name, title, text, uri, .. }| {
        json!({"id": name, "title": title, "uri": uri, "snippet": query.snippet(&text)}).to_string() + "\n"
    };
    let lines: String = hits.map_ok(to_line).try_collect().await?;
    Ok(download::attachment("hits.jsonl", &[], lines))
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
