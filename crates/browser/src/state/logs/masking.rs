//! Masks credentials by the name that they stand under. The gate masks, by their value, those that were in a field.

use std::{collections::BTreeMap, sync::LazyLock};

use guichet_core::{secret::redaction::MASK, text::cut};
use regex::{Captures, Regex};

use crate::cdp::network::Headers;

const MAX_HEADERS: usize = 60;
const MAX_HEADER_NAME_CHARS: usize = 100;
const MAX_HEADER_VALUE_CHARS: usize = 500;

/// Holds each value under its header's name in lower case.
pub(crate) type MaskedHeaders = BTreeMap<String, String>;

/// Compiles a pattern in which `WORD` stands for a word for a password, and `NAME` for a field's name that has one.
fn pattern(source: &str) -> Regex {
    let source = source.replace("NAME", r"[\w.%\[\]-]{0,60}?WORD[\w.%\[\]-]{0,30}");
    let source = source.replace("WORD", r"(?:pass(?:word|wd|phrase|code)|pwd|\bpass\b)");
    Regex::new(&format!("(?i-u){source}")).expect("a valid pattern")
}

pub(crate) fn is_a_password_name(name: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("WORD"));
    WORD.is_match(name)
}

pub(crate) fn mask_headers(headers: &Headers) -> MaskedHeaders {
    static SECRET: LazyLock<Regex> =
        LazyLock::new(|| pattern("cookie|authorization|websocket-protocol|token|secret|api-?key|x-auth|session|WORD"));
    let mask = |(name, value): (&str, &str)| {
        let is_secret = SECRET.is_match(name);
        let value = if is_secret { MASK.to_owned() } else { mask_fields(cut(value, MAX_HEADER_VALUE_CHARS)) };
        (cut(name, MAX_HEADER_NAME_CHARS).to_lowercase(), value)
    };
    headers.iter().take(MAX_HEADERS).map(mask).collect()
}

/// Masks passwords in a query, a form's body, JSON and HTML.
pub(crate) fn mask_fields(text: &str) -> String {
    static FIELDS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r#"((?:^|[?&#])NAME=)(?u:[^&#\s"'<>])+"#,
            r#"("NAME"\s*:\s*")(?u:[^"\\]|\\.)+"#,
            r#"(\bname="NAME"\r?\n\r?\n)(?u:[^\r\n])+"#,
            r"(://(?u:[^/\s:@]){1,100}:)(?u:[^/\s@]){1,200}(@)",
        ]
        .map(pattern)
    });
    static INPUT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<input\b(?u:"[^"]*"|'[^']*'|[^"'>])*>"#));
    static IS_SECRET: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(?:type|name|id|autocomplete)\s*=\s*["']?NAME"#));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\svalue\s*=\s*)(?u:"[^"]+"|'[^']+'|[^\s"'>]+)"#));

    // The patterns above take over a megabyte once they are compiled, and few texts need them.
    if !text.contains('@') && !is_a_password_name(text) {
        return text.to_owned();
    }
    let text = INPUT.replace_all(text, |input: &Captures<'_>| {
        if IS_SECRET.is_match(&input[0]) {
            VALUE.replace_all(&input[0], format!("${{1}}\"{MASK}\"")).into_owned()
        } else {
            input[0].to_owned()
        }
    });
    FIELDS
        .iter()
        .fold(text.into_owned(), |text, field| field.replace_all(&text, format!("${{1}}{MASK}${{2}}")).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_password_is_masked_by_its_name_and_the_rest_is_kept() {
        let cases = [
            ("user=é&user%5Bpassword%5D=é1&next=/", "user=é&user%5Bpassword%5D=[masked]&next=/"),
            ("/in?pass=a&passenger=b&compass=c", "/in?pass=[masked]&passenger=b&compass=c"),
            (r#"{"newPassword": "a\"b", "name": "c"}"#, r#"{"newPassword": "[masked]", "name": "c"}"#),
            ("name=\"pwd\"\r\n\r\nab\r\n--x", "name=\"pwd\"\r\n\r\n[masked]\r\n--x"),
            (
                "<input value='a>b' TYPE=Password><input value=c>",
                "<input value=\"[masked]\" TYPE=Password><input value=c>",
            ),
            ("https://me:ab@example.com:8/a@b", "https://me:[masked]@example.com:8/a@b"),
        ];
        for (given, masked) in cases {
            assert_eq!(mask_fields(given), masked);
        }
    }

    #[test]
    fn credentials_are_masked_among_headers() {
        let given = json!({
            "Set-Cookie": "a", "Authorization": "a", "X-Api-Key": "a", "Referer": "/?password=a", "Accept": "a",
        });
        let masked = json!({
            "accept": "a", "authorization": MASK, "referer": "/?password=[masked]", "set-cookie": MASK,
            "x-api-key": MASK,
        });
        assert_eq!(json!(mask_headers(&serde_json::from_value(given).unwrap())), masked);
    }
}
