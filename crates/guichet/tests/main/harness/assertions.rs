//! Assertions on text, and readers that fail the test if a reply lacks what they look for.

use serde_json::Value;
use url::Url;

/// Asserts that `text` contains `part`.
#[track_caller]
pub(crate) fn has(text: impl AsRef<str>, part: impl AsRef<str>) {
    assert!(text.as_ref().contains(part.as_ref()), "{:?} is not in:\n{}", part.as_ref(), text.as_ref());
}

/// Asserts that `text` does not contain `part`.
#[track_caller]
pub(crate) fn lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "{part:?} is in:\n{}", text.as_ref());
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Returns the element's ref on the first line of `outline` that holds `part`.
#[track_caller]
pub(crate) fn ref_of(outline: &str, part: &str) -> String {
    let line = outline.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("no {part} in:\n{outline}"));
    let (_, rest) = line.split_once("[ref=").unwrap();
    rest.split_once(']').unwrap().0.to_owned()
}

/// Returns the first address in `reply`.
#[track_caller]
pub(crate) fn link_in(reply: &str) -> Url {
    let link = reply.split_whitespace().find(|word| word.starts_with("http"));
    link.unwrap_or_else(|| panic!("no link in:\n{reply}")).parse().unwrap()
}

/// Returns the key that a reply gives to a chat, if it gives one.
pub(crate) fn issued_chat_key(reply: &str) -> Option<String> {
    let mut words = reply.split_once("Repeat it with chat_key ")?.1.split(|c: char| !c.is_ascii_alphanumeric());
    words.find(|word| !word.is_empty()).map(str::to_owned)
}
