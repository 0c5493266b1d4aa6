//! The messages of a conversation's WebSockets. Chromium keeps none, so the latest are kept here.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::masking::mask_fields;
use crate::state::chromium::cdp::text;

/// A longer one is left out whole, since a cut could leave a part of a secret, which would not be masked.
const MAX_FRAME_BYTES: usize = 16 << 10;
const TEXT_OPCODE: u64 = 1;

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct SocketFrame {
    pub(crate) direction: Direction,
    /// For a frame that is too large or is not text, a remark in brackets.
    pub(crate) text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    Sent,
    Received,
}

impl SocketFrame {
    /// From `Network.webSocketFrameSent` or `Network.webSocketFrameReceived`.
    pub(super) fn read(direction: Direction, params: &Value) -> Self {
        let frame = &params["response"];
        let payload = text(&frame["payloadData"]);
        let bytes = if frame["opcode"] == TEXT_OPCODE {
            payload.into()
        } else {
            BASE64_STANDARD.decode(payload).unwrap_or_default()
        };
        let text = match str::from_utf8(&bytes) {
            _ if bytes.len() > MAX_FRAME_BYTES => format!("({} bytes, too large to keep)", bytes.len()),
            Ok(text) => mask_fields(text),
            Err(_) => format!("({} bytes, not text)", bytes.len()),
        };
        Self { direction, text }
    }
}
