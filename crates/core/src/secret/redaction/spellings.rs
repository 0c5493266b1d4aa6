//! Lists the ways in which a page or a server may spell a value that it echoes: in JSON, HTML, URLs, hex and base64.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;
use url::form_urlencoded;

use crate::secret::template::percent_encoded;

/// A shorter run of base64 would occur by chance.
const MIN_BASE64_CHARS: usize = 7;
/// JavaScript's `encodeURIComponent` leaves these characters as they are.
const UNESCAPED_BY_JAVASCRIPT: [(&str, &str); 5] =
    [("%21", "!"), ("%27", "'"), ("%28", "("), ("%29", ")"), ("%7E", "~")];

pub(super) fn all_spellings(value: &str) -> Vec<String> {
    let mut spellings = encoded_spellings(value);
    if !value.is_ascii() {
        // Many servers read a header's UTF-8 as Latin-1, and echo it so.
        let misread = String::from_iter(value.bytes().map(char::from));
        spellings.extend(encoded_spellings(&misread));
    }
    spellings
}

fn encoded_spellings(value: &str) -> Vec<String> {
    let mut spellings = vec![value.to_owned()];
    spellings.extend(json_spellings(value));
    spellings.extend(html_spellings(value));
    spellings.extend(hex_spellings(value));
    spellings.extend(url_spellings(value));
    spellings.extend(base64_spellings(value));
    spellings.sort_unstable();
    spellings.dedup();
    spellings
}

fn json_spellings(value: &str) -> [String; 5] {
    let json = escape_for_json(value);
    let escaped_twice = escape_for_json(&json);
    let with_escaped_slashes = json.replace('/', "\\/");
    let safe_in_html = json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
    let in_ascii = json.encode_utf16().map(escape_unless_ascii).collect();
    [json, escaped_twice, with_escaped_slashes, safe_in_html, in_ascii]
}

/// Gives what stands between the quotes when `text` is a JSON string.
fn escape_for_json(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

fn escape_unless_ascii(code_unit: u16) -> String {
    match u8::try_from(code_unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{code_unit:04x}"),
    }
}

fn html_spellings(value: &str) -> Vec<String> {
    let in_text = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let in_attribute = in_text.replace('"', "&quot;");
    let with_escaped_apostrophes = ["&#39;", "&#x27;", "&#039;"].map(|entity| in_attribute.replace('\'', entity));
    [in_text, in_attribute].into_iter().chain(with_escaped_apostrophes).collect()
}

fn hex_spellings(value: &str) -> [String; 2] {
    let hex: String = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    [hex.to_uppercase(), hex]
}

fn url_spellings(value: &str) -> [String; 7] {
    let form: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    // A page that names no encoding sends its forms in Latin-1.
    let latin_1 = Vec::from_iter(value.chars().map(|c| u8::try_from(c).unwrap_or(b'?')));
    let latin_1_form = form_urlencoded::byte_serialize(&latin_1).collect();
    let percent = form.replace('+', "%20");
    let lower_case = with_lower_case_escapes(&percent);
    let mut component = percent.clone();
    for (escape, character) in UNESCAPED_BY_JAVASCRIPT {
        component = component.replace(escape, character);
    }
    let strict = percent_encoded(value);
    let path = strict.replace("%2F", "/");
    [form, latin_1_form, percent, lower_case, component, strict, path]
}

/// Turns `%2F` into `%2f`, and leaves the letters outside the escapes alone.
fn with_lower_case_escapes(encoded: &str) -> String {
    let mut pieces = encoded.split('%');
    let mut lowered = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at(2);
        lowered.extend(["%", digits.to_lowercase().as_str(), rest]);
    }
    lowered
}

/// Encodes the value alone, and as a part of a longer text, in both the standard and the URL-safe alphabet.
fn base64_spellings(value: &str) -> Vec<String> {
    let mut standard = Vec::from([0, 1, 2].map(|offset| base64_at_offset(value, offset)));
    standard.push(BASE64_STANDARD_NO_PAD.encode(value));
    standard.retain(|text| text.len() >= MIN_BASE64_CHARS);
    standard.into_iter().flat_map(|text| [text.replace('+', "-").replace('/', "_"), text]).collect()
}

/// Gives the characters that `value` alone decides when it begins `offset` bytes into one of base64's groups of three.
fn base64_at_offset(value: &str, offset: usize) -> String {
    let mut bytes = vec![0; offset];
    bytes.extend(value.bytes());
    let start = (offset * 8).div_ceil(6);
    let end = bytes.len() * 8 / 6;
    BASE64_STANDARD_NO_PAD.encode(&bytes)[start..end].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_spell_a_value_in_seven_ways() {
        let expected = [
            "%C3%A9+A%2F%21%7E",
            "%E9+A%2F%21%7E",
            "%C3%A9%20A%2F%21%7E",
            "%c3%a9%20A%2f%21%7e",
            "%C3%A9%20A%2F!~",
            "%C3%A9%20A%2F%21~",
            "%C3%A9%20A/%21~",
        ];
        assert_eq!(url_spellings("é A/!~"), expected);
    }

    #[test]
    fn utf_8_that_was_read_as_latin_1_is_a_spelling() {
        assert!(all_spellings("clés").contains(&"clÃ©s".to_owned()));
    }
}
