//! Finds the name that a mistyped one was meant to be.

use strsim::jaro_winkler;

use crate::text::cut;

/// Only this much of a mistyped name is compared, which bounds the work.
const MAX_COMPARED_CHARS: usize = 100;
/// A name is suggested only if its Jaro-Winkler similarity is above this.
const SUGGESTION_THRESHOLD: f64 = 0.8;

/// Finds the known name that is most like `given`, however unlike it is.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = cut(given, MAX_COMPARED_CHARS).to_lowercase();
    let similarity = |name: &str| jaro_winkler(&given, &name.to_lowercase());
    known.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
}

/// Finds the known name that is most like `given`, if it is near enough to be worth a suggestion.
pub fn likely<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = cut(given, MAX_COMPARED_CHARS).to_lowercase();
    let name = nearest(&given, known)?;
    if jaro_winkler(&given, name) > SUGGESTION_THRESHOLD { Some(name) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_or_another_case_finds_its_name() {
        let known = ["wait_seconds", "strict", "allow_private"];
        assert_eq!(nearest("wait_second", known), Some("wait_seconds"));
        assert_eq!(nearest("STRICT", known), Some("strict"));
        assert_eq!(nearest("allowPrivate", known), Some("allow_private"));
        assert_eq!(nearest("strict", []), None);
        assert_eq!([likely("stric", known), likely("value", known)], [Some("strict"), None]);
    }
}
