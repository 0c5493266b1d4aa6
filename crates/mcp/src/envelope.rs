//! Looks at a message's JSON-RPC envelope, and refuses a bad one before anything is built from it.

use encoding_rs::{Encoding, UTF_8};
use guichet_core::json::Shape;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::rpc_error::{INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, RpcError};

pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_NESTING_DEPTH: usize = 64;
const MAX_VALUES: usize = 500_000;
const MAX_BATCH_MESSAGES: usize = 100;

/// The JSON of a request's body, or of a stream's line.
pub(crate) enum Payload<'a> {
    Single(&'a RawValue),
    Batch(Vec<&'a RawValue>),
}

impl<'a> Payload<'a> {
    /// Checks the syntax, the depth, the count of values and the length of a batch.
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, RpcError> {
        let shape = Shape::of(body);
        if shape.depth > MAX_NESTING_DEPTH {
            let message = format!("The request's JSON nests deeper than the limit of {MAX_NESTING_DEPTH}.");
            return Err(RpcError::invalid_request(message));
        }
        if shape.values > MAX_VALUES {
            let message = format!("The request's JSON has more values than the limit of {MAX_VALUES}.");
            return Err(RpcError::invalid_request(message));
        }
        let json = match Encoding::for_bom(body) {
            Some((encoding, bom_length)) if encoding == UTF_8 => &body[bom_length..],
            _ => body,
        };
        let not_json = |error| RpcError::new(&Value::Null, PARSE_ERROR, format!("The request is not JSON: {error}."));
        let message: &RawValue = serde_json::from_slice(json).map_err(not_json)?;
        if !message.get().starts_with('[') {
            return Ok(Self::Single(message));
        }
        // The messages are counted first, which takes no memory however many there are.
        match serde_json::from_str::<Vec<IgnoredAny>>(message.get()).map_err(not_json)?.len() {
            1..=MAX_BATCH_MESSAGES => Ok(Self::Batch(serde_json::from_str(message.get()).map_err(not_json)?)),
            _ => Err(RpcError::invalid_request(format!("A batch holds from 1 to {MAX_BATCH_MESSAGES} messages."))),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    jsonrpc: Option<String>,
    /// A notification's id is null.
    #[serde(default)]
    id: Value,
    /// A response has no method.
    method: Option<String>,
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
    pub(crate) fn parse(message: &'a RawValue) -> Result<Self, RpcError> {
        let envelope = match serde_json::from_str::<Self>(message.get()) {
            Ok(envelope) if envelope.is_json_rpc() => envelope,
            _ => {
                let example = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
                let message = format!("This is not a JSON-RPC message. Send one such as {example}.");
                return Err(RpcError::invalid_request(message));
            }
        };
        // rmcp would refuse such a call too, but without saying why, and out of the audit log's sight.
        if envelope.has_method("tools/call") && !envelope.names_a_tool() {
            let message = r#"The params of tools/call must have a string "name" and, if any, an object "arguments"."#;
            return Err(RpcError::new(&envelope.id, INVALID_PARAMS, message));
        }
        Ok(envelope)
    }

    pub(crate) fn has_method(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub(crate) fn is_request(&self) -> bool {
        self.method.is_some() && !self.id.is_null()
    }

    /// Some clients send `"arguments": null` for none, which rmcp refuses. Returns `message` without it, if it has it.
    pub(crate) fn without_null_arguments(&self, message: &RawValue) -> Option<String> {
        if !self.has_method("tools/call") || self.call_params()?.arguments.is_some() {
            return None;
        }
        let mut message: Value = serde_json::from_str(message.get()).ok()?;
        message["params"].as_object_mut()?.remove("arguments")?;
        Some(message.to_string())
    }

    /// Returns the id and the params of a request to call a tool.
    pub(crate) fn tool_call(&self) -> Option<(&Value, &str)> {
        if self.has_method("tools/call") && self.is_request() { Some((&self.id, self.params?.get())) } else { None }
    }

    pub(crate) fn refusal(&self, message: &str) -> RpcError {
        RpcError::new(&self.id, INVALID_REQUEST, message)
    }

    pub(crate) fn not_mcp(&self) -> RpcError {
        self.refusal("The message is not valid MCP. Its params must be a JSON object, in valid Unicode.")
    }

    fn is_json_rpc(&self) -> bool {
        let has_id = self.id.is_string() || self.id.is_i64();
        let is_notification = self.id.is_null() && self.method.is_some();
        self.jsonrpc.as_deref() == Some("2.0") && (has_id || is_notification)
    }

    fn names_a_tool(&self) -> bool {
        let Some(CallParams { name, arguments }) = self.call_params() else { return false };
        name.get().starts_with('"') && arguments.is_none_or(|arguments| arguments.get().starts_with('{'))
    }

    fn call_params(&self) -> Option<CallParams<'a>> {
        serde_json::from_str(self.params?.get()).ok()
    }
}

pub(crate) fn message_too_large() -> RpcError {
    RpcError::invalid_request(format!("The request is larger than the limit of {} MiB.", MAX_MESSAGE_BYTES >> 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn single(body: &[u8]) -> Option<&RawValue> {
        match Payload::parse(body) {
            Ok(Payload::Single(message)) => Some(message),
            Ok(Payload::Batch(_)) | Err(_) => None,
        }
    }

    #[test]
    fn only_the_byte_order_mark_of_utf8_is_passed_over() {
        assert_eq!(single(b"\xEF\xBB\xBF{}").map(RawValue::get), Some("{}"));
        assert_eq!(single(b"\xFF\xFE{}").map(RawValue::get), None);
    }

    #[test]
    fn null_arguments_are_removed() {
        let message = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":null}}"#;
        let message = single(message).unwrap();
        assert_eq!(
            Envelope::parse(message).unwrap().without_null_arguments(message).unwrap(),
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}"#
        );
    }
}
