//! Keeps a spreadsheet from taking a cell's text for a formula.

use std::borrow::Cow;

/// The guard is an apostrophe. Text that is already behind apostrophes counts too, so that the guard can be
/// taken off again.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

pub(super) fn add_guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) && !is_negative_number(text) { format!("'{text}").into() } else { text.into() }
}

/// A negative number gets no guard, since behind an apostrophe it would be text to every other program.
fn is_negative_number(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.strip_prefix('-').is_some_and(|number| number.splitn(2, ['.', ',']).all(is_digits))
}

pub(super) fn remove_guard(cell: &str) -> &str {
    match cell.strip_prefix('\'') {
        Some(text) if needs_guard(text) => text,
        _ => cell,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(9315),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_cell_starts_no_formula_and_reads_back_the_same(text in "['=+@ \t\ra1-]{0,5}") {
            let cell = add_guard(&text);
            let is_inert = !cell.trim_start().starts_with(['=', '+', '-', '@']) && !cell.starts_with(['\t', '\r']);
            prop_assert!(is_inert || cell.starts_with('-') && cell.parse::<i32>().is_ok());
            prop_assert_eq!(remove_guard(&cell), &text);
        }
    }
}
