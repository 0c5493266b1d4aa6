//! `/files`: the way into and out of a conversation's workspace, for the program that hosts the agent.

use std::sync::Arc;

use axum::{
    Json,
    body::{Body, HttpBody},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    path::{Area, WorkspacePath},
};
use guichet_gate::Gate;
use guichet_store::workspace::{IfExists, Workspace, workspace_write_error};
use serde_json::json;
use tokio_util::io::ReaderStream;

use crate::request_info::RequestInfo;

const DOWNLOAD_CHUNK_BYTES: usize = 64 << 10;

/// A response, and a summary of it for the audit log.
type TransferResult = ToolResult<(Response, String)>;

/// `path` is what follows `/files/`, decoded.
pub(super) async fn handle_request(
    gate: &Arc<Gate>,
    info: RequestInfo,
    method: Method,
    path: &str,
    body: Body,
) -> Response {
    let conversation = info.conversation.or(info.session).unwrap_or_default();
    let job = {
        let method = method.clone();
        let path = path.to_owned();
        move |workspace| run_transfer(workspace, method, path, body)
    };
    match gate.transfer(info.identity, conversation, method.as_str(), path, job).await {
        Ok(response) => response,
        Err(error) => (error_status(&method, error.refusal), Json(json!({"error": error.message}))).into_response(),
    }
}

fn error_status(method: &Method, refusal: Option<Refusal>) -> StatusCode {
    match refusal {
        Some(Refusal::NotGranted | Refusal::Stopped | Refusal::DeniedByRule | Refusal::Denied | Refusal::Pending) => {
            StatusCode::FORBIDDEN
        }
        Some(Refusal::InUse) => StatusCode::CONFLICT,
        Some(Refusal::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
        Some(Refusal::RateLimited) => StatusCode::TOO_MANY_REQUESTS,
        Some(Refusal::OverQuota) => StatusCode::PAYLOAD_TOO_LARGE,
        Some(_) => StatusCode::BAD_REQUEST,
        None if method == Method::GET => StatusCode::NOT_FOUND,
        None => StatusCode::CONFLICT,
    }
}

async fn run_transfer(workspace: Workspace, method: Method, path: String, body: Body) -> TransferResult {
    let is_area = Area::ALL.iter().any(|area| area.name() == path.trim_end_matches('/'));
    match method {
        Method::GET if path.is_empty() => list_files(&workspace, None).await,
        Method::GET if is_area => list_files(&workspace, Some(path.parse()?)).await,
        Method::GET => send_file(&workspace, path.parse()?).await,
        Method::PUT => receive_file(&workspace, path.parse()?, body).await,
        _ => Err(ToolError::invalid("Use PUT /files/uploads/NAME, GET /files or GET /files/outputs/NAME.")),
    }
}

async fn list_files(workspace: &Workspace, area: Option<WorkspacePath>) -> TransferResult {
    let entries = workspace.with(move |workspace| workspace.list(area.as_ref())).await?;
    let files = entries.iter().filter_map(|entry| Some(json!({"path": entry.path.to_string(), "bytes": entry.bytes?})));
    let files: Vec<_> = files.collect();
    Ok((Json(&files).into_response(), format!("Listed {} files.", files.len())))
}

async fn send_file(workspace: &Workspace, path: WorkspacePath) -> TransferResult {
    let file = workspace.with(move |workspace| workspace.open(&path)).await?;
    let bytes = file.metadata().map_err(workspace_write_error)?.len();
    // A page chose what is in a download, so no browser may ever run it as a page of this origin.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, "attachment".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CONTENT_LENGTH, bytes.to_string()),
    ];
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), DOWNLOAD_CHUNK_BYTES);
    Ok(((headers, Body::from_stream(chunks)).into_response(), format!("Sent {bytes} bytes.")))
}

async fn receive_file(workspace: &Workspace, path: WorkspacePath, body: Body) -> TransferResult {
    let saved =
        workspace.receive_upload(path, IfExists::Replace, body.size_hint().lower(), body.into_data_stream()).await?;
    Ok(((StatusCode::CREATED, Json(&saved)).into_response(), format!("Received {} bytes.", saved.bytes)))
}
