//! Reads a file of the workspace whole, as text.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
};
use guichet_documents::is_document;
use guichet_store::workspace::Workspace;

const MAX_TEXT_BYTES: u64 = 64 << 20;

#[derive(Debug, PartialEq)]
pub(crate) struct DecodedText {
    pub(crate) text: String,
    /// Whether bytes that are not UTF-8 were replaced.
    pub(crate) is_lossy: bool,
}

pub(crate) fn read_bytes(workspace: &Workspace, path: &WorkspacePath) -> ToolResult<Vec<u8>> {
    let mut file = workspace.open(path)?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_TEXT_BYTES) {
        return Err(ToolError::failed(format!(
            "{path} is larger than {} MiB, the most that is read as text.",
            MAX_TEXT_BYTES >> 20
        )));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(|error| read_error(path, &error))?;
    Ok(bytes)
}

pub(crate) fn read(workspace: &Workspace, path: &WorkspacePath) -> ToolResult<DecodedText> {
    let bytes = read_bytes(workspace, path)?;
    decode(&bytes).ok_or_else(|| ToolError::failed(format!("{path} is not text. It has {} bytes.", bytes.len())))
}

pub(crate) fn read_error(path: &WorkspacePath, error: &io::Error) -> ToolError {
    ToolError::failed(format!("{path} cannot be read: {}.", error.kind()))
}

/// Gives `None` if the bytes are not text.
fn decode(bytes: &[u8]) -> Option<DecodedText> {
    // Only UTF-16, which has a byte order mark, puts zero bytes in text.
    let is_binary = Encoding::for_bom(bytes).is_none() && bytes.contains(&0);
    if is_binary || is_document(bytes) {
        return None;
    }
    let (text, _, is_lossy) = UTF_8.decode(bytes);
    if text.contains('\0') {
        return None;
    }
    Some(DecodedText { text: text.into_owned(), is_lossy })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf_16_is_text_despite_its_zero_bytes() {
        assert_eq!(decode(b"\xff\xfeh\0i\0"), Some(DecodedText { text: "hi".to_owned(), is_lossy: false }));
    }

    #[test]
    fn bytes_that_are_not_utf_8_are_replaced() {
        assert_eq!(decode(b"caf\xe9"), Some(DecodedText { text: "caf\u{fffd}".to_owned(), is_lossy: true }));
    }

    #[test]
    fn binary_files_are_not_text() {
        for bytes in [&b"a\0b"[..], b"\xff\xfe\0\0", b"%PDF-1.7"] {
            assert_eq!(decode(bytes), None);
        }
    }
}
