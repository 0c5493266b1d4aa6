//! A conversation's files and stored media.

use axum::{
    body::{Body, HttpBody},
    response::Response,
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    path::WorkspacePath,
    text::visible,
};
use guichet_store::workspace::Workspace;
use maud::{Markup, html};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::watch,
};
use tokio_util::io::ReaderStream;

use crate::{
    Routes, media,
    reply::{Done, Fault, Outcome},
    view::{
        parts::{row, rows, section},
        text::{ago, number, size},
    },
    visit::{Address, Visit},
};

const MAX_FILES: usize = 500;
const MAX_MEDIA: usize = 48;

pub(super) fn routes() -> Routes {
    Routes::new().route("/files", get(download)).route("/files/upload", post(upload)).route("/media", get(send_media))
}

/// It outlasts the session.
fn workspace_of(visit: &Visit, key: &ConversationKey) -> Workspace {
    visit.store().workspaces.of(&Conversation::new(key.clone(), watch::channel(visit.project.clone()).1))
}

fn in_place(kind: &str, address: &Address, label: &str) -> Markup {
    html! {
        @match kind {
            "image" => button.picture type="button" data-enlarges { img src=(address) alt=(label) loading="lazy"; },
            "audio" => audio controls preload="metadata" src=(address) aria-label=(label) {},
            _ => {}
        }
    }
}

pub(super) async fn list(visit: &Visit, key: &ConversationKey) -> Outcome<Markup> {
    let entries = workspace_of(visit, key).with(|workspace| workspace.list(None)).await?;
    let mut files = Vec::from_iter(entries.into_iter().filter_map(|entry| Some((entry.path, entry.bytes?))));
    // What was made for the operator comes first, and what the agent works on last.
    files.sort_by_key(|(path, _)| path.area.name());
    let shown = |(path, bytes): &(WorkspacePath, u64)| {
        // With the size in it, a file that was written anew is fetched anew.
        let name = path.to_string();
        let address = Address::new("/files").about(key).and("path", path).and("bytes", bytes);
        let about = html! { (size(*bytes)) @if let Some(kind) = media::kind_of(&name) { div { (in_place(kind, &address, &visible(&name))) } } };
        let download =
            html! { a.button href=(address) download aria-label={ "Download " (visible(&name)) } { "Download" } };
        row(&name, html! { code { (visible(&name)) } }, about, download)
    };
    Ok(html! {
        p { label.button { "Upload files" input.unseen type="file" multiple data-upload=(Address::new("/files/upload").about(key)); } }
        (rows(files.iter().take(MAX_FILES).map(shown), "None."))
        @if files.len() > MAX_FILES { p.quiet { "These are the first of " (number(files.len())) "." } }
    })
}

pub(super) async fn media(visit: &Visit, key: &ConversationKey) -> Outcome<Markup> {
    let all = visit.store().blobs.media(key).await?;
    let gallery = html! {
        ul.gallery {
            @for stored in all.iter().take(MAX_MEDIA) {
                @let address = Address::new("/media").about(key).and("id", &stored.id);
                li id=(stored.id) {
                    (in_place(&stored.kind, &address, &stored.id))
                    div.quiet { a href=(address) download { (stored.id) } " · " (ago(stored.time)) }
                }
            }
        }
    };
    Ok(
        html! { @if !all.is_empty() { (section("media", "Images and audio", "Kept for you. The model was given only their ids.", gallery)) } },
    )
}

async fn download(visit: Visit) -> Outcome<Response> {
    let path: WorkspacePath = visit.needed("path")?;
    let name = path.name().to_owned();
    let file = workspace_of(&visit, &visit.key()?).with(move |workspace| workspace.open(&path)).await?;
    let mut file = BufReader::with_capacity(1 << 16, tokio::fs::File::from_std(file));
    let head = file.fill_buf().await?.to_vec();
    Ok(media::send(&name, &head, Body::from_stream(ReaderStream::with_capacity(file, 1 << 16))))
}

async fn upload(visit: Visit, body: Body) -> Outcome<Done> {
    let key = visit.key()?;
    let path = format!("uploads/{}", visit.needed::<String>("name")?).parse::<WorkspacePath>()?;
    let workspace = workspace_of(&visit, &key);
    let said = format!("Uploaded {path}.");
    let arguments = json!({"agent": key.agent, "conversation": key.id, "path": path.to_string()});
    visit
        .record("file_upload", arguments, workspace.receive(path, body.size_hint().lower(), body.into_data_stream()))
        .await?;
    Ok(Done::saying(said))
}

async fn send_media(visit: Visit) -> Outcome<Response> {
    let id: String = visit.needed("id")?;
    let stored = guichet_gate::stored_media(visit.store(), &visit.key()?, &id).await?;
    let bytes =
        BASE64_STANDARD.decode(stored.ok_or_else(|| Fault::not_found("There is no such media file."))?.base64)?;
    let name = format!("{id}.{}", infer::get(&bytes).map_or("bin", |found| found.extension()));
    Ok(media::send(&name, &bytes, bytes.clone()))
}
