//! Reads JSON-RPC messages as leniently as real servers need.

use encoding_rs::UTF_8;
use guichet_core::{
    blocking,
    json::{MAX_VALUES, has_more_values_than},
};
use serde::de::Error;
use serde_json::{Value, json};

use crate::error::{METHOD_NOT_FOUND, UpstreamError, UpstreamResult};

/// A message is looked for at this many places in a line.
const MAX_MESSAGE_STARTS: usize = 4;

/// Names the cause when a message has too many values. Parsing refuses it too, but then it may pass for noise.
pub(crate) fn check_value_count(bytes: &[u8]) -> UpstreamResult<()> {
    if has_more_values_than(MAX_VALUES, bytes) { Err(UpstreamError::TooManyValues) } else { Ok(()) }
}

/// Reads one message or a batch. Anything in it that is not an object is passed over.
pub(crate) fn parse_messages(bytes: &[u8]) -> serde_json::Result<Vec<Value>> {
    let (json, is_malformed) = UTF_8.decode_with_bom_removal(bytes);
    if is_malformed && let Err(error) = str::from_utf8(bytes) {
        return Err(serde_json::Error::custom(error));
    }
    Ok(match blocking::run_if(blocking::is_large(json.len()), || guichet_core::json::parse(&json))? {
        Value::Array(batch) => batch.into_iter().filter(Value::is_object).collect(),
        message @ Value::Object(_) => vec![message],
        _ => Vec::new(),
    })
}

/// Reads the messages in an event's data. Servers also send events that are not JSON, to keep a stream open.
pub(crate) fn parse_event_messages(data: &str) -> UpstreamResult<Vec<Value>> {
    check_value_count(data.as_bytes())?;
    Ok(parse_messages(data.as_bytes()).unwrap_or_default())
}

/// Splits a line of a local server's output into noise and messages. Noise that did not end its line stands before the
/// next message, and a logger's line of JSON is noise too.
pub(crate) fn parse_line(line: &[u8]) -> (&[u8], Vec<Value>) {
    let later_starts = (1..line.len()).filter(|index| line[*index..].starts_with(b"{\""));
    for start in [0].into_iter().chain(later_starts).take(MAX_MESSAGE_STARTS) {
        let mut messages = parse_messages(&line[start..]).unwrap_or_default();
        messages.retain(|message| message.get("jsonrpc").is_some());
        if !messages.is_empty() {
            return (&line[..start], messages);
        }
    }
    (line, Vec::new())
}

/// Some servers send a request's id back as text.
pub(crate) fn is_answer_to(message: &Value, id: u64) -> bool {
    let has_id = message["id"] == id || message["id"].as_str().is_some_and(|text| text.parse() == Ok(id));
    has_id && message.get("method").is_none()
}

/// Some servers send both `result` and `error`, one of them null. The result is always made an object.
pub(crate) fn into_result(mut answer: Value) -> UpstreamResult<Value> {
    match answer.get_mut("error").map(Value::take).unwrap_or_default() {
        Value::Null => Ok(match answer["result"].take() {
            result @ Value::Object(_) => result,
            Value::Null => json!({}),
            content => json!({"content": content}),
        }),
        Value::String(message) => Err(UpstreamError::Rpc(json!({"message": message}))),
        error => Err(UpstreamError::Rpc(error)),
    }
}

/// Makes the reply to a request of the server's that no client answers. Gives `None` if `message` is no request.
pub(crate) fn default_reply(message: &Value) -> Option<Value> {
    let id = message.get("id")?;
    if message.get("method")? == "ping" {
        return Some(json!({"jsonrpc": "2.0", "id": id, "result": {}}));
    }
    let error = json!({"code": METHOD_NOT_FOUND, "message": "The client cannot answer this."});
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_passed_over() {
        assert_eq!(parse_messages("\u{feff}[{\"id\":1}, 2]".as_bytes()).unwrap(), [json!({"id": 1})]);
    }

    #[test]
    fn a_message_is_found_behind_noise_and_a_loggers_json_is_none() {
        let message = json!({"jsonrpc": "2.0", "id": 1, "result": {"a": {"b": 1}}});
        let line = format!("50% {{\"done\": 1}} {message}\r");
        assert_eq!(parse_line(line.as_bytes()), (&b"50% {\"done\": 1} "[..], vec![message]));
        let logged = br#"{"id": 1, "level": "info"}"#;
        assert_eq!(parse_line(logged), (&logged[..], Vec::new()));
    }

    #[test]
    fn a_body_that_is_not_utf_8_is_an_error() {
        assert!(parse_messages(b"{\"id\":\"\xff\"}").is_err());
    }

    #[test]
    fn a_request_of_the_servers_is_no_answer_even_if_it_has_our_id() {
        assert!(is_answer_to(&json!({"id": "7", "result": {}}), 7));
        assert!(!is_answer_to(&json!({"id": 7, "method": "ping"}), 7));
    }

    #[test]
    fn a_result_that_is_no_object_becomes_content() {
        assert_eq!(into_result(json!({"result": 5, "error": null})).unwrap(), json!({"content": 5}));
    }
}
