//! Reads a request's body, within limits on its size and its time.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    http::StatusCode,
};
use tokio::time::timeout;

use super::response::Rejection;
use crate::envelope::{MAX_MESSAGE_BYTES, message_too_large};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn read_body(body: Body) -> Result<Bytes, Rejection> {
    let too_large = || Rejection { status: StatusCode::PAYLOAD_TOO_LARGE, error: message_too_large() };
    if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, to_bytes(body, MAX_MESSAGE_BYTES)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) => {
            tracing::debug!(%error, "A request's body was too large, or was cut off.");
            Err(too_large())
        }
        Err(_) => Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, "The request took too long to arrive.")),
    }
}
