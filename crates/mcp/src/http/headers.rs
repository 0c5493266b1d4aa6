//! Reads the headers with which a client names its conversation, its user and its session.

use std::str::FromStr;

use axum::http::{HeaderMap, StatusCode, header};
use guichet_core::{
    names::{BadName, ConversationId, UserName},
    trace::{TRACEPARENT, Trace},
};

use super::response::Rejection;

pub(super) const SESSION_HEADER: &str = "mcp-session-id";
const CONVERSATION_HEADER: &str = "guichet-conversation";
const CHAT_KEYS_HEADER: &str = "guichet-chat-keys";
const USER_HEADER: &str = "guichet-user";

pub(crate) fn read_conversation(headers: &HeaderMap) -> Result<Option<ConversationId>, Rejection> {
    if is_empty(headers, CONVERSATION_HEADER) {
        let message = "The header Guichet-Conversation is empty. If a headersHelper should fill it, trust this folder \
                       in Claude Code.";
        return Err(Rejection::new(StatusCode::BAD_REQUEST, message));
    }
    read_name(headers, CONVERSATION_HEADER)
}

/// A host may send the header empty for a visitor who has not signed in.
pub(crate) fn read_user(headers: &HeaderMap) -> Result<Option<UserName>, Rejection> {
    if is_empty(headers, USER_HEADER) { Ok(None) } else { read_name(headers, USER_HEADER) }
}

pub(super) fn asks_for_chat_keys(headers: &HeaderMap) -> bool {
    headers.get(CHAT_KEYS_HEADER).is_some_and(|value| value != "false")
}

pub(super) fn read_session(headers: &HeaderMap) -> Result<Option<ConversationId>, Rejection> {
    read_name(headers, SESSION_HEADER)
}

/// A malformed header counts as none, as the standard for trace contexts asks.
pub(super) fn read_trace(headers: &HeaderMap) -> Option<Trace> {
    Trace::read(headers.get(TRACEPARENT)?.to_str().ok()?)
}

pub(super) fn accepts_event_stream(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.to_ascii_lowercase().contains("text/event-stream"))
}

fn is_empty(headers: &HeaderMap, header: &str) -> bool {
    headers.get(header).is_some_and(|value| value.is_empty())
}

fn read_name<Name: FromStr<Err = BadName>>(headers: &HeaderMap, header: &str) -> Result<Option<Name>, Rejection> {
    let Some(value) = headers.get(header) else { return Ok(None) };
    match String::from_utf8_lossy(value.as_bytes()).parse() {
        Ok(name) => Ok(Some(name)),
        Err(error) => Err(Rejection::new(StatusCode::BAD_REQUEST, format!("The header {header}: {error}"))),
    }
}

/// Such headers must agree with the body, and rmcp checks that they do.
pub(super) fn names_revision_or_method(headers: &HeaderMap) -> bool {
    headers.contains_key("mcp-protocol-version") || headers.contains_key("mcp-method")
}
