//! The sections of a conversation's page that show its files and its stored media.

use axum::{
    body::{Body, HttpBody},
    response::Response,
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_admin::files::{ConversationFiles, FileSummary};
use guichet_core::{conversation::ConversationKey, path::WorkspacePath, text::visible};
use maud::{Markup, html};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::io::ReaderStream;

use super::Routes;
use crate::{
    context::PageContext,
    download::{self, MediaKind},
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult},
    view::{
        text::{ago, file_size, number},
        widgets::{row, rows, section},
    },
};

const MAX_LISTED_FILES: usize = 500;
const MAX_LISTED_MEDIA: usize = 48;
const CHUNK_BYTES: usize = 1 << 16;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/files", get(send_file))
        .route("/files/upload", post(upload))
        .route("/files/delete", post(delete))
        .route("/media", get(send_media))
}

fn files_of<'a>(context: &'a PageContext, key: &ConversationKey) -> ConversationFiles<'a> {
    ConversationFiles::of(context.home_admin(), context.project.clone(), key.clone())
}

fn preview(kind: MediaKind, href: &Href, label: &str) -> Markup {
    match kind {
        MediaKind::Image => html! {
            button.picture type="button" data-enlarges { img src=(href) alt=(label) loading="lazy"; }
        },
        MediaKind::Audio => html! { audio controls preload="metadata" src=(href) aria-label=(label) {} },
    }
}

pub(super) async fn files_section(context: &PageContext, key: &ConversationKey) -> ConsoleResult<Markup> {
    let mut files = files_of(context, key).list().await?;
    // What was made for the operator comes first, and what the agent works on last.
    files.sort_by_key(|file| file.path.area.name());
    let upload = Href::new("/files/upload").for_conversation(key);
    let body = html! {
        p { label.button { "Upload files" input.unseen type="file" multiple data-upload=(upload); } }
        (rows(files.iter().take(MAX_LISTED_FILES).map(|file| file_row(key, file)), "None."))
        @if files.len() > MAX_LISTED_FILES { p.quiet { "These are the first of " (number(files.len())) "." } }
    };
    Ok(section("files", "Files", "What you upload goes in uploads/, where the agent can read it.", body))
}

fn file_row(key: &ConversationKey, FileSummary { path, bytes }: &FileSummary) -> Markup {
    let name = path.to_string();
    let label = visible(&name);
    // The address has the size in it, so that a file that was written anew is fetched anew.
    let href = Href::new("/files").for_conversation(key).with("path", path).with("bytes", bytes);
    let details = html! {
        (file_size(*bytes))
        @if let Some(kind) = MediaKind::of_file_name(&name) { div { (preview(kind, &href, &label)) } }
    };
    let actions = html! {
        a.button href=(href) download aria-label={ "Download " (label) } { "Download" }
        button.danger data-post=(Href::new("/files/delete").for_conversation(key).with("path", path))
            aria-label={ "Delete " (label) } data-confirm={ "Delete " (label) "?" } { "Delete" }
    };
    row(&name, html! { code { (label) } }, details, actions)
}

pub(super) async fn media_section(context: &PageContext, key: &ConversationKey) -> ConsoleResult<Markup> {
    let media = files_of(context, key).list_media().await?;
    if media.is_empty() {
        return Ok(html! {});
    }
    let gallery = html! {
        ul.gallery {
            @for stored in media.iter().take(MAX_LISTED_MEDIA) {
                @let href = Href::new("/media").for_conversation(key).with("id", &stored.id);
                li id=(stored.id) {
                    @if let Some(kind) = MediaKind::from_stored(&stored.kind) { (preview(kind, &href, &stored.id)) }
                    div.quiet { a href=(href) download { (stored.id) } " · " (ago(stored.time)) }
                }
            }
        }
    };
    Ok(section("media", "Images and audio", "Kept for you. The model was given only their ids.", gallery))
}

async fn send_file(context: PageContext) -> ConsoleResult<Response> {
    let path: WorkspacePath = context.required("path")?;
    let name = path.name().to_owned();
    download_of(&name, files_of(&context, &context.conversation_key()?).open(path).await?).await
}

pub(super) async fn download_of(name: &str, file: std::fs::File) -> ConsoleResult<Response> {
    let mut file = BufReader::with_capacity(CHUNK_BYTES, tokio::fs::File::from_std(file));
    let first_bytes = file.fill_buf().await?.to_vec();
    Ok(download::attachment(name, &first_bytes, Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES))))
}

async fn upload(context: PageContext, body: Body) -> ActionResult {
    let key = context.conversation_key()?;
    let path: WorkspacePath = format!("uploads/{}", context.required::<String>("name")?).parse()?;
    let saved =
        files_of(&context, &key).upload(path.clone(), body.size_hint().lower(), body.into_data_stream()).await?;
    let remark = if saved == path.to_string() { String::new() } else { format!(", since {path} exists") };
    Ok(ActionReply::message(format!("Uploaded {saved}{remark}.")))
}

async fn delete(context: PageContext) -> ActionResult {
    let path: WorkspacePath = context.required("path")?;
    files_of(&context, &context.conversation_key()?).delete(path.clone()).await?;
    Ok(ActionReply::message(format!("Deleted {path}.")))
}

async fn send_media(context: PageContext) -> ConsoleResult<Response> {
    let id: String = context.required("id")?;
    let media = files_of(&context, &context.conversation_key()?).read_media(&id).await?;
    let media = media.ok_or_else(|| ConsoleError::not_found("There is no such media file."))?;
    let bytes = BASE64_STANDARD.decode(media.base64)?;
    let name = format!("{id}.{}", infer::get(&bytes).map_or("bin", |detected| detected.extension()));
    Ok(download::attachment(&name, &bytes, bytes.clone()))
}
