//! The project's collections and documents.

use axum::routing::get;
use futures::TryStreamExt;
use guichet_core::text::{brief, visible, words::Query};
use guichet_store::records::{Row, Sort};
use jiff::Timestamp;
use maud::{Markup, html};

use super::queues;
use crate::{
    Routes,
    reply::{Fault, Page},
    view::{
        code::{block, exact, json},
        frame::DATA,
        parts::{empty, facts, pager, row, rows, search_box, section},
        text::{ago, counted},
    },
    visit::{Address, Visit},
};

pub(super) const PAGE: i64 = 50;
/// A longer value is shown on a page of its own.
const MAX_LISTED_VALUE_LENGTH: usize = 20_000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/data", get(page))
        .route("/data/collection", get(collection))
        .route("/data/record", get(record))
        .route("/data/search", get(search))
        .route("/data/document", get(document))
}

pub(super) fn offset_of(visit: &Visit) -> i64 {
    visit.optional::<u32>("offset").ok().flatten().unwrap_or(0).into()
}

pub(super) fn pages(here: Address, offset: i64, total: i64) -> Markup {
    let at = |offset: i64| here.clone().and("offset", offset);
    pager([
        ("Previous", (offset > 0).then(|| at((offset - PAGE).max(0)))),
        ("Next", (offset + PAGE < total).then(|| at(offset + PAGE))),
    ])
}

async fn page(visit: Visit) -> Page {
    let project = &visit.project.name;
    let store = visit.store();
    let collections = store.records.collections(project).await?;
    let queues = queues::list(&visit).await?;
    let documents: i64 = store.documents.scopes(project).await?.iter().map(|(_, documents)| documents).sum();
    let shown = |(name, records): &(String, i64)| {
        row(
            name,
            html! { a href=(visit.at("/data/collection").and("collection", name)) { (visible(name)) } },
            "",
            counted(records, "record"),
        )
    };
    DATA.frame(&visit).lead("What the project's agents and scripts have stored.").around(html! {
        @if collections.is_empty() && queues.is_empty() && documents == 0 {
            (empty("Nothing is stored yet", "Collections, queues and indexed documents appear here."))
        } @else {
            (section("collections", "Collections", "", rows(collections.iter().map(shown), "None.")))
            (section("queues", "Queues", "", rows(queues, "None.")))
            (section("documents", "Documents", &format!("{} in the search index.", counted(documents, "document")), html! {
                @if documents > 0 { (search_box(&visit, "/data/search", "Search the documents", &[])) }
            }))
        }
    })
}

async fn collection(visit: Visit) -> Page {
    let name = visit.needed::<String>("collection")?;
    let offset = offset_of(&visit);
    let collection = visit.store().records.collection(&visit.project.name, &name);
    let (total, records) = match visit.asked("search") {
        Some(words) => collection.search(&Query::read(words), offset, PAGE).await?,
        None => (collection.count().await?, collection.list(Sort::Key, false, offset, PAGE)),
    };
    let shown = |(key, data, _, updated): Row| {
        html! {
            details {
                summary { code { (brief(&key, 80)) } span.quiet.preview { (brief(&data, 200)) } }
                @if data.len() <= MAX_LISTED_VALUE_LENGTH { (json("", &data)) }
                p.quiet {
                    @if let Ok(time) = Timestamp::from_microsecond(updated) { "Changed " (ago(time)) " · " }
                    a href=(visit.keeping("/data/record", &["collection"]).and("key", &key)) { "As JSON" }
                }
            }
        }
    };
    let records: Vec<_> = records.map_ok(shown).try_collect().await?;
    DATA.frame(&visit).titled(&name).lead(counted(total, "record")).live(false).around(html! {
        (search_box(&visit, "/data/collection", "Search the records", &["collection"]))
        @if records.is_empty() { p.none { "No record fits." } } @else { div.folds { @for record in records { (record) } } }
        (pages(visit.keeping("/data/collection", &["collection", "search"]), offset, total))
    })
}

async fn record(visit: Visit) -> Page {
    let name = visit.needed::<String>("collection")?;
    let key = visit.needed::<String>("key")?;
    let found = visit.store().records.collection(&visit.project.name, &name).get(&key).await?;
    let (_, data, ..) = found.ok_or_else(|| Fault::not_found("There is no such record."))?;
    let data: serde_json::Value = serde_json::from_str(&data)?;
    let lead = html! { "In " a href=(visit.keeping("/data/collection", &["collection"])) { (visible(&name)) } };
    DATA.frame(&visit).titled(&key).lead(lead).live(false).around(block(&format!("{data:#}")))
}

async fn search(visit: Visit) -> Page {
    let project = &visit.project.name;
    let documents = &visit.store().documents;
    let offset = offset_of(&visit);
    let query = Query::read(visit.asked("search").unwrap_or_default());
    let (total, names) = documents.search(project, None, &query, offset, PAGE).await?;
    let mut hits = Vec::new();
    for (name, _) in names {
        let Some(found) = documents.get(project, &name).await? else { continue };
        let title = brief(if found.title.is_empty() { &name } else { &found.title }, 120);
        let link = html! { a href=(visit.at("/data/document").and("name", &name)) { (title) } };
        hits.push(row(&name, link, visible(&query.snippet(&found.text)), ""));
    }
    DATA.frame(&visit).titled("Documents").lead(format!("{} found", counted(total, "document"))).live(false).around(
        html! {
            (search_box(&visit, "/data/search", "Search the documents", &[]))
            (rows(hits, "No document has those words."))
            (pages(visit.keeping("/data/search", &["search"]), offset, total))
        },
    )
}

async fn document(visit: Visit) -> Page {
    let found = visit.store().documents.get(&visit.project.name, &visit.needed::<String>("name")?).await?;
    let found = found.ok_or_else(|| Fault::not_found("There is no such document."))?;
    let given = |text: &str| (!text.is_empty()).then(|| exact(text));
    DATA.frame(&visit).titled(&brief(&found.name, 120)).live(false).around(html! {
        div.card { (facts([("Id", given(&found.name)), ("Title", given(&found.title)), ("Scope", given(&found.scope)), ("Address", found.uri.as_deref().and_then(given))])) }
        (section("text", "Text", "", block(&found.text)))
    })
}
