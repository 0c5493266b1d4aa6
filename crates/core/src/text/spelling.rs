//! Finds the name that a mistyped one was meant to be.

use crate::text::cut;

/// The known name most like `given`, however far it is.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = cut(given, 100).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&given, &name.to_lowercase());
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The same, if it is near enough to be worth a suggestion.
pub fn likely<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = cut(given, 100).to_lowercase();
    nearest(&given, known).filter(|name| strsim::jaro_winkler(&given, name) > 0.8)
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
