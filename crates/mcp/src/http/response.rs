//! The responses that a port makes itself, without rmcp.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::rpc_error::RpcError;

pub(super) const APPLICATION_JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A refused request. It is answered with a JSON-RPC error under an HTTP status.
pub(crate) struct Rejection {
    pub(crate) status: StatusCode,
    pub(crate) error: RpcError,
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, error: RpcError::invalid_request(message) }
    }

    pub(crate) fn bad_request(error: RpcError) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = json_response(self.status, self.error.to_json());
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub(crate) fn json_response(status: StatusCode, body: String) -> Response {
    (status, [(header::CONTENT_TYPE, APPLICATION_JSON)], body).into_response()
}
