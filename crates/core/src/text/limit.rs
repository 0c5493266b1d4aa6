//! Bounds a text in characters, bytes and lines at once.

use serde::Serialize;

use super::cut;

/// Codex cuts a result at 40,000 bytes and opencode at 2,000 lines, which could lose the end of a fence.
const MAX_RESULT_BYTES: usize = 36_000;
const MAX_RESULT_LINES: usize = 1500;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct TextLimit {
    pub chars: usize,
    pub bytes: usize,
    /// This counts line feeds.
    pub lines: usize,
}

impl TextLimit {
    pub fn of_chars(chars: usize) -> Self {
        Self { chars, bytes: usize::MAX, lines: usize::MAX }
    }

    /// An operator who allows more characters than the default has a client that takes more bytes and lines too.
    pub fn of_result(chars: usize) -> Self {
        Self { chars, bytes: MAX_RESULT_BYTES.max(chars / 2 * 3), lines: MAX_RESULT_LINES.max(chars / 16) }
    }

    pub fn with_at_most(self, chars: usize) -> Self {
        Self { chars: self.chars.min(chars), ..self }
    }

    /// Applies `change` to each of the three bounds.
    pub fn map(self, change: impl Fn(usize) -> usize) -> Self {
        Self { chars: change(self.chars), bytes: change(self.bytes), lines: change(self.lines) }
    }

    /// Returns the room that is left after `text`.
    pub fn after(self, text: &str) -> Self {
        Self {
            chars: self.chars.saturating_sub(text.chars().count()),
            bytes: self.bytes.saturating_sub(text.len()),
            lines: self.lines.saturating_sub(text.matches('\n').count()),
        }
    }

    /// Returns the longest beginning of `text` that is within the limit.
    pub fn cut(self, text: &str) -> &str {
        let text = cut(&text[..text.floor_char_boundary(self.bytes)], self.chars);
        text.match_indices('\n').nth(self.lines).map_or(text, |(end, _)| &text[..end])
    }

    pub fn admits(self, text: &str) -> bool {
        self.cut(text).len() == text.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cut_is_the_longest_beginning_within_all_three_bounds(
            text in "[a茶😀\n]{0,30}",
            chars in 0..30_usize,
            bytes in 0..60_usize,
            lines in 0..8_usize,
        ) {
            let ends = (0..=text.len()).filter(|end| text.is_char_boundary(*end));
            let longest = ends.map(|end| &text[..end]).rfind(|part| {
                part.chars().count() <= chars && part.len() <= bytes && part.matches('\n').count() <= lines
            });
            prop_assert_eq!(Some(TextLimit { chars, bytes, lines }.cut(&text)), longest);
        }
    }
}
