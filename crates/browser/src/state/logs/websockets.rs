//! The messages of a conversation's WebSockets. Chromium keeps none, so the latest are kept here.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;

use super::masking::mask_fields;
use crate::cdp::network::WebSocketFrame;

/// A longer frame is left out whole, since a cut could leave a part of a secret, which would not be masked.
const MAX_FRAME_BYTES: usize = 16 << 10;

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

impl Direction {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sent => "sent",
            Self::Received => "received",
        }
    }
}

impl SocketFrame {
    pub(super) fn new(direction: Direction, frame: &WebSocketFrame) -> Self {
        let payload = frame.payload_data.as_str();
        let bytes = if frame.is_text() { payload.into() } else { BASE64_STANDARD.decode(payload).unwrap_or_default() };
        let text = match str::from_utf8(&bytes) {
            _ if bytes.len() > MAX_FRAME_BYTES => format!("({} bytes, too large to keep)", bytes.len()),
            Ok(text) => mask_fields(text),
            Err(_) => format!("({} bytes, not text)", bytes.len()),
        };
        Self { direction, text }
    }
}
