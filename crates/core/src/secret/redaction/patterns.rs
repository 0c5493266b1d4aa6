//! Masks credentials that are recognised by the text around them, and not by their value.

use std::borrow::Cow;

use regex::Regex;

use super::MASK;

/// Applies each pattern in turn. In each, the first group comes before the credential and the second after it.
/// The text is copied only if a pattern matches.
pub(super) fn mask_between_groups<'a>(text: &'a str, patterns: &[Regex]) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    for pattern in patterns {
        if pattern.is_match(&text) {
            let masked = pattern.replace_all(&text, format!("${{1}}{MASK}${{2}}")).into_owned();
            text = Cow::Owned(masked);
        }
    }
    text
}
