//! Recognises a document by its first bytes, whatever its name.

/// This many bytes are enough for [`is_document`].
pub const HEAD_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Container {
    Pdf,
    Zip,
    /// Office used this format before 2007, and still uses it for any file with a password.
    CompoundFile,
}

impl Container {
    pub(crate) fn detect(bytes: &[u8]) -> Option<Self> {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        // Some servers send a byte order mark or empty lines before a PDF.
        let trimmed = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
        if trimmed.starts_with(b"%PDF-") {
            Some(Self::Pdf)
        } else if head.starts_with(b"PK\x03\x04") {
            Some(Self::Zip)
        } else if head.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1") {
            Some(Self::CompoundFile)
        } else {
            None
        }
    }
}

/// Whether a file that begins with `head` should be given to `read_text`.
pub fn is_document(head: &[u8]) -> bool {
    Container::detect(head).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pdf_may_follow_a_byte_order_mark_or_empty_lines() {
        assert_eq!(Container::detect("\u{feff}\r\n%PDF-1.7".as_bytes()), Some(Container::Pdf));
    }

    #[test]
    fn a_text_that_mentions_a_signature_is_no_document() {
        assert_eq!(Container::detect(b"A PDF begins with %PDF-."), None);
    }
}
