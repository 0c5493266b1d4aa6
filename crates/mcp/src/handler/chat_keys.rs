//! Tells apart the chats of a client that carries them all on one connection and names none of them.
//!
//! Each chat is given a key, which its model passes with every call. No other chat has seen that key.

use std::sync::Arc;

use guichet_core::{names::ConversationId, spec::Arguments};
use guichet_store::random;
use rmcp::model::{CallToolResult, ContentBlock, Tool};
use serde_json::json;

const ARGUMENT: &str = "chat_key";
const RANDOM_CHARS: usize = 6;
const CHECK_CHARS: usize = 4;

/// The argument has no description, which each tool would repeat. The reply to a call without it says what it is for.
pub(super) fn add_argument(tool: &mut Tool) {
    let properties = Arc::make_mut(&mut tool.input_schema).entry("properties").or_insert_with(|| json!({}));
    if let Some(properties) = properties.as_object_mut() {
        properties.insert(ARGUMENT.to_owned(), json!({"type": "string"}));
    }
}

/// Takes the key out of `arguments`, and returns the chat that it names if it was issued on this connection.
pub(super) fn take_chat(connection: &ConversationId, arguments: &mut Arguments) -> Option<ConversationId> {
    let given = arguments.shift_remove(ARGUMENT)?;
    let key = given.as_str()?;
    if key != with_check(connection, key.get(..RANDOM_CHARS)?) {
        return None;
    }
    connection.chat(key).ok()
}

pub(super) fn new_key(connection: &ConversationId) -> String {
    with_check(connection, &random::name::<RANDOM_CHARS>())
}

/// Answers a call that has no key. The call does not run, since its repetition could not be told from a new call.
pub(super) fn ask_to_repeat_with(key: &str) -> CallToolResult {
    let advice = format!(
        "The call has not run yet. Repeat it with {ARGUMENT} \"{key}\", and pass that with every call in this chat: it \
         keeps the chat's tabs and files apart from other chats'. If this chat already has a key that worked, use that."
    );
    CallToolResult::error(vec![ContentBlock::text(advice)])
}

/// Two chats could make up the same key, so one that was made up must not pass. Nothing is stored, so a key outlives a
/// restart of the server.
fn with_check(connection: &ConversationId, random_part: &str) -> String {
    let digest = blake3::hash(format!("{connection} {random_part}").as_bytes()).to_hex();
    format!("{random_part}{}", &digest[..CHECK_CHARS])
}
