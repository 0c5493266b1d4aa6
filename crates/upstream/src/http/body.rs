//! Reads a response's body whole, within a limit.

use http_body_util::BodyExt;
use hyper::{Response, body::Incoming};

use crate::error::{UpstreamError, UpstreamResult};

pub(crate) async fn read_body(response: Response<Incoming>, max_bytes: usize) -> UpstreamResult<Vec<u8>> {
    let mut body = response.into_body();
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            bytes.extend_from_slice(data);
        }
        if bytes.len() > max_bytes {
            return Err(UpstreamError::TooLarge { max_bytes });
        }
    }
    Ok(bytes)
}
