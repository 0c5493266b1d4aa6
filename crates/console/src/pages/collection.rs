//! One collection as a table, with its import and export, and one record.

use axum::{
    body::{Body, HttpBody},
    response::Response,
    routing::{get, post},
};
use futures::TryStreamExt;
use guichet_admin::{
    collections::{CollectionAdmin, ImportReport},
    data::{self, DataPage, RecordName, Selection, Sort, StoredRecord},
};
use guichet_core::{
    secret::redaction::MASK,
    text::{as_text, brief, visible, visible_lines, words::Query},
};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::{Routes, files::download_of};
use crate::{
    context::{JsonForm, PageContext},
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult, PageResult},
    view::{
        code::text_block,
        layout::DATA,
        paging::{page_chooser, requested_paging},
        text::{ago, counted},
        widgets::search_box,
    },
};

const PATH: &str = "/data/collection";
const VIEW_PARAMS: [&str; 4] = ["collection", "search", "sort", "descending"];
const RECORD_PARAMS: [&str; 3] = ["collection", "key", "digest"];
const MAX_COLUMNS: usize = 50;
const MAX_CELL_CHARS: usize = 120;
/// Gives each extension with its label.
const EXPORT_FORMATS: [(&str, &str); 3] = [("csv", "CSV"), ("xlsx", "Excel"), ("json", "JSON")];
/// A record that is no object has its value in a column of this name.
const VALUE_COLUMN: &str = "(value)";

const IMPORT_QUESTION: &str = "Replace the records that have the same keys? Every cell of a CSV file becomes text, and \
    an export has [masked] in the place of each secret.";

/// What the table shows of one record. The record itself may be large.
struct TableRow {
    name: RecordName,
    cells: Vec<(String, String)>,
}

pub(super) fn routes() -> Routes {
    Routes::new()
        .route(PATH, get(collection_page))
        .route("/data/record", get(record_page))
        .route("/data/export", get(export))
        .route("/data/import", post(import))
        .route("/data/save", post(save))
        .route("/data/delete", post(delete))
}

impl From<StoredRecord> for TableRow {
    fn from(StoredRecord { name, data, .. }: StoredRecord) -> Self {
        let cell = |name: &str, value: &Value| {
            (name.to_owned(), if value.is_null() { String::new() } else { brief(&as_text(value), MAX_CELL_CHARS) })
        };
        let cells = match &data {
            Value::Object(fields) => fields.iter().take(MAX_COLUMNS).map(|(name, value)| cell(name, value)).collect(),
            value => vec![cell(VALUE_COLUMN, value)],
        };
        Self { name, cells }
    }
}

pub(super) fn import_button(href: &Href, question: Option<&str>) -> Markup {
    html! {
        label.button {
            "Import"
            input.unseen type="file" accept=".csv,.tsv,.xlsx,.json,.jsonl" data-upload=(href) data-confirm=[question];
        }
    }
}

async fn collection_page(context: PageContext) -> PageResult {
    let name: String = context.required("collection")?;
    let paging = requested_paging(&context);
    let query = context.param("search").map(Query::read);
    let sort = context.param("sort").map_or(Sort::Key, Sort::Column);
    let selection = Selection { query: query.as_ref(), sort, is_descending: context.param("descending").is_some() };
    let DataPage { total, items } = data::records(context.project_admin(), &name, selection, paging).await?;
    let rows: Vec<_> = items.map_ok(TableRow::from).try_collect().await?;
    let actions = html! {
        @for (extension, label) in EXPORT_FORMATS {
            a.button href=(context.href_keeping("/data/export", &["collection", "search"]).with("format", extension))
                download aria-label={ "Export as " (label) } { (label) " ↓" }
        }
        (import_button(&context.href_keeping("/data/import", &["collection"]), Some(IMPORT_QUESTION)))
        button.danger data-post=(context.href_keeping("/data/delete", &["collection"]))
            data-confirm={ "Delete every record of " (visible(&name)) "?" } { "Delete all" }
    };
    DATA.page(&context).title(&name).lead(counted(total, "record")).actions(actions).live(false).render(html! {
        (search_box(&context, PATH, "Search the records", &["collection"]))
        @if rows.is_empty() { p.none { "No record fits." } } @else { (table(&context, &rows)) }
        (page_chooser(&context, PATH, &VIEW_PARAMS, paging, total))
    })
}

fn table(context: &PageContext, rows: &[TableRow]) -> Markup {
    let mut columns = Vec::new();
    for (name, _) in rows.iter().flat_map(|row| &row.cells) {
        if columns.len() < MAX_COLUMNS && !columns.contains(&name) {
            columns.push(name);
        }
    }
    html! {
        div.table role="region" aria-label="Records" tabindex="0" {
            table {
                thead { tr { (heading(context, None)) @for name in &columns { (heading(context, Some(name))) } } }
                tbody {
                    @for TableRow { name: RecordName { key, digest }, cells } in rows {
                        tr {
                            @let href = context.href_keeping("/data/record", &["collection"]).with("key", key);
                            @let href = href.with_optional("digest", digest.as_deref());
                            th scope="row" { a href=(href) { (brief(key, MAX_CELL_CHARS)) } }
                            @for column in &columns {
                                td { @if let Some((_, text)) = cells.iter().find(|(name, _)| name == *column) { (text) } }
                            }
                        }
                    }
                }
            }
        }
        @if columns.len() == MAX_COLUMNS { p.quiet { "A record's page and an export have any further fields." } }
    }
}

/// Without a `field`, this is the heading of the keys. The store takes a dot for a step into a field.
fn heading(context: &PageContext, field: Option<&str>) -> Markup {
    let label = field.map_or_else(|| "Key".to_owned(), |field| brief(field, MAX_CELL_CHARS));
    let is_plain = |field: &str| !field.is_empty() && !field.contains('.') && field != VALUE_COLUMN;
    if !field.is_none_or(is_plain) {
        return html! { th scope="col" { (label) } };
    }
    let order = match context.param("descending") {
        _ if context.param("sort") != field => None,
        Some(_) => Some("descending"),
        None => Some("ascending"),
    };
    let href = context.href_keeping(PATH, &["collection", "search"]).with_optional("sort", field);
    let href = if order == Some("ascending") { href.with("descending", 1) } else { href };
    html! { th scope="col" aria-sort=[order] { a href=(href) { (label) } } }
}

async fn record_page(context: PageContext) -> PageResult {
    let collection: String = context.required("collection")?;
    let record = data::record(context.project_admin(), &collection, &requested_record(&context)?).await?;
    let record = record.ok_or_else(|| ConsoleError::not_found("There is no such record."))?;
    let lead = html! {
        "In " a href=(context.href_keeping(PATH, &["collection"])) { (visible(&collection)) }
        @if let Ok(time) = Timestamp::from_microsecond(record.updated_at) { ", changed " (ago(time)) }
    };
    let delete = html! {
        button.danger data-post=(context.href_keeping("/data/delete", &RECORD_PARAMS))
            data-confirm="Delete this record?" { "Delete" }
    };
    let page = DATA.page(&context).title(&record.name.key).lead(lead).actions(delete).live(false);
    let json = format!("{:#}", record.data);
    page.render(html! {
        (text_block(&json))
        div.folds {
            details #edit {
                summary { "Edit" }
                form method="post" data-post=(context.href_keeping("/data/save", &RECORD_PARAMS)) {
                    textarea name="json" rows="12" aria-label="The record as JSON" spellcheck="false" {
                        (visible_lines(&json))
                    }
                    @if json.contains(MASK) { p.quiet { "A masked value that you leave as it is keeps its secret." } }
                    div.bar { button.primary { "Save" } }
                }
            }
        }
    })
}

fn requested_record(context: &PageContext) -> ConsoleResult<RecordName> {
    Ok(RecordName { key: context.required("key")?, digest: context.param("digest").map(str::to_owned) })
}

fn admin_of<'a>(context: &'a PageContext, collection: &'a str) -> anyhow::Result<CollectionAdmin<'a>> {
    CollectionAdmin::of(context.runtime_admin(), context.project.clone(), collection)
}

async fn export(context: PageContext) -> ConsoleResult<Response> {
    let name: String = context.required("collection")?;
    let format = EXPORT_FORMATS.iter().find(|(extension, _)| context.param("format") == Some(extension));
    let (extension, _) = format.ok_or_else(|| ConsoleError::bad_request("The address names no format."))?;
    let file = admin_of(&context, &name)?.export(extension, context.param("search")).await?;
    download_of(&format!("{name}.{extension}"), file).await
}

/// Without a collection in the query, the records go to one that is named for the file.
async fn import(context: PageContext, body: Body) -> ActionResult {
    let file_name: String = context.required("name")?;
    let stem = file_name.rsplit_once('.').map_or(file_name.as_str(), |(stem, _)| stem);
    let name = context.param("collection").unwrap_or(stem);
    let collections = data::collections(context.project_admin()).await?;
    if context.param("collection").is_none() && collections.iter().any(|(other, _)| other == name) {
        return Err(ConsoleError::bad_request(format!("The collection {name} exists. Open it, and import there.")));
    }
    let ImportReport { imported, advice } =
        admin_of(&context, name)?.import(&file_name, body.size_hint().lower(), body.into_data_stream()).await?;
    Ok(ActionReply::message(format!("Imported {} into {name}. {advice}", counted(imported, "record")).trim_end()))
}

#[derive(Deserialize)]
struct RecordForm {
    json: String,
}

async fn save(context: PageContext, JsonForm(form): JsonForm<RecordForm>) -> ActionResult {
    let name: String = context.required("collection")?;
    let data = serde_json::from_str(&form.json)
        .map_err(|error| ConsoleError::bad_request(format!("That is not JSON: {error}.")))?;
    admin_of(&context, &name)?.edit_record(&requested_record(&context)?, data).await?;
    Ok(ActionReply::message("Saved the record."))
}

/// Deletes the record that the query names, or else all of the collection's.
async fn delete(context: PageContext) -> ActionResult {
    let name: String = context.required("collection")?;
    let collection = admin_of(&context, &name)?;
    let (deleted, next_page) = match context.param("key") {
        Some(_) => {
            collection.delete_record(&requested_record(&context)?).await?;
            (1, context.href_keeping(PATH, &["collection"]))
        }
        None => (collection.clear().await?, context.href("/data")),
    };
    Ok(ActionReply::message(format!("Deleted {}.", counted(deleted, "record"))).then_go_to(next_page))
}
