//! Looks at a message's JSON-RPC envelope, and refuses a bad one before anything is built from it.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

pub(crate) const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 64;
const MAX_BATCH_MESSAGES: usize = 100;

#[derive(Debug, PartialEq)]
pub(crate) struct RpcError {
    id: Value,
    code: i32,
    pub(crate) message: String,
}

pub(crate) type Rejection = (axum::http::StatusCode, RpcError);

impl RpcError {
    pub(crate) fn new(id: &Value, code: i32, message: impl Into<String>) -> Self {
        Self { id: id.clone(), code, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { id: Value::Null, code: -32600, message: message.into() }
    }

    pub(crate) fn too_large() -> Self {
        Self::invalid(format!("The request is larger than the limit of {} MiB.", MAX_MESSAGE_BYTES >> 20))
    }

    pub(crate) fn to_json(&self) -> String {
        json!({"jsonrpc": "2.0", "id": self.id, "error": {"code": self.code, "message": self.message}}).to_string()
    }
}

pub(crate) enum Posted<'a> {
    One(&'a RawValue),
    Batch(Vec<&'a RawValue>),
}

/// Checks the syntax and the limits.
pub(crate) fn read(body: &[u8]) -> Result<Posted<'_>, RpcError> {
    if depth(body) > MAX_DEPTH {
        return Err(RpcError::invalid(format!("The request's JSON nests deeper than the limit of {MAX_DEPTH}.")));
    }
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let not_json = |error| RpcError { code: -32700, ..RpcError::invalid(format!("The request is not JSON: {error}.")) };
    let message: &RawValue = serde_json::from_slice(body).map_err(not_json)?;
    if !message.get().starts_with('[') {
        return Ok(Posted::One(message));
    }
    match serde_json::from_str::<Vec<IgnoredAny>>(message.get()).map_err(not_json)?.len() {
        1..=MAX_BATCH_MESSAGES => Ok(Posted::Batch(serde_json::from_str(message.get()).map_err(not_json)?)),
        _ => Err(RpcError::invalid(format!("A batch holds from 1 to {MAX_BATCH_MESSAGES} messages."))),
    }
}

#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    jsonrpc: Option<String>,
    /// Null in a notification.
    #[serde(default)]
    id: Value,
    /// Absent in a response.
    pub(crate) method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct CallParams<'a> {
    #[serde(borrow)]
    name: &'a RawValue,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    pub(crate) fn of(message: &'a RawValue) -> Result<Self, RpcError> {
        let envelope = serde_json::from_str::<Self>(message.get()).ok().filter(|envelope| {
            let has_id = envelope.id.is_string() || envelope.id.is_i64();
            envelope.jsonrpc.as_deref() == Some("2.0") && (has_id || envelope.id.is_null() && envelope.method.is_some())
        });
        let envelope = envelope.ok_or_else(|| {
            RpcError::invalid(
                r#"This is not a JSON-RPC message. Send one such as {"jsonrpc":"2.0","id":1,"method":"tools/list"}."#,
            )
        })?;
        // rmcp would refuse such a call too, but without saying why, and out of the audit log's sight.
        if envelope.method.as_deref() == Some("tools/call") && !envelope.names_a_tool() {
            let message = r#"The params of tools/call must have a string "name" and, if any, an object "arguments"."#;
            return Err(RpcError { code: -32602, ..envelope.refusal(message) });
        }
        Ok(envelope)
    }

    fn names_a_tool(&self) -> bool {
        let params = self.params.and_then(|params| serde_json::from_str(params.get()).ok());
        params.is_some_and(|CallParams { name, arguments }| {
            name.get().starts_with('"') && arguments.is_none_or(|given| given.get().starts_with('{'))
        })
    }

    /// The message without `"arguments": null`, which some clients send for none and rmcp refuses.
    pub(crate) fn mended(&self, message: &RawValue) -> Option<String> {
        let params = self.params.filter(|_| self.method.as_deref() == Some("tools/call"))?;
        serde_json::from_str::<CallParams<'_>>(params.get()).ok().filter(|params| params.arguments.is_none())?;
        let mut message: Value = serde_json::from_str(message.get()).ok()?;
        message["params"].as_object_mut()?.remove("arguments").map(|_| message.to_string())
    }

    pub(crate) fn refusal(&self, message: &str) -> RpcError {
        RpcError { id: self.id.clone(), ..RpcError::invalid(message) }
    }

    pub(crate) fn not_mcp(&self) -> RpcError {
        self.refusal("The message is not valid MCP. Its params must be a JSON object, in valid Unicode.")
    }

    pub(crate) fn is_request(&self) -> bool {
        self.method.is_some() && !self.id.is_null()
    }
}

fn depth(json: &[u8]) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        for (json, expected) in [(r#""[[""#, 0), (r#"["\"[[", {}]"#, 2), (r#"["\\", [[]]]"#, 3), ("[][][]", 1)] {
            assert_eq!(depth(json.as_bytes()), expected, "{json}");
        }
    }
}
