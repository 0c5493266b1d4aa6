//! The JSON-RPC errors that a transport sends itself, for messages that never reach rmcp.

use serde_json::{Value, json};

pub(crate) const PARSE_ERROR: i32 = -32700;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
pub(crate) const INVALID_PARAMS: i32 = -32602;

#[derive(Debug, PartialEq)]
pub(crate) struct RpcError {
    id: Value,
    code: i32,
    pub(crate) message: String,
}

impl RpcError {
    pub(crate) fn new(id: &Value, code: i32, message: impl Into<String>) -> Self {
        Self { id: id.clone(), code, message: message.into() }
    }

    /// Refuses a request whose id is not known.
    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(&Value::Null, INVALID_REQUEST, message)
    }

    pub(crate) fn to_json(&self) -> String {
        json!({"jsonrpc": "2.0", "id": self.id, "error": {"code": self.code, "message": self.message}}).to_string()
    }
}
