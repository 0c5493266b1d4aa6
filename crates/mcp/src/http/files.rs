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
use guichet_store::workspace::{Workspace, unsaved};
use serde_json::json;
use tokio_util::io::ReaderStream;

use crate::handler::methods::Visit;

/// `path` is what follows `/files/`, decoded.
pub(crate) async fn answer(gate: &Arc<Gate>, visit: Visit, method: Method, path: &str, body: Body) -> Response {
    let conversation = visit.conversation.or(visit.session).unwrap_or_default();
    let job = {
        let method = method.clone();
        let path = path.to_owned();
        move |workspace| transfer(workspace, method, path, body)
    };
    gate.transfer(visit.identity, conversation, method.as_str(), path, job).await.unwrap_or_else(|error| {
        let status = match error.refusal {
            Some(
                Refusal::NotGranted | Refusal::Stopped | Refusal::DeniedByRule | Refusal::Denied | Refusal::Pending,
            ) => StatusCode::FORBIDDEN,
            Some(Refusal::InUse) => StatusCode::CONFLICT,
            Some(Refusal::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            Some(Refusal::RateLimited) => StatusCode::TOO_MANY_REQUESTS,
            Some(Refusal::OverQuota) => StatusCode::PAYLOAD_TOO_LARGE,
            Some(_) => StatusCode::BAD_REQUEST,
            None if method == Method::GET => StatusCode::NOT_FOUND,
            None => StatusCode::CONFLICT,
        };
        (status, Json(json!({"error": error.message}))).into_response()
    })
}

async fn transfer(workspace: Workspace, method: Method, path: String, body: Body) -> ToolResult<(Response, String)> {
    match method {
        Method::GET if Area::ALL.iter().any(|area| area.name() == path.trim_end_matches('/')) || path.is_empty() => {
            list(&workspace, (!path.is_empty()).then(|| path.parse()).transpose()?).await
        }
        Method::GET => send(&workspace, path.parse()?).await,
        Method::PUT => receive(&workspace, path.parse()?, body).await,
        _ => Err(ToolError::invalid("Use PUT /files/uploads/NAME, GET /files or GET /files/outputs/NAME.")),
    }
}

async fn list(workspace: &Workspace, area: Option<WorkspacePath>) -> ToolResult<(Response, String)> {
    let entries = workspace.with(move |workspace| workspace.list(area.as_ref())).await?;
    let files = entries.iter().filter_map(|entry| Some(json!({"path": entry.path.to_string(), "bytes": entry.bytes?})));
    let files: Vec<_> = files.collect();
    Ok((Json(&files).into_response(), format!("ListedTool {} files.", files.len())))
}

async fn send(workspace: &Workspace, path: WorkspacePath) -> ToolResult<(Response, String)> {
    let file = workspace.with(move |workspace| workspace.open(&path)).await?;
    let bytes = file.metadata().map_err(unsaved)?.len();
    // A page chose what is in a download, so no browser may ever run it as a page of this origin.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, "attachment".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CONTENT_LENGTH, bytes.to_string()),
    ];
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 16));
    Ok(((headers, body).into_response(), format!("Sent {bytes} bytes.")))
}

async fn receive(workspace: &Workspace, path: WorkspacePath, body: Body) -> ToolResult<(Response, String)> {
    let saved = workspace.receive(path, body.size_hint().lower(), body.into_data_stream()).await?;
    Ok(((StatusCode::CREATED, Json(&saved)).into_response(), format!("Received {} bytes.", saved.bytes)))
}
