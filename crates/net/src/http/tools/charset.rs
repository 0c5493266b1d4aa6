//! Turns an answer's bytes into text, in the encoding that its header or the document itself declares.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use regex::bytes::Regex;

/// The standard asks for the first 1,024 bytes, but browsers look through a longer head, and pages rely on that.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// Comments and scripts are matched too, so that a declaration inside one is passed over.
static META: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?is-u)<!--.*?-->|<script\b.*?</script|<meta\s(?:[^>]*?\s)?(?:charset|content\s*=\s*["']?text/html\s*;\s*charset)\s*=\s*["']?\s*([\w:.-]+)"#;
    Regex::new(pattern).expect("a valid pattern")
});
static XML_DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)\A<\?xml\s[^>]*\bencoding\s*=\s*["']([\w:.-]+)"#).expect("a valid pattern"));

#[derive(Debug, Default, PartialEq)]
pub(super) struct Decoded {
    pub(super) text: String,
    /// Whether the body names no encoding and is not UTF-8, so that some of its characters are lost.
    pub(super) is_garbled: bool,
}

/// Gives `None` for a body that is not text.
pub(super) fn decode(content_type: Option<&str>, body: &[u8]) -> Option<Decoded> {
    let mime_type = content_type.and_then(|mime_type| mime_type.parse::<Mime>().ok());
    let label = mime_type.as_ref().and_then(|mime_type| mime_type.get_param(mime::CHARSET));
    let in_header = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let declared = in_header.or_else(|| declared_in_document(mime_type.as_ref(), body));
    let (text, _, is_lossy) = declared.unwrap_or(UTF_8).decode(body);
    if body.starts_with(b"%PDF-") || is_lossy && text.contains('\0') {
        return None;
    }
    Some(Decoded { text: text.into_owned(), is_garbled: is_lossy && declared.is_none() })
}

fn declared_in_document(mime_type: Option<&Mime>, body: &[u8]) -> Option<&'static Encoding> {
    let head = &body[..body.len().min(MAX_HEAD_BYTES)];
    let first_match = |pattern: &Regex| {
        pattern.captures_iter(head).find_map(|captures| Encoding::for_label(captures.get(1)?.as_bytes()))
    };
    let mut encoding = first_match(&XML_DECLARATION);
    if mime_type.is_none_or(|mime_type| mime_type.subtype() == mime::HTML) {
        encoding = first_match(&META).or(encoding);
    }
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    encoding.map(Encoding::output_encoding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_word(content_type: &str, head: &str, word: &[u8]) -> String {
        let text = decode(Some(content_type), &[head.as_bytes(), b" ", word].concat()).unwrap().text;
        text.rsplit(' ').next().unwrap().to_owned()
    }

    #[test]
    fn a_documents_own_declaration_is_followed() {
        let cases = [
            ("text/html", "<meta charset=windows-1252>"),
            ("text/html", "<META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=ISO-8859-1'>"),
            ("text/html", "<!-- <meta charset=koi8-r> --><meta name=a content='charset=gbk'><meta charset=\"latin1\">"),
            ("application/rss+xml", "<?xml version='1.0' encoding='ISO-8859-1'?>"),
        ];
        for (content_type, head) in cases {
            assert_eq!(last_word(content_type, head, b"Cr\xe8me"), "Crème", "{head}");
        }
    }

    #[test]
    fn a_declaration_gives_way_to_the_header_and_holds_only_in_a_page() {
        let cases = [
            ("text/html; charset=utf-8", "<meta charset=windows-1252>"),
            ("text/html", "\u{feff}<meta charset=windows-1252>"),
            ("text/html", "<meta charset=utf-16>"),
            ("application/json", "\"<meta charset=windows-1252>\""),
        ];
        for (content_type, head) in cases {
            assert_eq!(last_word(content_type, head, "Crème".as_bytes()), "Crème", "{head}");
        }
    }

    #[test]
    fn a_pdf_or_a_picture_is_not_text() {
        assert_eq!([decode(None, b"%PDF-1.7\n"), decode(None, b"\x89PNG\r\n\x1a\n\0\0")], [None, None]);
    }
}
